"""Labelled or found objects as a table, whatever file they came from."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np

from darcnn_ros.arrays import Array

DONT_CARE = "dontcare"
NO_ANGLE = -10


@dataclass(frozen=True)
class Labels:
    """One file's objects, a row each, in the frame of camera 0."""

    names: Array  # (N,) in lower case
    truncation: Array
    occlusion: Array
    alpha: Array  # The heading as seen along the viewing ray.
    boxes: Array  # (N, 4) left, top, right, bottom
    sizes: Array  # (N, 3) length, width, height: the reverse of the file's order
    centres: Array  # (N, 3) of the box, where the file has that of its bottom face
    yaw: Array  # rotation_y
    scores: Array  # NaN where the file has none
    estimated: Array  # bool: the 3D box is model-labelled, and its heading means nothing

    @property
    def has_3d(self) -> Array:
        return np.asarray((self.sizes > 0).all(axis=1) & (self.centres[:, 2] > -1000))

    def select(self, rows: Array) -> "Labels":
        return Labels(*(getattr(self, field.name)[rows] for field in fields(self)))


def join_labels(parts: Sequence[Labels]) -> Labels:
    return Labels(
        *(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(Labels))
    )


def labels_2d(names: Sequence[str], boxes: Array) -> Labels:
    """Objects of which only the class and the 2D box are known."""
    one = np.ones(len(names))
    three = np.ones((len(names), 3))
    return Labels(
        names=np.array([name.lower() for name in names], dtype=str),
        truncation=0 * one,
        occlusion=0 * one,
        alpha=NO_ANGLE * one,
        boxes=boxes.reshape(-1, 4),
        sizes=-three,
        centres=-1000 * three,
        yaw=NO_ANGLE * one,
        scores=math.nan * one,
        estimated=np.zeros(len(names), bool),
    )
