"""Depth as a thinned, coloured point cloud."""

import functools

import cv2
import numpy as np

from darcnn_ros.arrays import Array
from darcnn_ros.camera.model import Camera

# A surface changes depth more slowly than this, in shares of it per radian. The road seen from
# 1.5 m up stays under it to 45 m; the slope that a network draws across an edge does not.
STEEPEST = 30.0
POINT = np.dtype([("xyz", "<f4", 3), ("bgra", "u1", 4)])


@functools.lru_cache(4)
def _rays(camera: Camera, stride: int) -> Array:
    pixels = np.mgrid[0 : camera.width : stride, 0 : camera.height : stride].T
    return camera.rays(pixels).astype(np.float32)


def point_cloud(
    image: Array, depth: Array, camera: Camera, spacing: float, max_range: float
) -> Array:
    """`POINT`s about `spacing` radians apart, without sky, edges or what lies past `max_range`."""
    stride = max(1, round(spacing * camera.fx))
    z = np.nan_to_num(depth[::stride, ::stride], nan=1e6, posinf=1e6)
    cross = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
    step = np.maximum(cv2.dilate(z, cross) - z, z - cv2.erode(z, cross))
    kept = (z < max_range) & (step < z * (STEEPEST * stride / camera.fx))
    points = np.full(np.count_nonzero(kept), 255, POINT)
    points["xyz"] = _rays(camera, stride)[kept] * z[kept, None]
    points["bgra"][:, :3] = image[::stride, ::stride][kept]
    return points
