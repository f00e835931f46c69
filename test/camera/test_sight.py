"""A camera that is blind or turned must never pass for one that sees a free road."""

import cv2
import numpy as np
import pytest

from darcnn_ros import BlindCameraError, Perceiver
from darcnn_ros.camera.sight import check_sight
from darcnn_ros.io.images import read_image, write_image
from darcnn_ros.synthetic.drive import CAMERA
from darcnn_ros.synthetic.render import sample_image


def noisy(picture, sigma):
    noise = np.random.default_rng(0).normal(0, sigma, picture.shape)
    return (picture + noise).clip(0, 255).astype(np.uint8)


def captioned(picture):
    where = (20, len(picture) - 8)
    return cv2.putText(picture, "2026-03-01 22:10:07  48 km/h", where, 0, 0.8, (255, 255, 255), 2)


BLIND = {
    "lens cap": (lambda street: noisy(0 * street + 5, 2), "black"),
    "lens cap at full gain": (lambda street: noisy(0 * street + 25, 12), "black"),
    "lens cap on a dash cam": (lambda street: captioned(noisy(0 * street + 5, 2)), "black"),
    "white-out": (lambda street: noisy(0 * street + 254, 1), "white"),
    "noise": (lambda street: noisy(0 * street + 128, 70), "noise"),
    "fog": (lambda street: noisy(0.3 * cv2.blur(street, (101, 101)) + 130, 1), "fogged"),
}


@pytest.mark.parametrize("size", [(640, 480), (1920, 1080)])
@pytest.mark.parametrize("kind", BLIND)
def test_a_blind_camera_is_named_with_its_cause(kind, size):
    spoil, cause = BLIND[kind]
    with pytest.raises(BlindCameraError, match=cause):
        check_sight(spoil(cv2.resize(sample_image(CAMERA), size)))


def test_it_recovers_and_a_dim_street_is_no_fault(perceiver):
    street = sample_image(CAMERA)
    with pytest.raises(BlindCameraError):
        perceiver.perceive(0 * street, CAMERA)
    assert perceiver.perceive(noisy(0.2 * street, 2), CAMERA).detections


def test_detect_writes_nothing_for_a_blind_frame(darcnn, tmp_path):
    write_image(tmp_path / "in/capped.png", 0 * sample_image(CAMERA))
    write_image(tmp_path / "in/open.png", sample_image(CAMERA))
    result = darcnn("detect", tmp_path / "in", "--fov", 80, "--out", tmp_path / "out")
    assert result.fails_with("capped.png", "blind")
    assert {path.stem for path in tmp_path.glob("out/*/*")} == {"open"}


@pytest.mark.parametrize(
    ("turn", "cause"), [(cv2.ROTATE_180, "upside down"), (cv2.ROTATE_90_CLOCKWISE, "on its side")]
)
def test_a_turned_camera_is_named(turn, cause):
    with pytest.raises(BlindCameraError, match=cause):
        Perceiver(backend="cpu").perceive(cv2.rotate(sample_image(CAMERA), turn))


def test_no_real_frame_counts_as_blind(real_data):
    paths = sorted(real_data.glob("kitti/depth/*/image_2/*"))
    assert len(paths) > 300
    for path in paths[::3]:
        check_sight(read_image(path))
