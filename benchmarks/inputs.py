"""The cameras and pictures that the speed benchmarks share."""

from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from darcnn_ros import Camera
from darcnn_ros.arrays import Array
from darcnn_ros.io.images import read_image
from darcnn_ros.synthetic.drive import CAMERA
from darcnn_ros.synthetic.render import sample_image

LENS = (-0.2, 0.05, 0.0, 0.0, 0.0)
CAMERAS = {
    "640x480": Camera.from_fov(640, 480, 60),
    "1242x375": CAMERA,
    "1920x1080": replace(Camera.from_fov(1920, 1080, 70), distortion=LENS),
    "3840x2160": replace(Camera.from_fov(3840, 2160, 70), distortion=LENS),
}


def picture(path: Path | None, camera: Camera) -> Array:
    """The photograph at the camera's width, in the middle of its frame; or a rendered street."""
    image = read_image(path) if path else sample_image(CAMERA)
    rows = min(camera.height, round(image.shape[0] * camera.width / image.shape[1]))
    spare = camera.height - rows
    border = ((spare // 2, spare - spare // 2), (0, 0), (0, 0))
    return np.pad(cv2.resize(image, (camera.width, rows)), border, "edge")
