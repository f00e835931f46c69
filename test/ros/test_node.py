import signal
import sys
from pathlib import Path
from xml.etree import ElementTree

import cv2
import messages_for_tests as messages
import numpy as np
import pytest
import yaml
from diagnostic_msgs.msg import DiagnosticArray
from live_camera import LiveCamera
from rclpy.qos import DurabilityPolicy, QoSProfile, qos_profile_sensor_data
from scipy.spatial.transform import Rotation
from sensor_msgs.msg import CameraInfo, CompressedImage, Image, PointCloud2
from std_msgs.msg import Header
from vision_msgs.msg import Detection2DArray, Detection3DArray
from visualization_msgs.msg import Marker, MarkerArray

from darcnn_ros.camera.messages import stamp_ns, to_intrinsics
from darcnn_ros.messages.topics import KINDS
from darcnn_ros.ros.parameters import PARAMETERS
from darcnn_ros.sources import open_source
from darcnn_ros.synthetic.drive import CAMERA
from darcnn_ros.synthetic.render import sample_image
from samples import empty_scene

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


def assert_is_the_scene(published, scene):
    found_2d, found_3d, depth, info, cloud, markers, overlay = published
    assert len(scene.detections) >= 3
    assert all(
        message.header == found_2d.header
        for message in (found_3d, depth, info, cloud, overlay, *markers.markers)
    )
    assert found_2d.header.frame_id == "camera_optical"
    for found, entry, entry_3d in zip(
        scene.detections, found_2d.detections, found_3d.detections, strict=True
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
        assert (np.arctan2(-forward[2], forward[0]), *up) == pytest.approx(
            (box.yaw, *scene.ground.normal), abs=0.02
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
    assert markers.markers[0].action == Marker.DELETEALL
    assert sum(marker.ns == "boxes" for marker in markers.markers) >= len(scene.detections)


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


def test_it_follows_any_publisher_and_names_what_it_lacks(ros):
    ros.start_detector()
    ros.listen({"/diagnostics": DiagnosticArray, **OUTPUTS})
    found_2d, found_3d = ros.heard["/darcnn/detections"], ros.heard["/darcnn/detections_3d"]
    ros.wait(ros.says("/image has no publisher"))

    images, image = (
        ros.node.create_publisher(Image, "/image", qos_profile_sensor_data),
        messages.image(sample_image(CAMERA), HEADER),
    )
    ros.wait(
        ros.says("/camera_info: no CameraInfo has come; 2D boxes only"),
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
        ros.wait(ros.says(cause), lambda: images.publish(image))
    assert found_2d[-1].detections
    assert not found_3d

    infos.publish(messages.camera_info(CAMERA, HEADER))
    ros.wait(lambda: found_3d and ros.heard["/darcnn/depth/image"], lambda: images.publish(image))
    assert found_3d[-1].detections

    # The camera comes back compressed, at half the size, and sees no road user.
    ros.node.destroy_publisher(images)
    images = ros.node.create_publisher(CompressedImage, "/image", 1)
    blank = CompressedImage(
        header=HEADER, data=cv2.imencode(".jpg", empty_scene(621, 188))[1].tobytes()
    )
    ros.wait(
        lambda: ros.heard["/darcnn/depth/image"][-1].width == 621 and not found_3d[-1].detections,
        lambda: images.publish(blank),
    )


def test_the_shipped_configuration_matches_the_node():
    stated = yaml.safe_load((ROOT / "config/detector.yaml").read_text())["/**"]["ros__parameters"]
    for group in ("points", "depth"):
        stated |= {f"{group}.{name}": value for name, value in stated.pop(group).items()}
    assert stated == {name: setting.default for name, setting in PARAMETERS.items()}
    displays = yaml.safe_load((ROOT / "config/detect.rviz").read_text())["Visualization Manager"][
        "Displays"
    ]
    for display in (display for display in displays if display["Enabled"]):
        kind = KINDS[display["Topic"]["Value"].removeprefix("/darcnn/")]
        assert display["Class"].endswith(kind.rpartition("/")[2])


def test_the_shipped_transport_profile_carries_best_effort_images(ros, tmp_path, monkeypatch):
    """With its network held to the loopback, as every test's is."""
    shipped, ours = (
        ElementTree.parse(ROOT / name) for name in ("config/fastdds.xml", "test/ros/loopback.xml")
    )
    shipped.find(".//{*}transport_descriptor").extend(ours.find(".//{*}transport_descriptor")[2:])
    shipped.find(".//{*}rtps").append(ours.find(".//{*}builtin"))
    ElementTree.register_namespace("", "http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles")
    shipped.write(tmp_path / "profile.xml")
    monkeypatch.setenv("FASTRTPS_DEFAULT_PROFILES_FILE", str(tmp_path / "profile.xml"))
    detector = ros.start_detector("-p", "backend:=cpu")
    ros.listen({"/darcnn/detections": Detection2DArray})
    depths = []
    ros.node.create_subscription(
        Image, "/darcnn/depth/image", depths.append, qos_profile_sensor_data
    )
    camera = LiveCamera(ros)
    ros.wait(lambda: depths, camera.send)
    for _ in range(10):
        stamp = camera.send()
        ros.wait(lambda stamp=stamp: stamp_ns(depths[-1]) == stamp)
    assert "rror" not in detector.log.read_text()
