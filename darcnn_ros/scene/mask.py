"""Hides a fixed part of a camera's picture, such as the car's own bonnet."""

from pathlib import Path

import cv2
import numpy as np

from darcnn_ros.errors import InputError
from darcnn_ros.io.images import read_image, same_proportions
from darcnn_ros.scene.types import Detection, Scene

MOSTLY = 0.7  # A detection goes when this much of its box is hidden.


class Mask:
    """A picture of the camera's shape, in any size: black hides, white shows."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._picture = read_image(path, cv2.IMREAD_GRAYSCALE)
        self._hidden = self._picture < self._picture.max() / 2
        if not self._picture.any():
            raise InputError(f"{path}: this mask is all black, so it would hide everything")

    def _hides(self, detection: Detection) -> bool:
        left, top, right, bottom = map(int, detection.box)
        return bool(self._hidden[top : bottom + 1, left : right + 1].mean() > MOSTLY)

    def apply(self, scene: Scene, width: int, height: int) -> Scene:
        """`scene` without the hidden objects. Its depth turns to NaN there, in place."""
        if self._hidden.shape != (height, width):
            rows, columns = self._picture.shape
            if not same_proportions((rows, columns), (height, width)):
                raise InputError(
                    f"{self._path}: is {columns}x{rows}, not the shape of a {width}x{height} image"
                )
            self._hidden = cv2.resize(self._picture, (width, height)) < self._picture.max() / 2
        if scene.depth is not None:
            np.copyto(scene.depth, np.nan, where=self._hidden)
        return Scene(tuple(d for d in scene.detections if not self._hides(d)), scene.depth)
