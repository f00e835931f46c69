"""Sharp depth from labelled outlines alone: the ground is a plane, and things stand on it.

A person or pole takes the depth of its foot, a vehicle that of its outline's lower hull, and a wall
that of its foot in each column. What shows no foot gets no depth.
"""

import cv2
import numpy as np

from darcnn_ros.arrays import Array
from darcnn_ros.camera.model import Camera
from darcnn_ros.datasets import cityscapes
from darcnn_ros.datasets.cityscapes import Outlines
from darcnn_ros.scene.boxes import shared_area
from darcnn_ros.scene.labels import Labels
from darcnn_training.data.example import GROUND, OWN_VEHICLE, RAISED
from darcnn_training.data.footing import Road

FARTHEST = 70.0  # Metres. Past this a row of pixels is worth too many.
KERB = 0.08  # Metres that pavements and verges lie over the road.
LENGTHS = {"car": 3.5, "truck": 7, "bus": 10, "train": 20, "caravan": 4, "trailer": 3}  # Metres.
WALLS = ("building", "wall", "fence", "guard rail")  # Straight, so they go on behind other things.
ROWS_OF_THINGS = ("vegetation", "cargroup", "persongroup", "bicyclegroup", "polegroup")
HEDGE = 2.5  # Metres. Higher up, those may be a tree's crown, nearer or further than the foot.
FOOT_ROWS = 3  # The ground must show this close under a foot.


def _lower_hull(polygon: Array, columns: Array) -> Array:
    """Its row in each column. The ends, where bumpers curve up, take their neighbours'."""
    left, top, width, height = cv2.boundingRect(polygon)
    filled = np.zeros((height, width), np.uint8)
    cv2.fillConvexPoly(filled, cv2.convexHull(polygon - np.array([left, top], np.int32)), (1,))
    lowest = top + height - 1 - filled[::-1].argmax(axis=0)
    return np.asarray(lowest[(columns - left).clip(width // 8, width - 1 - width // 8)])


def _placed_depth(labels: Labels, rows: Array, columns: Array) -> float:
    """Of the smallest object with a 3D box whose 2D box holds these pixels, or 0."""
    box = np.array([columns.min(), rows.min(), columns.max(), rows.max()])
    holds = labels.has_3d & (shared_area(labels.boxes, box) > 0.9 * shared_area(box, box))
    areas = np.where(holds, shared_area(labels.boxes, labels.boxes), np.inf)
    if not holds.any() or areas.min() > 3 * shared_area(box, box):
        return 0
    row = areas.argmin()
    length, width, _ = labels.sizes[row]
    return float(labels.centres[row, 2] - (length if labels.yaw[row] else width) / 2)


def _standing_depth(
    outlines: Outlines, number: int, ground: Array, labels: Labels, focal: float
) -> Array:
    """For each pixel that shows of one polygon. `ground` is (H, W) metres, 0 off the ground."""
    name = outlines.names[number]
    rows, columns = outlines.visible(number)
    height, width = ground.shape
    lowest = np.zeros(width, int)
    np.maximum.at(lowest, columns, rows)
    under = ground[np.minimum(lowest + FOOT_ROWS, height - 1), np.arange(width)] * (lowest > 0)
    by_row = ground.max(axis=1)
    feet = np.where(under > 0, by_row[np.minimum(lowest + 1, height - 1)], 0)
    if name in WALLS and feet.any():
        standing = np.flatnonzero(feet)
        nearness = np.interp(columns, standing, 1 / feet[standing], left=np.inf, right=np.inf)
        return np.asarray(1 / nearness)
    if name in WALLS or name in ROWS_OF_THINGS:
        return feet[columns] * ((lowest[columns] - rows) * feet[columns] < HEDGE * focal)
    foot = feet[lowest >= lowest.max() - 1].max()
    nearest = (name in cityscapes.THINGS and _placed_depth(labels, rows, columns)) or foot
    if name not in LENGTHS or not foot:
        return np.full(len(rows), nearest)
    hull = by_row[_lower_hull(outlines.polygons[number], columns).clip(0, height - 1)]
    behind = np.where(hull > 0, hull / foot - 1, np.inf) * nearest
    return np.asarray(nearest + 0.3 + behind.clip(0, LENGTHS[name]))


def outline_depth(
    outlines: Outlines, camera: Camera, labels: Labels, road: Road
) -> tuple[Array, Array]:
    """(H, W) metres (0 unknown, +Inf sky) and surfaces. `labels` and `road` are the frame's own."""
    ray_y = ((np.arange(camera.height) - camera.cy) / camera.fy)[:, None]
    is_ground = outlines.mask(cityscapes.GROUND)
    level = road.distances(ray_y).astype(np.float32)
    ground = np.where(is_ground & (level < FARTHEST), level, 0)
    depth = ground * np.where(outlines.mask(["sidewalk", "terrain"]), 1 - KERB / road.height, 1)
    surfaces = (is_ground * GROUND).astype(np.uint8)
    others = (*cityscapes.GROUND, *cityscapes.NOT_SCENE, cityscapes.SKY, cityscapes.OWN_VEHICLE)
    for number, name in enumerate(outlines.names):
        if name not in others and len((pixels := outlines.visible(number))[0]):
            depth[pixels] = _standing_depth(outlines, number, ground, labels, camera.fy)
            surfaces[pixels] = RAISED
    depth[outlines.mask([cityscapes.SKY])] = np.inf
    surfaces[outlines.mask([cityscapes.OWN_VEHICLE])] = OWN_VEHICLE
    return depth.astype(np.float32), surfaces
