"""The network's depth as it comes: coarse, and in an ideal pinhole's pixels.

The ground, the scan and rough boxes are read from this, so none of them waits for the full map.
"""

import functools
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from darcnn_ros.arrays import Array
from darcnn_ros.camera.model import Camera

GROUND_RANGE = 20.0  # Metres, within which the ground is taken to be a plane.
GROUND_STRIDE = 3  # Cells between those that it is fitted to.
MOST_POINTS = 400


@functools.lru_cache(16)
def _slopes(camera: Camera, shape: tuple[int, ...]) -> tuple[Array, Array]:
    height, width = shape
    x = (np.arange(width, dtype=np.float32) - camera.cx) / camera.fx
    y = (np.arange(height, dtype=np.float32) - camera.cy) / camera.fy
    return x, y[:, None]


@functools.lru_cache(8)
def _half_as_tall(camera: Camera) -> Camera:
    return replace(camera, fy=camera.fy / 2, cy=camera.cy / 2)


class Relief(NamedTuple):
    camera: Camera  # Whose pixels are the cells.
    metres: Array  # (h, w) along z; +Inf for the sky, NaN for the own vehicle.
    shown: Array  # (h, w) bool: neither padding nor masked.
    is_ground: Array | None  # None from a model that does not tell the ground.

    def slopes(self) -> tuple[Array, Array]:
        """x / z of each column, (w,), and y / z of each row, (h, 1)."""
        return _slopes(self.camera, self.metres.shape)

    def every_other_row(self) -> "Relief":
        is_ground = None if self.is_ground is None else self.is_ground[::2]
        return Relief(_half_as_tall(self.camera), self.metres[::2], self.shown[::2], is_ground)

    def ground_points(self, within: float = GROUND_RANGE, most: int = MOST_POINTS) -> Array:
        """(N, 3), evenly spread over the picture."""
        if self.is_ground is None:
            return np.zeros((0, 3))
        some = np.s_[::GROUND_STRIDE, ::GROUND_STRIDE]
        rows, columns = (self.is_ground[some] & (self.metres[some] < within)).nonzero()
        rows, columns = (GROUND_STRIDE * i[:: 1 + len(i) // most] for i in (rows, columns))
        x, y = self.slopes()
        z = self.metres[rows, columns].astype(float)
        return np.array([x[columns] * z, y[rows, 0] * z, z]).T
