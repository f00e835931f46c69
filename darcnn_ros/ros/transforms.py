"""The one seam to TF."""

import importlib.util
import time
from collections.abc import Callable
from typing import Any

from rclpy.clock import ClockType
from rclpy.node import Node
from rclpy.time import Time
from std_msgs.msg import Header

from darcnn_ros.arrays import Array
from darcnn_ros.errors import InputError, first_line
from darcnn_ros.scene.rotations import transform_matrix, transform_numbers

# Gives the (4, 4) from a header's frame to the named one at its stamp, or raises InputError.
Lookup = Callable[[str, Header], Array]


def _no_tf(target: str, header: Header) -> Array:
    raise InputError(f"no transform to '{target}': tf2_ros is not installed")


def tf_lookup(node: Node) -> Lookup:
    if not importlib.util.find_spec("tf2_ros"):
        return _no_tf
    import tf2_ros

    listener = tf2_ros.TransformListener(tf2_ros.Buffer(), node)
    latest = 0

    def find(target: str, source: str, stamp: Time) -> Any:
        deadline = time.monotonic() + node.get_parameter("tf_timeout").value
        while True:  # The buffer's own timeout would also wait for frames that do not exist.
            try:
                return listener.buffer.lookup_transform(target, source, stamp)
            except tf2_ros.ExtrapolationException:
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.002)

    def lookup(target: str, header: Header) -> Array:
        nonlocal latest
        stamp = Time(
            seconds=header.stamp.sec,
            nanoseconds=header.stamp.nanosec,
            clock_type=ClockType.ROS_TIME,
        )
        if stamp.nanoseconds < latest - 10**9:  # A bag has looped; TF would ignore it as too old.
            listener.buffer.clear()
        latest = stamp.nanoseconds
        try:
            found = find(target.lstrip("/"), header.frame_id.lstrip("/"), stamp)  # As tf2 needs.
        except tf2_ros.TransformException as error:
            raise InputError(
                f"no transform from '{header.frame_id}' to '{target}': {first_line(error)}"
            ) from error
        return transform_matrix(transform_numbers(found.transform))

    return lookup
