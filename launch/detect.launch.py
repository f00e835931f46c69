"""The detector; with input:= a player that feeds it, and with rviz:=true RViz."""

from pathlib import Path

from ament_index_python.packages import get_package_share_directory
from launch import Action, LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, ExecuteProcess, OpaqueFunction, Shutdown
from launch_ros.actions import Node

CONFIG = Path(get_package_share_directory("darcnn_ros"), "config")
ARGUMENTS = {
    "image": ("/camera/image_raw", "The Image or CompressedImage topic"),
    "camera_info": ("", "The CameraInfo topic, if it is not beside the images"),
    "calibration": ("", "A calibration file to use instead of CameraInfo"),
    "input": ("", "A KITTI drive, bag, folder or video to play on those topics"),
    "topic": ("", "The image topic in the input, if it is a bag with several"),
    "loop": ("true", "Play the input again and again"),
    "model": ("", "A shipped model's name, or a model file"),
    "backend": ("", "auto, tensorrt or cpu"),
    "params_file": (str(CONFIG / "detector.yaml"), "The node's parameters"),
    "use_sim_time": ("false", "Follow /clock"),
    "rviz": ("false", "Start RViz"),
    "fixed_frame": (
        "camera_link",
        "RViz's fixed frame: any upright one that TF joins to the camera",
    ),
}


def start(context: LaunchContext) -> list[Action]:
    given = {name: context.launch_configurations[name] for name in ARGUMENTS}
    on = {name for name, value in given.items() if value.lower() in ("true", "1")}
    clock = {"use_sim_time": "use_sim_time" in on}
    params_file = Path(given["params_file"]).expanduser()
    if not params_file.is_file():  # launch_ros would only warn, and run with the defaults.
        raise FileNotFoundError(f"params_file: {params_file} does not exist")
    overrides = {name: given[name] for name in ("model", "backend", "calibration") if given[name]}
    actions = [
        Node(
            package="darcnn_ros",
            executable="detector",
            parameters=[params_file, clock | overrides],
            remappings=[(name, given[name]) for name in ("image", "camera_info") if given[name]],
            output="screen",
            on_exit=Shutdown(reason="the detector ended"),
        )
    ]
    if given["input"]:
        command = [
            "python3",
            "-m",
            "darcnn_ros",
            "play",
            str(Path(given["input"]).expanduser()),
            "--wait",
        ]
        command += [
            f"--{name.replace('_', '-')}={given[name]}"
            for name in ("image", "camera_info", "topic")
            if given[name]
        ]
        command += [
            flag for name, flag in (("loop", "--loop"), ("use_sim_time", "--clock")) if name in on
        ]
        actions.append(
            ExecuteProcess(
                cmd=command,
                name="player",
                output="screen",
                on_exit=Shutdown(reason="the player ended"),
            )
        )
    if "rviz" in on:
        layout = ["-d", str(CONFIG / "detect.rviz"), "-f", given["fixed_frame"]]
        actions.append(
            Node(package="rviz2", executable="rviz2", arguments=layout, parameters=[clock])
        )
    return actions


def generate_launch_description() -> LaunchDescription:
    declared = [
        DeclareLaunchArgument(name, default_value=default, description=text)
        for name, (default, text) in ARGUMENTS.items()
    ]
    return LaunchDescription([*declared, OpaqueFunction(function=start)])
