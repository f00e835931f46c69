"""The types of the messages, and making and serialising them."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from rosbags.interfaces import Nodetype
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from darcnn_ros.errors import decoding

_HEADER = "std_msgs/Header header"
_RESULTS = "ObjectHypothesisWithPose[] results"
_POSE = "geometry_msgs/PoseWithCovariance pose_with_covariance"
_TWIST = "geometry_msgs/TwistWithCovariance twist_with_covariance"
_OBJECT = "float32 existence_probability; ObjectClassification[] classification"
# The fields of those that rosbags does not know: vision_msgs 4, and Autoware's.
_OTHER_TYPES = {
    "vision_msgs": {
        "Point2D": "float64 x; float64 y",
        "Pose2D": "Point2D position; float64 theta",
        "BoundingBox2D": "Pose2D center; float64 size_x; float64 size_y",
        "BoundingBox3D": "geometry_msgs/Pose center; geometry_msgs/Vector3 size",
        "ObjectHypothesis": "string class_id; float64 score",
        "ObjectHypothesisWithPose": (
            "ObjectHypothesis hypothesis; geometry_msgs/PoseWithCovariance pose"
        ),
        "Detection2D": f"{_HEADER}; {_RESULTS}; BoundingBox2D bbox; string id",
        "Detection3D": f"{_HEADER}; {_RESULTS}; BoundingBox3D bbox; string id",
        "Detection2DArray": f"{_HEADER}; Detection2D[] detections",
        "Detection3DArray": f"{_HEADER}; Detection3D[] detections",
    },
    "autoware_perception_msgs": {
        "ObjectClassification": "uint8 label; float32 probability",
        "Shape": "uint8 type; geometry_msgs/Polygon footprint; geometry_msgs/Vector3 dimensions",
        "DetectedObjectKinematics": (
            f"{_POSE}; bool has_position_covariance; uint8 orientation_availability; {_TWIST}"
            "; bool has_twist; bool has_twist_covariance"
        ),
        "DetectedObject": f"{_OBJECT}; DetectedObjectKinematics kinematics; Shape shape",
        "DetectedObjects": f"{_HEADER}; DetectedObject[] objects",
        "TrackedObjectKinematics": (
            f"{_POSE}; {_TWIST}; geometry_msgs/AccelWithCovariance acceleration_with_covariance"
            "; uint8 orientation_availability; bool is_stationary"
        ),
        "TrackedObject": (
            f"unique_identifier_msgs/UUID object_id; {_OBJECT}"
            "; TrackedObjectKinematics kinematics; Shape shape"
        ),
        "TrackedObjects": f"{_HEADER}; TrackedObject[] objects",
    },
}
TYPES = get_typestore(Stores.ROS2_HUMBLE)  # Those that we send are the same in later releases.
for _package, _types in _OTHER_TYPES.items():
    for _name, _fields in _types.items():
        TYPES.register(get_types_from_msg(_fields.replace("; ", "\n"), f"{_package}/msg/{_name}"))


class Record(NamedTuple):
    topic: str
    kind: str
    content: bytes


def _empty(description: Any) -> Any:
    node, detail = description
    if node == Nodetype.NAME:
        return maker(detail)()
    if node == Nodetype.BASE:
        return "" if detail[0] == "string" else 0
    (inner, kind), length = detail
    is_numbers = inner == Nodetype.BASE and kind[0] != "string"
    return np.zeros(length if node == Nodetype.ARRAY else 0, kind[0]) if is_numbers else []


@functools.cache
def maker(kind: str) -> Callable[..., Any]:
    """Makes messages of `package/Name` from keywords. Fields left out are zero or empty."""
    kind = kind if "/msg/" in kind else kind.replace("/", "/msg/")
    _, fields = TYPES.fielddefs[kind]
    return functools.partial(TYPES.types[kind], **{name: _empty(about) for name, about in fields})


def serialise(message: Any) -> bytes:
    return bytes(TYPES.serialize_cdr(message, message.__msgtype__))


def deserialise(content: bytes, kind: str) -> Any:
    """Its arrays are views of `content`."""
    with decoding(kind):
        return TYPES.deserialize_cdr(memoryview(content), kind)


def as_record(topic: str, message: Any) -> Record:
    return Record(topic, message.__msgtype__, serialise(message))
