"""What sensor_msgs/CameraInfo says, from a message or a file, and the `Camera` that this makes."""

import re
from dataclasses import dataclass, replace

from darcnn_ros.camera.kitti import rig_size
from darcnn_ros.camera.model import Camera
from darcnn_ros.camera.plausibility import check_possible, check_stated_size
from darcnn_ros.errors import CalibrationError, InputError

# Other programs' names for ROS's lens models, without their spaces and dashes.
_LENS_NAMES = {
    "plumb_bob": ("", "none", "pinhole", "plumbbob", "radtan", "radialtangential", "brownconrady"),
    "equidistant": ("equi", "equidistant", "fisheye", "kannalabrandt", "kannalabrandt4"),
    "rational_polynomial": ("rationalpolynomial",),
}


def _lens(name: str, coefficients: tuple[float, ...]) -> str:
    plain = re.sub(r"[\W_]", "", name.lower())
    if plain.endswith("brownconrady") and not any(coefficients):  # RealSense's inverse, modified.
        return "plumb_bob"
    lens = next((lens for lens, names in _LENS_NAMES.items() if plain in names), name)
    return "rational_polynomial" if lens == "plumb_bob" and len(coefficients) > 8 else lens


@dataclass(frozen=True, kw_only=True)
class Intrinsics:
    width: int
    height: int
    k: tuple[float, ...]
    d: tuple[float, ...]
    lens: str
    p: tuple[float, ...] = ()
    binning: tuple[int, int] = (1, 1)
    roi: tuple[int, int, int, int] = (0, 0, 0, 0)  # Left, top, width, height; zeros for all.

    def _full_camera(self, rectified: bool) -> Camera:
        if len(self.k) != 9 or len(self.p) not in (0, 12):
            raise InputError("the camera matrix must be 9 numbers, and the projection matrix 12")
        if not any(self.k) and not any(self.p):
            raise CalibrationError("not calibrated: the camera matrix is all zeros")
        if min(self.width, self.height) == 0:
            raise CalibrationError("the calibration states no image size")
        # kitti2bag sends KITTI's rectified images with the K and D of the raw ones.
        is_kitti = any(self.p) and rig_size(self.p) is not None
        if any(self.p) and (rectified or is_kitti or not any(self.k)):
            fx, cx, fy, cy = (self.p[i] for i in (0, 2, 5, 6))
            baseline = 0.0 if is_kitti or not fx else -self.p[3] / fx
            size = {"width": self.width, "height": self.height}
            return Camera(**size, fx=fx, fy=fy, cx=cx, cy=cy, baseline=baseline)  # type: ignore[arg-type]
        if any(self.k[6:8]) and not (self.k[2] or self.k[5]):
            raise CalibrationError(
                f"its camera matrix is transposed: the principal point ({self.k[6]:g}, "
                f"{self.k[7]:g}) is in the last row, not the last column"
            )
        fx, cx, fy, cy = (self.k[i] for i in (0, 2, 4, 5))
        return Camera(
            width=self.width,
            height=self.height,
            fx=fx,
            fy=fy,
            cx=cx,
            cy=cy,
            distortion=() if rectified else self.d,
            lens="plumb_bob" if rectified else _lens(self.lens, self.d),
            baseline=-self.p[3] / self.p[0] if any(self.p[:1]) else 0.0,
        )

    def camera(self, size: tuple[int, int] | None = None, *, rectified: bool = False) -> Camera:
        """K and D describe raw images and P rectified ones. The region applies before binning."""
        camera = full = self._full_camera(rectified)
        if min(self.roi[2:]) > 0:
            camera = camera.cropped(*self.roi)
        across, down = (max(1, step) for step in self.binning)
        # As image_geometry has it, so that our rays are those of the user's other nodes.
        camera = replace(
            camera, width=camera.width // across, height=camera.height // down,
            fx=camera.fx / across, cx=camera.cx / across, fy=camera.fy / down, cy=camera.cy / down,
        )  # fmt: skip
        if size is not None and size != camera.size:
            camera = full if size == full.size else camera.for_size(*size)
        check_possible(full)
        check_stated_size(full)
        return camera
