"""The node's tracker and publishers. A message is built only while someone subscribes to it."""

import importlib.util
from collections.abc import Callable
from typing import Any

import numpy as np
from rclpy.node import Node
from rclpy.publisher import PublisherEventCallbacks
from sensor_msgs.msg import CameraInfo, Image, MultiDOFJointState, PointCloud2
from std_msgs.msg import Header
from vision_msgs.msg import Detection2DArray, Detection3DArray
from visualization_msgs.msg import MarkerArray

from darcnn_ros.arrays import Array
from darcnn_ros.camera.info_check import stereo_offset
from darcnn_ros.camera.messages import stamp_ns
from darcnn_ros.engine.model_file import ModelFile
from darcnn_ros.errors import InputError
from darcnn_ros.ros import messages
from darcnn_ros.ros.diagnostics import WARN, Health
from darcnn_ros.ros.feed import DecodedFrame
from darcnn_ros.ros.markers import markers
from darcnn_ros.ros.transforms import Lookup
from darcnn_ros.scene.draw import draw_boxes
from darcnn_ros.scene.points import point_cloud
from darcnn_ros.scene.tracking import Tracker
from darcnn_ros.scene.types import Scene

QUEUE = 5  # They are reliable, which suits best-effort subscribers too.
RELATIVE = "relative to the camera"
_TOPICS = {
    "detections": Detection2DArray,
    "detections_3d": Detection3DArray,
    "tracks": MultiDOFJointState,
    "depth/image": Image,
    "depth/camera_info": CameraInfo,
    "points": PointCloud2,
    "markers": MarkerArray,
    "overlay": Image,
}


class Outputs:
    def __init__(self, node: Node, health: Health, lookup: Lookup, model: ModelFile) -> None:
        self._node = node
        self._health = health
        self._lookup = lookup
        self._detects = "objects" in model.outputs
        self._in_3d = self._detects and model.classes != model.flat_classes
        kinds = dict(_TOPICS)
        if importlib.util.find_spec("autoware_perception_msgs"):
            from autoware_perception_msgs.msg import DetectedObjects

            kinds["objects"] = DetectedObjects
        # rclpy walks every event handler at each message that comes.
        no_events = PublisherEventCallbacks(use_default_callbacks=False)
        self._publishers = {
            name: node.create_publisher(kind, f"~/{name}", QUEUE, event_callbacks=no_events)
            for name, kind in kinds.items()
        }
        self._tracker = Tracker()
        self._ground_frame = ""  # The one in which poses were first found. It is then kept.
        self.velocities = RELATIVE  # What they are measured against, in words.

    def close(self) -> None:
        for publisher in self._publishers.values():
            self._node.destroy_publisher(publisher)

    def _send(self, name: str, build: Callable[[], Any]) -> None:
        publisher = self._publishers.get(name)
        if publisher is not None and publisher.get_subscription_count():
            publisher.publish(build())

    def _setting(self, name: str) -> Any:
        return self._node.get_parameter(name).value

    def _pose(self, header: Header) -> Array | None:
        """A camera with no odometry is ordinary; losing it is a fault."""
        wanted = self._setting("odom_frame")
        frames = [self._ground_frame or wanted]
        cause = ""
        for frame in ("odom", "map") if frames == ["auto"] else filter(None, frames):
            try:
                pose = self._lookup(frame, header)
            except InputError as error:
                cause = cause or str(error)
                continue
            self.velocities = f"over the ground ({frame})"
            self._ground_frame = frame
            self._health.clear("pose")
            return pose
        self.velocities = f"{RELATIVE} ({cause})" if cause else RELATIVE
        if self._ground_frame:
            self._health.fault("pose", WARN, f"{cause}; velocities are {RELATIVE}")
        return None

    def _tracks(self, scene: Scene, header: Header, pose: Array | None) -> MultiDOFJointState:
        frame = header.frame_id if pose is None else self._ground_frame
        return messages.tracks(scene, Header(stamp=header.stamp, frame_id=frame), pose)

    def _objects(self, scene: Scene, header: Header) -> Any:
        from darcnn_ros.ros.autoware import objects

        base = self._setting("base_frame")
        return objects(scene, Header(stamp=header.stamp, frame_id=base), self._lookup(base, header))

    def _points(self, frame: DecodedFrame, depth: Array, shift: Array) -> PointCloud2:
        assert frame.camera is not None
        thinning = (self._setting("points.spacing"), self._setting("points.max_range"))
        points = point_cloud(frame.image, depth, frame.camera, *thinning)
        if shift.any():
            points["xyz"] += shift
        return messages.cloud(points, frame.header)

    def publish(self, untracked: Scene, frame: DecodedFrame) -> None:
        """What is not known stays silent: an empty array would mean a free road."""
        header, image, camera, _ = frame
        pose = self._pose(header) if camera else None
        scene = self._tracker.update(untracked, stamp_ns(frame), camera, pose)
        if self._tracker.fault:
            self._health.fault("order", WARN, self._tracker.fault.capitalize())
        else:
            self._health.clear("order")
        # A right stereo camera's messages are in its partner's frame.
        shift = -stereo_offset(camera, header.frame_id) if camera else np.zeros(3)
        in_frame = scene.shifted(shift) if shift.any() else scene
        if self._detects:
            self._send("detections", lambda: messages.detections_2d(scene, header))
        if camera is not None and self._in_3d:
            self._send("detections_3d", lambda: messages.detections_3d(in_frame, header))
            self._send("tracks", lambda: self._tracks(in_frame, header, pose))
            with self._health.watching("objects", "~/objects is not published"):
                self._send("objects", lambda: self._objects(in_frame, header))
        if camera is not None and (depth := scene.depth) is not None:
            self._send("depth/camera_info", lambda: messages.camera_info(camera, header))
            self._send("depth/image", lambda: messages.image(depth, header))
            self._send("points", lambda: self._points(frame, depth, shift))
        self._send("markers", lambda: markers(in_frame, header))
        self._send("overlay", lambda: messages.image(draw_boxes(image, scene, camera), header))
        if stamp := stamp_ns(frame):
            self._health.time({"age": (self._node.get_clock().now().nanoseconds - stamp) / 1e6})
