"""Road users, their 3D boxes and metric depth from one camera and one network."""

import importlib
import os
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from darcnn_ros.camera.model import Camera
    from darcnn_ros.errors import BlindCameraError, CalibrationError, InputError
    from darcnn_ros.perceiver import Perceiver
    from darcnn_ros.scene.ground import Plane
    from darcnn_ros.scene.tracking import Tracker
    from darcnn_ros.scene.types import Box2D, Box3D, Detection, Hypothesis, Scan, Scene, Track

# ONNX Runtime reports to its maker unless this is set before it loads.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

__all__ = [
    "BlindCameraError",
    "Box2D",
    "Box3D",
    "CalibrationError",
    "Camera",
    "Detection",
    "Hypothesis",
    "InputError",
    "Perceiver",
    "Plane",
    "Scan",
    "Scene",
    "Track",
    "Tracker",
]
_MODULES = {
    "BlindCameraError": "errors",
    "CalibrationError": "errors",
    "Camera": "camera.model",
    "InputError": "errors",
    "Perceiver": "perceiver",
    "Plane": "scene.ground",
    "Tracker": "scene.tracking",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that `darcnn --help` loads neither OpenCV nor a runtime."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES.get(name, 'scene.types')}"), name)
