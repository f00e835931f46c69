"""A recording's own LiDAR as the truth."""

import json
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from darcnn_ros import InputError
from darcnn_ros.datasets.kitti.labels import read_labels
from darcnn_ros.evaluation.obstacles import scan_counts
from darcnn_ros.io.images import read_depth
from darcnn_ros.messages import sensors
from darcnn_ros.messages.geometry import make_header, transforms
from darcnn_ros.messages.store import Record, as_record
from darcnn_ros.offline.bagfile import write_bag
from darcnn_ros.scene.lidar import measured_distances, project_points
from darcnn_ros.sources import open_source
from darcnn_ros.sources.lidar import cloud_points, find_recordings
from darcnn_ros.synthetic.drive import CAMERA, HEIGHT, OFFSET, STEP

TO_BASE = np.array([[0, 0, 1, 0], [-1, 0, 0, 0], [0, -1, 0, HEIGHT], [0, 0, 0, 1]])


def forward(metres):
    return np.eye(4) + np.outer([metres, 0, 0, 0], [0, 0, 0, 1])


@pytest.fixture
def write_rig(drive, truth, tmp_path):
    """The synthetic drive, with scans taken `late` seconds after their images."""

    def write(name="bag", late=0.04, yaw=0, cameras=("/front",), lidar_frame="lidar"):
        lidar = np.eye(4)
        lidar[:3, :3] = Rotation.from_euler("z", yaw, degrees=True).as_matrix()
        links = {("base_link", "optical"): TO_BASE, ("base_link", "lidar"): lidar}
        recording = []
        for index, frame in enumerate(open_source(drive).frames):
            header, scanned = make_header(frame.stamp, "optical"), frame.stamp + round(late * 1e9)
            z = read_depth(truth / f"depth_2/{frame.stem}.png")[140::4, ::3]
            points = (CAMERA.rays(CAMERA.pixel_grid()[140::4, ::3]) * z[..., None])[z > 0]
            points = points @ TO_BASE[:3, :3].T + (-10 * STEP * late, 0, HEIGHT)
            cloud = sensors.cloud(points.astype("f4"), "xyz", make_header(scanned, lidar_frame))
            records = [as_record("/tf_static", transforms(frame.stamp, links))] * (index == 0)
            for step in (index, index + 0.5):
                moved = {("odom", "base_link"): forward(step * STEP)}
                records.append(
                    as_record("/tf", transforms(frame.stamp + round((step - index) * 1e8), moved))
                )
            for camera in cameras:
                picture = sensors.image(frame.image, header)
                records.append(
                    as_record(f"{camera}/camera_info", sensors.camera_info(CAMERA, header))
                )
                records.append(Record(f"{camera}/image_raw", sensors.IMAGE_KIND, picture))
            recording.append((frame.stamp, [*records, as_record("/points", cloud)]))
        write_bag(recording, tmp_path / name)
        return tmp_path / name

    return write


def test_the_vehicles_motion_between_scan_and_image_is_taken_out(write_rig, truth):
    (recording,) = find_recordings(write_rig())
    for index, measured in enumerate(recording.frames(range(4))):
        known = measured.depth > 0
        assert known.sum() > 10_000
        exact = read_depth(truth / f"depth_2/{index:010d}.png")
        np.testing.assert_allclose(measured.depth[known], exact[known], atol=0.01)
        assert measured.frame.mounting.height == pytest.approx(HEIGHT)


@pytest.mark.parametrize(("order", "number"), [("<", "f4"), (">", "f4"), ("<", "f8")])
def test_clouds_of_any_layout(order, number):
    size = np.dtype(number).itemsize
    names = ["ring", "z", "x", "y"]
    layout = {"names": names, "formats": ["u1", *[order + number] * 3], "itemsize": 32}
    table = np.zeros((2, 3), {**layout, "offsets": [0, 1, 1 + size, 1 + 2 * size]})
    table["x"], table["y"], table["z"] = [[1, 2, 9], [np.nan, 3, 9]], 4, 5
    kinds = {"ring": 2, **dict.fromkeys("xyz", 7 + (size == 8))}
    fields = [
        SimpleNamespace(name=n, offset=table.dtype.fields[n][1], datatype=kinds[n]) for n in names
    ]
    cloud = SimpleNamespace(
        fields=fields, height=2, width=2, point_step=32, row_step=96,
        is_bigendian=order == ">", data=table.tobytes(),
    )  # fmt: skip
    assert cloud_points(cloud).tolist() == [[1, 4, 5], [2, 4, 5], [3, 4, 5]]
    cloud.data = cloud.data[:100]
    with pytest.raises(InputError, match="do not fit"):
        cloud_points(cloud)


