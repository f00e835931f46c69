"""A rendered drive on disk, in KITTI's raw layout, with its exact labels beside it."""

import math
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np

from darcnn_ros.arrays import Array
from darcnn_ros.camera.kitti import RAW_CAMERAS
from darcnn_ros.camera.model import Camera
from darcnn_ros.datasets.kitti.labels import format_labels
from darcnn_ros.datasets.kitti.poses import EARTH_RADIUS, IMU_HEIGHT
from darcnn_ros.io.files import write_file
from darcnn_ros.io.images import write_depth, write_image
from darcnn_ros.synthetic.render import render
from darcnn_ros.synthetic.street import make_street

CAMERA = Camera(width=1242, height=375, fx=720, fy=720, cx=615, cy=175)
HEIGHT = 1.65  # All in metres.
BASELINE = 0.54
STEP = 0.7  # Driven between frames.
OFFSET = np.array([0.06, 0, 0])  # From the labels' camera 0 to the left colour camera.
_LIDAR_TO_CAMERA_0 = np.array([[0, -1, 0, 0], [0, 0, -1, -0.08], [1, 0, 0, -0.27]])
_IMU_TO_LIDAR = np.column_stack([np.eye(3), [-0.8, 0, IMU_HEIGHT - HEIGHT - 0.08]])


def _table(**entries: Array) -> str:
    return "".join(
        f"{key}: {' '.join(f'{v:.6e}' for v in np.ravel(values))}\n"
        for key, values in entries.items()
    )


def _scan(depth: Array) -> bytes:
    """Rows of points where a LiDAR has them: from just above the horizon down, to 80 m."""
    kept = np.s_[int(CAMERA.cy) - 24 :: 5, ::3]
    z = depth[kept]
    points = CAMERA.rays(CAMERA.pixel_grid()[kept][z < 80]) * z[z < 80, None] - OFFSET
    points = (points - _LIDAR_TO_CAMERA_0[:, 3]) @ _LIDAR_TO_CAMERA_0[:, :3]
    return np.column_stack([points, np.full(len(points), 0.5)]).astype("<f4").tobytes()


def write_drive(root: Path, frames: int = 30, seed: int = 0) -> Path:
    """Returns the drive. `root/truth` gets label_2 and depth_2, for `darcnn eval`."""
    day = root / "2000_01_01"
    drive = day / "2000_01_01_drive_0001_sync"
    street = make_street(seed)
    left, right = (
        CAMERA.matrix @ np.column_stack([np.eye(3), OFFSET - (x, 0, 0)]) for x in (0, BASELINE)
    )
    size = np.array(CAMERA.size)
    write_file(
        day / RAW_CAMERAS,
        _table(
            R_rect_00=np.eye(3), S_rect_02=size, P_rect_02=left, S_rect_03=size, P_rect_03=right
        ),
    )
    for name, rigid in (("velo_to_cam", _LIDAR_TO_CAMERA_0), ("imu_to_velo", _IMU_TO_LIDAR)):
        write_file(day / f"calib_{name}.txt", _table(R=rigid[:, :3], T=rigid[:, 3]))
    times = (datetime(2000, 1, 1, 12) + timedelta(seconds=index / 10) for index in range(frames))
    timestamps = "".join(f"{time:%Y-%m-%d %H:%M:%S.%f}000\n" for time in times)
    for sensor in ("image_02", "image_03", "velodyne_points", "oxts"):
        write_file(drive / sensor / "timestamps.txt", timestamps)
    for index in range(frames):
        stem = f"{index:010d}"
        along = index * STEP
        rendering, beside = (
            render(street, CAMERA, np.array([x, -HEIGHT, along])) for x in (0, BASELINE)
        )
        write_image(drive / "image_02/data" / f"{stem}.png", rendering.image)
        write_image(drive / "image_03/data" / f"{stem}.png", beside.image)
        write_file(drive / "velodyne_points/data" / f"{stem}.bin", _scan(rendering.depth))
        # Eastwards along the equator: latitude, longitude, and 28 fields that stay zero.
        write_file(
            drive / "oxts/data" / f"{stem}.txt",
            f"0 {math.degrees(along / EARTH_RADIUS):.14f}{' 0' * 28}\n",
        )
        write_file(root / "truth/label_2" / f"{stem}.txt", format_labels(rendering.labels, OFFSET))
        write_depth(root / "truth/depth_2" / f"{stem}.png", rendering.depth)
    return drive
