import signal
import sys
import threading
from pathlib import Path

import cv2
import numpy as np
import pytest
import yaml
from autoware_perception_msgs.msg import DetectedObjects, ObjectClassification
from diagnostic_msgs.msg import DiagnosticArray
from rclpy.executors import SingleThreadedExecutor
from rclpy.qos import DurabilityPolicy, QoSProfile, qos_profile_sensor_data
from scipy.spatial.transform import Rotation
from sensor_msgs.msg import CameraInfo, CompressedImage, Image, PointCloud2
from std_msgs.msg import Header
from vision_msgs.msg import Detection2DArray, Detection3DArray
from visualization_msgs.msg import Marker, MarkerArray

from darcnn_ros import InputError
from darcnn_ros.ros import messages
from darcnn_ros.ros.images import stamp_ns, to_intrinsics
from darcnn_ros.ros.node import Detector
from darcnn_ros.ros.parameters import PARAMETERS
from darcnn_ros.sources import open_source
from darcnn_ros.synthetic.drive import CAMERA
from darcnn_ros.synthetic.render import sample_image

ROOT = Path(__file__).parents[2]
HEADER = Header(frame_id="front_optical")
LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
OUTPUTS = {
    "/darcnn/detections": Detection2DArray,
    "/darcnn/detections_3d": Detection3DArray,
    "/darcnn/depth/image": Image,
    "/darcnn/depth/camera_info": CameraInfo,
    "/darcnn/points": PointCloud2,
    "/darcnn/markers": MarkerArray,
    "/darcnn/overlay": Image,
}


def xyz(vector):
    return vector.x, vector.y, vector.z


def axes(pose):
    return Rotation.from_quat([*xyz(pose.orientation), pose.orientation.w]).as_matrix().T


def complaining(ros, words):
    """Clears what was said before; then a condition that /diagnostics says `words`."""
    said = ros.heard["/diagnostics"]
    said.clear()
    return lambda: any(words in message.status[0].message for message in said)


def assert_is_the_scene(published, scene):
    flat, solid, depth, info, cloud, markers, overlay = published
    assert len(scene.detections) >= 3
    assert all(
        message.header == flat.header
        for message in (solid, depth, info, cloud, overlay, *markers.markers)
    )
    assert flat.header.frame_id == "camera_optical"
    for found, entry, entry_3d in zip(
        scene.detections, flat.detections, solid.detections, strict=True
    ):
        box, centre, hypothesis = (
            found.box3d,
            entry.bbox.center.position,
            entry.results[0].hypothesis,
        )
        assert (hypothesis.class_id, hypothesis.score) == (found.label, pytest.approx(found.score))
        corners = np.array([centre.x, centre.y]) + np.outer(
            [-0.5, 0.5], [entry.bbox.size_x, entry.bbox.size_y]
        )
        assert corners.ravel() == pytest.approx(found.box, abs=1e-3)
        assert xyz(entry_3d.bbox.center.position) == pytest.approx(box.center, abs=1e-3)
        assert xyz(entry_3d.bbox.size) == pytest.approx(
            (box.length, box.width, box.height), abs=1e-3
        )
        forward, _, up = axes(entry_3d.bbox.center)
        assert (*forward, *up) == pytest.approx(
            (np.cos(box.yaw), 0, -np.sin(box.yaw), 0, -1, 0), abs=1e-3
        )
        assert entry_3d.results[0].pose.covariance[14] == pytest.approx(box.z_sigma**2, rel=1e-3)
    assert (depth.encoding, to_intrinsics(info).camera()) == ("32FC1", CAMERA)
    np.testing.assert_allclose(
        np.frombuffer(depth.data, np.float32).reshape(depth.height, depth.width),
        scene.depth,
        rtol=1e-4,
    )
    points = np.frombuffer(cloud.data, np.float32).reshape(cloud.width, 4)[:, :3]
    u, v = np.rint(CAMERA.project(points)).astype(int).T
    assert len(points) > 1000
    np.testing.assert_allclose(points[:, 2], scene.depth[v, u], rtol=1e-4)
    assert [marker.action for marker in markers.markers] == [Marker.DELETEALL] + [
        Marker.ADD
    ] * 2 * len(scene.detections)


@pytest.mark.parametrize("played", ["drive", "bag"])
def test_what_is_published_is_what_perceiver_returns(
    ros, darcnn, drive, perceiver, tmp_path, played
):
    darcnn("bag", drive, "--out", tmp_path / "bag")
    frames = list(open_source(drive).frames)
    detector = ros.start_detector(
        "-r",
        "image:=/camera/image_raw",
        "-p",
        "backend:=cpu",
        "--params-file",
        ROOT / "config/detector.yaml",
    )
    ros.listen(OUTPUTS)
    player = ros.start(
        sys.executable,
        "-m",
        "darcnn_ros",
        "play",
        drive if played == "drive" else tmp_path / "bag",
        "--wait",
        "--loop",
        "--rate",
        0.3,
    )

    def complete():
        """By frame, one message from each topic."""
        by_stamp = [
            {stamp_ns(getattr(m, "markers", [m])[0]): m for m in ros.heard[topic]}
            for topic in OUTPUTS
        ]
        stamps = set.intersection(*map(set, by_stamp))
        return {
            (stamp - frames[0].stamp) // 10**8 % len(frames): [heard[stamp] for heard in by_stamp]
            for stamp in stamps
        }

    ros.wait(lambda: len(complete()) == len(frames))
    for index, published in complete().items():
        assert_is_the_scene(published, perceiver.perceive(frames[index].image, CAMERA))
    for process in (player, detector):
        process.send_signal(signal.SIGINT)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 0
        assert "Traceback" not in process.log.read_text()


