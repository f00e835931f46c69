import sys
from pathlib import Path
from typing import Annotated

import typer

from darcnn_ros.errors import InputError
from darcnn_training.classification.settings import load_settings
from darcnn_training.classification.study import Study
from darcnn_training.trainer.train import quieten_lightning


def main(
    data: Annotated[Path, typer.Argument(help="The data set's rgbd-dataset folder.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The same command resumes in it.")],
    overrides: Annotated[list[str] | None, typer.Argument(metavar="[KEY=VALUE]...")] = None,
) -> None:
    """Compare ways to fuse two AlexNet streams on the Washington RGB-D objects."""
    quieten_lightning()
    try:
        study = Study(data, out, load_settings(overrides or ()))
        study.run()
    except (InputError, OSError) as error:
        sys.exit(f"darcnn: {error}")
    print(f"{'% right':36}   val   test")
    for name, right in study.results.items():
        print(f"{name:36}{right['val']:6.1f} {right['test']:6.1f}")


if __name__ == "__main__":
    typer.run(main)
