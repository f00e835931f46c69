"""What goes wrong in a car, over real DDS. Only a failing or slow engine is stood in for."""

import signal
import threading

import messages_for_tests as messages
import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from rclpy.serialization import serialize_message
from sensor_msgs.msg import Image
from vision_msgs.msg import Detection2DArray, Detection3DArray

from darcnn_ros import Camera
from darcnn_ros.camera.messages import stamp_ns
from darcnn_ros.engine.backends import Backend
from darcnn_ros.engine.cpu import CpuEngine
from darcnn_ros.errors import EngineError
from darcnn_ros.synthetic.drive import CAMERA

FLAT, SOLID = "/darcnn/detections", "/darcnn/detections_3d"
TOPICS = {FLAT: Detection2DArray, SOLID: Detection3DArray, "/diagnostics": DiagnosticArray}


def stamps(ros, topic=SOLID):
    return [stamp_ns(message) for message in ros.heard[topic]]


def test_bad_frames_are_named_and_give_no_output(ros, camera):
    ros.start_detector("-p", "backend:=cpu", "-p", "max_age:=0")
    ros.listen(TOPICS)
    camera.until_heard(SOLID)
    bad_stamps = set()

    def send(image):
        image.header = camera.next_header()
        bad_stamps.add(stamp_ns(image))
        camera.images.publish(image)

    for bad, cause in (
        (Image(width=64, height=64, encoding="h264"), "/image: unknown image encoding 'h264'"),
        (Image(width=64, height=64, encoding="rgb8", data=bytes(900)), "its 900 bytes"),
        (Image(encoding="rgb8"), "the image is 0x0"),
    ):
        ros.wait(ros.says(cause, DiagnosticStatus.ERROR), lambda bad=bad: send(bad))
    ros.wait(ros.says("OK", DiagnosticStatus.OK), camera.send)
    assert not bad_stamps & set(stamps(ros, FLAT))

    def send_nan():
        info = messages.camera_info(CAMERA, camera.next_header())
        info.k[0] = info.p[0] = float("nan")
        bad_stamps.add(stamp_ns(info))
        camera.send(info=info)

    ros.wait(ros.says("2D boxes only", DiagnosticStatus.WARN), send_nan)
    ros.wait(lambda: bad_stamps & set(stamps(ros, FLAT)), send_nan)
    camera.until_heard(SOLID)
    assert len(bad_stamps & set(stamps(ros))) == 0


def test_a_message_that_is_cut_short_is_named_and_the_next_is_used(ros, camera):
    ros.start_detector("-p", "backend:=cpu", "-p", "max_age:=0", "-p", "timeout:=0.5")
    ros.listen(TOPICS)
    camera.until_heard(SOLID)
    cut = serialize_message(messages.image(camera.picture, camera.next_header()))[:1000]
    named = ros.says("/image: a damaged sensor_msgs/msg/Image message", DiagnosticStatus.ERROR)
    ros.wait(named, lambda: camera.images.publish(cut))
    assert camera.until_heard(SOLID).detections


def test_a_camera_that_changes_jumps_back_freezes_dies_and_returns(ros, camera, perceiver):
    ros.start_detector()
    ros.listen(TOPICS)
    ros.wait(
        ros.says("Fell back to the CPU: TensorRT cannot run", DiagnosticStatus.WARN), camera.send
    )
    ids = [camera.until_heard(SOLID).detections[0].id for _ in range(2)]
    camera.stamp -= 50 * 10**9
    assert ids[0] == ids[1] != camera.until_heard(SOLID).detections[0].id

    # The same shape, but a crop rather than a resize; and its CameraInfo follows the image.
    camera.show(Camera(width=994, height=300, fx=CAMERA.fx, fy=CAMERA.fy, cx=497, cy=140))
    camera.info_first = False
    expected = perceiver.perceive(camera.picture, camera.lens).detections[0].box3d.center[2]
    heard = len(ros.heard[SOLID])
    camera.until_heard(SOLID)
    found = [message.detections[0].bbox.center.position.z for message in ros.heard[SOLID][heard:]]
    assert found == pytest.approx([expected] * len(found), rel=0.02)

    ros.wait(ros.says("seems frozen: its picture"), lambda: camera.send(noise=False))
    ros.node.destroy_publisher(camera.images)
    ros.wait(ros.says("No images: /image has no publisher", DiagnosticStatus.ERROR))
    assert len(set(stamps(ros))) == len(stamps(ros))  # Nothing was sent again in the silence.
    camera.images = ros.node.create_publisher(Image, "/image", 5)
    assert camera.until_heard(SOLID).detections


