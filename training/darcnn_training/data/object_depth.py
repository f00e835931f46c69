"""Depth labels from 3D boxes. A teacher blurs people into the background; their boxes do not."""

import numpy as np

from darcnn_ros.arrays import Array
from darcnn_ros.camera.model import Camera
from darcnn_ros.scene.labels import Labels
from darcnn_ros.scene.lidar import skin_depths
from darcnn_training.data.example import MODELLED, RAISED

CORE = np.array([0.55, 0.8])  # The ellipse that is surely the object, in its box's sides.


def paint_objects(depth: Array, surfaces: Array, camera: Camera, labels: Labels) -> None:
    """Correct the two maps, of any size that covers the camera's image, in place."""
    pixels = camera.resized(*depth.shape[::-1])
    scale = np.array(pixels.size) / camera.size
    for i in np.argsort(-labels.centres[:, 2]):
        low, high = ((labels.boxes[i].reshape(2, 2) + 0.5) * scale - 0.5).clip(
            0, np.array(pixels.size) - 1
        )
        if not labels.has_3d[i] or labels.truncation[i] > 0.5 or (high - low).min() < 1:
            continue
        left, top = np.ceil(low).astype(int)
        right, bottom = high.astype(int) + 1
        grid = np.mgrid[left:right, top:bottom].T
        place = (grid - (low + high) / 2) / ((high - low) / 2)
        entry = skin_depths(pixels.rays(grid), labels, i)
        region = depth[top:bottom, left:right]
        core = (np.square(place / CORE).sum(axis=-1) < 1) & (
            (region > entry) | (labels.occlusion[i] == 0)
        )
        unsure = (np.square(place).sum(axis=-1) < 1) & (region > 1.25 * entry)
        kinds = surfaces[top:bottom, left:right]
        region[unsure] = 0
        kinds[unsure] = 0
        region[core] = entry[core]
        kinds[core] = RAISED | MODELLED * labels.estimated[i]
