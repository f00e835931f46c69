"""Headers, points, poses and transforms."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from darcnn_ros.arrays import Array
from darcnn_ros.errors import InputError
from darcnn_ros.messages.store import TYPES, maker
from darcnn_ros.scene.rotations import quaternion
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
_ANGLES_COVARIANCE = np.eye(6)[None] * ANGLE_SIGMA**2


def make_header(stamp: int, frame_id: str) -> Any:
    if not 0 <= stamp < LAST_STAMP:
        raise InputError("ROS's stamps run from 1970 to 2038, and its do not")
    seconds, nanoseconds = divmod(stamp, 10**9)
    time = maker("builtin_interfaces/Time")(sec=seconds, nanosec=nanoseconds)
    return maker("std_msgs/Header")(stamp=time, frame_id=frame_id)


def box_size(box: Box3D) -> Any:
    return Vector3(box.length, box.width, box.height)


def _placement(matrix: Sequence[Sequence[float]]) -> tuple[Any, Any]:
    """A (4, 4)'s shift and turn. A point and a vector have the same fields."""
    return Point(matrix[0][3], matrix[1][3], matrix[2][3]), Quaternion(*quaternion(matrix))


def _placements(boxes: Sequence[Box3D], camera_to_frame: Array | None) -> list[tuple[Any, Any]]:
    placed = poses(boxes) if camera_to_frame is None else camera_to_frame @ poses(boxes)
    return [_placement(matrix) for matrix in placed.tolist()]


def box_transforms(boxes: Sequence[Box3D], camera_to_frame: Array | None) -> list[Any]:
    """In the optical frame, or in the one that a (4, 4) leads to."""
    return [Transform(*placement) for placement in _placements(boxes, camera_to_frame)]


def box_poses(
    boxes: Sequence[Box3D], covariances: Array, camera_to_frame: Array | None = None
) -> list[Any]:
    """Likewise, as PoseWithCovariance."""
    if not boxes:
        return []
    if camera_to_frame is not None:
        covariances = camera_to_frame[:3, :3] @ covariances @ camera_to_frame[:3, :3].T
    spreads = _ANGLES_COVARIANCE.repeat(len(boxes), axis=0)
    spreads[:, :3, :3] = covariances
    rows = zip(_placements(boxes, camera_to_frame), spreads.reshape(-1, 36), strict=True)
    return [PoseWithCovariance(Pose(*placement), spread) for placement, spread in rows]


def transforms(stamp: int, links: Mapping[tuple[str, str], Array]) -> Any:
    """`links` takes (parent, child) to the (4, 4) from the child's frame to the parent's."""
    stamped = [
        maker("geometry_msgs/TransformStamped")(
            header=make_header(stamp, parent),
            child_frame_id=child,
            transform=Transform(*_placement(matrix.tolist())),
        )
        for (parent, child), matrix in links.items()
    ]
    return maker("tf2_msgs/TFMessage")(transforms=stamped)
