"""A calibration file in any format, turned into the `Camera` for the images at hand."""

import contextlib
import re
from pathlib import Path

import numpy as np

from darcnn_ros.camera.cityscapes import CameraFile
from darcnn_ros.camera.formats import KNOWN, read_intrinsics
from darcnn_ros.camera.intrinsics import Intrinsics
from darcnn_ros.camera.kitti import Calibration
from darcnn_ros.camera.model import Camera
from darcnn_ros.camera.plausibility import check_possible
from darcnn_ros.errors import CalibrationError, InputError, naming
from darcnn_ros.io.files import check_file_size

SUFFIXES = (".txt", ".yaml", ".yml", ".ini", ".xml", ".json")
MAX_BYTES = 4 << 20  # OpenCV's sample keeps every view's corners in the file.


def is_rectified(name: str) -> bool:
    """By a topic's or folder's name: image_rect, image_rect_color, rect/image and the like."""
    return any(word in ("rect", "rectified") for word in re.split(r"[\W_]", name.lower()))


def frame_calibration(path: Path) -> Calibration | CameraFile:
    """A file that a data set keeps beside its frames: Cityscapes' or KITTI's."""
    check_file_size(path, MAX_BYTES, "a calibration")
    return CameraFile(path) if path.suffix.lower() == ".json" else Calibration(path)


class CalibrationFile:
    """`camchain.yaml#cam1` names one camera of a Kalibr chain; else the images' `topic` picks one.

    A file that cannot be read is refused at once. `camera` tells numbers that cannot be right.
    """

    def __init__(self, path: Path, topic: str = "", *, rectified: bool = False) -> None:
        path = path.expanduser() if not path.exists() else path
        stem, _, name = path.name.rpartition("#")
        self.path, name = (path.with_name(stem), name) if stem and not path.exists() else (path, "")
        self._rectified = rectified
        check_file_size(self.path, MAX_BYTES, "a calibration")
        self._content = read_intrinsics(self.path, name, topic) or frame_calibration(self.path)
        # From the frame that results are written in, camera 0's for KITTI, to this camera's.
        self.offset = np.zeros(3)
        if isinstance(self._content, Intrinsics):
            with contextlib.suppress(CalibrationError):
                self.camera()
        elif isinstance(self._content, Calibration):
            if not self._content.has_camera:
                raise InputError(
                    f"{self.path}: no P2 in this file. These formats are read: {KNOWN}"
                )
            self.offset = self._content.offset()

    def camera(self, size: tuple[int, int] | None = None, stem: str = "") -> Camera:
        """For the image `stem`, of `size` (width, height); by default those it was made for."""
        if isinstance(self._content, Intrinsics):
            with naming(self.path):
                return self._content.camera(size, rectified=self._rectified)
        own = size is None or stem == self.path.stem
        size = size or self._content.image_size()
        if isinstance(self._content, Calibration):
            camera = self._content.camera(*size, own=own)
        else:
            camera = self._content.camera(*size)
        with naming(self.path):
            check_possible(camera)
        return camera
