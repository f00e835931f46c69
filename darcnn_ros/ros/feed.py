"""One camera's topics: its newest image, the calibration that goes with it, and what ails it."""

import contextlib
import threading
import time
from collections import deque
from pathlib import Path
from typing import Any, NamedTuple

from rclpy.node import Node
from sensor_msgs.msg import CameraInfo, CompressedImage, Image
from std_msgs.msg import Header

from darcnn_ros.arrays import Array
from darcnn_ros.camera.calibration import CalibrationFile, is_rectified
from darcnn_ros.camera.info_check import InfoCheck
from darcnn_ros.camera.messages import info_topic, stamp_ns, to_bgr
from darcnn_ros.camera.model import Camera
from darcnn_ros.errors import CalibrationError, InputError, naming
from darcnn_ros.ros.diagnostics import ERROR, WARN, Health
from darcnn_ros.ros.pairing import Pairing
from darcnn_ros.ros.subscription import Follower
from darcnn_ros.ros.transforms import Lookup
from darcnn_ros.scene.mounting import Mounting, find_mounting, with_height

INFO_WAIT = 0.1  # Seconds, for the CameraInfo of an image whose size has just changed.
# Seconds for which the executor rests, leaving Python's lock to a frame on its way to the engine.
HEAD_START = 0.0015
WATCHED_ROWS = 32  # Of a picture, that tell whether it is frozen.


class DecodedFrame(NamedTuple):
    header: Header
    image: Array
    camera: Camera | None
    depth: Array | None  # For an RGB-D model.
    mounting: Mounting | None


class Arrival(NamedTuple):
    image: Any
    depth: Any
    time: float


