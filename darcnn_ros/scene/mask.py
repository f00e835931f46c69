"""Hides a fixed part of a camera's picture, such as the car's own bonnet."""

import functools
import logging
from pathlib import Path

import cv2
import numpy as np

from darcnn_ros.arrays import Array
from darcnn_ros.errors import InputError
from darcnn_ros.io.images import read_image, same_proportions
from darcnn_ros.scene.types import Detection

MOSTLY = 0.7  # A detection goes when this much of its box is hidden.
MOSTLY_TWO_TONE = 0.1  # The share of greys that soft edges explain.
PAINT = 3  # The grey level that black paint may have after a JPEG.
LEAST_PAINTED = 0.004  # Of the picture. A smaller black patch is a shadow.


def _hidden(picture: Array) -> Array:
    """Black on white, or else black painted over a camera's frame, whose own dark parts show."""
    brightest = float(picture.max())
    between = (picture > 0.1 * brightest) & (picture < 0.9 * brightest)
    if between.mean() < MOSTLY_TWO_TONE:
        return np.asarray(picture < brightest / 2)
    black = cv2.morphologyEx((picture <= PAINT).astype(np.uint8), cv2.MORPH_OPEN, np.ones((5, 5)))
    _, regions, statistics, _ = cv2.connectedComponentsWithStats(black)
    large = statistics[:, cv2.CC_STAT_AREA] >= LEAST_PAINTED * picture.size
    return np.asarray(large[regions.astype(int)] & (black > 0))


class Mask:
    """A picture of the camera's shape, in any size: black hides, white shows."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._picture = read_image(path, cv2.IMREAD_GRAYSCALE)
        self._stated = _hidden(self._picture)
        self.hidden = functools.lru_cache(8)(self._hidden_at)
        if not self._picture.any():
            raise InputError(f"{path}: this mask is all black, so it would hide everything")
        if not self._stated.any() and self._picture.min() < 255:
            logging.getLogger("darcnn").warning("%s: has no black area, so it hides nothing", path)

    def _hidden_at(self, width: int, height: int) -> Array:
        """(H, W) bool."""
        rows, columns = self._picture.shape
        if not same_proportions((rows, columns), (height, width)):
            raise InputError(
                f"{self._path}: is {columns}x{rows}, not the shape of a {width}x{height} image"
            )
        return np.asarray(cv2.resize(self._stated.astype(np.float32), (width, height)) > 0.5)


def is_hidden(detection: Detection, hidden: Array) -> bool:
    left, top, right, bottom = map(int, detection.box)
    return bool(hidden[top : bottom + 1, left : right + 1].mean() > MOSTLY)
