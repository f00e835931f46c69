"""The network's depth as it comes: coarse, and in an ideal pinhole's pixels.

The ground, the scan and rough boxes are read from this, so none of them waits for the full map.
"""

from typing import NamedTuple

import numpy as np

from darcnn_ros.arrays import Array
from darcnn_ros.camera.model import Camera
from darcnn_ros.scene.ground import Plane, fit_seen_ground

GROUND_RANGE = 20.0  # Metres, within which the ground is taken to be a plane.
GROUND_STRIDE = 3  # Cells between those that it is fitted to.


class Relief(NamedTuple):
    camera: Camera  # Whose pixels are the cells.
    metres: Array  # (h, w) along z; +Inf for the sky, NaN for the own vehicle.
    shown: Array  # (h, w) bool: neither padding nor masked.
    is_ground: Array | None  # None from a model that does not tell the ground.

    def slopes(self) -> tuple[Array, Array]:
        """x / z of each column, (w,), and y / z of each row, (h, 1)."""
        camera = self.camera
        x = (np.arange(camera.width, dtype=np.float32) - camera.cx) / camera.fx
        y = (np.arange(camera.height, dtype=np.float32) - camera.cy) / camera.fy
        return x, y[:, None]

    def ground(self) -> Plane | None:
        if self.is_ground is None:
            return None
        some = np.s_[::GROUND_STRIDE, ::GROUND_STRIDE]
        rows, columns = np.nonzero(self.is_ground[some] & (self.metres[some] < GROUND_RANGE))
        x, y = self.slopes()
        z = self.metres[some][rows, columns]
        points = (x[GROUND_STRIDE * columns] * z, y[GROUND_STRIDE * rows, 0] * z, z)
        return fit_seen_ground(np.column_stack(points))
