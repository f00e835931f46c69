"""Detections as vision_msgs, and their tracks as a stock ROS message."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from darcnn_ros.arrays import Array
from darcnn_ros.messages.geometry import Vector3, box_poses, box_size, box_transforms
from darcnn_ros.messages.store import maker
from darcnn_ros.scene.types import Detection, covariances

_NOWHERE = maker("geometry_msgs/PoseWithCovariance")(
    pose=maker("geometry_msgs/Pose")(orientation=maker("geometry_msgs/Quaternion")(w=1))
)


def _id(detection: Detection) -> str:
    return str(detection.track.id) if detection.track else ""


def _results(detection: Detection, pose: Any) -> list[Any]:
    hypothesis = maker("vision_msgs/ObjectHypothesis")
    with_pose = maker("vision_msgs/ObjectHypothesisWithPose")
    return [
        with_pose(hypothesis=hypothesis(class_id=label, score=score), pose=pose)
        for label, score in detection.hypotheses
    ]


def _box_2d(detection: Detection) -> Any:
    left, top, right, bottom = detection.box
    middle = maker("vision_msgs/Point2D")(x=(left + right) / 2, y=(top + bottom) / 2)
    return maker("vision_msgs/BoundingBox2D")(
        center=maker("vision_msgs/Pose2D")(position=middle),
        size_x=right - left,
        size_y=bottom - top,
    )


def detections_2d(detections: Sequence[Detection], header: Any) -> Any:
    entry = maker("vision_msgs/Detection2D")
    entries = [
        entry(header=header, results=_results(found, _NOWHERE), bbox=_box_2d(found), id=_id(found))
        for found in detections
    ]
    return maker("vision_msgs/Detection2DArray")(header=header, detections=entries)


def detections_3d(detections: Sequence[Detection], header: Any) -> Any:
    located = [found for found in detections if found.box3d]
    boxes = [found.box3d for found in located if found.box3d]
    entries = [
        maker("vision_msgs/Detection3D")(
            header=header,
            results=_results(found, pose),
            bbox=maker("vision_msgs/BoundingBox3D")(center=pose.pose, size=box_size(box)),
            id=_id(found),
        )
        for found, box, pose in zip(
            located, boxes, box_poses(boxes, covariances(boxes)), strict=True
        )
    ]
    return maker("vision_msgs/Detection3DArray")(header=header, detections=entries)


def tracks(detections: Sequence[Detection], header: Any, camera_to_frame: Array | None) -> Any:
    """The filtered pose and the velocity of each object that has one yet, named by its id."""
    moving = [found for found in detections if found.track and found.track.velocity]
    boxes = [box for found in moving if (box := found.tracked_box3d())]
    velocities = np.array([found.track.velocity for found in moving if found.track]).reshape(-1, 3)
    if camera_to_frame is not None:
        velocities = velocities @ camera_to_frame[:3, :3].T
    return maker("sensor_msgs/MultiDOFJointState")(
        header=header,
        joint_names=list(map(_id, moving)),
        transforms=box_transforms(boxes, camera_to_frame),
        twist=[maker("geometry_msgs/Twist")(linear=Vector3(*v)) for v in velocities.tolist()],
    )
