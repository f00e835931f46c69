"""What a LiDAR's points say of a picture: its depth, and the distances of the objects in it."""

import cv2
import numpy as np

from darcnn_ros.arrays import Array
from darcnn_ros.camera.model import Camera
from darcnn_ros.camera.view import ray_extent
from darcnn_ros.scene.labels import Labels
from darcnn_ros.scene.types import yaw_matrices

NEAREST, FARTHEST = 2.0, 250.0  # Metres. Nearer points are mostly the own vehicle.
# A LiDAR looks past things that hide the view of a camera beside it. So a point is dropped if
# another within these angles, across and up or down, is so many times nearer.
HIDING_ANGLES, HIDING_RATIO = (0.003, 0.005), 1.3
SURFACE = np.array([0.85, 1, 0.85])  # Bodies are rounder than boxes, so their skin lies inside.
CORE = np.array([[0.25, 0.35], [0.75, 0.8]])  # Of a 2D box: below the windows, and off its sides.
LEAST_POINTS = 4
LEAST_SHARE = 0.5  # Of its distance. Nearer points would make it a toy: they are of what hides it.
MOST_SCATTER = 0.15  # Between the quartiles of an object's points, as a share of its distance.


def project_points(points: Array, to_camera: Array, camera: Camera) -> Array:
    """(H, W) float32 metres of those of (N, 3) points that the camera can see; 0 elsewhere."""
    points = points @ to_camera[:3, :3].T + to_camera[:3, 3]
    points = points[(points[:, 2] > NEAREST) & (points[:, 2] < FARTHEST)]
    low, high = ray_extent(camera)
    slopes = points[:, :2] / points[:, 2:]
    points = points[((slopes > low) & (slopes < high)).all(axis=1)]
    points = points[np.argsort(-points[:, 2])]
    pixels = np.rint(camera.project(points)).astype(int)
    inside = ((pixels >= 0) & (pixels < camera.size)).all(axis=1)
    (u, v), z = pixels[inside].T, points[inside, 2]
    nearest = np.full(camera.size[::-1], FARTHEST, np.float32)
    nearest[v, u] = z
    window = [2 * round(camera.fx * angle) + 1 for angle in HIDING_ANGLES[::-1]]
    shows = z < HIDING_RATIO * cv2.erode(nearest, np.ones(window, np.uint8))[v, u]
    depth = np.zeros_like(nearest)
    depth[v[shows], u[shows]] = z[shows]
    return depth


def skin_depths(rays: Array, labels: Labels, row: int) -> Array:
    """z at which (..., 3) rays meet one object: at the last of the three pairs of faces passed."""
    axes = yaw_matrices(labels.yaw[row])
    slopes = rays @ axes + 1e-9
    half = labels.sizes[row, [0, 2, 1]] / 2 * SURFACE
    entry = ((labels.centres[row] @ axes - np.sign(slopes) * half) / slopes).max(axis=-1)
    z = labels.centres[row, 2]
    return np.asarray(entry.clip(max(1, z - np.hypot(half[0], half[2])), max(1, z)))


def measured_distances(found: Labels, depth: Array, camera: Camera) -> Array:
    """Each object's centre's z, by the points in its box. NaN where too few show it clearly."""
    rows, columns = np.nonzero(depth)
    pixels = np.column_stack([columns, rows])
    corners = found.boxes.reshape(-1, 2, 2)
    distances = np.full(len(corners), np.nan)

    def within(low: Array, high: Array) -> Array:
        return np.asarray(
            (columns >= low[0]) & (columns <= high[0]) & (rows >= low[1]) & (rows <= high[1])
        )

    in_front = np.zeros(len(pixels), bool)
    for row in np.argsort(found.centres[:, 2]):
        if not found.has_3d[row]:
            continue
        low, high = corners[row]
        its = pixels[within(*(low + CORE * (high - low))) & ~in_front]
        in_front |= within(low, high)
        if len(its) < LEAST_POINTS:
            continue
        gaps = depth[its[:, 1], its[:, 0]] - skin_depths(camera.rays(its), found, row)
        first, median, third = np.nanquantile(gaps, [0.25, 0.5, 0.75])
        z = found.centres[row, 2] + median
        is_its_own = third - first < MOST_SCATTER * z and z > LEAST_SHARE * found.centres[row, 2]
        distances[row] = z if is_its_own else np.nan
    return distances
