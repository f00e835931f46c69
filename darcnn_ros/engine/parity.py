"""Whether a newly built engine computes what the CPU does."""

import numpy as np

from darcnn_ros.arrays import Array
from darcnn_ros.camera.model import Camera
from darcnn_ros.camera.view import ray_input
from darcnn_ros.engine.outputs import GROUND, SKY, Objects
from darcnn_ros.synthetic.render import sample_rendering

SURE = 0.5  # Objects that score less may come and go with rounding.
# In INT8, one value that rounds the other way moves all after it. Two sound engines' depths then
# differ by up to 6%.
DEPTH_SLACK, INT8_DEPTH_SLACK = 0.03, 0.12


def fixed_input(width: int, height: int, *, depth: bool = False) -> tuple[Array, ...]:
    """A street with cars in it, its rays and, for an RGB-D model, its depth."""
    camera = Camera(width=width, height=height, fx=700, fy=700, cx=width / 2, cy=height / 2)
    rendering = sample_rendering(camera)
    return (rendering.image, ray_input(camera), np.nan_to_num(rendering.depth, posinf=0))[
        : 2 + depth
    ]


def disagreement(expected: list[Array], actual: list[Array], *, int8: bool = False) -> str | None:
    """How two engines' outputs differ by more than rounding explains, or None."""
    if not all(np.isfinite(output).all() for output in actual):
        return "its output holds NaN or infinity"
    depth_slack = INT8_DEPTH_SLACK if int8 else DEPTH_SLACK
    faults = (
        _other_objects(ours, theirs)
        if theirs.ndim == 2
        else _other_depth(ours, theirs, depth_slack)
        for ours, theirs in zip(expected[::-1], actual[::-1], strict=True)  # Depth first.
    )
    return next(filter(None, faults), None)


def _other_depth(expected: Array, actual: Array, slack: float) -> str | None:
    # The depth under the sky and the own vehicle is never used, and is free to wander.
    has_depth = (np.delete(expected, np.s_[GROUND : GROUND + 1], axis=0)[SKY:] <= 0).all(axis=0)
    error = np.quantile(np.abs(actual[0] / expected[0] - 1) * has_depth, 0.99)
    if error > slack:
        return f"its depth is off by {error:.0%}"
    differing = ((actual[SKY:] > 0) != (expected[SKY:] > 0)).mean(axis=(1, 2))
    return "its sky, ground or own vehicle differs" if differing.max() > 0.01 else None


def _other_objects(expected: Array, actual: Array) -> str | None:
    for these, those in ((expected, actual), (actual, expected)):
        sure = Objects.above(these, SURE)
        others = Objects.above(those, SURE - 0.15)
        slack = 2 + 0.05 * (sure.boxes[:, 2:] - sure.boxes[:, :2]).max(axis=1, keepdims=True)
        same_box = np.abs(sure.boxes[:, None] - others.boxes).max(axis=-1) < slack
        same_distance = np.abs(others.distances / sure.distances[:, None] - 1) < 0.05
        if not (same_box & same_distance).any(axis=1).all():
            return "it finds other objects"
    return None