def test_hidden_points_and_those_that_a_lens_would_fold_back_are_dropped():
    lens = replace(CAMERA, distortion=(-0.15, 0, 0, 0, 0))
    points = np.array([[0, 0, 10], [0.03, 0.05, 30], [25.5, 0, 10], [0, 0, 1], [5, 1, 20]])
    depth = project_points(points, np.eye(4), lens)
    u, v = np.rint(lens.project(points[[0, 4]])).astype(int).T
    assert (depth[v, u].tolist(), np.count_nonzero(depth)) == ([10, 20], 2)


def test_an_objects_distance_is_read_from_the_points_in_its_box(truth):
    labels = read_labels(truth / "label_2/0000000000.txt")
    labels = labels.select((labels.occlusion == 0) & (labels.truncation == 0) & labels.has_3d)
    off = replace(labels, centres=(labels.centres + OFFSET) * 1.1, sizes=labels.sizes * 1.1)
    distances = measured_distances(off, read_depth(truth / "depth_2/0000000000.png"), CAMERA)
    assert len(distances) >= 2
    np.testing.assert_allclose(distances, labels.centres[:, 2], rtol=0.04)


def test_the_scans_measures():
    x, z = np.meshgrid(np.arange(-8, 8, 0.05), np.arange(6, 25, 0.1))
    road = np.column_stack([x.ravel(), np.full(x.size, 1.6), z.ravel()])
    posts = np.array([[-np.tan(np.radians(b)) * 10, 0.6, 10] for b in (4, 8, 12)])
    truth = project_points(np.vstack([road, posts]), np.eye(4), CAMERA)
    scan = np.array([[0, 9], [1, np.inf], [4, 11], [8, 14], [12, np.inf]])
    counts = scan_counts(scan, truth, CAMERA)
    assert (counts["met"], counts["missed"], counts["blocked"][0]) == ((1, 3), (1, 3), 1)


def test_a_report_by_camera_keeps_users_text_as_text(darcnn, write_rig, tmp_path):
    bag, out = write_rig("<b>[red]", cameras=("/front", "/rear")), tmp_path / "out"
    assert darcnn("detect", bag, "--topic", "all", "--out", out, "--no-overlay").code == 0
    figures = json.loads(darcnn("eval", out, "--truth", bag, "--json").out)["lidar"]
    assert list(figures["cameras"]) == ["/front/image_raw", "/rear/image_raw"]
    assert (figures["frames"], figures["objects"] > 20) == (8, True)
    assert figures["obstacle_abs_rel"] < 0.25 and figures["distance_error"] < 0.1
    assert figures["within_two_sigma"] > 0.8
    assert figures["obstacles_by_range"]["10 to 20 m"]["obstacle_abs_rel"] > 0
    page = (out / "report.html").read_text()
    assert "&lt;b&gt;[red]" in page and "<b>" not in page and "http" not in page[:3000]
    assert page.count("data:image/jpeg") == 10
    assert "/rear" in darcnn("eval", out, "--truth", bag, "--score", 0.9).out
    assert (out / "report.html").read_text() == page != (out / "report-2.html").read_text()


def test_a_drive_is_a_truth_too_and_other_results_are_refused(darcnn, drive, write_rig, tmp_path):
    darcnn("detect", drive, "--out", tmp_path / "out", "--no-overlay")
    figures = json.loads(darcnn("eval", tmp_path / "out", "--truth", drive, "--json").out)
    assert figures["lidar"]["abs_rel"] < 0.2
    assert darcnn("eval", tmp_path / "out", "--truth", write_rig()).fails_with("has a result")


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ({"lidar_frame": "velodyne"}, ("no transform from 'velodyne' to 'optical'",)),
        ({"late": 3600}, ("do not overlap in time", "3.6e+03 s apart")),
        ({"yaw": 180}, ("only 0 of a scan's points", "lidar.jpg")),
        ({"yaw": 5}, ("degrees further right", "lidar.jpg")),
    ],
)
def test_a_recording_that_cannot_be_used_gets_one_line(darcnn, write_rig, tmp_path, fault, words):
    bag = write_rig(**fault)
    darcnn("detect", bag, "--out", tmp_path / "out", "--no-overlay")
    assert darcnn("eval", tmp_path / "out", "--truth", bag).fails_with(*words)
