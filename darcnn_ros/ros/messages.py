"""A `Scene` as ROS messages.

Every number goes in as a Python float or int: Jazzy sends any other type as garbage, unchecked.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from geometry_msgs.msg import Point, Pose, PoseWithCovariance, Quaternion, Transform, Twist, Vector3
from scipy.spatial.transform import Rotation
from sensor_msgs.msg import CameraInfo, Image, MultiDOFJointState, PointCloud2, PointField
from std_msgs.msg import Header
from vision_msgs.msg import (
    BoundingBox3D,
    Detection2D,
    Detection2DArray,
    Detection3D,
    Detection3DArray,
    ObjectHypothesis,
    ObjectHypothesisWithPose,
)

from darcnn_ros.arrays import Array
from darcnn_ros.camera.messages import info_fields
from darcnn_ros.camera.model import Camera
from darcnn_ros.scene.types import ANGLE_SIGMA, Box3D, Detection, Scene, covariances, poses


def _holding(values: Array, message: Any) -> Any:
    """Fills its `data` in place: rclpy's setter would copy it twice more."""
    message.data.frombytes(np.ascontiguousarray(values).reshape(-1).view(np.uint8).data)
    return message


def point(values: Sequence[float]) -> Point:
    x, y, z = values
    return Point(x=x, y=y, z=z)


def vector(values: Sequence[float]) -> Vector3:
    x, y, z = values
    return Vector3(x=x, y=y, z=z)


def box_size(box: Box3D) -> Vector3:
    return Vector3(x=box.length, y=box.width, z=box.height)


def box_poses(
    boxes: Sequence[Box3D], camera_to_frame: Array | None = None
) -> list[PoseWithCovariance]:
    """In the optical frame, or in the one that the (4, 4) `camera_to_frame` leads to."""
    if not boxes:
        return []
    transform = np.eye(4) if camera_to_frame is None else camera_to_frame
    turn = transform[:3, :3]
    placed = transform @ poses(boxes)
    centres = placed[:, :3, 3]
    quaternions = Rotation.from_matrix(placed[:, :3, :3]).as_quat()
    spreads = np.tile(np.eye(6) * ANGLE_SIGMA**2, (len(boxes), 1, 1))
    spreads[:, :3, :3] = turn @ covariances(boxes) @ turn.T
    return [
        PoseWithCovariance(
            pose=Pose(position=point(position), orientation=Quaternion(x=x, y=y, z=z, w=w)),
            covariance=spread,
        )
        for position, (x, y, z, w), spread in zip(
            centres.tolist(),
            quaternions.tolist(),
            spreads.reshape(-1, 36),
            strict=True,
        )
    ]


def _id(detection: Detection) -> str:
    return str(detection.track.id) if detection.track else ""


def _results(detection: Detection, pose: PoseWithCovariance) -> list[ObjectHypothesisWithPose]:
    return [
        ObjectHypothesisWithPose(
            hypothesis=ObjectHypothesis(class_id=label, score=score), pose=pose
        )
        for label, score in detection.hypotheses
    ]


def detections_2d(scene: Scene, header: Header) -> Detection2DArray:
    message = Detection2DArray(header=header)
    nowhere = PoseWithCovariance()
    for detection in scene.detections:
        left, top, right, bottom = detection.box
        entry = Detection2D(header=header, results=_results(detection, nowhere), id=_id(detection))
        entry.bbox.center.position.x = (left + right) / 2
        entry.bbox.size_x = right - left
        entry.bbox.center.position.y = (top + bottom) / 2
        entry.bbox.size_y = bottom - top
        message.detections.append(entry)
    return message


def detections_3d(scene: Scene, header: Header) -> Detection3DArray:
    message = Detection3DArray(header=header)
    located = scene.with_3d_boxes()
    for (detection, box), pose in zip(located, box_poses([box for _, box in located]), strict=True):
        bbox = BoundingBox3D(center=pose.pose, size=box_size(box))
        message.detections.append(
            Detection3D(
                header=header, results=_results(detection, pose), bbox=bbox, id=_id(detection)
            )
        )
    return message


def tracks(scene: Scene, header: Header, camera_to_frame: Array | None) -> MultiDOFJointState:
    """The filtered pose and the velocity of each object that has one yet, named by its id."""
    moving = [d for d in scene.detections if d.track and d.track.velocity]
    boxes = [box for detection in moving if (box := detection.tracked_box3d())]
    turn = np.eye(3) if camera_to_frame is None else camera_to_frame[:3, :3]
    message = MultiDOFJointState(header=header)
    for detection, placed in zip(moving, box_poses(boxes, camera_to_frame), strict=True):
        assert detection.track is not None
        at = placed.pose.position
        velocity = turn @ np.array(detection.track.velocity)
        message.joint_names.append(_id(detection))
        message.transforms.append(
            Transform(translation=vector((at.x, at.y, at.z)), rotation=placed.pose.orientation)
        )
        message.twist.append(Twist(linear=vector(velocity.tolist())))
    return message


def image(pixels: Array, header: Header) -> Image:
    """A uint8 BGR picture, or a float32 depth map."""
    height, width = pixels.shape[:2]
    encoding = "bgr8" if pixels.ndim == 3 else "32FC1"
    message = Image(
        header=header,
        height=height,
        width=width,
        encoding=encoding,
        step=pixels[0].nbytes,
    )
    return _holding(pixels, message)


def camera_info(camera: Camera, header: Header) -> CameraInfo:
    return CameraInfo(header=header, **info_fields(camera))


def cloud(points: Array, header: Header) -> PointCloud2:
    """`points` are `darcnn_ros.points.POINT`s."""
    names = ("x", "y", "z", "rgb")
    message = PointCloud2(
        header=header,
        height=1,
        width=len(points),
        fields=[
            PointField(name=name, offset=4 * i, datatype=PointField.FLOAT32, count=1)
            for i, name in enumerate(names)
        ],
        point_step=points.itemsize,
        row_step=points.nbytes,
        is_dense=True,
    )
    return _holding(points, message)
