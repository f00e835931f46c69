"""What is learned, and how fast, at each point of a run."""

import itertools
from typing import NamedTuple

from darcnn_training.recipes.schema import Recipe, Stage

WARM_UP, STEADY = 0.015, 0.3  # Shares of the run. After the second the rate falls straight to 0.
DECAY_STEPS = 5000


class Phase(NamedTuple):
    stage: Stage
    rate: float  # Times the learning rate.


def stages(recipe: Recipe) -> list[Stage]:
    return recipe.train.stages or [Stage(recipe.network.tasks, share=1)]


def phase(recipe: Recipe, progress: float) -> Phase:
    """`progress` runs from 0 to 1."""
    train = recipe.train
    if not train.stages:
        factor = max(0.01, min(progress / WARM_UP, 1, (1 - progress) / (1 - STEADY)))
        return Phase(stages(recipe)[0], factor)
    *starts, whole = itertools.accumulate((stage.share for stage in train.stages), initial=0.0)
    number = sum(start / whole <= progress for start in starts) - 1
    stage = train.stages[number]
    steps = (progress - starts[number] / whole) * train.steps
    return Phase(stage, stage.rate * stage.decay ** (steps // DECAY_STEPS))
