import shutil

import numpy as np
import pytest
import yaml
from rosbags import rosbag1
from rosbags.highlevel import AnyReader
from rosbags.rosbag2 import StoragePlugin
from rosbags.typesys import Stores, get_typestore
from scipy.spatial.transform import Rotation

from bags import assert_same_frames, rewrite
from darcnn_ros import InputError
from darcnn_ros.io.images import read_depth
from darcnn_ros.offline.recording import IMAGE, INFO
from darcnn_ros.sources import SourceOptions, open_source
from darcnn_ros.synthetic.drive import CAMERA, HEIGHT, STEP


def test_a_written_bag_holds_the_drive_and_follows_humbles_rules(darcnn, drive, tmp_path):
    assert darcnn("bag", drive, "--out", tmp_path / "drive.bag").code == 0
    assert_same_frames(open_source(tmp_path / "drive.bag"), drive)
    metadata = yaml.safe_load((tmp_path / "drive.bag/metadata.yaml").read_text())[
        "rosbag2_bagfile_information"
    ]
    assert (metadata["version"], metadata["storage_identifier"]) == (8, "sqlite3")
    assert all(
        (tmp_path / "drive.bag" / name).is_file() for name in metadata["relative_file_paths"]
    )
    assert {"compression_format", "compression_mode", "files", "duration", "starting_time"} <= set(
        metadata
    )
    topics = [entry["topic_metadata"] for entry in metadata["topics_with_message_count"]]
    # Humble takes the QoS only as a string of YAML, with numbers for its policies.
    latched = {
        topic["name"]: yaml.safe_load(topic["offered_qos_profiles"])[0]["durability"] == 1
        for topic in topics
    }
    assert latched == {
        IMAGE: False,
        INFO: False,
        "/velodyne_points": False,
        "/tf": False,
        "/tf_static": True,
    }


def test_the_bags_tf_lays_its_lidar_on_the_image(darcnn, drive, truth, tmp_path):
    darcnn("bag", drive, "--out", tmp_path / "bag")
    links = {}
    with AnyReader([tmp_path / "bag"]) as reader:
        for connection, _, content in reader.messages():
            message = reader.deserialize(content, connection.msgtype)
            for link in getattr(message, "transforms", ()):
                turn, shift = link.transform.rotation, link.transform.translation
                links[link.child_frame_id] = matrix = np.eye(4)
                matrix[:3, :3], matrix[:3, 3] = (
                    Rotation.from_quat([turn.x, turn.y, turn.z, turn.w]).as_matrix(),
                    (shift.x, shift.y, shift.z),
                )
            if connection.topic == "/velodyne_points":
                scan = message.data.view("<f4").reshape(-1, 4)[:, :3]
    assert links["base_link"][:3, 3] == pytest.approx((3 * STEP, 0, 0), abs=1e-4)
    assert links["camera_link"][2, 3] == pytest.approx(HEIGHT)
    transform = np.linalg.inv(links["camera_link"] @ links["camera_optical"]) @ links["velodyne"]
    points = scan @ transform[:3, :3].T + transform[:3, 3]
    u, v = np.rint(CAMERA.project(points)).astype(int).T
    np.testing.assert_allclose(
        points[:, 2], read_depth(truth / "depth_2/0000000003.png")[v, u], atol=0.01
    )


@pytest.mark.parametrize("storage", list(StoragePlugin))
def test_a_ros2_bag_by_folder_or_file_with_unrooted_topics(drive, tmp_path, storage):
    bag = rewrite(drive, tmp_path / "b", {IMAGE: ["cam/image"], INFO: ["cam/camera_info"]}, storage)
    assert_same_frames(open_source(bag), drive)
    assert_same_frames(open_source(next(bag.glob("b*")), SourceOptions(topic="/cam/image")), drive)


def test_a_ros1_bag(drive, tmp_path):
    from rosbags.convert import convert

    source = rewrite(drive, tmp_path / "b", {IMAGE: [IMAGE], INFO: [INFO]})
    convert(
        [source],
        tmp_path / "old.bag",
        None,
        8,
        None,
        "file",
        None,
        get_typestore(Stores.ROS1_NOETIC),
        (),
        (),
        (),
        (),
    )
    with rosbag1.Reader(tmp_path / "old.bag") as reader:
        assert reader.message_count == 8
    assert_same_frames(open_source(tmp_path / "old.bag"), drive)


def test_several_cameras_are_listed_and_never_lend_each_other_a_calibration(drive, tmp_path):
    bag = rewrite(
        drive, tmp_path / "b", {IMAGE: ["/left/image", "/right/image"], INFO: ["/left/camera_info"]}
    )
    with pytest.raises(InputError, match="--topic: /left/image, /right/image"):
        open_source(bag)
    assert_same_frames(open_source(bag, SourceOptions(topic="left/image")), drive)
    right = open_source(bag, SourceOptions(topic="/right/image"))
    frame = next(right.frames)
    assert frame.camera is None
    assert "/right/camera_info" in frame.uncalibrated


def test_one_damaged_message_costs_one_frame(darcnn, drive, tmp_path):
    bag = rewrite(drive, tmp_path / "b", {IMAGE: [IMAGE], INFO: [INFO]}, spoil=(IMAGE, 1))
    assert darcnn("detect", bag, "--out", tmp_path / "out", "--no-overlay").fails_with(
        IMAGE, "image 1"
    )
    assert sorted(path.stem for path in (tmp_path / "out/depth").iterdir()) == [
        "000000",
        "000002",
        "000003",
    ]


def test_a_damaged_scan_costs_only_itself(darcnn, drive, tmp_path):
    copy = shutil.copytree(drive.parent, tmp_path / "day") / drive.name
    (copy / "velodyne_points/data/0000000002.bin").write_bytes(b"cut")
    assert darcnn("bag", copy, "--out", tmp_path / "bag").fails_with("0000000002.bin")
    assert_same_frames(open_source(tmp_path / "bag"), drive)


def test_real_bags(darcnn, real_data, tmp_path):
    bags = real_data / "formats/bags"
    assert darcnn("detect", bags / "ros2_no_images", "--out", tmp_path).fails_with("no Image")
    assert darcnn("detect", bags / "ros2_many_topics", "--out", tmp_path).fails_with(
        "--topic", "/test/sensor_msgs/image"
    )
    cut = next(
        open_source(bags / "ros2_many_topics", SourceOptions(topic="test/sensor_msgs/image")).frames
    )
    assert "does not fit its 30 bytes" in str(cut)
    (frame,) = open_source(bags / "ros1_compressed.bag").frames
    assert (frame.image.shape, round(frame.camera.fx), len(frame.camera.distortion)) == (
        (720, 1280, 3),
        1277,
        5,
    )


def test_an_unusable_camera_info_costs_only_the_metres(darcnn, drive, tmp_path):
    bag = rewrite(drive, tmp_path / "b", {IMAGE: [IMAGE], INFO: [INFO]}, spoil=(INFO, 0))
    result = darcnn("detect", bag, "--out", tmp_path / "out", "--no-overlay")
    assert result.err.count(f"{INFO}: a damaged") == result.err.count("2D boxes only") == 1
    assert len(list(tmp_path.glob("out/labels/*"))) == 4
    assert {"000002", "000003"} <= {path.stem for path in tmp_path.glob("out/depth/*")}
    assert not (tmp_path / "out/depth/000000.png").exists()
