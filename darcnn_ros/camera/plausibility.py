"""Tells a calibration that cannot be right, which would give wrong metres with no other sign."""

import functools
import math

import numpy as np

from darcnn_ros.camera.model import Camera
from darcnn_ros.errors import CalibrationError

LONGEST_MILLIMETRES = 60  # A focal length under this, on a picture many times as wide, is in mm.
NARROWEST = 3.3  # Degrees. Radians taken for degrees never come to more.
MOST_OBLONG = 2.5  # fx over fy, or the reverse.
BENDING = (0.55, 1.3)  # What a lens may multiply a radius by.
CENTRED = (0.82, 1.22)  # Twice the principal point over the size. Both outside: another size.


def _lens_fault(camera: Camera) -> str:
    """Judged from the middle to half way to the furthest corner. Sound lenses fold past that."""
    sides = np.maximum((camera.cx, camera.cy), np.array(camera.size) - (camera.cx, camera.cy))
    half_way = min(np.linalg.norm(sides / (camera.fx, camera.fy)) / 2, 1.0)
    ideal = np.linspace(0.1, 1, 10) * half_way  # A fisheye's radii are angles.
    across = np.tan(ideal) if camera.lens == "equidistant" else ideal
    bent = camera.project(np.column_stack([across, 0 * across, 1 + 0 * across]))[:, 0] - camera.cx
    bending = bent / camera.fx / ideal
    if (np.diff(bent) > 0).all() and BENDING[0] < bending.min() <= bending.max() < BENDING[1]:
        return ""
    coefficients = ", ".join(f"{value:g}" for value in camera.distortion)
    return f"no lens has the distortion ({coefficients}): the calibration has diverged"


@functools.lru_cache(64)
def _fault(camera: Camera, is_crop: bool) -> str:
    shorter, longer = sorted((camera.fx, camera.fy))
    size = f"{camera.width}x{camera.height}"
    degrees = math.degrees(max(camera.width / camera.fx, camera.height / camera.fy))
    if shorter < min(LONGEST_MILLIMETRES, max(camera.size) / 5):
        return f"a focal length of {shorter:g} on a {size} picture is not in pixels (millimetres?)"
    if longer > MOST_OBLONG * shorter:
        return f"its focal lengths, {camera.fx:g} and {camera.fy:g}, cannot be one lens's"
    if is_crop:
        return ""
    if degrees < NARROWEST:
        return f"a field of view of {degrees:.2f} degrees is too narrow (radians?)"
    if not (0 < camera.cx < camera.width and 0 < camera.cy < camera.height):
        return f"its principal point ({camera.cx:g}, {camera.cy:g}) is outside the {size} picture"
    return _lens_fault(camera) if camera.distortion else ""


def check_possible(camera: Camera) -> None:
    """Raise `CalibrationError` if no camera has these numbers."""
    if fault := _fault(camera, camera.is_crop):
        raise CalibrationError(fault)


def check_stated_size(camera: Camera) -> None:
    """For a whole sensor's calibration, whose principal point lies near the middle."""
    shares = 2 * np.array([camera.cx, camera.cy]) / camera.size
    if (shares < CENTRED[0]).all() or (shares > CENTRED[1]).all():
        raise CalibrationError(
            f"its principal point ({camera.cx:g}, {camera.cy:g}) suits a picture of about "
            f"{2 * camera.cx:.0f}x{2 * camera.cy:.0f}, not the {camera.width}x{camera.height} that "
            "it states (a crop needs a region of interest, and binning leaves K as it was)"
        )
