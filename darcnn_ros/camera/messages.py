"""Image and CameraInfo messages, from rclpy or a bag, as arrays and intrinsics.

This stands in for cv_bridge, whose compiled part fails under NumPy 2 and needs a ROS install.
"""

import re
from typing import Any

import cv2
import numpy as np

from darcnn_ros.arrays import Array
from darcnn_ros.camera.intrinsics import Intrinsics
from darcnn_ros.camera.model import Camera
from darcnn_ros.errors import InputError
from darcnn_ros.io.images import check_size, decode_image, to_eight_bits

# Each kind of pixel: its channels, and its conversion to BGR. OpenCV names a Bayer pattern by
# its second row, ROS by its first.
_KINDS: dict[str, tuple[int, int | None]] = {
    "bgr": (3, None),
    "rgb": (3, cv2.COLOR_RGB2BGR),
    "bgra": (4, cv2.COLOR_BGRA2BGR),
    "rgba": (4, cv2.COLOR_RGBA2BGR),
    "mono": (1, cv2.COLOR_GRAY2BGR),
    "bayer_rggb": (1, cv2.COLOR_BayerBG2BGR),
    "bayer_bggr": (1, cv2.COLOR_BayerRG2BGR),
    "bayer_gbrg": (1, cv2.COLOR_BayerGR2BGR),
    "bayer_grbg": (1, cv2.COLOR_BayerGB2BGR),
    "uyvy": (2, cv2.COLOR_YUV2BGR_UYVY),
    "yuyv": (2, cv2.COLOR_YUV2BGR_YUY2),
    "nv12": (1, cv2.COLOR_YUV2BGR_NV12),
    "nv21": (1, cv2.COLOR_YUV2BGR_NV21),
}
# BT.601 in the video range, as OpenCV's own conversions have it; the last column is added.
_YUV_TO_BGR = np.array(
    [[1.164, 2.018, 0, -276.9], [1.164, -0.391, -0.813, 135.5], [1.164, 0, 1.596, -222.9]]
)
_VIDEO_CODECS = re.compile(r"h\.?26[456]|hevc|avc|vp[89]|av1|theora|x26[45]", re.IGNORECASE)
_DEPTHS = {"32fc1": ("f4", 1.0), "16uc1": ("u2", 0.001), "mono16": ("u2", 0.001)}
_ALIASES = {
    "yuv422": "uyvy",
    "yuv422_yuy2": "yuyv",
    "8uc1": "mono8",
    "8uc3": "bgr8",
    "8uc4": "bgra8",
    "16uc3": "bgr16",
}


def _parse(encoding: str) -> tuple[str, int]:
    """The kind of pixel, and its bytes a channel."""
    name = encoding.strip().lower()
    name = _ALIASES.get(name, name)
    kind = name if name.startswith("nv") else re.sub("(8|10|12|14|16)$", "", name)
    if kind not in _KINDS:
        raise InputError(f"unknown image encoding '{encoding}'")
    return kind, 1 if name == kind or name.endswith("8") else 2


def _to_bgr(pixels: Array, kind: str) -> Array:
    pixels = to_eight_bits(pixels)
    conversion = _KINDS[kind][1]
    return pixels if conversion is None else cv2.cvtColor(pixels, conversion)


def _pixels(message: Any, channels: int, number: str, *, planar: bool = False) -> Array:
    """(rows, width, channels) of the message's own bytes. `number` is a type such as u2."""
    width = message.width
    rows = message.height
    depth = np.dtype(number).itemsize
    check_size(width, rows)
    data = np.frombuffer(message.data, np.uint8)
    row_bytes = width * channels * depth
    step = message.step or row_bytes
    if planar:
        # Drivers differ on whether `height` or `step` takes in the half plane of colour.
        step = width if len(data) == step * rows and step * 2 == width * 3 else step
        rows = rows * 3 // 2 if len(data) >= step * (rows * 3 // 2) else rows
    if step < row_bytes or len(data) < step * rows:
        raise InputError(
            f"a {width}x{message.height} {message.encoding} image with step {message.step} "
            f"does not fit its {len(data)} bytes"
        )
    dtype = f"{'>' if message.is_bigendian else '<'}{number}"
    return np.ndarray((rows, width, channels), dtype, data, 0, (step, channels * depth, depth))


