"""Cityscapes' camera files."""

from pathlib import Path

import numpy as np

from darcnn_ros.arrays import Array
from darcnn_ros.camera.model import Camera
from darcnn_ros.errors import InputError, entry_fault, naming
from darcnn_ros.io.files import read_json

FULL_SIZE = (2048, 1024)


class CameraFile:
    """A frame's `_camera.json`. It states no image size."""

    def __init__(self, path: Path) -> None:
        self.path = path
        content = read_json(path)
        try:
            self._lens = [float(content["intrinsic"][key]) for key in ("fx", "fy", "u0", "v0")]
            self.pitch = float(content["extrinsic"]["pitch"])  # Radians, downwards.
            self.height = float(content["extrinsic"]["z"])  # Metres over the road.
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"{path}: not a Cityscapes camera: {entry_fault(error)}") from error

    def image_size(self) -> tuple[int, int]:
        """The full size, or the half or quarter of it in whose middle the principal point lies."""
        shrink = 2 ** round(np.log2(FULL_SIZE[0] / 2 / np.clip(self._lens[2], 256, 1024)))
        return FULL_SIZE[0] // shrink, FULL_SIZE[1] // shrink

    def camera(self, width: int, height: int) -> Camera:
        fx, fy, cx, cy = self._lens
        columns, rows = self.image_size()
        with naming(self.path):
            stated = Camera(width=columns, height=rows, fx=fx, fy=fy, cx=cx, cy=cy)
            return stated.for_size(width, height)

    def offset(self) -> Array:
        """Results are in this camera's own frame."""
        return np.zeros(3)
