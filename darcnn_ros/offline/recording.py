"""A source as the serialised messages that a car would have sent: what `bag` and `play` share."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from rosbags.typesys import Stores, get_typestore
from scipy.spatial.transform import Rotation

from darcnn_ros.arrays import Array
from darcnn_ros.camera.kitti import Calibration
from darcnn_ros.camera.messages import info_fields
from darcnn_ros.datasets.kitti.layout import find_layout
from darcnn_ros.datasets.kitti.lidar import read_scan
from darcnn_ros.datasets.kitti.poses import IMU_HEIGHT, read_poses
from darcnn_ros.errors import InputError
from darcnn_ros.io.progress import Skipped
from darcnn_ros.sources import Frame, Source

LAST_STAMP = 2**31 * 10**9
TYPES = get_typestore(Stores.ROS2_HUMBLE)  # These messages are the same in later releases.
IMAGE = "/camera/image_raw"
INFO = "/camera/camera_info"
POINTS = "/velodyne_points"
TF = "/tf"
TF_STATIC = "/tf_static"
OPTICAL_FRAME = "camera_optical"
_OPTICAL_TO_BODY = np.array([[0, 0, 1, 0], [-1, 0, 0, 0], [0, -1, 0, 0], [0, 0, 0, 1]], float)
_IMU_TO_BASE = np.eye(4) + np.outer([0, 0, IMU_HEIGHT, 0], [0, 0, 0, 1])
_BASE_TO_IMU = np.linalg.inv(_IMU_TO_BASE)
_FLOAT32 = 7  # sensor_msgs/PointField's


class Record(NamedTuple):
    topic: str
    kind: str
    content: bytes


def _make(kind: str, *values: Any, **fields: Any) -> Any:
    return TYPES.types[kind.replace("/", "/msg/")](*values, **fields)


def _record(topic: str, kind: str, *values: Any, **fields: Any) -> Record:
    message = _make(kind, *values, **fields)
    return Record(
        topic, message.__msgtype__, bytes(TYPES.serialize_cdr(message, message.__msgtype__))
    )


def _header(stamp: int, frame: str) -> Any:
    return _make("std_msgs/Header", _make("builtin_interfaces/Time", *divmod(stamp, 10**9)), frame)


def _transforms(topic: str, stamp: int, links: dict[tuple[str, str], Array]) -> Record:
    """`links` takes (parent, child) to the (4, 4) from the child's frame to the parent's."""
    transforms = []
    for (parent, child), matrix in links.items():
        rotation = _make(
            "geometry_msgs/Quaternion", *Rotation.from_matrix(matrix[:3, :3]).as_quat()
        )
        transform = _make(
            "geometry_msgs/Transform", _make("geometry_msgs/Vector3", *matrix[:3, 3]), rotation
        )
        transforms.append(
            _make("geometry_msgs/TransformStamped", _header(stamp, parent), child, transform)
        )
    return _record(topic, "tf2_msgs/TFMessage", transforms)


def _cloud(stamp: int, scan: Array) -> Record:
    fields = [
        _make("sensor_msgs/PointField", name, 4 * i, _FLOAT32, 1)
        for i, name in enumerate(("x", "y", "z", "intensity"))
    ]
    layout = {
        "height": 1,
        "width": len(scan),
        "point_step": 16,
        "row_step": scan.nbytes,
        "is_bigendian": False,
    }
    data = scan.reshape(-1).view(np.uint8)
    return _record(
        POINTS,
        "sensor_msgs/PointCloud2",
        _header(stamp, "velodyne"),
        fields=fields,
        data=data,
        is_dense=True,
        **layout,
    )


def _camera(frame: Frame) -> list[Record]:
    header = _header(frame.stamp, OPTICAL_FRAME)
    height, width, _ = frame.image.shape
    image = _record(
        IMAGE,
        "sensor_msgs/Image",
        header,
        height,
        width,
        "bgr8",
        0,
        3 * width,
        frame.image.reshape(-1),
    )
    if frame.camera is None:
        return [image]
    fields = {
        key: np.array(value) if isinstance(value, list) else value
        for key, value in info_fields(frame.camera).items()
    }
    roi = _make("sensor_msgs/RegionOfInterest", 0, 0, 0, 0, False)
    return [
        _record(
            INFO, "sensor_msgs/CameraInfo", header, binning_x=0, binning_y=0, roi=roi, **fields
        ),
        image,
    ]


def _mounting(calibration: Calibration) -> dict[tuple[str, str], Array]:
    """The camera's offset from camera 0 is in these, and so not in CameraInfo's P."""
    lidar_to_base = _IMU_TO_BASE @ np.linalg.inv(calibration.imu_to_lidar())
    body_to_base = lidar_to_base @ np.linalg.inv(_OPTICAL_TO_BODY @ calibration.lidar_to_camera())
    return {("base_link", "velodyne"): lidar_to_base, ("base_link", "camera_link"): body_to_base}


def record(path: Path, source: Source, skipped: Skipped) -> Iterator[tuple[int, list[Record]]]:
    """Each frame's stamp and messages. A KITTI drive or sequence adds its poses and LiDAR."""
    links = {("camera_link", OPTICAL_FRAME): _OPTICAL_TO_BODY}
    scans: dict[str, Path | None] = {}
    poses: dict[str, Array] = {}
    layout = find_layout(path)
    is_odometry = layout and layout.timestamps and layout.timestamps.name == "times.txt"  # No IMU.
    if (
        layout
        and layout.is_sequence
        and not is_odometry
        and (calibration := layout.frames[0].calibration)
    ):
        try:
            links |= _mounting(Calibration(calibration))
            scans = {frame.stem: frame.lidar for frame in layout.frames}
            poses = read_poses(layout)
        except InputError as error:
            skipped.add(InputError(f"{error}; going on with the camera alone"))
    if poses:  # Autoware's tracker works in map.
        links["map", "odom"] = np.eye(4)
    for frame in source.frames:
        if isinstance(frame, InputError):
            skipped.add(frame)
            continue
        if not 0 <= frame.stamp < LAST_STAMP:
            skipped.add(InputError(f"{path}: ROS's stamps run from 1970 to 2038, and its do not"))
            continue
        if frame.camera is None:
            skipped.note(
                f"{frame.uncalibrated}, so there is no CameraInfo: metres need --calib or --fov"
            )
        records = [_transforms(TF_STATIC, frame.stamp, links)] if links else []
        links = {}
        if frame.stem in poses:
            pose = _IMU_TO_BASE @ poses[frame.stem] @ _BASE_TO_IMU
            records.append(_transforms(TF, frame.stamp, {("odom", "base_link"): pose}))
        records += _camera(frame)
        try:
            if scan := scans.get(frame.stem):
                records.append(_cloud(frame.stamp, read_scan(scan)))
        except InputError as error:
            skipped.add(error)
        yield frame.stamp, records