def _from_nv24(message: Any) -> Array:
    """A plane of brightness, and then one with both colours for every pixel."""
    width, height = message.width, message.height
    check_size(width, height)
    data = np.frombuffer(message.data, np.uint8)
    step = len(data) // (3 * height)
    if step < width:
        raise InputError(f"a {width}x{height} nv24 image does not fit its {len(data)} bytes")
    luma = data[: step * height].reshape(height, step, 1)
    chroma = data[step * height : 3 * step * height].reshape(height, step, 2)
    return cv2.transform(np.concatenate([luma, chroma], axis=2)[:, :width], _YUV_TO_BGR)


def _from_raw(message: Any) -> Array:
    if message.encoding.strip().lower() == "nv24":
        return _from_nv24(message)
    kind, depth = _parse(message.encoding)
    pixels = _pixels(message, _KINDS[kind][0], f"u{depth}", planar=kind.startswith("nv"))
    try:
        return _to_bgr(pixels, kind)
    except cv2.error as error:
        raise InputError(
            f"{message.encoding} cannot have the size {message.width}x{message.height}"
        ) from error


def _from_compressed(message: Any) -> Array:
    data = bytes(message.data)
    original = message.format.partition(";")[0]
    if "compresseddepth" in message.format.lower():
        raise InputError("this is a depth image, not a camera's picture")
    if codec := _VIDEO_CODECS.search(message.format):
        raise InputError(
            f"this is {codec[0]} video, which is not read; republish it as raw or JPEG"
        )
    if original.startswith("bayer"):  # Compressed as grey, with the mosaic still in it.
        pixels = decode_image(data, cv2.IMREAD_ANYCOLOR)
        return _to_bgr(pixels, _parse(original)[0]) if pixels.ndim == 2 else pixels
    return decode_image(data)


def to_bgr(message: Any) -> Array:
    """An Image or CompressedImage as (H, W, 3) uint8 BGR."""
    return _from_compressed(message) if hasattr(message, "format") else _from_raw(message)


def to_metres(message: Any) -> Array:
    """A depth Image, as REP 118 has them, as (H, W) float32."""
    if (encoding := message.encoding.strip().lower()) not in _DEPTHS:
        raise InputError(
            f"depth must be 32FC1 metres or 16UC1 millimetres, not '{message.encoding}'"
        )
    number, unit = _DEPTHS[encoding]
    return np.multiply(_pixels(message, 1, number)[..., 0], unit, dtype=np.float32)


def to_intrinsics(info: Any) -> Intrinsics:
    k, d, p = (  # ROS 1 has them in capitals.
        tuple(map(float, getattr(info, name if hasattr(info, name) else name.upper())))
        for name in "kdp"
    )
    roi = (info.roi.x_offset, info.roi.y_offset, info.roi.width, info.roi.height)
    binning = (info.binning_x, info.binning_y)
    return Intrinsics(
        width=info.width,
        height=info.height,
        k=k,
        d=d,
        p=p,
        lens=info.distortion_model,
        binning=binning,
        roi=roi,
    )


def stamp_ns(message: Any) -> int:
    return int(message.header.stamp.sec * 10**9 + message.header.stamp.nanosec)


def info_topic(image_topic: str) -> str:
    """Where ROS's convention puts an image's CameraInfo: beside it."""
    folder, slash, _ = image_topic.removesuffix("/compressed").rpartition("/")
    return f"{folder}{slash}camera_info"


def info_fields(camera: Camera) -> dict[str, Any]:
    """The CameraInfo that describes `camera`, less its header."""
    return {
        "width": camera.width,
        "height": camera.height,
        "distortion_model": camera.lens,
        "d": list(camera.distortion or [0.0] * (5 if camera.lens == "plumb_bob" else 8)),
        "k": camera.matrix.ravel().tolist(),
        "r": np.eye(3).ravel().tolist(),
        "p": (camera.matrix @ np.column_stack([np.eye(3), [-camera.baseline, 0, 0]]))
        .ravel()
        .tolist(),
    }
