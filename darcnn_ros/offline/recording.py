"""A source as the serialised messages that a car would have sent: what `bag` and `play` share."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from darcnn_ros.arrays import Array
from darcnn_ros.camera.kitti import Calibration
from darcnn_ros.datasets.kitti.layout import find_layout
from darcnn_ros.datasets.kitti.lidar import read_scan
from darcnn_ros.datasets.kitti.poses import camera_to_base, lidar_to_base, read_poses
from darcnn_ros.errors import InputError, naming
from darcnn_ros.io.progress import Skipped
from darcnn_ros.messages import sensors
from darcnn_ros.messages.geometry import TF, TF_STATIC, make_header, transforms
from darcnn_ros.messages.store import Record, as_record
from darcnn_ros.sources import Frame, Source
from darcnn_ros.sources.frame import OPTICAL_FRAME

IMAGE = "/camera/image_raw"
INFO = "/camera/camera_info"
POINTS = "/velodyne_points"
_OPTICAL_TO_BODY = np.array([[0, 0, 1, 0], [-1, 0, 0, 0], [0, -1, 0, 0], [0, 0, 0, 1]], float)
_BODY_TO_OPTICAL = _OPTICAL_TO_BODY.T


def _camera(frame: Frame) -> list[Record]:
    header = make_header(frame.stamp, OPTICAL_FRAME)
    image = Record(IMAGE, sensors.IMAGE_KIND, sensors.image(frame.image, header))
    if frame.camera is None:
        return [image]
    return [as_record(INFO, sensors.camera_info(frame.camera, header)), image]


def _cloud(stamp: int, scan: Array) -> Record:
    names = ("x", "y", "z", "intensity")
    return as_record(POINTS, sensors.cloud(scan, names, make_header(stamp, "velodyne")))


def _mounting(calibration: Calibration) -> dict[tuple[str, str], Array]:
    """The camera's offset from camera 0 is in these, and so not in CameraInfo's P."""
    return {
        ("base_link", "velodyne"): lidar_to_base(calibration),
        ("base_link", "camera_link"): camera_to_base(calibration) @ _BODY_TO_OPTICAL,
    }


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
        try:
            if isinstance(frame, InputError):
                raise frame
            with naming(path):
                pictures = _camera(frame)
        except InputError as error:
            skipped.add(error)
            continue
        if frame.camera is None:
            skipped.note(
                f"{frame.uncalibrated}, so there is no CameraInfo: metres need --calib or --fov"
            )
        records = [as_record(TF_STATIC, transforms(frame.stamp, links))] if links else []
        links = {}
        if frame.stem in poses:
            moved = transforms(frame.stamp, {("odom", "base_link"): poses[frame.stem]})
            records.append(as_record(TF, moved))
        records += pictures
        try:
            if scan := scans.get(frame.stem):
                records.append(_cloud(frame.stamp, read_scan(scan)))
        except InputError as error:
            skipped.add(error)
        yield frame.stamp, records
