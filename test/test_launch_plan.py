"""What the launch file decides. It needs no ROS."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest

plan = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[1] / "launch/detect_plan.py")))


def cameras(**given):
    return plan.cameras({name: default for name, (default, _) in plan.ARGUMENTS.items()} | given)


def test_by_default_one_live_camera_follows_the_parameter_file():
    (camera,) = cameras()
    node = plan.detector(camera)
    assert node["remappings"] == [("image", "/camera/image_raw")]
    assert node["namespace"] is None
    file, overrides = node["parameters"]
    assert (file.is_file(), overrides) == (True, {})


def test_each_camera_gets_its_own_arguments():
    nodes = [
        plan.detector(camera)
        for camera in cameras(namespace="front, rear", gpu="0,1", backend="cpu")
    ]
    assert [(node["namespace"], node["remappings"], node["parameters"][1]) for node in nodes] == [
        ("front", [("image", "/front/image_raw")], {"backend": "cpu", "gpu": 0}),
        ("rear", [("image", "/rear/image_raw")], {"backend": "cpu", "gpu": 1}),
    ]
    assert ("/darcnn/points", "/a/darcnn/points") in plan.rviz(*cameras(namespace="a"))[
        "remappings"
    ]


def test_a_replay_brings_its_own_clock():
    (camera,) = cameras(input="my drive", image="front/image", loop="false")
    assert plan.player(camera)[3:] == [
        "play", "my drive", "--wait", "--image=/front/image", "--clock",
    ]  # fmt: skip
    assert plan.detector(camera)["parameters"][1] == {"use_sim_time": True}
    assert "--clock" not in plan.player(*cameras(input="drive", use_sim_time="false"))


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"namespace": "a,b,c", "gpu": "0,1"}, "2 values for 3 namespaces"),
        ({"namespace": "a,/a"}, "one of its own"),
        ({"params_file": "nowhere.yaml"}, "does not exist"),
    ],
)
def test_arguments_that_cannot_work_are_refused(given, cause):
    with pytest.raises((ValueError, FileNotFoundError), match=cause):
        cameras(**given)


def test_a_users_own_transports_are_left_alone():
    ours = plan.transport({"ROS_LOCALHOST_ONLY": "0"})
    assert ours.keys() == {"FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE"}
    assert all(Path(path).is_file() for path in ours.values())
    assert not plan.transport({"ROS_LOCALHOST_ONLY": "1"})
    assert not plan.transport({"ROS_DISCOVERY_SERVER": "127.0.0.1:11811"})
