"""Free space: the range to the first thing on each bearing, whatever it is.

Three things tell it: the depth, where the ground ends under an obstacle, and the 3D boxes.

level range: the distance along the ground, from under the camera.
area: how much of an obstacle a cell shows, in metres of height times degrees of bearing.
"""

import math
from collections.abc import Sequence

import numpy as np

from darcnn_ros.arrays import Array
from darcnn_ros.scene.ground import Plane
from darcnn_ros.scene.relief import Relief
from darcnn_ros.scene.types import Box3D, Scan, poses

NEAREST, FARTHEST = 0.5, 40.0  # Metres. The depth is not searched past the second.
LOWEST, HIGHEST = 0.2, 2.0  # Metres over the ground, of an obstacle.
BANK = 0.4  # Metres over its plane, from which the ground itself is an obstacle.
LEAST_AREA = 0.07  # That is nearer than a bearing's range.
RANGE_BINS = 64
FOOT_TRUST = 0.5  # The share of the way, from an obstacle's depth to its foot's, that is gone.
FOOT_REACH = 1.6  # A foot that is more times nearer than this belongs to something else.
BOX_TRUST = 0.85  # Depth that is at least this share of a box's range shows that box.
WATCHED_FROM = 8.0  # Metres. For a bearing to be clear, the ground from here on must be in view,
WATCHED_SHARE = 0.8  # or at least so much of it.


def _foot_ranges(ranges: Array, is_ground: Array) -> Array:
    """For each cell, the range of the nearest ground cell under it in its column, or NaN."""
    height, width = ranges.shape
    rows = np.where(is_ground, np.arange(height, dtype=np.int32)[:, None], np.int32(height))
    below = np.minimum.accumulate(rows[::-1])[::-1]
    padded = np.concatenate([ranges, np.full((1, width), np.nan, ranges.dtype)])
    return np.asarray(padded.take(below * width + np.arange(width, dtype=np.int32)))


def _first_ranges(bins: Array, ranges: Array, areas: Array, count: int) -> Array:
    """On each of `count` bearings, the range by which `LEAST_AREA` has shown, or +Inf."""
    steps = np.log(ranges.clip(min=NEAREST) / NEAREST) * (RANGE_BINS / math.log(FARTHEST / NEAREST))
    cells = bins * RANGE_BINS + steps.astype(int).clip(max=RANGE_BINS - 1)
    area, moment = (
        np.bincount(cells, weights, count * RANGE_BINS).reshape(count, RANGE_BINS)
        for weights in (areas, areas * ranges)
    )
    enough = area.cumsum(axis=1) >= LEAST_AREA
    first = np.arange(count), enough.argmax(axis=1)
    return np.where(enough[:, -1], moment[first] / area[first].clip(min=1e-9), np.inf)


def _box_ranges(boxes: Sequence[Box3D], bearings: Array, ground: Plane) -> Array:
    """Where each bearing first meets a box's footprint. One between two bearings is on both."""
    if not boxes:
        return np.full(len(bearings), np.inf)
    level = ground.axes[:2] @ poses(boxes)[:, :3]  # (N, 2, 4): its axes and centre, from above.
    axes, centres = level[..., :2].swapaxes(1, 2), level[..., 3]
    halves = np.array([(box.length, box.width) for box in boxes]) / 2
    halves += np.hypot(*centres.T)[:, None] * math.radians(0.5) * (halves < 0.5)
    angles = np.radians(bearings)
    slopes = axes @ np.array([np.cos(angles), np.sin(angles)]) + 1e-9  # (N, 2, bearings)
    middles = axes @ centres[..., None] / slopes
    reaches = halves[..., None] / np.abs(slopes)
    entry, leaving = (middles - reaches).max(axis=1), (middles + reaches).min(axis=1)
    met = (entry < leaving) & (leaving > 0)
    return np.asarray(np.where(met, entry.clip(min=NEAREST), np.inf).min(axis=0))


def make_scan(relief: Relief, ground: Plane, boxes: Sequence[Box3D]) -> Scan:
    relief = relief.every_other_row()  # An obstacle is several rows tall, and this halves the time.
    x, y = relief.slopes()
    left, right = np.degrees(np.arctan(-x[relief.shown.any(axis=0)][[0, -1]]))
    bearings = np.arange(math.ceil(right - 0.5), math.floor(left + 0.5) + 1)
    count = len(bearings)

    ahead, leftward, upward = (a * x + (b * y + c) for a, b, c in ground.axes.astype(np.float32))
    outward = np.sqrt(ahead * ahead + leftward * leftward)
    bins = (np.degrees(np.arctan2(leftward, ahead)) + (1.5 - bearings[0])).astype(np.int32) - 1
    listed = (bins >= 0) & (bins < count)
    seen = relief.shown & ~np.isnan(relief.metres)
    metres = np.fmin(relief.metres, np.float32(1e4))
    ranges = outward * metres
    heights = upward * metres + np.float32(ground.height)

    stands = listed & seen & (heights > LOWEST) & (heights < HIGHEST) & (ranges < FARTHEST)
    if relief.is_ground is not None:
        stands &= ~relief.is_ground | (heights > BANK)
        shares = _foot_ranges(ranges, relief.is_ground)[stands] / ranges[stands]
        its_own = (shares > 1 / FOOT_REACH) & (shares < FOOT_REACH)
        ranges[stands] *= np.where(its_own, shares, 1) ** FOOT_TRUST
    cell_area = math.degrees(1 / relief.camera.fx) / relief.camera.fy
    areas = cell_area * metres[stands] / outward[stands] ** 2
    by_depth = _first_ranges(bins[stands], ranges[stands], areas, count)
    by_boxes = _box_ranges(boxes, bearings, ground)
    nearest = np.where(by_depth > BOX_TRUST * by_boxes, by_boxes, np.minimum(by_depth, by_boxes))

    watched = listed & (upward < 0) & (upward * WATCHED_FROM > -ground.height * outward)
    cells, seen_cells = (
        np.bincount(bins[these], None, count) for these in (watched, watched & seen)
    )
    unknown = np.isinf(nearest) & (seen_cells <= WATCHED_SHARE * cells)
    return Scan(bearings, np.where(unknown, np.nan, nearest), ground)
