"""Headers, points, poses and transforms."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from darcnn_ros.arrays import Array
from darcnn_ros.errors import InputError
from darcnn_ros.messages.store import TYPES, maker
from darcnn_ros.scene.types import ANGLE_SIGMA, Box3D, poses

LAST_STAMP = 2**31 * 10**9
TF = "/tf"
TF_STATIC = "/tf_static"
# These take their fields in order.
Point: Any = TYPES.types["geometry_msgs/msg/Point"]
Vector3: Any = TYPES.types["geometry_msgs/msg/Vector3"]
Quaternion: Any = TYPES.types["geometry_msgs/msg/Quaternion"]
Pose: Any = TYPES.types["geometry_msgs/msg/Pose"]
PoseWithCovariance: Any = TYPES.types["geometry_msgs/msg/PoseWithCovariance"]
Transform: Any = TYPES.types["geometry_msgs/msg/Transform"]


def make_header(stamp: int, frame_id: str) -> Any:
    if not 0 <= stamp < LAST_STAMP:
        raise InputError("ROS's stamps run from 1970 to 2038, and its do not")
    seconds, nanoseconds = divmod(stamp, 10**9)
    time = maker("builtin_interfaces/Time")(sec=seconds, nanosec=nanoseconds)
    return maker("std_msgs/Header")(stamp=time, frame_id=frame_id)


def box_size(box: Box3D) -> Any:
    return Vector3(box.length, box.width, box.height)


def box_poses(
    boxes: Sequence[Box3D], covariances: Array, camera_to_frame: Array | None = None
) -> list[Any]:
    """PoseWithCovariance in the optical frame, or in the one that a (4, 4) leads to."""
    if not boxes:
        return []
    placed = poses(boxes)
    if camera_to_frame is not None:
        placed = camera_to_frame @ placed
        covariances = camera_to_frame[:3, :3] @ covariances @ camera_to_frame[:3, :3].T
    quaternions = Rotation.from_matrix(placed[:, :3, :3]).as_quat()
    spreads = np.tile(np.eye(6) * ANGLE_SIGMA**2, (len(boxes), 1, 1))
    spreads[:, :3, :3] = covariances
    rows = zip(
        placed[:, :3, 3].tolist(), quaternions.tolist(), spreads.reshape(-1, 36), strict=True
    )
    return [
        PoseWithCovariance(Pose(Point(*position), Quaternion(*turn)), spread)
        for position, turn, spread in rows
    ]


def transforms(stamp: int, links: Mapping[tuple[str, str], Array]) -> Any:
    """`links` takes (parent, child) to the (4, 4) from the child's frame to the parent's."""
    stamped = [
        maker("geometry_msgs/TransformStamped")(
            header=make_header(stamp, parent),
            child_frame_id=child,
            transform=Transform(
                Vector3(*matrix[:3, 3]), Quaternion(*Rotation.from_matrix(matrix[:3, :3]).as_quat())
            ),
        )
        for (parent, child), matrix in links.items()
    ]
    return maker("tf2_msgs/TFMessage")(transforms=stamped)
