"""The columns of the model file's `objects` output, and the channels of its `depth`."""

from itertools import accumulate
from typing import NamedTuple

import numpy as np

from darcnn_ros.arrays import Array

# Each one's width, in their order. The last takes the rest: a column for each class.
COLUMNS = {
    "score": 1, "class": 1, "box": 4, "centre": 2, "distance": 1, "spread": 1, "size": 3,
    "heading": 4, "class_scores": 0,
}  # fmt: skip
_STARTS = list(accumulate(COLUMNS.values(), initial=0))[:-1]
_SPANS = dict(zip(COLUMNS, map(slice, _STARTS, [*_STARTS[1:], None]), strict=True))
NO_OBJECTS = np.zeros((0, _STARTS[-1]), np.float32)
SKY, GROUND, OWN_VEHICLE = 1, 2, 3  # Logits, after the depth. A model may end at the sky's.


class Objects(NamedTuple):
    """A row an object, best first, in the pixels of the network's view."""

    scores: Array
    classes: Array
    boxes: Array  # (N, 4)
    centres: Array  # (N, 2): where the 3D box's centre projects
    distances: Array  # z / focal length
    spreads: Array  # The distance's standard deviation, as a share of it.
    sizes: Array  # (N, 3) length, width, height
    alphas: Array  # The heading as seen along the viewing ray.
    class_scores: Array  # (N, classes); or (N, 0) from a file before format 4.

    @classmethod
    def above(cls, table: Array, score: float) -> "Objects":
        """The rows that reach `score`. Suppressed rows, which score 0, never do."""
        table = table[(table[:, 0] >= score) & (table[:, 0] > 0)].astype(np.float64)
        columns = {name: table[:, span] for name, span in _SPANS.items()}
        sin_twice, cos_twice, sin, cos = columns["heading"].T
        axis = np.arctan2(sin_twice, cos_twice) / 2
        return cls(
            scores=columns["score"][:, 0],
            classes=columns["class"][:, 0].astype(int),
            boxes=columns["box"],
            centres=columns["centre"],
            distances=columns["distance"][:, 0],
            spreads=columns["spread"][:, 0],
            sizes=columns["size"],
            alphas=axis + np.pi * (np.sin(axis) * sin + np.cos(axis) * cos < 0),
            class_scores=columns["class_scores"],
        )
