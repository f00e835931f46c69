"""Data sets that are read as they were downloaded, with splits of their own."""

from pathlib import Path

from darcnn_ros.datasets import cityscapes, virtual_kitti
from darcnn_ros.datasets.kitti import depth_benchmark
from darcnn_ros.datasets.layout import Layout


def find_dataset(path: Path) -> Layout | None:
    """The frames of the data set whose root is `path`, or None if it is none of them."""
    if not path.is_dir():
        return None
    finders = (
        cityscapes.find,
        virtual_kitti.find,
        depth_benchmark.find,
        depth_benchmark.find_selection,
    )
    return next(filter(None, (find(path.absolute()) for find in finders)), None)
