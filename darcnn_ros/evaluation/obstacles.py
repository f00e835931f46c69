"""How well depth shows obstacles and leaves the road level. docs/evaluation.md has the rules."""

from collections.abc import Sequence

import numpy as np

from darcnn_ros.arrays import Array
from darcnn_ros.camera.model import Camera
from darcnn_ros.datasets import cityscapes
from darcnn_ros.datasets.cityscapes import Outlines
from darcnn_ros.evaluation.depth import MAX_DEPTH
from darcnn_ros.scene.ground import CAMERA_HEIGHTS, fit_ground, measured_points
from darcnn_ros.scene.mounting import Mounting

OBSTACLE_HEIGHTS = (0.4, 2.5)  # All in metres.
OBSTACLE_RANGE = 30
BANDS = ((0, 10), (10, 20), (20, 30))
ROAD_THICKNESS = 0.15
ROAD_RANGE = 20
UNSEEN_RATIO = 1.5
SCAN_HEIGHTS = (0.4, 2.0)
SCAN_RANGE, CLEAR_RANGE, BLOCKING_RANGE = 20, 18, 15
MET_WITHIN = 0.2  # Of a range.
SKY_LINE = 180 / 512  # Of a Cityscapes picture's height. Over it, twigs and wires blur the sky.


def camera_heights(mounting: Mounting | None) -> tuple[float, float]:
    """Where the road is looked for: as under a car's camera, and around what TF says."""
    low, high = CAMERA_HEIGHTS
    if mounting and mounting.is_possible:
        return min(low, mounting.height / 1.5), max(high, mounting.height * 1.2)
    return low, high


def band_name(band: tuple[int, int]) -> str:
    return f"{band[0]} to {band[1]} m"


def obstacle_errors(
    found: Array,
    truth: Array,
    camera: Camera,
    road_under: tuple[float, float] = CAMERA_HEIGHTS,
    bands: Sequence[tuple[int, int]] = (),
) -> dict[str, float]:
    """Those of one frame's figures that it has points for. 0 in either map is no value."""
    known, points = measured_points(truth, camera)
    if (road := fit_ground(points, road_under)) is None:
        return {}
    heights = road.heights(points)
    metres = points[:, 2]
    ratios = found[known].clip(max=MAX_DEPTH) / metres
    lowest, highest = OBSTACLE_HEIGHTS
    errors = {}
    stands = (heights > lowest) & (heights < highest)
    for suffix, (near, far) in [
        ("", (0, OBSTACLE_RANGE)),
        *((f" {band_name(b)}", b) for b in bands),
    ]:
        if len(these := ratios[stands & (metres >= near) & (metres < far)]):
            errors[f"obstacle_abs_rel{suffix}"] = np.abs(these - 1).mean()
            errors[f"unseen{suffix}"] = ((these == 0) | (these > UNSEEN_RATIO)).mean()
    if (on_road := (np.abs(heights) < ROAD_THICKNESS) & (metres < ROAD_RANGE)).any():
        placed = road.heights(points[on_road] * ratios[on_road, None])
        errors["raised"] = ((placed > lowest) & (ratios[on_road] > 0)).mean()
    return {name: float(value) for name, value in errors.items()}


def scan_counts(scan: Array, truth: Array, camera: Camera) -> dict[str, tuple[int, int]]:
    """For met, missed and blocked: the bearings that are, and that could be.

    `scan` has rows of a bearing and its range.
    """
    _, points = measured_points(truth, camera)
    if (road := fit_ground(points)) is None:
        return {}
    ahead, leftward, _ = road.axes @ points.T
    heights, ranges = road.heights(points), np.hypot(ahead, leftward)
    degrees = np.rint(np.degrees(np.arctan2(leftward, ahead))).astype(int) + 90
    nearest, road_seen, found = np.full(181, np.inf), np.zeros(181), np.full(181, np.nan)
    stands = (heights > SCAN_HEIGHTS[0]) & (heights < SCAN_HEIGHTS[1])
    np.minimum.at(nearest, degrees[stands], ranges[stands])
    on_road = np.abs(heights) < ROAD_THICKNESS
    np.maximum.at(road_seen, degrees[on_road], ranges[on_road])
    np.fmin.at(found, np.rint(scan[:, 0]).astype(int).clip(-90, 90) + 90, scan[:, 1])
    ratios = found[nearest < SCAN_RANGE] / nearest[nearest < SCAN_RANGE]
    on_clear_road = found[(road_seen >= CLEAR_RANGE) & (nearest > CLEAR_RANGE)]
    verdicts = {
        "met": np.abs(ratios - 1) <= MET_WITHIN,
        "missed": ~(ratios <= UNSEEN_RATIO),
        "blocked": on_clear_road < BLOCKING_RANGE,
    }
    return {name: (int(these.sum()), len(these)) for name, these in verdicts.items()}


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
