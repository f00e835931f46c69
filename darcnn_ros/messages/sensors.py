"""Pictures, calibrations, point clouds and scans."""

import math
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from darcnn_ros.arrays import Array
from darcnn_ros.camera.messages import info_fields
from darcnn_ros.camera.model import Camera
from darcnn_ros.messages.store import maker, serialise
from darcnn_ros.scene.scan import NEAREST
from darcnn_ros.scene.types import Scan

IMAGE_KIND = "sensor_msgs/msg/Image"
SCAN_HEIGHT = 0.5  # Metres over the ground, of a scan's frame: inside a costmap's usual band.
_FLOAT32 = 7  # sensor_msgs/PointField's


def image(pixels: Array, header: Any) -> bytes:
    """A uint8 BGR picture or a float32 depth map, serialised with one copy of its pixels."""
    height, width = pixels.shape[:2]
    encoding = "bgr8" if pixels.ndim == 3 else "32FC1"
    empty = maker(IMAGE_KIND)(
        header=header, height=height, width=width, encoding=encoding, step=pixels[0].nbytes
    )
    # It ends in the count of its data's bytes, and then those.
    count = pixels.nbytes.to_bytes(4, sys.byteorder)
    return b"".join([serialise(empty)[:-4], count, np.ascontiguousarray(pixels).data])


def camera_info(camera: Camera, header: Any) -> Any:
    fields = {
        key: np.array(value, float) if isinstance(value, list) else value
        for key, value in info_fields(camera).items()
    }
    return maker("sensor_msgs/CameraInfo")(header=header, **fields)


def cloud(points: Array, names: Sequence[str], header: Any) -> Any:
    """Each of `points` is as many fields of four bytes as there are `names`."""
    fields = [
        maker("sensor_msgs/PointField")(name=name, offset=4 * index, datatype=_FLOAT32, count=1)
        for index, name in enumerate(names)
    ]
    return maker("sensor_msgs/PointCloud2")(
        header=header,
        height=1,
        width=len(points),
        fields=fields,
        point_step=4 * len(names),
        row_step=points.nbytes,
        data=points.reshape(-1).view(np.uint8),
        is_dense=True,
    )


def scan_to_camera(scan: Scan) -> Array:
    """(4, 4) from the scan's frame, which is level and under the camera, to the optical one."""
    matrix = np.eye(4)
    matrix[:3, :3] = scan.ground.axes.T
    matrix[:3, 3] = scan.ground.normal * (SCAN_HEIGHT - scan.ground.height)
    return matrix


def laser_scan(scan: Scan, farthest: float, header: Any) -> Any:
    return maker("sensor_msgs/LaserScan")(
        header=header,
        angle_min=math.radians(scan.bearings[0]),
        angle_max=math.radians(scan.bearings[-1]),
        angle_increment=math.radians(1),
        range_min=NEAREST / 2,
        range_max=farthest,
        ranges=np.where(scan.ranges > farthest, np.inf, scan.ranges).astype(np.float32),
    )
