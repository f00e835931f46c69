from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from darcnn_ros.cli import options


def run(
    run: Annotated[
        Path, Argument(metavar="RUN", help="What `darcnn train` wrote, finished or not.")
    ],
    out: Annotated[Path, Option(metavar="FILE.onnx", help="A new file.")],
    score: Annotated[
        float | None, Option(min=0, max=1, help="Its default threshold. Default: the recipe's.")
    ] = None,
    accuracy: Annotated[
        list[Path] | None,
        Option(metavar="FILE", help="Output of `darcnn eval --json` to record in it. Repeatable."),
    ] = None,
) -> None:
    """Write a run's network as a model file."""
    from darcnn_ros.errors import InputError

    if out.exists():
        raise InputError(f"{out}: already exists; choose another --out or remove it")
    with options.extra("train"):
        from darcnn_training.export import export, read_accuracy
        from darcnn_training.weights import trained_network

    network, recipe = trained_network(run)
    if score is not None:
        recipe.score_threshold = score
    export(network, recipe, out, read_accuracy(accuracy or ()))
    print(f"{out}: {out.stat().st_size / 1e6:.1f} MB")
