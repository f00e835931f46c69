"""Depth errors in metres as they are, never rescaled."""

from pathlib import Path

import numpy as np

from darcnn_ros.arrays import Array
from darcnn_ros.errors import InputError
from darcnn_ros.io.images import read_depth

MAX_DEPTH = 80.0
GARG_ROWS = (0.40810811, 0.99189189)
GARG_COLUMNS = (0.03594771, 0.96405229)


def read_like(path: Path, truth: Array, truth_name: object) -> Array:
    """A depth result, which must have its truth's size."""
    found = read_depth(path)
    if truth.shape != found.shape:
        sizes = [f"{values.shape[1]}x{values.shape[0]}" for values in (found, truth)]
        raise InputError(f"{path}: is {sizes[0]} but {truth_name} is {sizes[1]}")
    return found


def has_kitti_shape(depth: Array) -> bool:
    return bool(3.25 < depth.shape[1] / depth.shape[0] < 3.36)


def depth_errors(found: Array, truth: Array, *, garg_crop: bool) -> dict[str, float] | None:
    """One frame's errors; None without labels. A 0 in `found` is wrong by the whole depth."""
    if garg_crop:
        bounds = zip((GARG_ROWS, GARG_COLUMNS), truth.shape, strict=True)
        window = tuple(slice(int(first * side), int(last * side)) for (first, last), side in bounds)
        found = found[window]
        truth = truth[window]
    labelled = (truth > 0.001) & (truth < MAX_DEPTH)
    if not labelled.any():
        return None
    found = found[labelled].clip(max=MAX_DEPTH)
    truth = truth[labelled]
    ratio = found / truth
    errors = {
        "abs_rel": np.abs(ratio - 1).mean(),
        "rmse": np.sqrt(np.square(found - truth).mean()),
        **{f"delta{n}": ((ratio < 1.25**n) & (ratio > 1.25**-n)).mean() for n in (1, 2, 3)},
        "median_ratio": np.median(ratio),
    }
    return {name: float(value) for name, value in errors.items()}
