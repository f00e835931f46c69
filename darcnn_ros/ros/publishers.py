"""The node's tracker and publishers. A message is built only while someone subscribes to it."""

import importlib.util
from typing import Any

from rclpy.node import Node
from rclpy.publisher import PublisherEventCallbacks

from darcnn_ros.arrays import Array
from darcnn_ros.camera.messages import stamp_ns
from darcnn_ros.engine.model_file import ModelFile
from darcnn_ros.errors import InputError
from darcnn_ros.messages.geometry import TF
from darcnn_ros.messages.topics import KINDS, Builders, Result, Settings, Topics
from darcnn_ros.ros.diagnostics import Health
from darcnn_ros.ros.feed import DecodedFrame
from darcnn_ros.ros.process import message_class
from darcnn_ros.ros.transforms import Lookup
from darcnn_ros.scene.draw import Style, class_colours
from darcnn_ros.scene.mounting import FixedFrame
from darcnn_ros.scene.observation import Observation
from darcnn_ros.scene.tracking import Tracker

QUEUE = 5  # They are reliable, which suits best-effort subscribers too.
RELATIVE = "relative to the camera"
FIRST = ("detections_3d", "tracks")  # Neither needs a transform that may be missing.
# The parameters that hold `Settings`, in its order.
_SETTINGS = ("base_frame", "points.spacing", "points.max_range", "depth.shrink")


class Outputs:
    def __init__(self, node: Node, health: Health, lookup: Lookup, model: ModelFile) -> None:
        self._node = node
        self._health = health
        self._lookup = lookup
        self._topics = Topics(model, node.get_fully_qualified_name().strip("/").replace("/", "_"))
        self._colours = class_colours(model.classes)
        # rclpy walks every event handler at each message that comes.
        no_events = PublisherEventCallbacks(use_default_callbacks=False)
        self._publishers = {
            name: node.create_publisher(
                message_class(kind),
                TF if name == TF else f"~/{name}",
                QUEUE,
                event_callbacks=no_events,
            )
            for name, kind in KINDS.items()
            if importlib.util.find_spec(kind.partition("/")[0])  # Autoware's may be absent.
        }
        self._tracker = Tracker()
        self._fixed = FixedFrame()
        self.velocities = RELATIVE  # What they are measured against, in words.

    def close(self) -> None:
        for publisher in self._publishers.values():
            self._node.destroy_publisher(publisher)

    def _is_wanted(self, name: str) -> bool:
        publisher = self._publishers.get("scan" if name == TF else name)  # TF places the scan.
        return name in self._publishers and bool(publisher and publisher.get_subscription_count())

    def _setting(self, name: str) -> Any:
        return self._node.get_parameter(name).value

    def _pose(self, frame: DecodedFrame) -> Array | None:
        """A camera with no odometry is ordinary; losing it is a fault."""
        fixed = self._fixed
        pose = fixed.pose(lambda to: self._lookup(to, frame.header), self._setting("odom_frame"))
        if pose is None:
            self.velocities = f"{RELATIVE} ({fixed.cause})" if fixed.cause else RELATIVE
        else:
            self.velocities = f"over the ground ({fixed.name})"
        lost = pose is None and fixed.name
        self._health.warn("pose", f"{fixed.cause}; velocities are {RELATIVE}" if lost else "")
        return pose

    def publish_first(self, observation: Observation, frame: DecodedFrame) -> Builders:
        """Track, and send what a planner waits for. Returns the rest, for `publish_rest`."""
        stamp = stamp_ns(frame)
        pose = self._pose(frame) if frame.camera else None
        tracked = self._tracker.update(observation.scene, stamp, frame.camera, pose)
        settings = Settings(*map(self._setting, _SETTINGS))
        result = Result(
            stamp=stamp,
            frame_id=frame.header.frame_id,
            image=frame.image,
            camera=frame.camera,
            observation=observation,
            tracked=tracked,
            pose=pose,
            fixed_frame=self._fixed.name,
            to_base=lambda: self._lookup(settings.base_frame, frame.header),
            style=Style(self._colours, self._tracker.warming_up),
        )
        rest = self._topics.builders(result, settings)
        self._send({name: rest.pop(name) for name in FIRST if name in rest})
        self._health.warn("order", self._tracker.fault.capitalize())
        self._health.warn("mounting", observation.warning)
        return rest

    def publish_rest(self, rest: Builders, frame: DecodedFrame) -> None:
        """Another thread may call this, while the next frame is on its way."""
        self._health.warn("unsent", " | ".join(self._send(rest)))
        if stamp := stamp_ns(frame):
            self._health.time({"age": (self._node.get_clock().now().nanoseconds - stamp) / 1e6})

    def _send(self, builders: Builders) -> list[str]:
        """Returns why any topic that is wanted stays silent."""
        unsent = []
        for name, build in builders.items():
            try:
                if self._is_wanted(name):
                    self._publishers[name].publish(build())
            except InputError as error:
                unsent.append(f"{error}; ~/{name} is not published")
        return unsent
