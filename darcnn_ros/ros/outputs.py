"""The node's publishers. A message is built only while someone subscribes to it."""

import importlib.util
from collections.abc import Callable
from typing import Any

from rclpy.node import Node
from sensor_msgs.msg import CameraInfo, Image, PointCloud2
from std_msgs.msg import Header
from vision_msgs.msg import Detection2DArray, Detection3DArray
from visualization_msgs.msg import MarkerArray

from darcnn_ros.arrays import Array
from darcnn_ros.camera import Camera
from darcnn_ros.draw import draw_boxes
from darcnn_ros.errors import InputError
from darcnn_ros.points import point_cloud
from darcnn_ros.ros import messages
from darcnn_ros.ros.diagnostics import Health
from darcnn_ros.ros.transforms import Lookup, tf_lookup
from darcnn_ros.scene import Scene

QUEUE = 5  # They are reliable, which suits best-effort subscribers too.
_TOPICS = {
    "detections": Detection2DArray,
    "detections_3d": Detection3DArray,
    "depth/image": Image,
    "depth/camera_info": CameraInfo,
    "points": PointCloud2,
    "markers": MarkerArray,
    "overlay": Image,
}


class Outputs:
    def __init__(self, node: Node, health: Health, lookup: Lookup | None) -> None:
        self._node, self._health, self._lookup = node, health, lookup
        self._publishers = {
            name: node.create_publisher(kind, f"~/{name}", QUEUE) for name, kind in _TOPICS.items()
        }
        if importlib.util.find_spec("autoware_perception_msgs"):
            from autoware_perception_msgs.msg import DetectedObjects

            self._publishers["objects"] = node.create_publisher(DetectedObjects, "~/objects", QUEUE)
            if lookup is None and importlib.util.find_spec("tf2_ros"):
                self._lookup = tf_lookup(node)

    def _send(self, name: str, build: Callable[[], Any]) -> None:
        publisher = self._publishers.get(name)
        if publisher is not None and publisher.get_subscription_count():
            publisher.publish(build())

    def _setting(self, name: str) -> Any:
        return self._node.get_parameter(name).value

    def _objects(self, scene: Scene, header: Header) -> Any:
        from darcnn_ros.ros.autoware import objects

        if self._lookup is None:
            raise InputError("tf2_ros is not installed")
        base = self._setting("base_frame")
        return objects(scene, Header(stamp=header.stamp, frame_id=base), self._lookup(base, header))

    def publish(self, scene: Scene, image: Array, camera: Camera | None, header: Header) -> None:
        """Without metres the 3D topics stay silent: an empty array would mean a free road."""
        self._send("detections", lambda: messages.detections_2d(scene, header))
        if camera is not None and (depth := scene.depth) is not None:
            self._send("detections_3d", lambda: messages.detections_3d(scene, header))
            self._send("depth/camera_info", lambda: messages.camera_info(camera, header))
            self._send("depth/image", lambda: messages.image(depth, header))
            with self._health.watching("objects", "~/objects is not published"):
                self._send("objects", lambda: self._objects(scene, header))
            thinning = (self._setting("points.spacing"), self._setting("points.max_range"))
            self._send(
                "points",
                lambda: messages.cloud(point_cloud(image, depth, camera, *thinning), header),
            )
        self._send("markers", lambda: messages.markers(scene, header))
        self._send("overlay", lambda: messages.image(draw_boxes(image, scene, camera), header))
