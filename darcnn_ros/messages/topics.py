"""What each of the node's topics says of a frame. The node and `detect --bag` share this."""

import uuid
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from darcnn_ros.arrays import Array
from darcnn_ros.camera.info_check import stereo_offset
from darcnn_ros.camera.model import Camera
from darcnn_ros.engine.model_file import ModelFile
from darcnn_ros.io.images import MIN_SIDE
from darcnn_ros.messages import autoware, objects, sensors
from darcnn_ros.messages.geometry import TF, make_header, transforms
from darcnn_ros.messages.markers import markers
from darcnn_ros.messages.store import serialise
from darcnn_ros.scene.draw import Style, draw_boxes
from darcnn_ros.scene.mounting import BASE_FRAME
from darcnn_ros.scene.observation import Observation
from darcnn_ros.scene.points import point_cloud
from darcnn_ros.scene.scan import FARTHEST
from darcnn_ros.scene.types import Detection, Scene

# In the order of sending: what a planner waits for goes first. All but TF are the node's own.
KINDS = {
    "detections_3d": "vision_msgs/msg/Detection3DArray",
    "tracks": "sensor_msgs/msg/MultiDOFJointState",
    "tracked_objects": f"{autoware.PACKAGE}/msg/TrackedObjects",
    "objects": f"{autoware.PACKAGE}/msg/DetectedObjects",
    "detections": "vision_msgs/msg/Detection2DArray",
    "confirmed/detections_3d": "vision_msgs/msg/Detection3DArray",
    "confirmed/detections": "vision_msgs/msg/Detection2DArray",
    TF: "tf2_msgs/msg/TFMessage",
    "scan": "sensor_msgs/msg/LaserScan",
    "depth/camera_info": "sensor_msgs/msg/CameraInfo",
    "depth/image": sensors.IMAGE_KIND,
    "points": "sensor_msgs/msg/PointCloud2",
    "markers": "visualization_msgs/msg/MarkerArray",
    "overlay": sensors.IMAGE_KIND,
}
SCAN_RANGE = 2.5 * FARTHEST  # Metres. Boxes are in the scan from further off than the depth is.
Builders = dict[str, Callable[[], Any]]


class Settings(NamedTuple):
    base_frame: str = BASE_FRAME
    point_spacing: float = 0.005  # Radians.
    point_range: float = 40.0  # Metres.
    depth_shrink: int = 1


@dataclass(frozen=True, kw_only=True)
class Result:
    """One frame, and all that was found in it."""

    stamp: int
    frame_id: str
    image: Array
    camera: Camera | None
    observation: Observation
    tracked: Scene  # The observation's, after a `Tracker`.
    pose: Array | None  # (4, 4) from the images' frame to
    fixed_frame: str  # this one.
    to_base: Callable[[], Array]  # Likewise to the base frame. It may raise InputError.
    style: Style


def _confirmed(scene: Scene) -> list[Detection]:
    return [detection for detection in scene.detections if not detection.doubtful]


class Topics:
    """For one camera."""

    def __init__(self, model: ModelFile, name: str = "darcnn") -> None:
        """`name` tells its scan's frame from that of another node on the same camera."""
        self._detects = "objects" in model.outputs
        has_boxes = model.classes != model.flat_classes or "depth" in model.outputs
        self._in_3d = self._detects and has_boxes
        self._name = name
        self._tracker_id = uuid.uuid4()

    def builders(self, result: Result, settings: Settings) -> dict[str, Callable[[], bytes]]:
        """By topic, in order. What is not known is left out: an empty array means a free road."""
        header = make_header(result.stamp, result.frame_id)
        camera, scene = result.camera, result.tracked
        # A right stereo camera's messages are in its partner's frame.
        shift = -stereo_offset(camera, result.frame_id) if camera else np.zeros(3)
        in_frame = scene.shifted(shift) if shift.any() else scene
        made: Builders = {
            "markers": lambda: markers(in_frame, header, result.style),
            "overlay": lambda: sensors.image(
                draw_boxes(result.image, scene, camera, result.style), header
            ),
        }
        if self._detects:
            made["detections"] = lambda: objects.detections_2d(scene.detections, header)
            made["confirmed/detections"] = lambda: objects.detections_2d(_confirmed(scene), header)
        if camera and self._in_3d:
            made |= self._objects(result, in_frame, header, settings)
        if camera and result.observation.has_depth:
            made |= _depth(result, camera, header, shift, settings)
        if result.observation.has_scan:
            made |= self._scan(result, shift)
        return {name: _serialising(made[name]) for name in KINDS if name in made}

    def _objects(self, result: Result, scene: Scene, header: Any, settings: Settings) -> Builders:
        pose = result.pose
        in_base = make_header(result.stamp, settings.base_frame)
        in_fixed = make_header(result.stamp, result.fixed_frame)

        def tracked_objects() -> Any:
            where = (in_base, result.to_base()) if pose is None else (in_fixed, pose)
            everything = (*scene.detections, *scene.hidden)
            return autoware.tracked_objects(everything, *where, self._tracker_id)

        found = scene.detections
        return {
            "detections_3d": lambda: objects.detections_3d(found, header),
            "confirmed/detections_3d": lambda: objects.detections_3d(_confirmed(scene), header),
            "tracks": lambda: objects.tracks(found, header if pose is None else in_fixed, pose),
            "objects": lambda: autoware.detected_objects(found, in_base, result.to_base()),
            "tracked_objects": tracked_objects,
        }

    def _scan(self, result: Result, shift: Array) -> Builders:
        parent = result.frame_id.lstrip("/")
        frame = f"{parent}_{self._name}_scan"

        def link() -> Any:
            assert result.observation.scan
            matrix = sensors.scan_to_camera(result.observation.scan)
            matrix[:3, 3] += shift
            return transforms(result.stamp, {(parent, frame): matrix} if parent else {})

        def scan() -> Any:
            assert result.observation.scan
            header = make_header(result.stamp, frame)
            return sensors.laser_scan(result.observation.scan, SCAN_RANGE, header)

        return {TF: link, "scan": scan}


def _depth(
    result: Result, camera: Camera, header: Any, shift: Array, settings: Settings
) -> Builders:
    observation = result.observation
    size = [max(MIN_SIDE, side // settings.depth_shrink) for side in camera.size]
    published = camera if settings.depth_shrink == 1 else camera.resized(*size)

    def image() -> bytes:
        depth = observation.depth if published is camera else observation.depth_at(published.size)
        assert depth is not None
        return sensors.image(depth, header)

    def points() -> Any:
        assert observation.depth is not None
        thinning = (settings.point_spacing, settings.point_range)
        found = point_cloud(result.image, observation.depth, camera, *thinning)
        if shift.any():
            found["xyz"] += shift
        return sensors.cloud(found, ("x", "y", "z", "rgb"), header)

    return {
        "depth/camera_info": lambda: sensors.camera_info(published, header),
        "depth/image": image,
        "points": points,
    }


def _serialising(build: Callable[[], Any]) -> Callable[[], bytes]:
    def serialised() -> bytes:
        message = build()
        return message if isinstance(message, bytes) else serialise(message)

    return serialised
