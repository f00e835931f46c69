"""The road's plane, found among measured points. All is in the camera's optical frame."""

import math
from typing import NamedTuple

import numpy as np

from darcnn_ros.arrays import Array
from darcnn_ros.camera.model import Camera

CAMERA_HEIGHTS = (1.0, 2.5)  # Metres.
FIT_RANGE = 25.0  # Metres ahead.
ON_PLANE = 0.06  # Metres that a point of the road may lie off it.
STEEPEST = math.radians(12)
MOST_POINTS = 2000
LEAST_POINTS = 30


class Plane(NamedTuple):
    normal: Array  # Of unit length, pointing up.
    height: float  # The camera's, over the plane.

    def heights(self, points: Array) -> Array:
        """Of (..., 3) points over the plane."""
        return np.asarray(points @ self.normal + self.height)


def measured_points(depth: Array, camera: Camera) -> tuple[Array, Array]:
    """Where a depth map of the camera's size has values, and those as (N, 3) points."""
    known = (depth > 0) & np.isfinite(depth)
    rows, columns = np.nonzero(known)
    return known, camera.rays(np.column_stack([columns, rows])) * depth[known, None]


def fit_ground(points: Array, tries: int = 1000) -> Plane | None:
    """The near-level plane under the camera that holds most near points, by RANSAC."""
    rng = np.random.default_rng(0)
    slack = points[:, 2] * math.tan(STEEPEST)
    points = points[(points[:, 2] < FIT_RANGE) & (points[:, 1] > CAMERA_HEIGHTS[0] - slack)]
    if len(points) < LEAST_POINTS:
        return None
    points = points[rng.integers(len(points), size=MOST_POINTS)].astype(np.float32)
    a, b, c = points[rng.integers(MOST_POINTS, size=(3, tries))]
    normals = np.cross(b - a, c - a)
    normals /= np.linalg.norm(normals, axis=1, keepdims=True).clip(min=1e-9)
    normals *= -np.sign(normals[:, 1:2])
    heights = -(normals * a).sum(axis=1)
    possible = -normals[:, 1] > math.cos(STEEPEST)
    possible &= (heights >= CAMERA_HEIGHTS[0]) & (heights <= CAMERA_HEIGHTS[1])
    if not possible.any():
        return None
    normals = normals[possible]
    heights = heights[possible]
    best = (np.abs(points @ normals.T + heights) < ON_PLANE).sum(axis=0).argmax()
    return Plane(normals[best].astype(float), float(heights[best]))
