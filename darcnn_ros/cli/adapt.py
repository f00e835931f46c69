from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from darcnn_ros.cli import options


def run(
    paths: Annotated[
        list[Path], Argument(metavar="BAG...", help="Bags with a LiDAR, or KITTI drives.")
    ],
    out: Annotated[Path, Option(metavar="FILE.onnx", help="A new file. The same command resumes.")],
    minutes: Annotated[float, Option(min=0.001, help="Of training.")] = 10,
    topic: Annotated[
        list[str] | None,
        Option(help="An image topic. Repeatable. Default: all that have a CameraInfo."),
    ] = None,
    lidar: options.Lidar = None,
    model: options.Model = "realtime",
) -> None:
    """Fit a model's depth and distances to your own vehicle, by its LiDAR and with no labels."""
    with options.extra("train"):
        from darcnn_training.trainer.adapt import adapt

    adapt(paths, out, minutes, topic or (), lidar, model)
