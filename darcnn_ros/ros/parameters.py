"""The node's parameters. config/detector.yaml lists the same ones for users."""

from typing import Any

from rcl_interfaces.msg import FloatingPointRange, IntegerRange, ParameterDescriptor
from rclpy.node import Node

from darcnn_ros.engine.model_file import DEFAULT_MODEL

# Name: default, description, and for those that may change while running, their range.
PARAMETERS: dict[str, tuple[Any, str, tuple[float, float] | None]] = {
    "model": (DEFAULT_MODEL, "A shipped model's name, or a model file", None),
    "backend": ("auto", "auto, tensorrt or cpu", None),
    "threads": (0, "For the CPU back end; 0 for up to four", None),
    "score": (-1.0, "The least score of a detection; below 0 for the model's own", (-1.0, 1.0)),
    "calibration": ("", "A calibration file to use instead of CameraInfo", None),
    "image_kind": ("auto", "raw, rectified, or auto to go by the topic's name", None),
    "mask": ("", "A picture that is black over what to leave out, such as the bonnet", None),
    "base_frame": ("base_link", "The frame of ~/objects", None),
    "points.spacing": (0.005, "Radians between the points of ~/points", (0.0, 0.1)),
    "points.max_range": (40.0, "Metres along z at which ~/points ends", (1.0, 250.0)),
}


def declare(node: Node) -> dict[str, Any]:
    """Returns the values that the node starts with."""
    values = {}
    for name, (default, description, bounds) in PARAMETERS.items():
        descriptor = ParameterDescriptor(description=description, read_only=bounds is None)
        if bounds:
            descriptor.floating_point_range = [
                FloatingPointRange(from_value=bounds[0], to_value=bounds[1])
            ]
        elif isinstance(default, int):
            descriptor.integer_range = [IntegerRange(from_value=0, to_value=256)]
        values[name] = node.declare_parameter(name, default, descriptor).value
    return values
