"""Quaternions, as ROS's x, y, z, w. For the few in a frame, SciPy takes ten times as long."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from darcnn_ros.arrays import Array
from darcnn_ros.errors import InputError


def quaternion(matrix: Sequence[Sequence[float]]) -> tuple[float, float, float, float]:
    """Of the rotation in a matrix's first three rows and columns."""
    (xx, xy, xz, *_), (yx, yy, yz, *_), (zx, zy, zz, *_) = matrix[:3]
    # Each row is the quaternion times four times one of its parts. The largest part is the surest.
    rows = (
        (1 + xx - yy - zz, xy + yx, xz + zx, zy - yz),
        (xy + yx, 1 - xx + yy - zz, yz + zy, xz - zx),
        (xz + zx, yz + zy, 1 - xx - yy + zz, yx - xy),
        (zy - yz, xz - zx, yx - xy, 1 + xx + yy + zz),
    )
    sizes = [xx, yy, zz, xx + yy + zz]
    x, y, z, w = rows[sizes.index(max(sizes))]
    length = math.hypot(x, y, z, w)
    return x / length, y / length, z / length, w / length


def transform_numbers(transform: Any) -> tuple[float, ...]:
    """A geometry_msgs/Transform's shift, and then its quaternion."""
    shift, turn = transform.translation, transform.rotation
    return shift.x, shift.y, shift.z, turn.x, turn.y, turn.z, turn.w


def transform_matrix(numbers: Sequence[float]) -> Array:
    """The (4, 4) of `transform_numbers`, whose quaternion may have any length."""
    length = math.hypot(*numbers[3:])
    if not (length and all(map(math.isfinite, numbers))):
        raise InputError("one of the transforms holds no rotation")
    x, y, z, w = (part / length for part in numbers[3:])
    return np.array([
        (1 - 2 * (y * y + z * z), 2 * (x * y - z * w), 2 * (x * z + y * w), numbers[0]),
        (2 * (x * y + z * w), 1 - 2 * (x * x + z * z), 2 * (y * z - x * w), numbers[1]),
        (2 * (x * z - y * w), 2 * (y * z + x * w), 1 - 2 * (x * x + y * y), numbers[2]),
        (0, 0, 0, 1),
    ])  # fmt: skip
