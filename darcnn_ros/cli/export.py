from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from darcnn_ros.cli import options


def run(
    run: Annotated[
        Path,
        Argument(metavar="RUN", help="What `darcnn train` wrote, finished or not; or a model."),
    ],
    out: Annotated[Path, Option(metavar="FILE.onnx", help="A new file.")],
    average: Annotated[
        list[Path] | None,
        Option(metavar="RUN", help="Average in a run that began from the same model. Repeatable."),
    ] = None,
    int8: Annotated[
        bool, Option("--int8", help="Quantise it for deployment, and print what that costs.")
    ] = False,
    data: Annotated[
        list[Path] | None,
        Option(metavar="DIR", help="Training frames to calibrate INT8 on. Default: the run's."),
    ] = None,
    score: Annotated[
        float | None, Option(min=0, max=1, help="Its default threshold. Default: the recipe's.")
    ] = None,
    spread: Annotated[
        float | None,
        Option(min=0.1, max=10, help="Times its distances' uncertainty. Default: the recipe's."),
    ] = None,
    accuracy: Annotated[
        list[Path] | None,
        Option(metavar="FILE", help="Output of `darcnn eval --json` to record in it. Repeatable."),
    ] = None,
) -> None:
    """Write a run's network as a model file."""
    from darcnn_ros.errors import InputError
    from darcnn_ros.io.files import write_file

    if out.exists():
        raise InputError(f"{out}: already exists; choose another --out or remove it")
    if data and not int8:
        raise InputError("--data only applies with --int8")
    with options.extra("train"):
        from darcnn_training.data.folders import suited_frames
        from darcnn_training.export.int8_report import export_int8
        from darcnn_training.export.onnx_file import export, read_accuracy
        from darcnn_training.labelling.bags import unpack_bags
        from darcnn_training.recipes.load import load_recipe
        from darcnn_training.trainer.job import DERIVED, job_data
        from darcnn_training.weights.averaging import averaged_network

    network, recipe, history = averaged_network(run, average or ())
    if int8 and recipe.network.design != load_recipe("realtime").network.design:
        raise InputError(f"{run}: --int8 knows only the realtime recipe's design of network")
    frames = None
    if int8:
        folders = unpack_bags(
            data or job_data(run), (run if run.is_dir() else out.parent) / DERIVED
        )
        frames = suited_frames(folders, recipe)
    if score is not None:
        recipe.score_threshold = score
    if spread is not None:
        recipe.distance_spread = network.distance_spread = spread
    content = export(network, recipe, history, read_accuracy(accuracy or ()))
    if frames:
        print(export_int8(content, recipe, frames, out))
    else:
        write_file(out, content)
    print(f"{out}: {out.stat().st_size / 1e6:.1f} MB")
