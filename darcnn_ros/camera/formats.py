"""The calibration files that cameras' tools write, each read into `Intrinsics`."""

import logging
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from darcnn_ros.camera.intrinsics import Intrinsics
from darcnn_ros.errors import InputError, naming
from darcnn_ros.io.files import read_lines, read_text, read_yaml

log = logging.getLogger("darcnn")
KNOWN = (
    "ROS camera YAML, ost.txt or .ini, a saved CameraInfo, OpenCV's FileStorage, Autoware.ai's, "
    "Kalibr's, EuRoC's sensor.yaml, KITTI's or Cityscapes'"
)
# Each of our keys, and how files spell it once it is in lower case and has no underscores.
_SPELLINGS = {
    "camera_matrix": ("cameramatrix", "cameramat", "k"),
    "distortion_coefficients": (
        "distortioncoefficients", "distortioncoeffs", "distcoeff", "distcoeffs", "distortion", "d",
    ),
    "projection_matrix": ("projectionmatrix", "projection", "p"),
    "image_width": ("imagewidth", "width"),
    "image_height": ("imageheight", "height"),
    "resolution": ("resolution", "imagesize"),
    "distortion_model": ("distortionmodel", "distmodel"),
}  # fmt: skip
_KEYS = {spelling: key for key, spellings in _SPELLINGS.items() for spelling in spellings}


def _numbers(table: Mapping[str, Any], key: str, count: int = 0) -> tuple[float, ...]:
    if key not in table:
        raise InputError(f"no {key} in this calibration")
    entry = table[key]
    try:
        values = np.array(entry["data"] if isinstance(entry, dict) else entry, float).ravel()
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{key} must be numbers") from error
    if count and len(values) != count:
        raise InputError(f"{key} must be {count} numbers, not {len(values)}")
    return tuple(values.tolist())


def _from_table(stated: Mapping[str, Any]) -> Intrinsics:
    table = {
        _KEYS.get(re.sub("[ _]", "", str(key).lower()), key): value for key, value in stated.items()
    }
    if not table.keys() & {"camera_matrix", "intrinsics"}:
        raise InputError(f"no camera_matrix in this calibration. These formats are read: {KNOWN}")
    model = str(table.get("camera_model") or "").lower()
    # ROS's calibrator 1.14 and 1.15 named a fisheye under camera_model. OpenCV's sample flags it.
    lens = str(
        table.get("distortion_model") or ("fisheye" if table.get("fisheye_model") else model)
    )
    if "intrinsics" in table:
        if model not in ("", "pinhole"):
            raise InputError(f"unknown camera model '{model}' (known: pinhole)")
        fx, fy, cx, cy = _numbers(table, "intrinsics", 4)
        table["camera_matrix"] = [fx, 0, cx, 0, fy, cy, 0, 0, 1]
    if "resolution" in table:
        table["image_width"], table["image_height"] = _numbers(table, "resolution", 2)
    region = table.get("roi") or {}
    left, top, width, height = (
        int(region.get(key, 0)) for key in ("x_offset", "y_offset", "width", "height")
    )
    return Intrinsics(
        k=_numbers(table, "camera_matrix", 9),
        width=int(_numbers(table, "image_width", 1)[0]),
        height=int(_numbers(table, "image_height", 1)[0]),
        d=() if lens.lower() == "none" else _numbers(table, "distortion_coefficients"),
        lens="fisheye" if model == "fisheye" else lens,
        p=_numbers(table, "projection_matrix", 12) if "projection_matrix" in table else (),
        binning=(int(table.get("binning_x", 1)), int(table.get("binning_y", 1))),
        roi=(left, top, width, height),
    )


def _file_storage(text: str) -> dict[str, Any]:
    def value(node: Any) -> Any:
        if node.isSeq():
            return [value(node.at(i)) for i in range(node.size())]
        if node.isMap():
            return {key: value(node.getNode(key)) for key in node.keys()}  # noqa: SIM118
        return node.string() if node.isString() else node.real()

    try:
        storage = cv2.FileStorage(text, cv2.FILE_STORAGE_READ | cv2.FILE_STORAGE_MEMORY)
        return dict(value(storage.root()))
    except (cv2.error, SystemError, TypeError) as error:
        raise InputError("OpenCV's FileStorage cannot read this") from error


def _ost(lines: Sequence[str]) -> dict[str, Any]:
    """Names, each over its numbers. Of a stereo pair's file, the first camera."""
    table: dict[str, Any] = {}
    numbers: list[str] = []
    for line in lines:
        if line[0].isalpha() and not line.lower().startswith(("nan", "inf")):
            numbers = []
            table.setdefault(line.lower(), numbers)
        elif not line.startswith("["):
            numbers += line.split()
    if len(table.get("distortion", ())) == 4:  # The calibrator writes five for any other lens.
        table["distortion_model"] = "fisheye"
    return table


def _plain(topic: str) -> str:
    return topic.strip("/").removesuffix("/compressed")


def _one_camera(path: Path, table: Mapping[str, Any], name: str, topic: str) -> Mapping[str, Any]:
    """Of a Kalibr chain: the one of this name, else that of the images' topic, else the first."""
    chain = {str(key): value for key, value in table.items() if re.fullmatch(r"cam\d+", str(key))}
    if not chain:
        return table
    if name and name not in chain:
        raise InputError(f"no {name} in this calibration")
    on_topic = [k for k in chain if topic and _plain(chain[k].get("rostopic", "")) == _plain(topic)]
    chosen = name or (on_topic or sorted(chain))[0]
    if len(chain) > 1 and not name:
        log.info(
            "%s: using %s of %s; name another as %s#NAME", path, chosen, ", ".join(chain), path.name
        )
    return dict(chain[chosen])


def read_intrinsics(path: Path, name: str, topic: str) -> Intrinsics | None:
    """None for a file that a data set keeps beside its frames: KITTI's or Cityscapes'."""
    text, suffix = read_text(path), path.suffix.lower()
    is_storage = "opencv-matrix" in text or "<opencv_storage>" in text
    is_ost = re.search(r"^\s*\[image\]", text, re.IGNORECASE | re.MULTILINE)
    is_yaml = suffix in (".yaml", ".yml") or re.search(r"^(k|camera_matrix):", text, re.I | re.M)
    if not (is_storage or is_ost or is_yaml or (suffix == ".json" and '"intrinsic"' not in text)):
        return None
    lines = [line for _, line in read_lines(path)]
    table = {} if is_storage or is_ost else read_yaml(path)
    with naming(path):
        try:
            table = _file_storage(text.lstrip()) if is_storage else _ost(lines) if is_ost else table
            return _from_table(_one_camera(path, table, name, topic))
        except (TypeError, ValueError, AttributeError, OverflowError) as error:
            raise InputError(str(error)) from error
