"""Where a camera is on its vehicle and in the world, and what that says of its pictures.

The node and bags share this. Each brings its own way to look a transform up.
"""

import contextlib
import logging
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from darcnn_ros.arrays import Array
from darcnn_ros.errors import BlindCameraError, CalibrationError, InputError
from darcnn_ros.scene.ground import Plane

# Gives the (4, 4) from a picture's frame to the named one, or raises InputError.
Lookup = Callable[[str], Array]
BASE_FRAME, FOOTPRINT_FRAME = "base_link", "base_footprint"
ALONG = 0.8  # An axis with this much of it along the vertical points up or down.
FIXED_FRAMES = ("odom", "map")  # In the order in which they are tried.
HEIGHTS = (0.1, 10.0)  # Metres over the road that a camera can have.
MOST_RATIO, MOST_TILT = 1.4, 5.0  # By which a picture may differ from its mounting; degrees.
MEMORY = 10  # Frames, over which that is averaged.


class Mounting(NamedTuple):
    height: float  # Metres over the road.
    normal: Array | None = None  # The road's, in the optical frame, where that is known too.

    @classmethod
    def over(cls, camera_to_road: Array) -> "Mounting":
        return cls(float(camera_to_road[2, 3]), camera_to_road[2, :3])

    @property
    def is_possible(self) -> bool:
        return HEIGHTS[0] <= self.height <= HEIGHTS[1]


def check_mounting(camera_to_level: Array, frame_id: str) -> None:
    """`camera_to_level` is the (4, 4) from the images' frame to one whose z points up."""
    x_up, y_up, z_up = camera_to_level[2, :3]
    if z_up > ALONG:
        raise CalibrationError(
            f"the images' frame '{frame_id}' is not optical: by TF its z points up, not ahead"
        )
    if y_up > ALONG or abs(x_up) > ALONG:
        how = "upside down" if y_up > ALONG else "on its side"
        raise BlindCameraError(
            f"by TF, the camera '{frame_id}' is {how}; turn its pictures upright"
        )


def find_mounting(lookup: Lookup, frame_id: str, base_frame: str = BASE_FRAME) -> Mounting | None:
    """None for a camera with no TF, which is ordinary. Raises what `check_mounting` does.

    None too for one that looks sideways, at verges and cambers that are not the vehicle's plane.
    """
    for frame in (FOOTPRINT_FRAME, base_frame):
        try:
            to_road = lookup(frame)
        except InputError:
            continue
        check_mounting(to_road, frame_id)
        return Mounting.over(to_road) if abs(to_road[0, 2]) > abs(to_road[1, 2]) else None
    return None


def with_height(mounting: Mounting | None, height: float | None) -> Mounting | None:
    """A height that the user states overrules TF's, and 0 switches both off."""
    if height is None:
        return mounting
    return Mounting(height, mounting.normal if mounting else None) if height else None


class FixedFrame:
    """The frame that is fixed to the ground. The one in which poses were first found is kept."""

    def __init__(self) -> None:
        self.name = ""
        self.cause = ""  # Why the latest picture had no pose.

    def pose(self, lookup: Lookup, wanted: str = "auto") -> Array | None:
        wanted = self.name or wanted
        self.cause = ""
        for frame in FIXED_FRAMES if wanted == "auto" else filter(None, [wanted]):
            try:
                pose = lookup(frame)
            except InputError as error:
                self.cause = self.cause or str(error)
            else:
                self.name, self.cause = frame, ""
                return pose
        return None


def optional(lookup: Lookup, frame: str) -> Array | None:
    with contextlib.suppress(InputError):
        return lookup(frame)
    return None


class MountingCheck:
    """Compares one camera's stated mounting with the ground that its pictures show."""

    def __init__(self) -> None:
        self.fault = ""
        self._frames = 0
        self._log_height = 0.0
        self._normal = np.zeros(3)

    def update(self, stated: Mounting, seen: Plane | None) -> None:
        if seen:
            self._frames = min(self._frames + 1, MEMORY)
            self._log_height += (math.log(seen.height) - self._log_height) / self._frames
            self._normal += (seen.normal - self._normal) / self._frames
        fault = self._fault(stated)
        if fault and not self.fault:
            logging.getLogger("darcnn").warning("%s", fault)
        self.fault = fault

    def _fault(self, stated: Mounting) -> str:
        if not stated.is_possible:
            return (
                f"The camera is said to be {stated.height:.2f} m over the road, so its height "
                "corrects nothing; state the true one"
            )
        if not self._frames:
            return ""
        advice = "check the focal length, and that TF's base frame lies on the road"
        if abs(math.log(stated.height) - self._log_height) > math.log(MOST_RATIO):
            return (
                f"The camera is said to be {stated.height:.2f} m over the road, but its picture "
                f"shows {math.exp(self._log_height):.1f} m. Metres follow what is said; {advice}"
            )
        if stated.normal is not None:
            alike = stated.normal @ self._normal / np.linalg.norm(self._normal)
            if (tilt := math.degrees(math.acos(min(1.0, float(alike))))) > MOST_TILT:
                return f"The road in the picture is tilted {tilt:.0f} degrees from TF's; {advice}"
        return ""
