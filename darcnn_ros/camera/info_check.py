"""Whether a CameraInfo is that of the images that it came with. The node and bags share this."""

import functools
import re
from collections import deque
from typing import Any

import numpy as np

from darcnn_ros.arrays import Array
from darcnn_ros.camera.intrinsics import Intrinsics
from darcnn_ros.camera.messages import to_intrinsics
from darcnn_ros.camera.model import Camera
from darcnn_ros.errors import CalibrationError

REMEMBERED = 8  # Changes between cameras.


@functools.lru_cache(16)
def _device(frame_id: str) -> list[str]:
    """Drivers often stamp one message with a camera's body frame and the other with its optical."""
    words = re.split(r"[\W_]+", frame_id.lower())
    return [word for word in words if word not in ("", "optical", "frame", "link")]


def stereo_offset(camera: Camera, frame_id: str) -> Array:
    """(3,) metres to add to a point in the images' frame, for the camera's own.

    By CameraInfo's definition a right stereo camera's messages are in the left one's frame, and
    its Tx leads from there. A frame that is itself named as the right one needs no shift.
    """
    return np.array([0.0 if "right" in frame_id.lower() else -camera.baseline, 0, 0])


class _Turns:
    """Notices values that take turns, as two publishers' do. One that only changes is no fault."""

    def __init__(self) -> None:
        self._recent: deque[object] = deque(maxlen=REMEMBERED)

    def add(self, value: object) -> None:
        self._recent.append(value)

    @property
    def alternate(self) -> bool:
        values = list(self._recent)
        runs = [value for i, value in enumerate(values) if not i or value != values[i - 1]]
        return len(runs) > len(set(runs))


class InfoCheck:
    """For one topic of images. Give it each message that comes, whether or not it is used."""

    def __init__(self, *, rectified: bool) -> None:
        self._images = _Turns()
        self._infos = _Turns()
        self._camera = functools.lru_cache(4)(
            functools.partial(Intrinsics.camera, rectified=rectified)
        )
        self._latest: tuple[Any, Intrinsics] | None = None

    def saw_image(self, frame_id: str) -> None:
        self._images.add(frame_id)

    def saw_info(self, info: Any) -> None:
        self._infos.add((info.header.frame_id, repr(self._intrinsics(info))))

    def _intrinsics(self, info: Any) -> Intrinsics:
        if self._latest is None or self._latest[0] is not info:
            self._latest = (info, to_intrinsics(info))
        return self._latest[1]

    def camera(self, info: Any, frame_id: str, size: tuple[int, int]) -> Camera:
        """For an image of this frame and size."""
        if self._images.alternate or self._infos.alternate:
            raise CalibrationError("two cameras take turns on one topic; give each its own")
        ours, theirs = _device(frame_id), _device(info.header.frame_id)
        if ours and theirs and ours != theirs:
            raise CalibrationError(
                f"it is of the frame '{info.header.frame_id}' and the images are of '{frame_id}', "
                "so it is another camera's"
            )
        return self._camera(self._intrinsics(info), size)
