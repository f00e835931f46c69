"""A calibration that cannot be right, or is another camera's, gives 2D boxes and no metres."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from darcnn_ros import BlindCameraError, CalibrationError, Camera
from darcnn_ros.camera.info_check import InfoCheck, stereo_offset
from darcnn_ros.camera.messages import info_fields
from darcnn_ros.datasets.kitti.labels import read_labels
from darcnn_ros.io.images import write_image
from darcnn_ros.scene.mounting import check_mounting
from darcnn_ros.sources import SourceOptions, open_source
from darcnn_ros.synthetic.render import sample_image
from samples import camera_yaml, save

GOOD = Camera(width=800, height=448, fx=600, fy=600, cx=399.5, cy=223.5)
IMPOSSIBLE = {
    "transposed": camera_yaml(GOOD, camera_matrix=GOOD.matrix.T.ravel().tolist()),
    "outside": camera_yaml(replace(GOOD, cx=960, cy=540)),
    "about 399x223": camera_yaml(GOOD.resized(400, 224), image_width=800, image_height=448),
    "millimetres": camera_yaml(replace(GOOD, fx=16, fy=16)),
    "focal length is 4": camera_yaml(GOOD, camera_matrix=[4, 0, 400, 0, 4, 224, 0, 0, 1]),
    "diverged": camera_yaml(replace(GOOD, distortion=(-14, 260, 0, 0, -900))),
}


@pytest.fixture
def picture(tmp_path):
    write_image(tmp_path / "a.png", sample_image(GOOD))
    return tmp_path / "a.png"


def assert_2d_only(result, out, cause):
    assert (result.code, result.err.count("2D boxes only")) == (0, 1)
    assert cause in result.err
    labels = read_labels(out / "labels/a.txt")
    assert len(labels.names) > 3
    assert not labels.has_3d.any()
    assert not (out / "depth").exists()


@pytest.mark.parametrize("cause", IMPOSSIBLE)
def test_an_impossible_file(darcnn, picture, tmp_path, cause):
    file = save(tmp_path / "c.yaml", IMPOSSIBLE[cause])
    result = darcnn("detect", picture, "--calib", file, "--out", tmp_path / "out")
    assert_2d_only(result, tmp_path / "out", cause)


def test_a_field_of_view_in_radians(darcnn, picture, tmp_path):
    result = darcnn("detect", picture, "--fov", 1.2, "--out", tmp_path / "out")
    assert_2d_only(result, tmp_path / "out", "radians")


def test_python_gets_the_same_check_and_a_true_crop_passes(perceiver):
    image = sample_image(GOOD)
    scene = perceiver.perceive(image, replace(GOOD, cx=-50))
    assert scene.detections
    assert scene.depth is None
    assert perceiver.perceive(image[:, 420:], GOOD.cropped(420, 0, 380, 448)).with_3d_boxes()


def info(camera=GOOD, frame="front_optical", roi=(0, 0, 0, 0)):
    region = dict(zip(("x_offset", "y_offset", "width", "height"), roi, strict=True))
    return SimpleNamespace(
        header=SimpleNamespace(frame_id=frame),
        roi=SimpleNamespace(**region),
        binning_x=0,
        binning_y=0,
        **info_fields(camera),
    )


def test_a_camera_info_must_be_of_the_images_own_camera():
    check = InfoCheck(rectified=False)
    assert check.camera(info(), "/front_link", GOOD.size) == GOOD
    assert check.camera(info(roi=(420, 0, 380, 448)), "", (380, 448)).cx == -20.5
    with pytest.raises(CalibrationError, match=r"rear_optical.*another camera's"):
        check.camera(info(frame="rear_optical"), "front_optical", GOOD.size)


def test_two_cameras_on_one_topic_are_told_from_one_that_zooms():
    check = InfoCheck(rectified=False)
    for focal in (600, 600, 700, 800):
        check.saw_info(info(replace(GOOD, fx=focal, fy=focal)))
    assert check.camera(info(), "", GOOD.size) == GOOD
    check.saw_info(info())
    with pytest.raises(CalibrationError, match="two cameras"):
        check.camera(info(), "", GOOD.size)


def test_a_right_stereo_camera_keeps_its_tx():
    message = info(replace(GOOD, baseline=0.12), "left_optical")
    assert message.p[3] == pytest.approx(-72)
    camera = InfoCheck(rectified=True).camera(message, "left_optical", GOOD.size)
    assert info_fields(camera)["p"] == pytest.approx(message.p)
    assert stereo_offset(camera, "left_optical") == pytest.approx([-0.12, 0, 0])
    assert not stereo_offset(camera, "right_optical").any()


@pytest.mark.parametrize(("folder", "distorted"), [("image_rect", False), ("image_raw", True)])
def test_a_folders_name_tells_rectified_images(tmp_path, folder, distorted):
    write_image(tmp_path / folder / "a.png", sample_image(GOOD))
    file = save(tmp_path / "c.yaml", camera_yaml(replace(GOOD, distortion=(-0.2, 0.05, 0, 0, 0))))
    (frame,) = open_source(tmp_path / folder, SourceOptions(calib=file)).frames
    assert bool(frame.camera.distortion) == distorted


def test_tf_tells_a_body_frame_and_a_turned_camera():
    def mounted(roll):
        matrix = np.eye(4)
        matrix[:3, :3] = Rotation.from_euler("ZXZ", [-90, -110, roll], degrees=True).as_matrix()
        return matrix

    check_mounting(mounted(10), "front")
    with pytest.raises(CalibrationError, match="'front' is not optical"):
        check_mounting(np.eye(4), "front")
    for roll, cause in ((180, "upside down"), (90, "on its side"), (-90, "on its side")):
        with pytest.raises(BlindCameraError, match=cause):
            check_mounting(mounted(roll), "front")
