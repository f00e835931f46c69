"""A run's job.txt: its data folders, as comments, and then its whole recipe."""

from collections.abc import Sequence
from pathlib import Path

from darcnn_ros.errors import InputError
from darcnn_ros.io.files import JOB, claim_folder, read_text, require_new
from darcnn_training.data.source import Source
from darcnn_training.recipes.load import load_recipe
from darcnn_training.recipes.schema import Recipe

_DATA = "# --data "
DERIVED = "derived"  # In a run: unpacked bags, and the starting model's labels.


def _arguments(data: Sequence[Path]) -> list[Path]:
    return [Source.parse(folder).argument for folder in data]


def job_data(run: Path) -> list[Path]:
    if not (run / JOB).is_file():
        raise InputError(f"{run}: does not say what it was trained on; give --data")
    lines = read_text(run / JOB).splitlines()
    return [Path(line.removeprefix(_DATA)) for line in lines if line.startswith(_DATA)]


def is_its_job(run: Path, recipe: Recipe, data: Sequence[Path]) -> bool:
    """Whether `run` began with just these, in this recipe format or an older one."""
    same_data = (run / JOB).is_file() and job_data(run) == _arguments(data)
    return same_data and load_recipe(str(run / JOB)) == recipe


def derived_folder(run: Path, data: Sequence[Path]) -> Path:
    """It is filled before the recipe is settled, and so before the run is claimed."""
    if not (run / JOB).is_file():
        require_new(run, beside=DERIVED)
    elif job_data(run) != _arguments(data):
        raise InputError(f"{run}: holds another job (see {JOB}); choose another --out")
    return run / DERIVED


def claim_run(run: Path, recipe: Recipe, data: Sequence[Path]) -> None:
    if not is_its_job(run, recipe, data):
        job = "".join(f"{_DATA}{path}\n" for path in _arguments(data)) + recipe.to_yaml()
        claim_folder(run, job, beside=DERIVED)
