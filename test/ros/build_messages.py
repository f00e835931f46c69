"""Builds the message packages that have no wheel into the running venv, from their field lists.

They are stand-ins for tests. Never install them beside a real ROS, which has the official ones.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

HEADER = "std_msgs/Header header"
RESULTS = "ObjectHypothesisWithPose[] results"


def _constants(*names):
    return "; ".join(f"uint8 {name}={value}" for value, name in enumerate(names))


PACKAGES = {
    "vision_msgs": {
        "Point2D": "float64 x; float64 y",
        "Pose2D": "Point2D position; float64 theta",
        "BoundingBox2D": "Pose2D center; float64 size_x; float64 size_y",
        "BoundingBox3D": "geometry_msgs/Pose center; geometry_msgs/Vector3 size",
        "ObjectHypothesis": "string class_id; float64 score",
        "ObjectHypothesisWithPose": "ObjectHypothesis hypothesis"
        "; geometry_msgs/PoseWithCovariance pose",
        "Detection2D": f"{HEADER}; {RESULTS}; BoundingBox2D bbox; string id",
        "Detection3D": f"{HEADER}; {RESULTS}; BoundingBox3D bbox; string id",
        "Detection2DArray": f"{HEADER}; Detection2D[] detections",
        "Detection3DArray": f"{HEADER}; Detection3D[] detections",
    },
    "tf2_msgs": {"TFMessage": "geometry_msgs/TransformStamped[] transforms"},
    "autoware_perception_msgs": {
        "ObjectClassification": _constants(
            "UNKNOWN", "CAR", "TRUCK", "BUS", "TRAILER", "MOTORCYCLE", "BICYCLE", "PEDESTRIAN"
        )
        + "; uint8 label; float32 probability",
        "Shape": _constants("BOUNDING_BOX", "CYLINDER", "POLYGON")
        + "; uint8 type; geometry_msgs/Polygon footprint; geometry_msgs/Vector3 dimensions",
        "DetectedObjectKinematics": _constants("UNAVAILABLE", "SIGN_UNKNOWN", "AVAILABLE")
        + "; geometry_msgs/PoseWithCovariance pose_with_covariance; bool has_position_covariance"
        "; uint8 orientation_availability; geometry_msgs/TwistWithCovariance twist_with_covariance"
        "; bool has_twist; bool has_twist_covariance",
        "DetectedObject": "float32 existence_probability; ObjectClassification[] classification"
        "; DetectedObjectKinematics kinematics; Shape shape",
        "DetectedObjects": f"{HEADER}; DetectedObject[] objects",
        "TrackedObjectKinematics": _constants("UNAVAILABLE", "SIGN_UNKNOWN", "AVAILABLE")
        + "; geometry_msgs/PoseWithCovariance pose_with_covariance"
        "; geometry_msgs/TwistWithCovariance twist_with_covariance"
        "; geometry_msgs/AccelWithCovariance acceleration_with_covariance"
        "; uint8 orientation_availability; bool is_stationary",
        "TrackedObject": "unique_identifier_msgs/UUID object_id; float32 existence_probability"
        "; ObjectClassification[] classification; TrackedObjectKinematics kinematics; Shape shape",
        "TrackedObjects": f"{HEADER}; TrackedObject[] objects",
    },
}
MANIFEST = """<package format="3">
  <name>{name}</name><version>0.0.0</version><description>A stand-in for tests</description>
  <maintainer email="maintainers@darcnn-ros.invalid">darcnn_ros</maintainer>
  <license>Apache-2.0</license>
  <member_of_group>rosidl_interface_packages</member_of_group>
  <export><build_type>ament_cmake</build_type></export>
</package>
"""
PROJECT = """cmake_minimum_required(VERSION 3.20)
project({name})
foreach(needed ament_cmake rosidl_default_generators std_msgs geometry_msgs unique_identifier_msgs)
  find_package(${{needed}} REQUIRED)
endforeach()
# The wheels export an include folder that exists only where they were built.
foreach(p builtin_interfaces std_msgs geometry_msgs unique_identifier_msgs)
  set_property(TARGET ${{p}}::${{p}}__rosidl_generator_py PROPERTY INTERFACE_INCLUDE_DIRECTORIES "")
endforeach()
rosidl_generate_interfaces({name} {files}
  DEPENDENCIES std_msgs geometry_msgs unique_identifier_msgs)
ament_package()
"""


def build(name, messages, source):
    (source / "msg").mkdir()
    for message, fields in messages.items():
        (source / "msg" / f"{message}.msg").write_text(fields.replace("; ", "\n") + "\n")
    (source / "package.xml").write_text(MANIFEST.format(name=name))
    files = " ".join(f"msg/{message}.msg" for message in messages)
    (source / "CMakeLists.txt").write_text(PROJECT.format(name=name, files=files))
    settings = {
        "BUILD_TESTING": "OFF",
        "CMAKE_PREFIX_PATH": sys.prefix,
        "CMAKE_INSTALL_PREFIX": sys.prefix,
        "Python3_EXECUTABLE": sys.executable,
    }
    configure = ["-B", "build", *(f"-D{key}={value}" for key, value in settings.items())]
    environment = {
        **os.environ,
        "AMENT_PREFIX_PATH": sys.prefix,
        "PATH": f"{sys.prefix}/bin:{os.environ['PATH']}",
    }
    for arguments in (
        configure,
        ["--build", "build", f"-j{os.cpu_count()}"],
        ["--install", "build"],
    ):
        step = subprocess.run(
            ["cmake", *arguments], cwd=source, env=environment, capture_output=True, text=True
        )
        if step.returncode:
            sys.exit(step.stdout + step.stderr)


if __name__ == "__main__":
    for package, definitions in PACKAGES.items():
        print(f"Building {package}", flush=True)
        with tempfile.TemporaryDirectory() as folder:
            build(package, definitions, Path(folder))
