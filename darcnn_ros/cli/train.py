from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from darcnn_ros.cli import options


def run(
    recipe: Annotated[
        str,
        Argument(
            metavar="RECIPE", help="A YAML file, or a packaged name such as realtime or finetune."
        ),
    ],
    data: Annotated[
        list[Path],
        Option(
            metavar="DIR",
            help="A folder, data set or bag, or derived labels for the one before. Repeatable.",
        ),
    ],
    out: Annotated[Path, Option(metavar="RUN", help="The same command resumes in it.")],
    overrides: Annotated[
        list[str] | None, Argument(metavar="[KEY=VALUE]...", help="Changes to the recipe.")
    ] = None,
    minutes: Annotated[
        float | None, Option(min=0.001, help="Fit the whole schedule into this time.")
    ] = None,
    devices: Annotated[int, Option(min=1, help="GPUs, or CPU processes, on each machine.")] = 1,
    nodes: Annotated[int, Option(min=1, help="Machines. Run the same command on each.")] = 1,
) -> None:
    """Train a model."""
    with options.extra("train"):
        from darcnn_training.recipes.load import load_recipe
        from darcnn_training.trainer.train import train

    train(load_recipe(recipe, overrides or ()), data, out, minutes, devices, nodes)
