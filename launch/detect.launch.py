"""A detector for each camera; with input:= a player that feeds the first, and with rviz:= RViz."""

import runpy
from pathlib import Path
from types import SimpleNamespace

from launch import Action, LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, ExecuteProcess, OpaqueFunction, Shutdown
from launch_ros.actions import Node

# By its path: `ros2 launch` runs in the system's Python, which may not see this package.
plan = SimpleNamespace(**runpy.run_path(str(Path(__file__).with_name("detect_plan.py"))))


def start(context: LaunchContext) -> list[Action]:
    cameras = plan.cameras({name: context.launch_configurations[name] for name in plan.ARGUMENTS})
    shared = {"additional_env": plan.transport(context.environment), "output": "screen"}
    # One camera's end must not blind the others.
    ending = Shutdown(reason="the detector ended") if len(cameras) == 1 else None
    actions = [Node(**plan.detector(camera), **shared, on_exit=ending) for camera in cameras]
    first = cameras[0]
    if first["input"]:
        ending = Shutdown(reason="the player ended")
        actions.append(
            ExecuteProcess(cmd=plan.player(first), name="player", **shared, on_exit=ending)
        )
    if plan.is_on(first["rviz"]):
        actions.append(Node(**plan.rviz(first)))
    return actions


def generate_launch_description() -> LaunchDescription:
    declared = [
        DeclareLaunchArgument(name, default_value=default, description=text)
        for name, (default, text) in plan.ARGUMENTS.items()
    ]
    return LaunchDescription([*declared, OpaqueFunction(function=start)])
