from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from darcnn_ros.cli import options


def run(
    path: options.Input,
    out: Annotated[Path, Option(metavar="BAG", help="A new folder.")],
    calib: options.Calib = None,
    fov: options.Fov = None,
    topic: options.Topic = None,
    info_topic: options.InfoTopic = None,
    rectified: options.Rectified = None,
) -> None:
    """Write a KITTI drive or sequence, or any other input, as a ROS 2 bag."""
    from darcnn_ros.io.files import require_new
    from darcnn_ros.io.progress import Skipped, track
    from darcnn_ros.offline.bagfile import write_bag
    from darcnn_ros.offline.recording import record
    from darcnn_ros.sources import SourceOptions, open_source

    require_new(out)
    source = open_source(
        path,
        SourceOptions(
            calib=calib, fov=fov, topic=topic, info_topic=info_topic, rectified=rectified
        ),
    )
    skipped = Skipped()
    if frames := write_bag(
        track(record(path, source, skipped), "Writing", source.count), out.absolute()
    ):
        print(f"{frames} frames in {out}{skipped}")
    if skipped.count:
        raise Exit(1)
