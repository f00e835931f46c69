"""`detect --bag`, read back by a reader that knows only what the bag says."""

from collections import defaultdict

import numpy as np
import pytest
from rosbags.highlevel import AnyReader

from darcnn_ros.camera.messages import stamp_ns, to_metres
from darcnn_ros.datasets.kitti.labels import read_labels
from darcnn_ros.io.images import read_depth
from darcnn_ros.messages.topics import KINDS
from darcnn_ros.sources import open_source
from darcnn_ros.synthetic.drive import HEIGHT


def read(path):
    heard = defaultdict(list)
    with AnyReader([path]) as reader:
        for connection, _, content in reader.messages():
            topic = connection.topic.removeprefix("/darcnn/")
            heard[topic].append(reader.deserialize(content, connection.msgtype))
    return heard


def test_a_bag_gives_every_topic_for_every_frame_placed_by_its_own_tf(darcnn, drive, tmp_path):
    darcnn("bag", drive, "--out", tmp_path / "in")
    out = tmp_path / "out"
    assert darcnn("detect", tmp_path / "in", "--bag", tmp_path / "bag", "--out", out).code == 0
    heard = read(tmp_path / "bag")
    stamps = [frame.stamp for frame in open_source(drive).frames]
    assert heard.keys() == KINDS.keys()
    for topic in heard.keys() - {"/tf", "markers"}:
        assert list(map(stamp_ns, heard[topic])) == stamps

    centres = [d.bbox.center.position for d in heard["detections_3d"][3].detections]
    written = read_labels(out / "labels/000003.txt").centres
    np.testing.assert_allclose([(c.x, c.y, c.z) for c in centres], written, atol=0.002)
    depth = read_depth(out / "depth/000003.png")
    np.testing.assert_allclose(to_metres(heard["depth/image"][3])[300], depth[300], atol=0.003)
    scan, (link,) = heard["scan"][3], heard["/tf"][3].transforms
    np.testing.assert_allclose(scan.ranges, np.loadtxt(out / "scan/000003.txt")[:, 1], atol=0.006)
    assert (link.header.frame_id, link.child_frame_id) == ("camera_optical", scan.header.frame_id)
    assert link.transform.translation.y == pytest.approx(HEIGHT - 0.5, abs=0.02)

    assert not heard["confirmed/detections"][0].detections
    tracked = heard["tracked_objects"][3]
    assert tracked.header.frame_id == "odom"
    assert len(tracked.objects) >= len(heard["confirmed/detections_3d"][3].detections) > 2
    for one in tracked.objects:
        place = one.kinematics.pose_with_covariance.pose.position
        assert place.z == pytest.approx(one.shape.dimensions.z / 2, abs=0.6)
    assert any(one.kinematics.is_stationary for one in tracked.objects)


def test_without_metres_only_the_2d_topics_are_written(darcnn, drive, tmp_path):
    (tmp_path / "a.png").write_bytes((drive / "image_02/data/0000000000.png").read_bytes())
    assert darcnn("detect", tmp_path / "a.png", "--bag", tmp_path / "b", "--no-overlay").code == 0
    assert read(tmp_path / "b").keys() == {"detections", "confirmed/detections", "markers"}
    assert darcnn("detect", drive, "--bag", tmp_path / "b").fails_with("another --bag")
    assert darcnn("detect", drive).fails_with("--out DIR, --bag OUT")
