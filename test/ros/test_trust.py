"""The node says nothing rather than something wrong, and says why."""

import os
import signal
import socket
import sys
import time
from pathlib import Path
from xml.etree import ElementTree

import messages_for_tests as messages
import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from sensor_msgs.msg import Image, PointCloud2
from vision_msgs.msg import Detection2DArray, Detection3DArray

from darcnn_ros.camera.messages import stamp_ns
from darcnn_ros.synthetic.drive import CAMERA

SUBSCRIBER = """import rclpy, vision_msgs.msg
rclpy.init()
node = rclpy.create_node("subscriber")
node.create_subscription(vision_msgs.msg.Detection3DArray, "/darcnn/detections_3d", print, 5)
rclpy.spin(node)
"""
IN_2D, IN_3D = "/darcnn/detections", "/darcnn/detections_3d"
RESULTS = {
    IN_2D: Detection2DArray,
    IN_3D: Detection3DArray,
    "/darcnn/depth/image": Image,
    "/darcnn/points": PointCloud2,
}
TOPICS = {**RESULTS, "/diagnostics": DiagnosticArray}
OPTICAL = np.array([[0, 0, 1, 1.2], [-1, 0, 0, 0], [0, -1, 0, 1.65], [0, 0, 0, 1]])


def answered(ros, stamps):
    """The topics on which any of these frames got a result."""
    return {topic for topic in RESULTS if set(stamps) & set(map(stamp_ns, ros.heard[topic]))}


def test_a_capped_lens_is_an_error_with_no_results_and_it_recovers(ros, camera):
    ros.start_detector("-p", "backend:=cpu", "-p", "max_age:=0")
    ros.listen(TOPICS)
    camera.until_heard(IN_3D)
    street, blind = camera.picture, []
    camera.picture = np.random.default_rng(0).integers(2, 9, street.shape, np.uint8)
    ros.wait(
        ros.says("the camera is blind", DiagnosticStatus.ERROR), lambda: blind.append(camera.send())
    )
    camera.picture = street
    ros.wait(ros.says("OK", DiagnosticStatus.OK), camera.send)
    assert camera.until_heard(IN_3D).detections
    assert not answered(ros, blind)


def test_tf_and_frame_ids_unmask_wrong_cameras(ros, camera):
    mounting = [OPTICAL]
    ros.run_detector(lambda target, header: mounting[0])
    ros.listen(TOPICS)
    camera.until_heard(IN_3D)

    def foreign():
        header = camera.next_header()
        info = messages.camera_info(
            CAMERA, type(header)(stamp=header.stamp, frame_id="rear_optical")
        )
        camera.infos.publish(info)
        time.sleep(0.01)
        camera.images.publish(messages.image(camera.picture, header))
        return camera.stamp

    for pose, send, cause, topics in (
        (np.eye(4), camera.send, "is not optical", {IN_2D}),
        (OPTICAL @ np.diag([-1, -1, 1, 1]), camera.send, "upside down", set()),
        (OPTICAL, foreign, "another camera's", {IN_2D}),
    ):
        mounting[0], sent = pose, []
        ros.wait(ros.says(cause), lambda send=send, sent=sent: sent.append(send()))
        ros.wait(lambda sent=sent, topics=topics: answered(ros, sent) == topics)


def test_old_stamps_and_misspelt_parameters_are_named(ros, camera):
    ros.start_detector("-p", "backend:=cpu", "-p", "scor:=0.5", "-p", "timeout:=0.5")
    ros.listen(TOPICS)
    ros.wait(ros.says("There is no parameter scor; is score meant?"))
    ros.wait(ros.says("for over 0.5 s", DiagnosticStatus.ERROR))
    camera.stamp -= 3600 * 10**9
    ros.wait(ros.says("e+03 s old"), camera.send)


@pytest.mark.parametrize("seconds", [0.2, 0.6])
def test_ctrl_c_during_the_start_leaves_no_traceback(ros, seconds):
    detector = ros.start_detector("-p", "backend:=cpu")
    time.sleep(seconds)
    detector.send_signal(signal.SIGINT)
    detector.wait(60)
    assert "darcnn_ros" not in detector.log.read_text()


def test_play_names_a_topic_that_cannot_be(ros, drive):
    player = ros.start(sys.executable, "-m", "darcnn_ros", "play", drive, "--image", "front camera")
    assert player.wait(60) == 1
    assert player.log.read_text().startswith("darcnn: 'front camera' is no ROS topic")


def test_under_a_discovery_server_it_subscribes(ros, drive, tmp_path, monkeypatch):
    with socket.socket(type=socket.SOCK_DGRAM) as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    profile = ElementTree.parse(os.environ["FASTRTPS_DEFAULT_PROFILES_FILE"])
    builtin = profile.find(".//{*}builtin")
    builtin.remove(builtin.find("{*}initialPeersList"))
    ElementTree.register_namespace("", "http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles")
    profile.write(tmp_path / "profile.xml")
    monkeypatch.setenv("FASTRTPS_DEFAULT_PROFILES_FILE", str(tmp_path / "profile.xml"))
    server = next(Path(sys.prefix).rglob("fast-discovery-server"))
    ros.start(server, "-i", 0, "-l", "127.0.0.1", "-p", port)
    monkeypatch.setenv("ROS_DISCOVERY_SERVER", f"127.0.0.1:{port}")
    ros.start_detector("-p", "backend:=cpu", "-r", "image:=/camera/image_raw")
    ros.start(sys.executable, "-m", "darcnn_ros", "play", drive, "--loop", "--rate", 0.3)
    subscriber = ros.start(sys.executable, "-u", "-c", SUBSCRIBER)
    ros.wait(lambda: "Car" in subscriber.log.read_text())
