"""A `Scene` as Autoware's DetectedObjects. Importing this needs autoware_perception_msgs."""

from autoware_perception_msgs.msg import (
    DetectedObject,
    DetectedObjectKinematics,
    DetectedObjects,
    ObjectClassification,
    Shape,
)
from std_msgs.msg import Header

from darcnn_ros.arrays import Array
from darcnn_ros.ros.messages import box_pose, box_size
from darcnn_ros.scene import Scene

_AUTOWARE_NAMES = {"VAN": "CAR", "CYCLIST": "BICYCLE", "PERSON": "PEDESTRIAN"}  # Where they differ.


def objects(scene: Scene, header: Header, camera_to_base: Array) -> DetectedObjects:
    message = DetectedObjects(header=header)
    for detection, box in scene.solids():
        name = _AUTOWARE_NAMES.get(detection.label.upper(), detection.label.upper())
        label = getattr(ObjectClassification, name, ObjectClassification.UNKNOWN)
        kinematics = DetectedObjectKinematics(
            pose_with_covariance=box_pose(box, camera_to_base),
            has_position_covariance=True,
            orientation_availability=DetectedObjectKinematics.SIGN_UNKNOWN,
        )
        message.objects.append(
            DetectedObject(
                existence_probability=detection.score,
                classification=[ObjectClassification(label=label, probability=1.0)],
                kinematics=kinematics,
                shape=Shape(type=Shape.BOUNDING_BOX, dimensions=box_size(box)),
            )
        )
    return message
