"""Bags as other tools leave them."""

import shutil

import pytest
import yaml
from mcap.writer import CompressionType
from mcap.writer import Writer as McapWriter

from bags import assert_same_frames, rewrite
from darcnn_ros import InputError
from darcnn_ros.io.progress import Skipped
from darcnn_ros.messages.store import TYPES
from darcnn_ros.offline.recording import IMAGE, INFO, record
from darcnn_ros.sources import SourceOptions, open_source
from darcnn_ros.synthetic.drive import CAMERA
from samples import kitti_calibration, save

CAMERA_TOPICS = {IMAGE: [IMAGE], INFO: [INFO]}


def write_mcap(drive, path, *, ros1=False, kinds=None):
    with path.open("wb") as file:
        writer = McapWriter(file, chunk_size=1, compression=CompressionType.NONE)
        writer.start("ros1" if ros1 else "ros2")
        channels = {}
        for stamp, records in record(drive, open_source(drive), Skipped()):
            for topic, kind, content in (one for one in records if one.topic in CAMERA_TOPICS):
                name = (kinds or {}).get(topic, kind.replace("/msg", "") if ros1 else kind)
                if topic not in channels:
                    schema = writer.register_schema(name, "ros1msg" if ros1 else "ros2msg", b"")
                    encoding = "protobuf" if kinds else "ros1" if ros1 else "cdr"
                    channels[topic] = writer.register_channel(topic, encoding, schema)
                content = bytes(TYPES.cdr_to_ros1(content, kind)) if ros1 else content
                writer.add_message(channels[topic], stamp, content, stamp)
        writer.finish()
    return path


def edit_metadata(bag, change):
    stated = yaml.safe_load((bag / "metadata.yaml").read_text())
    change(stated["rosbag2_bagfile_information"])
    save(bag / "metadata.yaml", yaml.safe_dump(stated))


def test_a_bag_whose_metadata_is_reindexed_or_lost(drive, tmp_path):
    bag = rewrite(drive, tmp_path / "b", CAMERA_TOPICS)
    edit_metadata(bag, lambda stated: stated.update(storage_identifier=""))
    assert_same_frames(open_source(bag), drive)
    (bag / "metadata.yaml").unlink()
    assert_same_frames(open_source(bag), drive)


def test_a_bag_with_fewer_images_than_it_states(darcnn, drive, tmp_path):
    def overstate(stated):
        for topic in stated["topics_with_message_count"]:
            topic["message_count"] = 9

    bag = rewrite(drive, tmp_path / "b", CAMERA_TOPICS)
    edit_metadata(bag, overstate)
    result = darcnn("detect", bag, "--out", tmp_path / "out", "--no-overlay")
    assert result.fails_with("states 9 images", "has 4")


def test_ros1_messages_in_mcap(drive, tmp_path):
    assert_same_frames(open_source(write_mcap(drive, tmp_path / "a.mcap", ros1=True)), drive)


def test_another_programs_mcap_is_named_and_not_called_damaged(drive, tmp_path):
    kinds = {IMAGE: "foxglove.RawImage", INFO: "foxglove.CameraCalibration"}
    with pytest.raises(InputError, match=r"no Image .* it has .*foxglove\.RawImage"):
        open_source(write_mcap(drive, tmp_path / "a.mcap", kinds=kinds))


def test_a_recording_that_was_never_closed_keeps_its_results(darcnn, drive, tmp_path):
    path = write_mcap(drive, tmp_path / "a.mcap")
    path.write_bytes(path.read_bytes()[:-100_000])
    assert darcnn("detect", path, "--out", tmp_path / "out").fails_with("after 3 images")
    assert len(list(tmp_path.glob("out/depth/*"))) == 3
    assert (tmp_path / "out/tracks/a.txt").read_text()
    assert (tmp_path / "out/overlay.mp4").is_file()


def test_realsense_viewers_topics(drive, tmp_path):
    images = [f"/device_0/{stream}/image/data" for stream in ("Color_0", "Depth_0")]
    infos = [f"/device_0/{stream}/info/camera_info" for stream in ("Color_0", "Depth_0")]
    bag = rewrite(drive, tmp_path / "b", {IMAGE: images, INFO: infos})
    assert_same_frames(open_source(bag), drive)


def test_another_cameras_info_is_taken_only_when_named(drive, tmp_path):
    bag = rewrite(drive, tmp_path / "b", {IMAGE: ["/front/image"], INFO: ["/rear/camera_info"]})
    frame = next(open_source(bag).frames)
    assert frame.camera is None
    assert "--info-topic" in frame.uncalibrated
    assert_same_frames(open_source(bag, SourceOptions(info_topic="/rear/camera_info")), drive)


def test_kittis_odometry_sequences(drive, tmp_path):
    sequence = tmp_path / "sequences/03"
    shutil.copytree(drive / "image_02/data", sequence / "image_2")
    save(sequence / "calib.txt", kitti_calibration(CAMERA))
    save(sequence / "times.txt", "0.000000e+00\n1.040000e-01\n2.070000e-01\n3.110000e-01\n")
    for path in (sequence, tmp_path):
        frames = list(open_source(path).frames)
        assert [frame.stamp // 10**6 for frame in frames] == [1000, 1104, 1207, 1311]
        assert all(frame.camera == CAMERA for frame in frames)
    (tmp_path / "sequences/04").mkdir()
    with pytest.raises(InputError, match="holds 2 sequences"):
        open_source(tmp_path)
