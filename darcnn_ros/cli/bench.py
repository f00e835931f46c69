from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from darcnn_ros.cli import options


def run(
    path: Annotated[
        Path | None,
        Argument(
            metavar="[INPUT]", help="Its first frame is timed. Default: a rendered 1242x375 street."
        ),
    ] = None,
    calib: options.Calib = None,
    fov: options.Fov = None,
    topic: options.Topic = None,
    model: options.Model = "realtime",
    backend: options.Backend = "auto",
    frames: Annotated[int, Option(min=1)] = 200,
    threads: options.Threads = None,
) -> None:
    """Latency by stage, throughput and memory on this machine."""
    from darcnn_ros.offline.bench import sample_frame, stage_table
    from darcnn_ros.perceiver import Perceiver
    from darcnn_ros.sources import SourceOptions

    frame = sample_frame(path, SourceOptions(calib=calib, fov=fov, topic=topic))
    print(stage_table(Perceiver(model, backend, threads=threads), frame, frames))
