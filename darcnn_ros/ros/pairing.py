"""Pairs a camera's images with the depth images of the same stamp, for an RGB-D model."""

import time
from collections import deque
from collections.abc import Callable
from typing import Any

from rclpy.node import Node
from sensor_msgs.msg import Image

from darcnn_ros.arrays import Array
from darcnn_ros.camera.depth_input import check_depth
from darcnn_ros.camera.messages import stamp_ns, to_metres
from darcnn_ros.errors import InputError, naming
from darcnn_ros.ros.diagnostics import ERROR, WARN, Health
from darcnn_ros.ros.subscription import Follower

WAITING = 15  # Of each kind. Half a second at 30 Hz, which stereo or another detector may take.


class Pairing:
    """The executor calls all but `decode`. `paired` gets an image, its depth and when it came."""

    def __init__(
        self, node: Node, health: Health, slop: float, paired: Callable[[Any, Any, float], None]
    ) -> None:
        self.topic = node.resolve_topic_name("depth")
        self._health = health
        self._slop = slop
        self._paired = paired
        self._follower = Follower(node, self.topic, (Image,), self._on_depth)
        self._images: deque[Any] = deque(maxlen=WAITING)
        self._depths: deque[Any] = deque(maxlen=WAITING)
        self._last_depth = self._last_image = 0.0
        self._unpaired_since: float | None = None

    def follow(self) -> None:
        now = time.monotonic()
        cause = f"nothing has come on {self.topic} for over {self._health.timeout:g} s"
        if self._images and self._depths and now - self._last_depth < self._health.timeout:
            late = (stamp_ns(self._images[-1]) - stamp_ns(self._depths[-1])) / 1e9
            cause = (
                f"no stamp on {self.topic} is within depth_slop ({self._slop:g} s) of an image's; "
                f"the latest two are {abs(late):.3f} s apart"
            )
        try:
            self._follower.follow()
        except InputError as error:
            cause = str(error)
        if self._unpaired_since and self._last_image - self._unpaired_since > self._health.timeout:
            self._health.fault("depth", ERROR, f"No depth, which this model needs: {cause}")
        else:
            self._health.clear("depth")

    def stop(self) -> None:
        self._follower.leave()
        self._images.clear()
        self._depths.clear()
        self._unpaired_since = None

    def add_image(self, message: Any) -> None:
        self._last_image = time.monotonic()
        self._unpaired_since = self._unpaired_since or self._last_image
        if len(self._images) == WAITING:
            self._health.count("dropped")
        self._images.append(message)
        if depth := self._nearest(self._depths, message):
            self._pair(message, depth)

    def _on_depth(self, message: Any) -> None:
        self._last_depth = time.monotonic()
        self._depths.append(message)
        if image := self._nearest(self._images, message):
            self._pair(image, message)

    def _nearest(self, others: deque[Any], message: Any) -> Any:
        def gap(other: Any) -> float:
            return abs(stamp_ns(other) - stamp_ns(message)) / 1e9

        nearest = min(reversed(others), key=gap, default=None)
        return nearest if nearest is not None and gap(nearest) <= self._slop else None

    def _pair(self, image: Any, depth: Any) -> None:
        """Whatever came before them has lost its chance."""
        while self._images.popleft() is not image:
            self._health.count("dropped")
        while self._depths.popleft() is not depth:
            pass
        self._unpaired_since = None
        self._paired(image, depth, time.monotonic())

    def decode(self, depth: Any, frame: str, image: Array) -> Array:
        own = depth.header.frame_id
        if own and frame and own.strip("/") != frame.strip("/"):
            cause = f"is in the frame {own}, and the images in {frame}: it must be aligned to them"
            self._health.fault("alignment", WARN, f"{self.topic} {cause}")
        else:
            self._health.clear("alignment")
        with naming(self.topic):
            metres = to_metres(depth)
            check_depth(metres, image)
        return metres
