"""Models with other inputs and outputs than the shipped one's, cut or grown from its graph."""

import messages_for_tests as messages
import numpy as np
import onnx
import pytest
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from onnx import helper
from rclpy.time import Time
from sensor_msgs.msg import Image
from std_msgs.msg import Header
from vision_msgs.msg import Detection2DArray, Detection3DArray

from darcnn_ros.camera.messages import stamp_ns, to_metres
from darcnn_ros.engine.model_file import ModelFile
from darcnn_ros.synthetic.drive import CAMERA

FLAT, SOLID, DEPTH = "/darcnn/detections", "/darcnn/detections_3d", "/darcnn/depth/image"
TOPICS = {
    FLAT: Detection2DArray,
    SOLID: Detection3DArray,
    DEPTH: Image,
    "/diagnostics": DiagnosticArray,
}


def start(ros, tmp_path, output, takes_depth=False):
    model, path = ModelFile().graph(), tmp_path / "model.onnx"
    model.graph.output.remove(next(value for value in model.graph.output if value.name != output))
    if takes_depth:
        shape = [1, "height", "width"]
        model.graph.input.append(helper.make_tensor_value_info("measured_depth", 1, shape))
    onnx.save(model, path)
    ros.start_detector("-p", "backend:=cpu", "-p", "max_age:=0", "-p", f"model:={path}")
    ros.listen(TOPICS)


@pytest.mark.parametrize(
    ("output", "given", "silent"), [("objects", SOLID, [DEPTH]), ("depth", DEPTH, [FLAT, SOLID])]
)
def test_what_a_model_does_not_give_stays_silent(ros, camera, tmp_path, output, given, silent):
    start(ros, tmp_path, output)
    for _ in range(2):
        camera.until_heard(given)
    assert not any(ros.heard[topic] for topic in silent)


def test_an_rgbd_model_pairs_depth_by_stamp_and_names_what_is_missing(ros, camera, tmp_path):
    start(ros, tmp_path, "objects", takes_depth=True)
    ros.wait(ros.says("/depth has no publisher", DiagnosticStatus.ERROR), camera.send)
    depths, sent = ros.node.create_publisher(Image, "/depth", 5), {}

    def send(late=0, lag=0, encoding="32FC1", frame="front_optical", shape=(375, 1242)):
        """An image, and the depth of the one `lag` before it: as many metres as it is frames in."""
        stamp = camera.send() - lag * 10**8
        sent[stamp] = metres = stamp // 10**8 % 50 + 1
        header = Header(stamp=Time(nanoseconds=stamp + late).to_msg(), frame_id=frame)
        message = messages.image(np.full(shape, metres, np.float32), header)
        if encoding != "32FC1":
            message.data = np.full(shape, 1000 * metres, "<u2").tobytes()
            message.encoding, message.step = encoding, 2 * shape[1]
        depths.publish(message)

    ros.wait(ros.says("no stamp on /depth is within depth_slop"), lambda: send(late=4 * 10**7))
    assert not ros.heard[FLAT]
    for options in ({}, {"lag": 2}, {"late": 4 * 10**6, "encoding": "16UC1", "shape": (187, 621)}):
        since = camera.stamp
        ros.wait(
            lambda since=since: any(stamp_ns(m) > since for m in ros.heard[DEPTH]),
            lambda options=options: send(**options),
        )
    for message in ros.heard[DEPTH]:
        assert (message.width, message.height) == CAMERA.size
        assert to_metres(message)[100, 100] == pytest.approx(sent[stamp_ns(message)])
    assert ros.heard[SOLID][0].detections
    ros.wait(ros.says("OK"), send)
    for options, words in (
        ({"encoding": "rgb8"}, "/depth: depth must be 32FC1"),
        ({"shape": (480, 640)}, "/depth: the depth is 640x480"),
        ({"frame": "depth_optical"}, "must be aligned"),
    ):
        ros.wait(ros.says(words), lambda options=options: send(**options))
    ros.wait(ros.says("nothing has come on /depth", DiagnosticStatus.ERROR), camera.send)
