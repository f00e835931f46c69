"""The runs that made a set of weights, oldest first. Model files and checkpoints carry them."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from darcnn_training.recipes.schema import Recipe

# Each run has its `recipe` and its `crops`, which is None where an old file did not count them.
History = list[dict[str, Any]]
# A model file is passed on, so it keeps only the last part of these.
_PATHS = (
    ("train", "start_from"), ("train", "depth_stream_from"),
    ("data", "split"), ("data", "depth_from")
)  # fmt: skip


def public_recipe(recipe: Recipe) -> dict[str, Any]:
    stated = asdict(recipe)
    for part, key in _PATHS:
        stated[part][key] = Path(stated[part][key]).name
    return stated


def with_run(history: History, recipe: Recipe, crops: int | None, steps: int) -> History:
    """`steps` is what the run took, which `--minutes` or an early export makes differ."""
    stated = public_recipe(recipe)
    stated["train"]["steps"] = steps
    return [*history, {"crops": crops, "recipe": stated}]


def model_history(metadata: Mapping[str, Any]) -> History:
    return list(metadata.get("history", [{"crops": None, "recipe": metadata.get("recipe", {})}]))


def joined(histories: Iterable[History]) -> History:
    """Of averaged weights. A run that several went on from counts once."""
    runs: History = []
    for history in histories:
        runs += [run for run in history if run not in runs]
    return runs


def counted_crops(history: History) -> int:
    return sum(run["crops"] or 0 for run in history)
