"""The columns of the model file's `objects` output."""

from typing import NamedTuple

import numpy as np

from darcnn_ros.arrays import Array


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

    @classmethod
    def above(cls, table: Array, score: float) -> "Objects":
        """The rows that reach `score`. Suppressed rows, which score 0, never do."""
        table = table[(table[:, 0] >= score) & (table[:, 0] > 0)].astype(np.float64)
        sin_twice, cos_twice, sin, cos = table[:, 13:17].T
        axis = np.arctan2(sin_twice, cos_twice) / 2
        alphas = axis + np.pi * (np.sin(axis) * sin + np.cos(axis) * cos < 0)
        return cls(
            table[:, 0],
            table[:, 1].astype(int),
            table[:, 2:6],
            table[:, 6:8],
            table[:, 8],
            table[:, 9],
            table[:, 10:13],
            alphas,
        )
