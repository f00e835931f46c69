from pathlib import Path
from typing import Annotated

from typer import Option

from darcnn_ros.cli import options


def run(
    calib: Annotated[Path, Option(metavar="FILE", help="The camera's calibration.")],
    model: options.Model = "realtime",
    backend: options.Backend = "tensorrt",
    rectified: options.Rectified = None,
) -> None:
    """Build and cache a camera's TensorRT engine ahead of the first drive."""
    from darcnn_ros.camera.model import Camera
    from darcnn_ros.perceiver import Perceiver

    camera = Camera.from_file(calib, rectified=bool(rectified))
    Perceiver(model, backend).prepare(camera)
    print(f"The engine for this {camera.width}x{camera.height} camera is ready")
