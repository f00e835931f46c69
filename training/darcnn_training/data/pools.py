"""Which frame, and which object in it, each crop is taken from."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from darcnn_ros.arrays import Array
from darcnn_ros.datasets.class_map import alternatives
from darcnn_ros.errors import InputError
from darcnn_training.data.frames import TrainingFrame
from darcnn_training.data.source import Source
from darcnn_training.recipes.schema import DEPTH, OBJECTS, Recipe

FOCUSED_SHARE = 0.85  # Of crops from labelled frames: those placed around an object.
UPKEEP_SHARE = 0.3
DEPTH_ODDS = 2  # A frame that has depth too comes up this much more often.
Sighting = tuple[TrainingFrame, int]  # An object: its frame, and its row in the labels.


def sighting_odds(objects: Sequence[Sighting], discount: float) -> Array:
    """Lower for each sighting of an object that many frames show, which its exact size gives away.

    KITTI's 734 training cyclists are about 62 people, and one of them is in 69 frames.
    """
    sizes = [frame.labels.sizes[row] for frame, row in objects if frame.labels]
    table = np.reshape(sizes, (-1, 3))
    _, kind, counts = np.unique(table, axis=0, return_inverse=True, return_counts=True)
    return np.where(table[:, 0] > 0, counts[kind.ravel()], 1.0) ** -discount


class Pool:
    """The frames that have one share of the crops between them."""

    def __init__(self, frames: Sequence[TrainingFrame], recipe: Recipe) -> None:
        self._data = recipe.data
        self.with_depth = [frame for frame in frames if frame.has_depth]
        self._labelled = [frame for frame in frames if frame.labels is not None]
        self._depth_only = [frame for frame in self.with_depth if frame.labels is None]
        by_class: dict[str, list[tuple[Sighting, float]]] = defaultdict(list)
        for frame in self._labelled:
            assert frame.labels is not None
            # Small objects come up more often than large ones, which are learned sooner.
            heights = frame.labels.boxes[:, 3] - frame.labels.boxes[:, 1]
            odds = (DEPTH_ODDS if frame.has_depth else 1) / heights.clip(40, 200)
            for row, name in enumerate(frame.labels.names.tolist()):
                by_class[alternatives(name)[0]].append(((frame, row), odds[row]))
        self._objects: list[Sighting] = []
        weights = [np.zeros(0)]
        for name in recipe.classes:
            if found := by_class[name.lower()]:
                objects = [pair[0] for pair in found]
                within = np.array([pair[1] for pair in found])
                within *= sighting_odds(objects, recipe.data.repeat_discount)
                self._objects += objects
                weights.append(within / within.sum() * recipe.data.class_odds.get(name, 1))
        self._odds = np.cumsum(np.concatenate(weights))

    def _depth_only_share(self, tasks: Sequence[str]) -> float:
        """With no depth at all to learn from, the depth would drift as the backbone moves."""
        needed = DEPTH in tasks and len(self.with_depth) == len(self._depth_only)
        return self._data.depth_only_share or UPKEEP_SHARE * needed

    def choose(self, tasks: Sequence[str], rng: Generator) -> tuple[TrainingFrame, int | None]:
        """A frame, and the row of the object to place the crop around, if any."""
        frames = self._labelled
        if OBJECTS not in tasks:
            frames = self.with_depth
        elif self._depth_only and (not frames or rng.random() < self._depth_only_share(tasks)):
            frames = self._depth_only
        elif self._objects and self._data.augment and rng.random() < FOCUSED_SHARE:
            return self._objects[np.searchsorted(self._odds, rng.uniform(0, self._odds[-1]))]
        return frames[rng.integers(len(frames))], None


def share_out(frames: Sequence[TrainingFrame]) -> list[tuple[list[TrainingFrame], float]]:
    """The frames in groups, each with its share. Sources that state none are one group."""
    groups: dict[Source | None, list[TrainingFrame]] = defaultdict(list)
    for frame in frames:
        groups[frame.source if frame.use.share else None].append(frame)
    left = 1 - sum(group[0].use.share for group in groups.values())
    if None in groups and left < 1e-3:
        raise InputError(
            f"{groups[None][0].source}: the other sources' shares leave it no crops; "
            "give it as NAME=DIR, with data.sources.NAME.share"
        )
    return [(group, group[0].use.share or left) for group in groups.values()]


class Pools:
    def __init__(self, frames: Sequence[TrainingFrame], recipe: Recipe) -> None:
        groups = share_out(frames)
        self._pools = [Pool(group, recipe) for group, _ in groups]
        self._shares = np.array([share for _, share in groups])

    def choose(self, tasks: Sequence[str], rng: Generator) -> tuple[TrainingFrame, int | None]:
        shares = self._shares * [OBJECTS in tasks or bool(pool.with_depth) for pool in self._pools]
        return self._pools[rng.choice(len(shares), p=shares / shares.sum())].choose(tasks, rng)
