"""How well depth shows obstacles and leaves the road level. docs/evaluation.md has the rules."""

import numpy as np

from darcnn_ros.arrays import Array
from darcnn_ros.camera.model import Camera
from darcnn_ros.datasets import cityscapes
from darcnn_ros.datasets.cityscapes import Outlines
from darcnn_ros.evaluation.depth import MAX_DEPTH
from darcnn_ros.scene.ground import fit_ground, measured_points

OBSTACLE_HEIGHTS = (0.4, 2.5)  # All in metres.
OBSTACLE_RANGE = 30
ROAD_THICKNESS = 0.15
ROAD_RANGE = 20
UNSEEN_RATIO = 1.5
SKY_LINE = 180 / 512  # Of a Cityscapes picture's height. Over it, twigs and wires blur the sky.


def obstacle_errors(found: Array, truth: Array, camera: Camera) -> dict[str, float]:
    """Those of one frame's figures that it has points for. 0 in either map is no value."""
    known, points = measured_points(truth, camera)
    if (road := fit_ground(points)) is None:
        return {}
    heights = road.heights(points)
    metres = points[:, 2]
    ratios = found[known].clip(max=MAX_DEPTH) / metres
    lowest, highest = OBSTACLE_HEIGHTS
    errors = {}
    if len(these := ratios[(heights > lowest) & (heights < highest) & (metres < OBSTACLE_RANGE)]):
        errors["obstacle_abs_rel"] = np.abs(these - 1).mean()
        errors["unseen"] = ((these == 0) | (these > UNSEEN_RATIO)).mean()
    if (on_road := (np.abs(heights) < ROAD_THICKNESS) & (metres < ROAD_RANGE)).any():
        placed = road.heights(points[on_road] * ratios[on_road, None])
        errors["raised"] = ((placed > lowest) & (ratios[on_road] > 0)).mean()
    return {name: float(value) for name, value in errors.items()}


def void_counts(found: Array, outlines: Outlines) -> dict[str, tuple[int, int]]:
    """For the sky, the own vehicle and the rest: its pixels that have no depth, and all of them."""
    voids = (cityscapes.SKY, cityscapes.OWN_VEHICLE)
    others = (outlines.owner >= 0) & ~outlines.mask([*voids, *cityscapes.NOT_SCENE])
    others[: round(SKY_LINE * len(others))] = False
    masks = {
        "sky": outlines.mask([cityscapes.SKY]),
        "own_vehicle": outlines.mask([cityscapes.OWN_VEHICLE]),
        "other": others,
    }
    return {name: (int((found[mask] == 0).sum()), int(mask.sum())) for name, mask in masks.items()}