def test_faults_are_named_and_survived(ros):
    ros.start_detector()
    ros.listen({"/diagnostics": DiagnosticArray, **OUTPUTS})
    flat, solid = ros.heard["/darcnn/detections"], ros.heard["/darcnn/detections_3d"]
    ros.wait(complaining(ros, "/image has no publisher"))

    images, image = (
        ros.node.create_publisher(Image, "/image", qos_profile_sensor_data),
        messages.image(sample_image(CAMERA), HEADER),
    )
    ros.wait(
        complaining(ros, "/camera_info: no CameraInfo has come; 2D boxes only"),
        lambda: images.publish(image),
    )
    infos = ros.node.create_publisher(CameraInfo, "/camera_info", LATCHED)
    swapped = messages.camera_info(CAMERA, HEADER)
    swapped.width, swapped.height = CAMERA.height, CAMERA.width
    for info, cause in (
        (CameraInfo(), "all zeros"),
        (swapped, "375x1242 but the image is 1242x375"),
    ):
        infos.publish(info)
        ros.wait(complaining(ros, cause), lambda: images.publish(image))
    assert flat[-1].detections
    assert not solid

    infos.publish(messages.camera_info(CAMERA, HEADER))
    for bad, cause in (
        (Image(width=64, height=64, encoding="h264"), "encoding 'h264'"),
        (Image(width=64, height=64, encoding="rgb8"), "its 0 bytes"),
    ):
        ros.wait(complaining(ros, cause), lambda bad=bad: images.publish(bad))
    ros.wait(complaining(ros, "OK"), lambda: images.publish(image))
    assert solid[-1].detections

    # The camera comes back compressed, at half the size, and sees nothing.
    ros.node.destroy_publisher(images)
    images = ros.node.create_publisher(CompressedImage, "/image", 1)
    blank = CompressedImage(
        header=HEADER, data=cv2.imencode(".jpg", np.full((188, 621), 128, np.uint8))[1].tobytes()
    )
    ros.wait(
        lambda: ros.heard["/darcnn/depth/image"][-1].width == 621 and not solid[-1].detections,
        lambda: images.publish(blank),
    )


def test_a_bad_model_ends_the_node_with_one_line(ros):
    detector = ros.start_detector("-p", "model:=/no/such.onnx")
    assert detector.wait(60) == 1
    assert detector.log.read_text().splitlines() == [
        "darcnn: /no/such.onnx: neither a file nor a shipped model (realtime)"
    ]


def test_autoware_gets_objects_in_base_link(ros, perceiver):
    known = []

    def lookup(target, header):
        assert (target, header) == ("base_link", HEADER)
        if not known:
            raise InputError("no transform yet")
        return np.array([[0, 0, 1, 1.2], [-1, 0, 0, 0], [0, -1, 0, 1.6], [0, 0, 0, 1]])

    detector, executor, image = Detector(lookup), SingleThreadedExecutor(), sample_image(CAMERA)
    executor.add_node(detector)
    spinner = threading.Thread(target=executor.spin)
    spinner.start()
    try:
        ros.listen({"/darcnn/objects": DetectedObjects, "/diagnostics": DiagnosticArray})
        ros.node.create_publisher(CameraInfo, "/camera_info", LATCHED).publish(
            messages.camera_info(CAMERA, HEADER)
        )
        images, heard = ros.node.create_publisher(Image, "/image", 1), ros.heard["/darcnn/objects"]
        ros.wait(
            complaining(ros, "no transform yet"),
            lambda: images.publish(messages.image(image, HEADER)),
        )
        assert not heard
        known.append(True)
        ros.wait(lambda: heard, lambda: images.publish(messages.image(image, HEADER)))
    finally:
        executor.shutdown()
        spinner.join()
        detector.destroy_node()
    box, best = perceiver.perceive(image, CAMERA).detections[0].box3d, heard[0].objects[0]
    placed, (x, y, z) = best.kinematics.pose_with_covariance, box.center
    assert (heard[0].header.frame_id, best.classification[0].label) == (
        "base_link",
        ObjectClassification.CAR,
    )
    assert xyz(placed.pose.position) == pytest.approx((z + 1.2, -x, 1.6 - y), abs=1e-3)
    heading = -box.yaw - np.pi / 2
    assert axes(placed.pose)[[0, 2]].ravel() == pytest.approx(
        (np.cos(heading), np.sin(heading), 0, 0, 0, 1), abs=1e-3
    )
    assert placed.covariance[0] == pytest.approx(box.z_sigma**2, rel=1e-3)


def test_the_shipped_configuration_matches_the_node():
    stated = yaml.safe_load((ROOT / "config/detector.yaml").read_text())["/**"]["ros__parameters"]
    stated |= {f"points.{name}": value for name, value in stated.pop("points").items()}
    assert stated == {name: default for name, (default, _, _) in PARAMETERS.items()}
    displays = yaml.safe_load((ROOT / "config/detect.rviz").read_text())["Visualization Manager"][
        "Displays"
    ]
    for display in (display for display in displays if display["Enabled"]):
        assert display["Class"].endswith(OUTPUTS[display["Topic"]["Value"]].__name__)


def test_the_launch_file(ros, drive):
    pytest.importorskip("launch_ros")
    ros.start(
        "ros2", "launch", ROOT / "launch/detect.launch.py", f"input:={drive}", "image:=/front/image"
    )
    ros.listen({"/darcnn/detections_3d": Detection3DArray})
    ros.wait(lambda: any(message.detections for message in ros.heard["/darcnn/detections_3d"]))
