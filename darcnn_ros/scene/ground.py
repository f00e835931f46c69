"""The road's plane, from measured points or the network's. All is in the optical frame."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from darcnn_ros.arrays import Array
from darcnn_ros.camera.model import Camera

UP = (0.0, -1.0, 0.0)  # Of a level camera.
CAMERA_HEIGHTS = (1.0, 2.5)  # Metres, for measured points.
FIT_RANGE = 25.0  # Metres ahead.
ON_PLANE = 0.06  # Metres that a point of the road may lie off it.
STEEPEST = math.radians(12)
MOST_POINTS = 2000
LEAST_POINTS = 30
SEEN_STEEPEST = math.radians(40)
SEEN_ERROR = 0.03  # The share of its depth by which such a point still counts as on the plane.


class Plane(NamedTuple):
    normal: Array  # Of unit length, pointing up.
    height: float  # The camera's, over the plane.

    def heights(self, points: Array) -> Array:
        """Of (..., 3) points over the plane."""
        return np.asarray(points @ self.normal + self.height)

    @property
    def axes(self) -> Array:
        """(3, 3), a row each: forward under the optical axis, left and up."""
        x, y, z = self.normal.tolist()
        level = math.hypot(x, y)
        forward = (-x * z / level, -y * z / level, level)
        return np.array([forward, (y / level, -x / level, 0), (x, y, z)])


def measured_points(depth: Array, camera: Camera) -> tuple[Array, Array]:
    """Where a depth map of the camera's size has values, and those as (N, 3) points."""
    known = (depth > 0) & np.isfinite(depth)
    rows, columns = np.nonzero(known)
    return known, camera.rays(np.column_stack([columns, rows])) * depth[known, None]


def fit_ground(
    points: Array, camera_heights: tuple[float, float] = CAMERA_HEIGHTS, *, tries: int = 1000
) -> Plane | None:
    """The near-level plane under the camera that holds most near points, by RANSAC."""
    rng = np.random.default_rng(0)
    slack = points[:, 2] * math.tan(STEEPEST)
    points = points[(points[:, 2] < FIT_RANGE) & (points[:, 1] > camera_heights[0] - slack)]
    if len(points) < LEAST_POINTS:
        return None
    points = points[rng.integers(len(points), size=MOST_POINTS)].astype(np.float32)
    a, b, c = points[rng.integers(MOST_POINTS, size=(3, tries))]
    normals = np.cross(b - a, c - a)
    normals /= np.linalg.norm(normals, axis=1, keepdims=True).clip(min=1e-9)
    normals *= -np.sign(normals[:, 1:2])
    heights = -(normals * a).sum(axis=1)
    possible = -normals[:, 1] > math.cos(STEEPEST)
    possible &= (heights >= camera_heights[0]) & (heights <= camera_heights[1])
    if not possible.any():
        return None
    normals = normals[possible]
    heights = heights[possible]
    best = (np.abs(points @ normals.T + heights) < ON_PLANE).sum(axis=0).argmax()
    return Plane(normals[best].astype(float), float(heights[best]))


def fit_seen_ground(
    points: Array, *, foot: Array | None = None, by_range: bool = False
) -> Plane | None:
    """Through (N, 3) points that the network takes for ground, by reweighted least squares.

    Over a plane, 1 / z is linear in x / z and y / z. The fit is of that, since the network's errors
    lie along the rays. `foot` is a point that the plane must hold. `by_range` lets each stretch of
    road count alike, where else each pixel does.
    """
    if len(points) < LEAST_POINTS:
        return None
    weights = points[:, 2] ** 2 if by_range else np.ones(len(points))
    if foot is not None:
        points, weights = np.concatenate([points, [foot]]), np.append(weights, 1e3 * weights.sum())
    trust = weights
    for _ in range(4):
        solved, slopes = cv2.solve(points.T * trust @ points, (trust @ points)[:, None])
        trust = weights / (1 + ((points @ slopes[:, 0] - 1) / SEEN_ERROR) ** 2)
    if not solved:
        return None
    height = 1 / math.hypot(*slopes[:, 0])
    normal = -slopes[:, 0] * height
    return Plane(normal, height) if -normal[1] > math.cos(SEEN_STEEPEST) else None
