"""What detect.launch.py decides, as plain functions that need no ROS."""

import posixpath
from collections.abc import Mapping
from pathlib import Path
from typing import Any

CONFIG = Path(__file__).absolute().parents[1] / "config"
ARGUMENTS = {
    "namespace": ("", "The node's. With several, split by commas, each gets a detector"),
    "image": ("", "The image topic. Default: /camera/image_raw, or image_raw in the namespace"),
    "camera_info": ("", "The CameraInfo topic, if it is not beside the images"),
    "depth": ("", "The aligned depth image's topic, for an RGB-D model"),
    "calibration": ("", "A calibration file to use instead of CameraInfo"),
    "input": ("", "A KITTI drive, bag, folder or video to play on those topics"),
    "topic": ("", "The image topic in the input, if it is a bag with several"),
    "loop": ("true", "Play the input again and again"),
    "model": ("", "A shipped model's name, or a model file"),
    "backend": ("", "auto, tensorrt or cpu"),
    "gpu": ("", "Which CUDA device TensorRT runs on"),
    "autostart": ("", "false leaves the node unconfigured, for a lifecycle manager"),
    "params_file": (str(CONFIG / "detector.yaml"), "The node's parameters"),
    "use_sim_time": ("", "Follow /clock. Default: only with an input, for a single camera"),
    "rviz": ("false", "Start RViz"),
    "fixed_frame": ("camera_link", "RViz's: any upright one that TF joins to the camera"),
}
TOPICS = ("image", "camera_info", "depth")
EACH_CAMERA = ("namespace", *TOPICS, "calibration", "model", "backend", "gpu")
# Kilted wants the second.
PROFILE_VARIABLES = ("FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE")
# A user who has set one of these has chosen transports, which our profile would override.
OWN_TRANSPORTS = (
    *PROFILE_VARIABLES,
    "FASTDDS_BUILTIN_TRANSPORTS",
    "ROS_DISCOVERY_SERVER",
    "ROS_LOCALHOST_ONLY",
)


def is_on(value: str) -> bool:
    return value.lower() in ("true", "1")


def transport(environment: Mapping[str, str]) -> dict[str, str]:
    chosen = any(environment.get(name, "") not in ("", "0") for name in OWN_TRANSPORTS)
    return {} if chosen else dict.fromkeys(PROFILE_VARIABLES, str(CONFIG / "fastdds.xml"))


def cameras(given: dict[str, str]) -> list[dict[str, str]]:
    """The arguments for each camera. One value serves them all."""
    if not Path(given["params_file"]).expanduser().is_file():  # launch_ros would only warn.
        raise FileNotFoundError(f"params_file: {given['params_file']} does not exist")
    count = given["namespace"].count(",") + 1
    each = [dict(given) for _ in range(count)]
    if given["input"] and not given["use_sim_time"] and count == 1:
        each[0]["use_sim_time"] = "true"  # A recording's stamps are old by any other clock.
    for name in EACH_CAMERA if count > 1 else ():
        values = [value.strip() for value in given[name].split(",")]
        if len(values) not in (1, count):
            raise ValueError(f"{name}: {len(values)} values for {count} namespaces")
        for index, camera in enumerate(each):
            camera[name] = values[index % len(values)]
    for camera in each:
        root = camera["namespace"] = posixpath.join("/", camera["namespace"].strip("/"))
        camera["image"] = camera["image"] or ("image_raw" if root != "/" else "/camera/image_raw")
        for name in TOPICS:
            camera[name] = camera[name] and posixpath.join(root, camera[name])
    if len({camera["namespace"] for camera in each}) < count:
        raise ValueError("namespace: each camera needs one of its own")
    return each


def detector(given: dict[str, str]) -> dict[str, Any]:
    """The arguments of launch_ros' Node."""
    kinds: dict[str, Any] = {"model": str, "backend": str, "calibration": str, "gpu": int}
    kinds |= {"autostart": is_on, "use_sim_time": is_on}
    overrides = {name: kind(given[name]) for name, kind in kinds.items() if given[name]}
    return {
        "package": "darcnn_ros",
        "executable": "detector",
        "namespace": given["namespace"].strip("/") or None,
        "parameters": [Path(given["params_file"]).expanduser(), overrides],
        "remappings": [(name, given[name]) for name in TOPICS if given[name]],
    }


def player(given: dict[str, str]) -> list[str]:
    """Its command."""
    path = str(Path(given["input"]).expanduser())
    command = ["python3", "-m", "darcnn_ros", "play", path, "--wait"]
    for name in ("image", "camera_info", "topic"):
        command += [f"--{name.replace('_', '-')}={given[name]}"] * bool(given[name])
    return command + ["--loop"] * is_on(given["loop"]) + ["--clock"] * is_on(given["use_sim_time"])


def rviz(given: dict[str, str]) -> dict[str, Any]:
    """The arguments of launch_ros' Node."""
    topics = ("markers", "scan", "points", "overlay", "depth/image")
    root = given["namespace"].rstrip("/")
    return {
        "package": "rviz2",
        "executable": "rviz2",
        "arguments": ["-d", str(CONFIG / "detect.rviz"), "-f", given["fixed_frame"]],
        "parameters": [{"use_sim_time": is_on(given["use_sim_time"])}],
        "remappings": [(f"/darcnn/{topic}", f"{root}/darcnn/{topic}") for topic in topics],
    }