class Feed:
    """The executor calls `follow` and `stop`; one other thread calls `take` and `decode`."""

    def __init__(
        self,
        node: Node,
        health: Health,
        lookup: Lookup,
        calibration: str,
        image_kind: str,
        depth_slop: float | None,
    ) -> None:
        """`depth_slop` is None for a model that takes no depth."""
        image = node.resolve_topic_name("image")
        info = node.resolve_topic_name("camera_info")
        if info == node.resolve_topic_name("camera_info", only_expand=True):
            info = info_topic(image)
        self.topic = image
        self._node = node
        self._health = health
        self._lookup = lookup
        self._rectified = is_rectified(image) if image_kind == "auto" else image_kind == "rectified"
        self._file = (
            CalibrationFile(Path(calibration).expanduser(), image, rectified=self._rectified)
            if calibration
            else None
        )
        self._images = Follower(
            node, image, (Image, CompressedImage), self._on_image, self._on_lost
        )
        self._check = InfoCheck(rectified=self._rectified)
        self._infos = Follower(node, info, (CameraInfo,), self._on_info)
        self._pairing = (
            None if depth_slop is None else Pairing(node, health, depth_slop, self._offer)
        )
        self._arrival = threading.Condition()
        self._waiting: Arrival | None = None  # Only the newest frame waits.
        self._awaited = False  # The other thread is idle.
        self._recent_infos: deque[CameraInfo] = deque(maxlen=32)
        self._last_image: float | None = None
        self._size: tuple[int, int] | None = None
        self._unchanged: dict[str, tuple[object, float]] = {}

    def follow(self) -> None:
        """Call this often. It subscribes as publishers come and change."""
        with contextlib.suppress(InputError):  # A frame without its CameraInfo reports that.
            if self._file is None:
                self._infos.follow()
        if self._pairing:
            self._pairing.follow()
        cause = f"nothing has come on {self.topic} for over {self._health.timeout:g} s"
        try:
            self._images.follow()
        except InputError as error:
            cause = str(error)
        self._last_image = self._last_image or time.monotonic()
        if time.monotonic() - self._last_image > self._health.timeout:
            self._health.clear("picture", "stamp", "camera", "frame", "age")  # Of old frames.
            self._health.fault("input", ERROR, f"No images: {cause}")
        else:
            self._health.clear("input")

    def stop(self) -> None:
        self._images.leave()
        self._infos.leave()
        if self._pairing:
            self._pairing.stop()
        with self._arrival:
            self._waiting = None
            self._last_image = None
            self._recent_infos.clear()

    def _on_info(self, info: CameraInfo) -> None:
        with self._arrival:
            self._recent_infos.appendleft(info)
            self._check.saw_info(info)
            self._arrival.notify_all()

    def _on_image(self, message: Any) -> None:
        self._last_image = time.monotonic()
        self._check_age(message)
        self._health.count("input")
        with self._arrival:
            self._check.saw_image(message.header.frame_id)
        if self._pairing:
            self._pairing.add_image(message)
        else:
            self._offer(message, None, self._last_image)

    def _on_lost(self, count: int) -> None:
        self._health.count("input", count)
        self._health.count("dropped", count)

    def _offer(self, image: Any, depth: Any, when: float) -> None:
        with self._arrival:
            if self._waiting is not None:
                self._health.count("dropped")
            self._waiting = Arrival(image, depth, when)
            self._arrival.notify_all()
            awaited = self._awaited
        if awaited:
            time.sleep(HEAD_START)

    def take(self, timeout: float) -> Arrival | None:
        """The newest frame; None if none comes in time."""
        with self._arrival:
            self._awaited = True
            self._arrival.wait_for(lambda: self._waiting, timeout)
            self._awaited = False
            taken = self._waiting
            self._waiting = None
        return taken

    def decode(self, arrival: Arrival) -> DecodedFrame:
        message = arrival.image
        with naming(self.topic):
            image = to_bgr(message)
        rows = image[:: len(image) // WATCHED_ROWS].copy()  # `tobytes` alone goes byte by byte.
        self._must_change("picture", rows.tobytes())
        self._must_change("stamp", stamp_ns(message))
        camera = depth = mounting = not_optical = None
        if self._pairing:
            depth = self._pairing.decode(arrival.depth, message.header.frame_id, image)
        try:
            mounting = self._mounting(message.header)
        except CalibrationError as error:
            not_optical = error
        with self._health.watching("camera", "2D boxes only"):
            if not_optical:
                raise not_optical
            camera = self._camera(message.header, (image.shape[1], image.shape[0]))
        return DecodedFrame(message.header, image, camera, depth, mounting)

    def _mounting(self, header: Header) -> Mounting | None:
        base_frame, height = (self._node.get_parameter(n).value for n in ("base_frame", "height"))
        by_tf = find_mounting(lambda to: self._lookup(to, header), header.frame_id, base_frame)
        return with_height(by_tf, None if height < 0 else height)

    def _check_age(self, message: Any) -> None:
        most = self._node.get_parameter("max_age").value
        age = (self._node.get_clock().now().nanoseconds - stamp_ns(message)) / 1e9
        if most and stamp_ns(message) and abs(age) > most:
            cause = f"its stamps are {abs(age):.3g} s {'old' if age > 0 else 'in the future'}"
            advice = "check the camera's clock, or for a replay set use_sim_time"
            self._health.fault("age", WARN, f"{self.topic}: {cause}; {advice}")
        else:
            self._health.clear("age")

    def _must_change(self, what: str, value: object) -> None:
        before, since = self._unchanged.get(what, (None, 0))
        if value != before:
            self._unchanged[what] = (value, time.monotonic())
            self._health.clear(what)
        elif time.monotonic() - since > self._health.timeout:
            cause = f"its {what} has not changed for over {self._health.timeout:g} s"
            self._health.fault(what, WARN, f"{self.topic}: the camera seems frozen: {cause}")

    def _camera(self, header: Header, size: tuple[int, int]) -> Camera:
        if self._file is not None:
            return self._file.camera(size)

        def its_own() -> CameraInfo | None:
            return next((i for i in self._recent_infos if i.header.stamp == header.stamp), None)

        with self._arrival, naming(self._infos.topic):
            # Another size may be another crop of the sensor, which the last CameraInfo would miss.
            wait = INFO_WAIT * (size != self._size)
            self._size = size
            info = self._arrival.wait_for(its_own, wait) or next(iter(self._recent_infos), None)
            if info is None:
                raise InputError("no CameraInfo has come")
            return self._check.camera(info, header.frame_id, size)
