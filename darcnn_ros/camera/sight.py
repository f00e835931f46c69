"""Whether a picture shows anything. A blind camera would otherwise report a free road.

The measure is detail: the edges that two coarse grids of pixels, a little apart, both see. Noise
differs between the two, and fog, glare and a covered lens leave only smooth shading.
"""

import cv2
import numpy as np

from darcnn_ros.arrays import Array
from darcnn_ros.errors import BlindCameraError

GRID = (96, 40)  # Columns and rows.
MARGIN = 0.1  # Of the height, left out: captions and the bonnet are sharp even in fog.
GRIDS_APART = 1 / 400  # Of the width. Noise is alike over two or three pixels at most.
LEAST_DETAIL = 0.6  # Grey levels,
LEAST_DETAIL_SHARE = 0.015  # and this share of the brightness on top.
BLURRED = 0.45  # Noise over detail. Under this no edge is sharp, and twice the detail is needed.
SIGNIFICANCE = 5  # Standard errors by which the detail must stand out from the noise.
DARK, BRIGHT, NOISY = 40, 225, 20  # Grey levels. They only name the cause.


def _grid(image: Array, *, shifted: bool) -> Array:
    height, width = image.shape[:2]
    down, across = (max(2, round(GRIDS_APART * side)) for side in (min(width, 2 * height), width))
    margin = round(MARGIN * height)
    top, left = (margin + down, across) if shifted else (margin, 0)
    part = image[top : top + height - 2 * margin - down, left : left + width - across]
    samples = cv2.resize(part, GRID, interpolation=cv2.INTER_NEAREST)
    return cv2.cvtColor(samples, cv2.COLOR_BGR2GRAY).astype(np.float32)


def measure(image: Array) -> tuple[float, float, float]:
    """The picture's brightness, detail and noise, in grey levels."""
    grids = [_grid(image, shifted=shifted) for shifted in (False, True)]
    first, second = ((grid - cv2.blur(grid, (3, 3)))[1:-1, 1:-1] for grid in grids)
    shared = cv2.mean(first * second)[0]
    noise = cv2.mean((first - second) ** 2)[0] / 2
    sure = shared - SIGNIFICANCE * noise / first.size**0.5
    return cv2.mean(grids[0])[0], max(sure, 0) ** 0.5, noise**0.5


def check_sight(image: Array) -> None:
    """Raise `BlindCameraError`, with the likely cause, if nobody could drive by this picture."""
    brightness, detail, noise = measure(image)
    needed = LEAST_DETAIL + LEAST_DETAIL_SHARE * brightness
    if detail >= (2 * needed if noise < BLURRED * detail else needed):
        return
    if noise > NOISY:
        cause = "its picture is only noise"
    elif brightness < DARK:
        cause = "its picture is black; is the lens covered?"
    elif brightness > BRIGHT:
        cause = "its picture is blown out to white"
    else:
        cause = "its picture has no detail; is the lens fogged, covered or out of focus?"
    raise BlindCameraError(f"the camera is blind: {cause}")
