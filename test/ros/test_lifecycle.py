import pytest
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState
from rcl_interfaces.srv import SetParameters
from rclpy.parameter import Parameter
from vision_msgs.msg import Detection2DArray

FLAT = "/darcnn/detections"


def call(ros, kind, name, request):
    client = ros.node.create_client(kind, f"/darcnn/{name}")
    ros.wait(client.service_is_ready)
    reply = client.call_async(request)
    ros.wait(reply.done)
    return reply.result()


def change(ros, name):
    transition = Transition(id=getattr(Transition, f"TRANSITION_{name.upper()}"))
    return call(
        ros, ChangeState, "change_state", ChangeState.Request(transition=transition)
    ).success


def refusal(ros, name, value):
    request = SetParameters.Request(parameters=[Parameter(name, value=value).to_parameter_msg()])
    (result,) = call(ros, SetParameters, "set_parameters", request).results
    assert result.successful != bool(result.reason)
    return result.reason


def test_a_manager_drives_it_and_parameters_are_checked(ros, camera):
    ros.start_detector("-p", "autostart:=false", "-p", "model:=/no/such.onnx")
    ros.listen({"/diagnostics": DiagnosticArray})
    ros.wait(ros.says("the node is unconfigured", DiagnosticStatus.WARN))
    assert not change(ros, "activate")
    assert not change(ros, "configure")
    ros.wait(ros.says("Cannot configure: /no/such.onnx", DiagnosticStatus.ERROR))
    assert "one of auto, tensorrt, cpu" in refusal(ros, "backend", "gpu")
    assert not refusal(ros, "model", "realtime")
    assert change(ros, "configure")
    assert "unconfigured" in refusal(ros, "model", "other.onnx")
    ros.listen({FLAT: Detection2DArray})
    ros.wait(ros.says("the node is inactive"), camera.send)
    assert not ros.heard[FLAT]

    assert change(ros, "activate")
    assert not change(ros, "activate")
    assert camera.until_heard(FLAT).detections
    for bad in (1.5, float("nan"), "high", True):
        assert "1.0" in refusal(ros, "score", bad)
    assert not refusal(ros, "score", 1)
    assert not camera.until_heard(FLAT).detections

    assert change(ros, "deactivate")
    ros.wait(lambda: not camera.images.get_subscription_count())
    assert all(change(ros, name) for name in ("cleanup", "configure", "activate"))
    assert not refusal(ros, "score", -1.0)
    assert camera.until_heard(FLAT).detections
    assert change(ros, "active_shutdown")
    ros.wait(ros.says("the node is finalized"))


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("model:=/no/such.onnx", "/no/such.onnx: neither a file nor a shipped model"),
        ("image_kind:=flat", "image_kind must be one of auto, raw, rectified"),
        ("score:=[", "ROS cannot start with these arguments"),
        ("backend:=tensorrt", "TensorRT cannot run here"),
    ],
)
def test_a_bad_setting_ends_it_with_one_line(ros, setting, cause):
    detector = ros.start_detector("-p", setting)
    assert detector.wait(60) == 1
    (line,) = [line for line in detector.log.read_text().splitlines() if "[rcl]" not in line]
    assert line.startswith("darcnn: ")
    assert cause in line
