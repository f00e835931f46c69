"""Depth maps for a source's frames, which an RGB-D model needs."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from darcnn_ros.arrays import Array
from darcnn_ros.camera.depth_input import check_depth
from darcnn_ros.datasets import find_dataset
from darcnn_ros.errors import InputError, naming
from darcnn_ros.io.files import first_with_files
from darcnn_ros.io.images import read_depth
from darcnn_ros.sources.frame import Frame, Source


def _maps(folder: Path) -> dict[str, tuple[Path, Callable[[], Array]]]:
    if dataset := find_dataset(folder):
        return {f.stem: (f.depth, f.read_depth) for f in dataset.frames if f.depth}
    files = first_with_files((folder / "depth", folder / "depth_2", folder), [".png"])
    return {stem: (path, functools.partial(read_depth, path)) for stem, path in files.items()}


def with_depth(source: Source, folder: Path) -> Source:
    """`folder` has KITTI depth PNGs by stem, itself or in depth or depth_2; or it is a data set."""
    if not (maps := _maps(folder)):
        raise InputError(f"{folder}: {'no depth PNGs here' if folder.is_dir() else 'not a folder'}")

    def completed(frame: Frame) -> Frame:
        if frame.stem not in maps:
            raise InputError(f"{folder}: no {frame.stem}.png here")
        path, read = maps[frame.stem]
        depth = read()
        with naming(path):
            check_depth(depth, frame.image)
        return replace(frame, depth=depth)

    def frames() -> Iterator[Frame | InputError]:
        for frame in source.frames:
            try:
                yield frame if isinstance(frame, InputError) else completed(frame)
            except InputError as error:
                yield error

    return replace(source, frames=frames())
