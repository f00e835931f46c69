"""The node's parameters. config/detector.yaml lists the same ones for users."""

import difflib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from rcl_interfaces.msg import (
    FloatingPointRange,
    IntegerRange,
    ParameterDescriptor,
    SetParametersResult,
)
from rclpy.node import Node
from rclpy.parameter import Parameter

from darcnn_ros.engine.backends import BACKENDS
from darcnn_ros.engine.model_file import DEFAULT_MODEL
from darcnn_ros.messages.topics import Settings


class Setting(NamedTuple):
    default: Any
    description: str
    bounds: tuple[Any, Any] | None = None
    choices: Sequence[str] = ()
    live: bool = False  # The others change only while the node is unconfigured.

    def fault(self, value: Any) -> str:
        if self.choices and value not in self.choices:
            return f"must be one of {', '.join(self.choices)}"
        if self.bounds and not (
            type(value) in (int, float) and self.bounds[0] <= value <= self.bounds[1]
        ):
            return f"must be a number from {self.bounds[0]} to {self.bounds[1]}"
        return ""

    def descriptor(self) -> ParameterDescriptor:
        limits = [] if self.live else ["Changes only while the node is unconfigured."]
        limits += [f"One of {', '.join(self.choices)}."] if self.choices else []
        descriptor = ParameterDescriptor(
            description=self.description, additional_constraints=" ".join(limits)
        )
        if self.bounds:
            ends = {"from_value": self.bounds[0], "to_value": self.bounds[1]}
            if isinstance(self.default, float):
                descriptor.floating_point_range = [FloatingPointRange(**ends)]
                descriptor.dynamic_typing = True  # People write 30 for 30.0.
            else:
                descriptor.integer_range = [IntegerRange(**ends)]
        return descriptor


PARAMETERS = {
    "autostart": Setting(True, "Configure and activate without waiting for a lifecycle manager"),
    "model": Setting(DEFAULT_MODEL, "A shipped model's name, or a model file"),
    "backend": Setting("auto", "auto takes the CPU where TensorRT cannot run", choices=BACKENDS),
    "gpu": Setting(0, "Which CUDA device TensorRT runs on", (0, 63)),
    "threads": Setting(0, "For the CPU back end; 0 for up to four", (0, 256)),
    "score": Setting(
        -1.0, "The least score of a detection; below 0 for the model's own", (-1.0, 1.0), live=True
    ),
    "calibration": Setting("", "A calibration file to use instead of CameraInfo"),
    "image_kind": Setting(
        "auto", "auto goes by the topic's name", choices=("auto", "raw", "rectified")
    ),
    "mask": Setting("", "A picture that is black over what to leave out, such as the bonnet"),
    "depth_slop": Setting(
        0.01,
        "For an RGB-D model: seconds that an image's stamp and its depth's may differ",
        (0.0, 1.0),
    ),
    "base_frame": Setting(Settings().base_frame, "The frame of ~/objects"),
    "odom_frame": Setting(
        "auto", "The frame that is fixed to the ground; auto for odom or else map; empty for none"
    ),
    "height": Setting(
        -1.0,
        "The camera's, in metres over the road; below 0 for TF's, and 0 to correct nothing by it",
        (-1.0, 10.0),
        live=True,
    ),
    "timeout": Setting(
        2.0,
        "Seconds with no image, or on one frame, before that is a fault",
        (0.1, 3600.0),
        live=True,
    ),
    "max_age": Setting(
        1.0, "Seconds that a stamp may be off the node's clock; 0 for any", (0.0, 1e9), live=True
    ),
    "tf_timeout": Setting(
        0.02, "Seconds to wait for odometry to reach an image's stamp", (0.0, 1.0), live=True
    ),
    "depth.shrink": Setting(1, "~/depth/image's sides are divided by this", (1, 16), live=True),
    "points.spacing": Setting(
        Settings().point_spacing, "Radians between the points of ~/points", (0.0, 0.1), live=True
    ),
    "points.max_range": Setting(
        Settings().point_range, "Metres along z at which ~/points ends", (1.0, 250.0), live=True
    ),
}


def declare(node: Node, configured: Callable[[], bool]) -> None:
    def validate(changes: list[Parameter]) -> SetParametersResult:
        for change in changes:
            if setting := PARAMETERS.get(change.name):
                fault = setting.fault(change.value)
                if not fault and not setting.live and configured():
                    fault = "changes only while the node is unconfigured: deactivate and clean up"
                if fault:
                    return SetParametersResult(successful=False, reason=f"{change.name} {fault}")
        return SetParametersResult(successful=True)

    node.add_on_set_parameters_callback(validate)
    for name, setting in PARAMETERS.items():
        node.declare_parameter(name, setting.default, setting.descriptor())


def misspelt(node: Node) -> list[str]:
    """A line for each name that was given, is none of ours, and is close to one."""
    # rclpy drops such names without a word, and has no public list of them.
    unknown = [name for name in node._parameter_overrides if not node.has_parameter(name)]
    guesses = {name: difflib.get_close_matches(name, PARAMETERS, 1) for name in unknown}
    return [
        f"There is no parameter {name}; is {close[0]} meant?"
        for name, close in guesses.items()
        if close
    ]


def current(node: Node) -> dict[str, Any]:
    return {name: node.get_parameter(name).value for name in PARAMETERS}
