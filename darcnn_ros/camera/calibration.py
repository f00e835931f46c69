"""Calibrations as users have them, turned into the `Camera` for the images at hand."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from darcnn_ros.camera.cityscapes import CameraFile
from darcnn_ros.camera.kitti import Calibration, rig_size
from darcnn_ros.camera.model import Camera
from darcnn_ros.errors import InputError, naming
from darcnn_ros.io.files import read_yaml

log = logging.getLogger("darcnn")
YAML_SUFFIXES = (".yaml", ".yml")
_KALIBR_LENSES = {"radtan": "plumb_bob", "none": "plumb_bob", "equi": "equidistant"}


@dataclass(frozen=True, kw_only=True)
class Intrinsics:
    """What sensor_msgs/CameraInfo says, from a message or a file."""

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
            raise InputError("not calibrated: the camera matrix is all zeros")
        if min(self.width, self.height) == 0:
            raise InputError("the calibration states no image size")
        raw = {"distortion": self.d, "lens": self.lens or "plumb_bob"}
        fx, cx, fy, cy = (self.k[i] for i in (0, 2, 4, 5))
        if any(self.p):
            pinhole = (self.p[0], self.p[2], self.p[5], self.p[6])
            # kitti2bag sends KITTI's rectified images with the K and D of the raw ones.
            if rectified or not any(self.k) or rig_size(self.p) is not None:
                fx, cx, fy, cy = pinhole
                raw = {}
        elif rectified:
            raw = {}
        return Camera(width=self.width, height=self.height, fx=fx, fy=fy, cx=cx, cy=cy, **raw)  # type: ignore[arg-type]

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
        if size is None or size == camera.size:
            return camera
        return full if size == full.size else camera.for_size(*size)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    with naming(path):
        try:
            yield
        except KeyError as error:
            raise InputError(f"no {error.args[0]} in this calibration") from error
        except (TypeError, ValueError, AttributeError, OverflowError) as error:
            raise InputError(str(error)) from error


def _numbers(table: Mapping[str, Any], key: str, counts: Sequence[int] = ()) -> tuple[float, ...]:
    entry = table[key]
    try:
        values = np.array(entry["data"] if isinstance(entry, dict) else entry, float).ravel()
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{key} must be numbers") from error
    if counts and len(values) not in counts:
        raise InputError(f"{key} must be {counts[0]} numbers, not {len(values)}")
    return tuple(values.tolist())


def _from_ros(table: Mapping[str, Any]) -> Intrinsics:
    left, top, width, height = (
        int((table.get("roi") or {}).get(key, 0))
        for key in ("x_offset", "y_offset", "width", "height")
    )
    return Intrinsics(
        k=_numbers(table, "camera_matrix", [9]),
        width=int(_numbers(table, "image_width", [1])[0]),
        height=int(_numbers(table, "image_height", [1])[0]),
        d=_numbers(table, "distortion_coefficients"),
        lens=str(table.get("distortion_model") or "").lower(),
        p=_numbers(table, "projection_matrix", [12]) if "projection_matrix" in table else (),
        binning=(int(table.get("binning_x", 1)), int(table.get("binning_y", 1))),
        roi=(left, top, width, height),
    )


def _from_kalibr(table: Mapping[str, Any]) -> Intrinsics:
    if (model := str(table["camera_model"]).lower()) != "pinhole":
        raise InputError(f"unknown camera model '{model}' (known: pinhole)")
    fx, fy, cx, cy = _numbers(table, "intrinsics", [4])
    width, height = map(int, _numbers(table, "resolution", [2]))
    lens = str(table["distortion_model"]).lower()
    d = _numbers(table, "distortion_coeffs") if lens != "none" else ()
    return Intrinsics(
        width=width,
        height=height,
        k=(fx, 0, cx, 0, fy, cy, 0, 0, 1),
        d=d,
        lens=_KALIBR_LENSES.get(lens, lens),
    )


def _read_intrinsics(path: Path, name: str, topic: str) -> Intrinsics:
    table = read_yaml(path)
    with _reading(path):
        chain = {
            str(key): value
            for key, value in table.items()
            if str(key).removeprefix("cam").isdigit()
        }
        if not chain:
            return _from_ros(table)
        on_topic = [
            key
            for key in chain
            if topic and _plain(chain[key].get("rostopic", "")) == _plain(topic)
        ]
        chosen = name or (on_topic or sorted(chain))[0]
        if len(chain) > 1 and not name:
            log.info(
                "%s: using %s of %s; name another as %s#NAME",
                path,
                chosen,
                ", ".join(chain),
                path.name,
            )
        return _from_kalibr(chain[chosen])


def _plain(topic: str) -> str:
    return topic.strip("/").removesuffix("/compressed")


def is_rectified(topic: str) -> bool:
    """By ROS's naming: image_rect, image_rect_color, rect/image and the like."""
    return any(word in ("rect", "rectified") for word in topic.replace("/", "_").split("_"))


def frame_calibration(path: Path) -> Calibration | CameraFile:
    """A file that a data set keeps beside its frames: Cityscapes' or KITTI's."""
    return CameraFile(path) if path.suffix.lower() == ".json" else Calibration(path)


class CalibrationFile:
    """A file in any of the formats. `camchain.yaml#cam1` names one camera of a Kalibr chain.

    `topic` is the images' own, if they have one: it picks a chain's camera.
    """

    def __init__(self, path: Path, topic: str = "", *, rectified: bool = False) -> None:
        stem, _, name = path.name.rpartition("#")
        self.path, name = (path.with_name(stem), name) if stem and not path.exists() else (path, "")
        self._rectified = rectified
        is_yaml = self.path.suffix.lower() in YAML_SUFFIXES
        self._content = (
            _read_intrinsics(self.path, name, topic) if is_yaml else frame_calibration(self.path)
        )
        # From the frame that results are written in, camera 0's for KITTI, to this camera's.
        self.offset = (
            self._content.offset() if isinstance(self._content, Calibration) else np.zeros(3)
        )
        if is_yaml:
            self.camera()

    def camera(self, size: tuple[int, int] | None = None, stem: str = "") -> Camera:
        """For the image `stem`, of `size` (width, height); by default those it was made for."""
        if isinstance(self._content, Calibration):
            own = size is None or stem == self.path.stem
            return self._content.camera(*(size or self._content.image_size()), own=own)
        if isinstance(self._content, CameraFile):
            return self._content.camera(*(size or self._content.image_size()))
        with naming(self.path):
            return self._content.camera(size, rectified=self._rectified)
