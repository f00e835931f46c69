"""Resizing depth labels, and telling the ground in measured ones."""

import cv2
import numpy as np

from darcnn_ros.arrays import Array
from darcnn_ros.camera.model import Camera
from darcnn_ros.io.images import resized_map
from darcnn_ros.scene.ground import FIT_RANGE, fit_ground, measured_points
from darcnn_training.data.example import GROUND, RAISED

KERB, KNEE = 0.15, 0.4  # Metres over the road: what lies between is neither ground nor raised.
ANY_HEIGHT = (0.3, 3.5)  # Metres, of a camera: from a small robot's to a lorry's.
SLOPE = 0.02  # How far the road may leave its plane, for each metre past the plane's range.


def shrink_depth(depth: Array, size: tuple[int, int]) -> Array:
    """Average the known values in each cell, so that a sparse map loses none."""
    if depth.shape[1] < 2 * size[0]:  # Derived labels, which are dense and about this size.
        return resized_map(depth, size)
    total, known = (
        cv2.resize(values, size, interpolation=cv2.INTER_AREA)
        for values in (depth, (depth > 0).astype(np.float32))
    )
    return np.divide(total, known, out=np.zeros_like(total), where=known > 0)


def tell_ground(depth: Array, surfaces: Array, camera: Camera) -> None:
    """Mark as ground or raised the measured depth of which `surfaces` says nothing, in place."""
    unmarked = np.where(surfaces == 0, depth, 0)
    known, points = measured_points(unmarked, camera.resized(*depth.shape[::-1]))
    if plane := fit_ground(points, ANY_HEIGHT, tries=150):
        heights = plane.heights(points)
        past = (points[:, 2] - FIT_RANGE).clip(min=0)
        kinds = [np.abs(heights) < KERB, heights > KNEE + SLOPE * past]
        surfaces[known] = np.select(kinds, [GROUND, RAISED])
