"""Where the car was, from KITTI's GPS and IMU records."""

from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from darcnn_ros.arrays import Array
from darcnn_ros.camera.kitti import Calibration
from darcnn_ros.datasets.layout import Layout
from darcnn_ros.errors import InputError
from darcnn_ros.io.files import read_lines

EARTH_RADIUS = 6378137.0
IMU_HEIGHT = 0.93  # Metres above the road, by KITTI's drawing of its car.
_IMU_TO_BASE = np.eye(4) + np.outer([0, 0, IMU_HEIGHT, 0], [0, 0, 0, 1])


def lidar_to_base(calibration: Calibration) -> Array:
    """(4, 4) to base_link, which lies on the road under the IMU."""
    return np.asarray(_IMU_TO_BASE @ np.linalg.inv(calibration.imu_to_lidar()))


def camera_to_base(calibration: Calibration) -> Array:
    return np.asarray(lidar_to_base(calibration) @ np.linalg.inv(calibration.lidar_to_camera()))


def _records(path: Path) -> list[list[float]]:
    """Latitude, longitude, altitude, roll, pitch and yaw of each line."""
    try:
        table = np.asarray_chkfinite(
            [line.split()[:6] for _, line in read_lines(path)], dtype=float
        )
        return list(table.reshape(len(table), 6).tolist())
    except InputError:
        raise
    except ValueError as error:
        raise InputError(
            f"{path}: not GPS and IMU records, which start with six numbers"
        ) from error


def read_poses(layout: Layout) -> dict[str, Array]:
    """By stem, (4, 4) from base_link to east, north and up from where it began."""
    if layout.poses is None:
        return {}
    if layout.poses.is_dir():
        paths = {frame.stem: layout.poses / f"{frame.stem}.txt" for frame in layout.frames}
        records = {
            stem: record
            for stem, path in paths.items()
            if path.exists()
            for record in _records(path)
        }
    else:
        records = {f"{index:06d}": record for index, record in enumerate(_records(layout.poses))}
    if not records:
        return {}
    table = np.array(list(records.values()))
    latitude, longitude = np.radians(table[:, :2].T)
    radius = EARTH_RADIUS * np.cos(latitude[0])  # Mercator, true to scale at the start.
    places = np.column_stack(
        [radius * longitude, radius * np.arcsinh(np.tan(latitude)), table[:, 2]]
    )
    poses = np.tile(np.eye(4), (len(table), 1, 1))
    poses[:, :3, :3] = Rotation.from_euler("xyz", table[:, 3:]).as_matrix()
    poses[:, :3, 3] = places - places[0]
    poses = _IMU_TO_BASE @ poses @ np.linalg.inv(_IMU_TO_BASE)
    return dict(zip(records, poses, strict=True))
