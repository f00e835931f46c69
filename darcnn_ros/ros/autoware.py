"""A `Scene` as Autoware's DetectedObjects. Importing this needs autoware_perception_msgs."""

from collections import defaultdict

import numpy as np
from autoware_perception_msgs.msg import (
    DetectedObject,
    DetectedObjectKinematics,
    DetectedObjects,
    ObjectClassification,
    Shape,
)
from geometry_msgs.msg import Twist, TwistWithCovariance
from std_msgs.msg import Header

from darcnn_ros.arrays import Array
from darcnn_ros.ros.messages import box_poses, box_size, vector
from darcnn_ros.scene.types import Box3D, Detection, Scene, Track

_AUTOWARE_NAMES = {"VAN": "CAR", "CYCLIST": "BICYCLE", "PERSON": "PEDESTRIAN"}  # Where they differ.
UNKNOWN_SPIN = 1.0  # rad/s. Turning is not measured.


def _twist(track: Track, box: Box3D) -> TwistWithCovariance:
    """Autoware takes it in the object's own frame."""
    axes = box.pose()[:3, :3]
    covariance = np.eye(6) * UNKNOWN_SPIN**2
    covariance[:3, :3] = axes.T @ np.asarray(track.velocity_covariance) @ axes
    linear = vector((np.array(track.velocity) @ axes).tolist())
    return TwistWithCovariance(twist=Twist(linear=linear), covariance=covariance.ravel())


def _classification(detection: Detection) -> list[ObjectClassification]:
    """Most likely first, adding up to 1. Classes that Autoware takes for one are added."""
    scores: dict[int, float] = defaultdict(float)
    for label, score in detection.hypotheses:
        name = _AUTOWARE_NAMES.get(label.upper(), label.upper())
        scores[getattr(ObjectClassification, name, ObjectClassification.UNKNOWN)] += score
    return [
        ObjectClassification(label=label, probability=scores[label] / sum(scores.values()))
        for label in sorted(scores, key=scores.__getitem__, reverse=True)
    ]


def objects(scene: Scene, header: Header, camera_to_base: Array) -> DetectedObjects:
    message = DetectedObjects(header=header)
    located = scene.with_3d_boxes()
    poses = box_poses([box for _, box in located], camera_to_base)
    for (detection, box), pose in zip(located, poses, strict=True):
        kinematics = DetectedObjectKinematics(
            pose_with_covariance=pose,
            has_position_covariance=True,
            orientation_availability=DetectedObjectKinematics.SIGN_UNKNOWN,
        )
        if (track := detection.track) and track.velocity and not track.relative:
            kinematics.twist_with_covariance = _twist(track, box)
            kinematics.has_twist = kinematics.has_twist_covariance = True
        message.objects.append(
            DetectedObject(
                existence_probability=detection.score,
                classification=_classification(detection),
                kinematics=kinematics,
                shape=Shape(type=Shape.BOUNDING_BOX, dimensions=box_size(box)),
            )
        )
    return message
