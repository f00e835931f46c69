"""Arguments that several commands share."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from darcnn_ros.errors import InputError

Input = Annotated[
    Path,
    Argument(
        metavar="INPUT",
        help="An image, a folder of them, a KITTI folder, drive or sequence, a video or a bag.",
    ),
]
Calib = Annotated[
    Path | None,
    Option(
        metavar="FILE_OR_DIR",
        help="A ROS, OpenCV, Kalibr or KITTI calibration; or a folder with one for each image.",
    ),
]
Fov = Annotated[
    float | None,
    Option(
        metavar="DEG",
        min=0.001,
        max=170,
        help="The horizontal field of view, in place of a calibration.",
    ),
]
Topic = Annotated[str | None, Option(help="A bag's image topic, where it has several.")]
InfoTopic = Annotated[
    str | None, Option(metavar="TOPIC", help="A bag's CameraInfo, if not beside the images.")
]
Lidar = Annotated[
    str | None, Option(metavar="TOPIC", help="A bag's point cloud, where it has several.")
]
Rectified = Annotated[
    bool | None,
    Option(
        "--rectified/--raw",
        help="Whether distortion has been removed. Default: if the topic or folder says rect.",
    ),
]
Model = Annotated[
    str, Option(metavar="NAME_OR_FILE", help="A shipped model's name, or a model file.")
]
Backend = Annotated[
    str,
    Option(metavar="auto|tensorrt|cpu", help="auto takes TensorRT where there is a GPU for it."),
]
Threads = Annotated[int | None, Option(min=1, help="For the CPU back end. Default: up to four.")]
Split = Annotated[
    Path | None,
    Option(
        metavar="FILE", help="Only the stems that this file lists; or a data set's or export's own."
    ),
]


@contextmanager
def extra(name: str) -> Iterator[None]:
    """Around imports that only one of the package's extras provides."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise InputError(
            f"this command needs {error.name}: in the checkout, run pip install '.[{name}]'"
        ) from error