def test_only_the_newest_frame_waits_and_the_rest_are_counted(ros, camera, monkeypatch):
    ros.run_detector()
    ros.listen(TOPICS)
    camera.until_heard(SOLID)
    run, entered, release = CpuEngine.run, threading.Event(), threading.Event()

    def held(*arguments):
        entered.set()
        release.wait()
        return run(*arguments)

    ros.wait(ros.says(""))
    dropped = int(ros.reported("dropped frames"))
    monkeypatch.setattr(CpuEngine, "run", held)
    ros.heard[SOLID].clear()
    try:
        first = camera.send()
        ros.wait(entered.is_set)
        last = [camera.send() for _ in range(4)][-1]
        ros.wait(lambda: int(ros.reported("dropped frames")) == dropped + 3)
        ros.wait(ros.says("One frame has taken over 2 s", DiagnosticStatus.ERROR))
    finally:
        release.set()
    ros.wait(lambda: last in stamps(ros))
    assert stamps(ros) == [first, last]


def test_an_engine_that_is_being_built_or_fails_is_reported(ros, camera, monkeypatch):
    build, run, built, faults = Backend.engine, CpuEngine.run, threading.Event(), []

    def slow(*arguments, **options):
        built.wait()
        return build(*arguments, **options)

    def faulty(*arguments):
        if faults == ["dead"]:
            raise EngineError("cudaGraphLaunch: cudaErrorLaunchFailure")
        return [output * (np.nan if faults else 1) for output in run(*arguments)]

    monkeypatch.setattr(Backend, "engine", slow)
    monkeypatch.setattr(CpuEngine, "run", faulty)
    ros.run_detector()
    ros.listen(TOPICS)
    first = camera.stamp
    try:
        ros.wait(ros.says("An engine is being built", DiagnosticStatus.WARN), camera.send)
    finally:
        built.set()
    camera.until_heard(SOLID)
    assert stamps(ros, FLAT)[0] > first + 5 * 10**8  # The frame that waited for it is dropped.
    for fault, cause in (("dead", "cudaErrorLaunchFailure"), ("wrong", "NaN or infinity")):
        faults[:] = [fault]
        ros.wait(ros.says(cause, DiagnosticStatus.ERROR), camera.send)
        heard = len(ros.heard[FLAT])
        ros.wait(ros.says(cause), camera.send)
        assert len(ros.heard[FLAT]) == heard
    faults.clear()
    ros.wait(ros.says("OK"), camera.send)
    assert {"age ms", "delay ms", "engine ms", "input Hz", "output Hz"} <= ros.reported().keys()


def test_two_nodes_share_a_cache_that_was_damaged(ros, camera, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    topics = {f"/{name}{SOLID}": Detection3DArray for name in ("left", "right")}
    for damaged in (False, True):
        nodes = [
            ros.start_detector("-r", f"__ns:=/{name}", "-r", "image:=/image", "-p", "backend:=cpu")
            for name in ("left", "right")
        ]
        if not damaged:
            ros.listen(topics)
        ros.wait(lambda: camera.images.get_subscription_count() == 2)
        assert all(camera.until_heard(topic).detections for topic in topics)
        for node in nodes:
            node.send_signal(signal.SIGINT)
            node.send_signal(signal.SIGINT)
        assert [node.wait(60) for node in nodes] == [0, 0]
        assert sum(node.log.read_text().count("is damaged") for node in nodes) == damaged
        (cached,) = tmp_path.glob("darcnn/*.cpu")
        cached.write_bytes(cached.read_bytes()[:-100])
        ros.wait(lambda: camera.images.get_subscription_count() == 0)
