from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from darcnn_ros.cli import options


def run(
    path: options.Input,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="A new or empty folder for the results.")
    ] = None,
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
    topic: Annotated[
        str | None, Option(help="A bag's image topic, where it has several; or all.")
    ] = None,
    rectified: options.Rectified = None,
    split: options.Split = None,
    mask: Annotated[
        Path | None, Option(metavar="FILE", help="A picture that is black over the bonnet.")
    ] = None,
    overlay: Annotated[bool, Option(help="Draw the results.")] = True,
    threads: options.Threads = None,
    info_topic: options.InfoTopic = None,
    height: Annotated[
        float | None,
        Option(
            metavar="M",
            min=0,
            max=10,
            help="The camera's, over the road; it corrects the scale. Default: by TF. 0: never.",
        ),
    ] = None,
    bag: Annotated[
        Path | None, Option(metavar="OUT", help="A new ROS 2 bag, for the node's topics.")
    ] = None,
) -> None:
    """Write each frame's boxes, depth and free space, and an overlay."""
    from dataclasses import replace

    from darcnn_ros.errors import InputError
    from darcnn_ros.io.files import require_new
    from darcnn_ros.offline.detect import write_results
    from darcnn_ros.perceiver import Perceiver
    from darcnn_ros.sources import SourceOptions, each_camera, open_source
    from darcnn_ros.sources.depth import with_depth

    if not (out or bag):
        raise InputError("say where the results go: --out DIR, --bag OUT or both")
    if out and bag and out.resolve().is_relative_to(bag.resolve()):
        raise InputError(f"{bag}: a bag is a folder of its own; choose another --bag")
    for place, option in ((out, "--out"), (bag, "--bag")):
        if place:
            require_new(place, option)
    stated = SourceOptions(
        calib=calib, fov=fov, info_topic=info_topic, rectified=rectified, split=split
    )
    cameras = each_camera(path) if topic == "all" else {"": topic}
    sources = {name: open_source(path, replace(stated, topic=one)) for name, one in cameras.items()}
    perceiver = Perceiver(model, backend, score=score, mask=mask, threads=threads)
    perceiver.model.check_depth_given(depth is not None, "--depth")
    skipped = sum(
        write_results(
            perceiver,
            with_depth(source, depth) if depth else source,
            out and out / name,
            bag=bag and bag / name,
            overlay=overlay,
            height=height,
        )
        for name, source in sources.items()
    )
    if skipped:
        raise Exit(1)
