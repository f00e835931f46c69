"""Overlaps of 2D boxes, which are (..., 4): left, top, right, bottom."""

import numpy as np

from darcnn_ros.arrays import Array


def shared_area(a: Array, b: Array) -> Array:
    """They broadcast. A box with itself gives its own area."""
    sides = np.maximum(np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2]), 0)
    return np.asarray(sides[..., 0] * sides[..., 1])


def box_iou(a: Array, b: Array) -> Array:
    """(N, M) of (N, 4) and (M, 4)."""
    both = shared_area(a[:, None], b)
    return both / (shared_area(a, a)[:, None] + shared_area(b, b) - both + 1e-9)
