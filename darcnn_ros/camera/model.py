"""A calibrated camera: pixels to rays and back.

Pixel coordinates are OpenCV's and KITTI's: whole numbers lie at pixel centres. Points are in the
optical frame: x right, y down, z forward, in metres.
"""

import functools
import logging
import math
from dataclasses import dataclass, field, replace
from pathlib import Path

import cv2
import numpy as np

from darcnn_ros.arrays import Array
from darcnn_ros.errors import CalibrationError, InputError
from darcnn_ros.io.images import check_size

# How many coefficients each of ROS's lens models may come with.
LENS_MODELS = {"plumb_bob": (4, 5, 8), "rational_polynomial": (8, 12, 14), "equidistant": (4,)}
_PIECE = 20_000  # Points projected at once. OpenCV also returns a Jacobian of 300 bytes for each.
_EYE = np.eye(3)


@functools.lru_cache(64)  # So that it is said once, not for every frame.
def _tell_of_scaling(*sizes: int) -> None:
    logging.getLogger("darcnn").info("Scaling a calibration for %dx%d to images of %dx%d", *sizes)


@dataclass(frozen=True, kw_only=True)
class Camera:
    """Intrinsics for images of one size. `distortion` is in the order of ROS's `D`."""

    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float
    distortion: tuple[float, ...] = ()
    lens: str = "plumb_bob"
    baseline: float = 0.0  # Metres to the right of its stereo partner: -Tx / fx of its CameraInfo.
    is_crop: bool = field(default=False, compare=False)  # So its principal point may be anywhere.

    def __post_init__(self) -> None:
        for name in ("width", "height"):  # NumPy's integers would reach ROS messages as garbage.
            object.__setattr__(self, name, int(getattr(self, name)))
        check_size(self.width, self.height)
        coefficients = tuple(float(value) for value in self.distortion)
        if not all(map(math.isfinite, (self.fx, self.fy, self.cx, self.cy, *coefficients))):
            raise CalibrationError("the calibration holds NaN or infinity")
        if min(self.fx, self.fy) < 10:
            raise CalibrationError(
                f"not calibrated in pixels: the focal length is {min(self.fx, self.fy):g}"
            )
        if self.lens not in LENS_MODELS:
            raise InputError(f"unknown lens model '{self.lens}' (known: {', '.join(LENS_MODELS)})")
        if self.lens == "equidistant":  # A fisheye even when its coefficients are all zero.
            coefficients = (coefficients if any(coefficients[4:]) else coefficients[:4]) or (
                0.0,
            ) * 4
        elif not any(coefficients):
            coefficients = ()
        if coefficients and len(coefficients) not in LENS_MODELS[self.lens]:
            raise InputError(
                f"{self.lens} does not take {len(coefficients)} distortion coefficients"
            )
        object.__setattr__(self, "distortion", coefficients)

    @classmethod
    def from_file(
        cls, path: str | Path, *, size: tuple[int, int] | None = None, rectified: bool = False
    ) -> "Camera":
        """Read a calibration in any of the formats of docs/cameras.md.

        `size` is the images' (width, height). Without it they have the size that the file was
        made for. `rectified` images have had their distortion removed already.
        """
        # The readers build cameras, so only this public shortcut imports upwards.
        from darcnn_ros.camera.calibration import CalibrationFile

        return CalibrationFile(Path(path), rectified=rectified).camera(size)

    @classmethod
    def from_fov(cls, width: int, height: int, degrees: float) -> "Camera":
        """An ideal pinhole with this horizontal field of view."""
        if not 0 < degrees <= 170:
            raise InputError(f"a field of view of {degrees:g} degrees is not between 0 and 170")
        focal = width / 2 / math.tan(math.radians(degrees) / 2)
        cx, cy = (width - 1) / 2, (height - 1) / 2
        return cls(width=width, height=height, fx=focal, fy=focal, cx=cx, cy=cy)

    @property
    def size(self) -> tuple[int, int]:
        """(width, height)."""
        return self.width, self.height

    @property
    def matrix(self) -> Array:
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1]], float)

    def resized(self, width: int, height: int) -> "Camera":
        """The camera of this one's images after a resize."""
        sx, sy = width / self.width, height / self.height
        cx, cy = (self.cx + 0.5) * sx - 0.5, (self.cy + 0.5) * sy - 0.5
        return replace(
            self, width=width, height=height, fx=self.fx * sx, fy=self.fy * sy, cx=cx, cy=cy
        )

    def cropped(self, left: int, top: int, width: int, height: int) -> "Camera":
        """The camera of this one's images after a crop."""
        return replace(
            self, width=width, height=height, cx=self.cx - left, cy=self.cy - top, is_crop=True
        )

    def for_size(self, width: int, height: int) -> "Camera":
        """This camera for images of another size, if that can only be a resize."""
        if (width, height) == self.size:
            return self
        if abs(self.height * width / self.width - height) >= 1:
            raise InputError(
                f"calibrated for {self.width}x{self.height} but the image is {width}x{height}, "
                "which is another shape"
            )
        _tell_of_scaling(*self.size, width, height)
        return self.resized(width, height)

    def project(self, points: Array) -> Array:
        """(..., 3) points in front of the camera to (..., 2) pixels."""
        normalised: Array = points[..., :2] / points[..., 2:]
        if self.lens == "equidistant":
            radius = np.maximum(np.hypot(normalised[..., 0], normalised[..., 1]), 1e-9)
            angle = np.arctan(radius)
            bent = angle * np.polyval([*self.distortion[::-1], 1], angle**2)
            normalised = normalised * (bent / radius)[..., None]
        elif self.distortion and normalised.size:
            rays = np.asarray(points / points[..., 2:], np.float64).reshape(-1, 1, 3)
            zero = np.zeros(3)
            lens = np.array(self.distortion)
            parts = [
                cv2.projectPoints(rays[start : start + _PIECE], zero, zero, _EYE, lens)[0]
                for start in range(0, len(rays), _PIECE)
            ]
            normalised = np.concatenate(parts).reshape(normalised.shape)
        return np.asarray(normalised * (self.fx, self.fy) + (self.cx, self.cy))

    def rays(self, pixels: Array) -> Array:
        """(..., 2) pixels to (..., 3) rays with z = 1; NaN where the lens model has no such ray."""
        normalised: Array = (pixels - np.array([self.cx, self.cy])) / (self.fx, self.fy)
        if self.distortion and normalised.size:
            normalised = self._straighten(normalised.reshape(-1, 1, 2)).reshape(normalised.shape)
        rays = np.ones((*normalised.shape[:-1], 3))
        rays[..., :2] = normalised
        if self.distortion:
            rays[~(np.abs(self.project(rays) - pixels).max(axis=-1) < 0.1)] = np.nan
        return rays

    def _straighten(self, bent: Array) -> Array:
        lens = np.array(self.distortion)
        if self.lens == "equidistant":
            return cv2.fisheye.undistortPoints(bent, _EYE, lens)
        # The default of five iterations leaves pixels of error on a strong lens. OpenCV 5 folded
        # undistortPointsIter into undistortPoints.
        undistort = getattr(cv2, "undistortPointsIter", cv2.undistortPoints)
        until = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 200, 1e-6)
        return np.asarray(undistort(bent, _EYE, lens, R=_EYE, P=_EYE, criteria=until))

    def pixel_grid(self, stride: int = 1) -> Array:
        """(H / stride, W / stride, 2): the centre of each square cell of `stride` pixels."""
        u, v = (np.arange(side // stride) * stride + (stride - 1) / 2 for side in self.size)
        return np.stack(np.meshgrid(u, v), axis=-1)
