"""KITTI's LiDAR scans, and the depth that a frame's files measure."""

from pathlib import Path

import numpy as np

from darcnn_ros.arrays import Array
from darcnn_ros.camera.kitti import Calibration
from darcnn_ros.camera.model import Camera
from darcnn_ros.datasets.layout import FrameFiles
from darcnn_ros.errors import InputError
from darcnn_ros.io.files import read_bytes
from darcnn_ros.scene.lidar import project_points


def read_scan(path: Path) -> Array:
    """(N, 4) float32: x, y, z in the LiDAR's frame, and reflectance."""
    data = read_bytes(path)
    if len(data) % 16:
        raise InputError(f"{path}: cut short; a LiDAR scan has 16 bytes a point")
    return np.frombuffer(data, "<f4").reshape(-1, 4)


def project_scan(scan: Array, calibration: Calibration, camera: Camera) -> Array:
    """(H, W) float32 metres, 0 where no point shows."""
    return project_points(scan[:, :3], calibration.lidar_to_camera(), camera)


def measured_depth(frame: FrameFiles, camera: Camera) -> Array | None:
    """The frame's depth map, else its projected scan, else None."""
    if frame.depth is not None:
        depth = frame.read_depth()
        if depth.shape[::-1] != camera.size:
            raise InputError(f"{frame.depth}: not the size of {frame.image}")
        return depth
    if frame.lidar is not None and frame.calibration is not None:
        return project_scan(read_scan(frame.lidar), Calibration(frame.calibration), camera)
    return None
