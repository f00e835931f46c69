from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from darcnn_ros.cli import options


def run(
    path: options.Input,
    out: Annotated[Path, Option(metavar="DIR", help="A new or empty folder for the results.")],
    calib: options.Calib = None,
    fov: options.Fov = None,
    model: options.Model = "realtime",
    score: Annotated[
        float | None, Option(min=0, max=1, help="The least score. Default: the model's own.")
    ] = None,
    depth: Annotated[
        Path | None, Option(metavar="DIR", help="KITTI depth PNGs by stem, for an RGB-D model.")
    ] = None,
    backend: options.Backend = "auto",
    topic: options.Topic = None,
    rectified: options.Rectified = None,
    split: options.Split = None,
    mask: Annotated[
        Path | None, Option(metavar="FILE", help="A picture that is black over the bonnet.")
    ] = None,
    overlay: Annotated[bool, Option(help="Draw the results.")] = True,
    threads: options.Threads = None,
    info_topic: options.InfoTopic = None,
) -> None:
    """Write each frame's boxes and depth, and an overlay."""
    from darcnn_ros.io.files import require_new
    from darcnn_ros.offline.detect import write_results
    from darcnn_ros.perceiver import Perceiver
    from darcnn_ros.sources import SourceOptions, open_source
    from darcnn_ros.sources.depth import with_depth

    require_new(out)
    source = open_source(
        path,
        SourceOptions(
            calib=calib,
            fov=fov,
            topic=topic,
            info_topic=info_topic,
            rectified=rectified,
            split=split,
        ),
    )
    perceiver = Perceiver(model, backend, score=score, mask=mask, threads=threads)
    perceiver.model.check_depth_given(depth is not None, "--depth")
    if write_results(
        perceiver, with_depth(source, depth) if depth else source, out, overlay=overlay
    ):
        raise Exit(1)
