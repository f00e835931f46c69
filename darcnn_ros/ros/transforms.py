"""The one seam to TF."""

from collections.abc import Callable

import numpy as np
from rclpy.node import Node
from rclpy.time import Time
from scipy.spatial.transform import Rotation
from std_msgs.msg import Header

from darcnn_ros.arrays import Array
from darcnn_ros.errors import InputError, first_line

# Gives the (4, 4) from a header's frame to the named one at its stamp, or raises InputError.
Lookup = Callable[[str, Header], Array]


def tf_lookup(node: Node) -> Lookup:
    import tf2_ros

    listener = tf2_ros.TransformListener(tf2_ros.Buffer(), node)

    def lookup(target: str, header: Header) -> Array:
        try:
            found = listener.buffer.lookup_transform(
                target, header.frame_id, Time.from_msg(header.stamp)
            )
        except tf2_ros.TransformException as error:
            raise InputError(
                f"no transform from '{header.frame_id}' to '{target}': {first_line(error)}"
            ) from error
        turn, shift = found.transform.rotation, found.transform.translation
        matrix = np.eye(4)
        matrix[:3, :3] = Rotation.from_quat([turn.x, turn.y, turn.z, turn.w]).as_matrix()
        matrix[:3, 3] = shift.x, shift.y, shift.z
        return matrix

    return lookup
