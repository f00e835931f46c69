"""A `Scene` as ROS messages.

Every number goes in as a Python float or int: Jazzy sends any other type as garbage, unchecked.
"""

import array

import numpy as np
from geometry_msgs.msg import Point, Pose, PoseWithCovariance, Quaternion, Vector3
from scipy.spatial.transform import Rotation
from sensor_msgs.msg import CameraInfo, Image, PointCloud2, PointField
from std_msgs.msg import ColorRGBA, Header
from vision_msgs.msg import (
    Detection2D,
    Detection2DArray,
    Detection3D,
    Detection3DArray,
    ObjectHypothesisWithPose,
)
from visualization_msgs.msg import Marker, MarkerArray

from darcnn_ros.arrays import Array
from darcnn_ros.camera import Camera
from darcnn_ros.draw import caption, class_colour
from darcnn_ros.ros.images import info_fields
from darcnn_ros.scene import ANGLE_SIGMA, BOX_EDGES, Box3D, Detection, Scene


def _bytes(values: Array) -> "array.array[int]":
    data = array.array("B")  # rclpy checks any other type byte by byte.
    data.frombytes(np.ascontiguousarray(values).reshape(-1).view(np.uint8).data)
    return data


def _point(values: Array) -> Point:
    x, y, z = values.tolist()
    return Point(x=x, y=y, z=z)


def box_size(box: Box3D) -> Vector3:
    return Vector3(x=box.length, y=box.width, z=box.height)


def box_pose(box: Box3D, camera_to_frame: Array | None = None) -> PoseWithCovariance:
    """In the optical frame, or in the one that the (4, 4) `camera_to_frame` leads to."""
    transform = np.eye(4) if camera_to_frame is None else camera_to_frame
    pose, turn = transform @ box.pose(), transform[:3, :3]
    x, y, z, w = Rotation.from_matrix(pose[:3, :3]).as_quat().tolist()
    covariance = np.eye(6) * ANGLE_SIGMA**2
    covariance[:3, :3] = turn @ box.covariance() @ turn.T
    placed = Pose(position=_point(pose[:3, 3]), orientation=Quaternion(x=x, y=y, z=z, w=w))
    return PoseWithCovariance(pose=placed, covariance=covariance.ravel())


def _result(detection: Detection) -> ObjectHypothesisWithPose:
    result = ObjectHypothesisWithPose()
    result.hypothesis.class_id, result.hypothesis.score = detection.label, detection.score
    return result


def detections_2d(scene: Scene, header: Header) -> Detection2DArray:
    message = Detection2DArray(header=header)
    for detection in scene.detections:
        left, top, right, bottom = detection.box
        entry = Detection2D(header=header, results=[_result(detection)])
        entry.bbox.center.position.x, entry.bbox.size_x = (left + right) / 2, right - left
        entry.bbox.center.position.y, entry.bbox.size_y = (top + bottom) / 2, bottom - top
        message.detections.append(entry)
    return message


def detections_3d(scene: Scene, header: Header) -> Detection3DArray:
    message = Detection3DArray(header=header)
    for detection, box in scene.solids():
        result = _result(detection)
        result.pose = box_pose(box)
        entry = Detection3D(header=header, results=[result])
        entry.bbox.center, entry.bbox.size = result.pose.pose, box_size(box)
        message.detections.append(entry)
    return message


def image(pixels: Array, header: Header) -> Image:
    """A uint8 BGR picture, or a float32 depth map."""
    height, width = pixels.shape[:2]
    encoding = "bgr8" if pixels.ndim == 3 else "32FC1"
    return Image(
        header=header,
        height=height,
        width=width,
        encoding=encoding,
        step=pixels[0].nbytes,
        data=_bytes(pixels),
    )


def camera_info(camera: Camera, header: Header) -> CameraInfo:
    return CameraInfo(header=header, **info_fields(camera))


def cloud(points: Array, header: Header) -> PointCloud2:
    """`points` are `darcnn_ros.points.POINT`s."""
    names = ("x", "y", "z", "rgb")
    return PointCloud2(
        header=header,
        height=1,
        width=len(points),
        fields=[
            PointField(name=name, offset=4 * i, datatype=PointField.FLOAT32, count=1)
            for i, name in enumerate(names)
        ],
        point_step=points.itemsize,
        row_step=points.nbytes,
        data=_bytes(points),
        is_dense=True,
    )


def markers(scene: Scene, header: Header) -> MarkerArray:
    """Edges and a caption for each object, after one marker that clears the last frame's."""
    drawn = [Marker(header=header, action=Marker.DELETEALL)]
    for index, (detection, box) in enumerate(scene.solids()):
        blue, green, red = (value / 255 for value in class_colour(detection.label))
        shared = {"header": header, "id": index, "color": ColorRGBA(r=red, g=green, b=blue, a=1.0)}
        ends = [_point(corner) for corner in box.corners()[np.ravel(BOX_EDGES)]]
        above = Pose(position=_point(np.array(box.center) - (0, box.height / 2 + 0.5, 0)))
        drawn += [
            Marker(ns="boxes", type=Marker.LINE_LIST, points=ends, scale=Vector3(x=0.06), **shared),
            Marker(
                ns="captions",
                type=Marker.TEXT_VIEW_FACING,
                text=caption(detection),
                pose=above,
                scale=Vector3(z=0.7),
                **shared,
            ),
        ]
    return MarkerArray(markers=drawn)
