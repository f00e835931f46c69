"""Pictures and depth maps on disk."""

import io
import re
import struct
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import simplejpeg
from isal import isal_zlib
from PIL import Image

from darcnn_ros.arrays import Array
from darcnn_ros.errors import InputError, first_line, naming
from darcnn_ros.io.files import check_file_size, read_bytes, write_file

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".webp", ".bmp", ".tif", ".tiff", ".ppm", ".pgm", ".pnm")
MAX_BYTES = 512 << 20
_EXIF_ORIENTATION = 274
_JPEG_DAMAGE = re.compile("premature end|bad huffman|bad arithmetic|instead of RST", re.IGNORECASE)
MAX_SIDE = 8192
MIN_SIDE = 32
DEPTH_STEPS_PER_METRE = 256


def check_size(width: int, height: int) -> None:
    if not (min(width, height) >= MIN_SIDE and max(width, height) <= MAX_SIDE):
        raise InputError(
            f"the image is {width}x{height}; each side must be {MIN_SIDE} to {MAX_SIDE} pixels"
        )


def to_eight_bits(pixels: Array) -> Array:
    """Cameras keep 10, 12 or 14 bits in the low end of 16. The brightest pixel tells how many."""
    if pixels.dtype == np.uint8:
        return pixels
    if pixels.dtype.kind == "f":
        return np.asarray((np.nan_to_num(pixels).clip(0, 1) * 255).astype(np.uint8))
    bits = next(bits for bits in (8, 10, 12, 14, 16, 32) if int(pixels.max()) < 1 << bits)
    return np.asarray((pixels.clip(min=0) >> (bits - 8)).astype(np.uint8))


def _whole_jpeg(data: bytes) -> Array | None:
    """OpenCV would fill in what a corrupt one lacks with grey. None for one that it must decode."""
    try:
        return np.asarray(simplejpeg.decode_jpeg(data, "BGR", strict=True))
    except ValueError as error:
        if _JPEG_DAMAGE.search(str(error)):
            raise InputError(f"a damaged image: {first_line(error)}") from error
        return None  # Webcams' stray bytes between segments, and rare kinds of JPEG.


def decode_image(data: bytes, flags: int = cv2.IMREAD_COLOR) -> Array:
    """Compressed bytes to pixels, upright as EXIF has it. They have 8 bits, unless unchanged."""
    try:
        with Image.open(io.BytesIO(data)) as header:  # Reads the size without decoding.
            check_size(*header.size)
            if header.format == "PNG":
                header.verify()  # Otherwise libpng prints its own complaint.
            is_jpeg = header.format in ("JPEG", "MPO")
            as_stored = is_jpeg and header.getexif().get(_EXIF_ORIENTATION, 1) == 1
    except Image.DecompressionBombError as error:
        raise InputError(f"the image is larger than {MAX_SIDE} pixels a side") from error
    except (OSError, SyntaxError) as error:
        raise InputError("not an image, or a damaged one" if data else "empty") from error
    image = _whole_jpeg(data) if is_jpeg else None
    if image is None or not as_stored or flags != cv2.IMREAD_COLOR:
        image = cv2.imdecode(np.frombuffer(data, np.uint8), flags | cv2.IMREAD_ANYDEPTH)
    if image is None:
        raise InputError("a damaged image")
    return image if flags == cv2.IMREAD_UNCHANGED else to_eight_bits(image)


def same_proportions(one: Sequence[int], other: Sequence[int]) -> bool:
    """Of two arrays' shapes: whether one picture may be the other, resized."""
    return abs(one[1] * other[0] - one[0] * other[1]) <= 0.02 * one[0] * other[1]


def read_image(path: Path, flags: int = cv2.IMREAD_COLOR) -> Array:
    """(H, W, 3) uint8 BGR, unless OpenCV's `flags` ask for something else."""
    check_file_size(path, MAX_BYTES, "an image")
    data = read_bytes(path)
    with naming(path):
        return decode_image(data, flags)


def image_size(path: Path) -> tuple[int, int]:
    """(width, height) as `read_image` would give it, from the file's header alone."""
    try:
        with Image.open(path) as header:
            width, height = header.size
            is_turned = header.format != "PNG" and header.getexif().get(_EXIF_ORIENTATION, 1) > 4
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"{path}: not an image, or a damaged one") from error
    return (height, width) if is_turned else (width, height)


def write_image(path: Path, image: Array) -> None:
    write_file(path, cv2.imencode(path.suffix, image)[1].tobytes())


def read_depth(path: Path, steps_per_metre: int = DEPTH_STEPS_PER_METRE) -> Array:
    """(H, W) float32 metres, 0 where there is no value."""
    steps = read_image(path, cv2.IMREAD_UNCHANGED)
    if steps.dtype != np.uint16 or steps.ndim != 2:
        raise InputError(
            f"{path}: not a depth map (one 16-bit channel, metres x {steps_per_metre})"
        )
    return steps.astype(np.float32) / steps_per_metre


def resized_map(values: Array, size: tuple[int, int]) -> Array:
    """A map at this (width, height), with no value that it did not hold before."""
    if values.shape[::-1] == size:
        return np.ascontiguousarray(values)
    return cv2.resize(values, size, interpolation=cv2.INTER_NEAREST_EXACT)


def write_depth(path: Path, metres: Array, size: tuple[int, int] | None = None) -> None:
    """Write KITTI's format, in which sky, NaN and all past 256 m can only be 0: no value.

    Given a `size`, the file holds the `resized_map` of that size.
    """
    steps = np.multiply(metres, DEPTH_STEPS_PER_METRE, order="C")
    steps += 0.5
    np.copyto(steps, 0, where=~(steps < 65536))
    stored = steps.astype(">u2").view(np.uint16)
    write_file(path, _grey16_png(resized_map(stored, size) if size else stored))


def _grey16_png(pixels: Array) -> bytes:
    """With ISA-L's deflate: OpenCV's encoder would take half as long as the network does."""
    height, width = pixels.shape
    raw = pixels.view(np.uint8)
    rows = np.empty((height, 1 + 2 * width), np.uint8)
    rows[:, 0], rows[:, 1:3] = 1, raw[:, :2]  # Filter 1: each byte less that of the pixel before.
    np.subtract(raw[:, 2:], raw[:, :-2], out=rows[:, 3:])
    chunks = (
        b"IHDR" + struct.pack(">IIB4x", width, height, 16),
        b"IDAT" + isal_zlib.compress(rows, 1),
        b"IEND",
    )
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", isal_zlib.crc32(chunk))
        for chunk in chunks
    )
