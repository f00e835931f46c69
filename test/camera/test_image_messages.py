from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from darcnn_ros import InputError
from darcnn_ros.camera.messages import to_bgr

BGR = np.full((48, 64, 3), (200, 120, 40), np.uint8)
Y, U, V = cv2.cvtColor(BGR, cv2.COLOR_BGR2YUV_I420).ravel()[[0, 48 * 64, -1]]


def mosaic(pattern):
    return np.tile(
        np.uint8([BGR[0, 0, "bgr".index(colour)] for colour in pattern]).reshape(2, 2), (24, 32)
    )


def rows_of(*values, rows=48, length=64):
    return np.tile(np.uint8(values), (rows, length // len(values)))


ENCODED = {
    "bgr8": BGR,
    "8UC3": BGR,
    "rgb8": BGR[..., ::-1],
    "bgra8": cv2.cvtColor(BGR, cv2.COLOR_BGR2BGRA),
    "rgba8": cv2.cvtColor(BGR, cv2.COLOR_BGR2RGBA),
    "rgb16": BGR[..., ::-1].astype(np.uint16) << 8,
    "mono8": BGR[..., 1],
    "mono16": BGR[..., 1].astype(np.uint16) << 8,
    **{f"bayer_{pattern}8": mosaic(pattern) for pattern in ("rggb", "bggr", "gbrg", "grbg")},
    "bayer_rggb12": mosaic("rggb").astype(np.uint16) << 4,
    "bgr16": BGR.astype(np.uint16) << 2,
    "bayer_rggb16": mosaic("rggb").astype(np.uint16) << 8,
    "yuv422": rows_of(U, Y, V, Y, length=128),
    "yuv422_yuy2": rows_of(Y, U, Y, V, length=128),
    "nv12": np.vstack([rows_of(Y), rows_of(U, V, rows=24)]),
    "nv21": np.vstack([rows_of(Y), rows_of(V, U, rows=24)]),
}


def message(encoding, padding=0, big_endian=False, **changes):
    pixels = ENCODED[encoding].byteswap() if big_endian else ENCODED[encoding]
    rows = np.ascontiguousarray(pixels).reshape(len(pixels), -1).view(np.uint8)
    rows = np.pad(rows, ((0, 0), (0, padding)))
    fields = {
        "width": 64,
        "height": 48,
        "encoding": encoding,
        "is_bigendian": big_endian,
        "step": rows.shape[1],
        "data": rows.tobytes(),
    }
    return SimpleNamespace(**fields | changes)


@pytest.mark.parametrize("big_endian", [False, True])
@pytest.mark.parametrize("padding", [0, 7])
@pytest.mark.parametrize("encoding", ENCODED)
def test_every_encoding_gives_the_same_colours(encoding, padding, big_endian):
    expected = np.full_like(BGR, 120) if encoding.startswith("mono") else BGR
    np.testing.assert_allclose(to_bgr(message(encoding, padding, big_endian)), expected, atol=2)


@pytest.mark.parametrize("changes", [{"height": 72}, {"step": 96}])
def test_nv12_however_the_driver_counts_the_colour_plane(changes):
    np.testing.assert_allclose(to_bgr(message("nv12", **changes)), BGR, atol=2)


@pytest.mark.parametrize("label", ["", "jpg", "jpeg", "rgb8; jpeg compressed bgr8"])
def test_compressed_whatever_its_format_says(label):
    data = cv2.imencode(".jpg", BGR)[1]
    np.testing.assert_allclose(to_bgr(SimpleNamespace(format=label, data=data)), BGR, atol=3)


def test_a_compressed_mosaic_is_debayered():
    data = cv2.imencode(".png", mosaic("grbg"))[1]
    np.testing.assert_array_equal(
        to_bgr(SimpleNamespace(format="bayer_grbg8; png compressed", data=data)), BGR
    )


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"data": b"\0" * 99}, "99 bytes"),
        ({"step": 5}, "step 5"),
        ({"width": 0}, "0x48"),
        ({"height": 9000}, "8192"),
    ],
)
def test_impossible_images_are_refused(changes, cause):
    with pytest.raises(InputError, match=cause):
        to_bgr(message("bgr8", **changes))


def test_nv24_is_decoded_and_video_is_named():
    planes = bytes([Y]) * 48 * 64 + bytes([U, V]) * 48 * 64
    nv24 = SimpleNamespace(width=64, height=48, step=64, encoding="nv24", data=planes)
    np.testing.assert_allclose(to_bgr(nv24), BGR, atol=3)
    with pytest.raises(InputError, match="this is h264 video"):
        to_bgr(SimpleNamespace(format="h264", data=bytes(100)))
