import subprocess
import sys
from dataclasses import replace

import cv2
import numpy as np
import pytest

from darcnn_ros import Camera, InputError, Perceiver
from darcnn_ros.io.images import write_image
from darcnn_ros.scene.points import point_cloud
from darcnn_ros.synthetic.drive import CAMERA
from darcnn_ros.synthetic.render import render, sample_image
from darcnn_ros.synthetic.street import make_street
from samples import empty_scene

WIDE_SCREEN = Camera(width=1280, height=720, fx=1000, fy=1000, cx=600, cy=380)


def photograph(camera):
    """The street through any lens, and its near, plainly visible cars' centres."""
    pinhole = Camera.from_fov(2400, 1400, 110)
    rendering = render(make_street(0), pinhole, np.array([0, -1.65, 0]))
    lookup = np.nan_to_num(pinhole.project(camera.rays(camera.pixel_grid(1)))).astype(np.float32)
    cars = rendering.labels.centres[
        (rendering.labels.occlusion == 0) & (rendering.labels.centres[:, 2] < 35)
    ]
    pixels = camera.project(cars)
    inside = ((pixels > 60) & (pixels < np.array(camera.size) - 60)).all(axis=1)
    return cv2.remap(rendering.image, lookup, None, cv2.INTER_LINEAR), cars[inside]


@pytest.mark.parametrize(
    "camera",
    [
        CAMERA,
        WIDE_SCREEN,
        Camera(width=640, height=480, fx=520, fy=580, cx=330, cy=230),
        replace(WIDE_SCREEN, fx=800, fy=800, distortion=(-0.3, 0.1, 0, 0, 0)),
        replace(WIDE_SCREEN, fx=700, fy=700, lens="equidistant", distortion=(-0.04, 0, 0, 0)),
    ],
    ids=["kitti", "16:9", "oblong pixels", "barrel", "fisheye"],
)
def test_every_camera_gives_the_same_metres(perceiver, camera):
    image, cars = photograph(camera)
    scene = perceiver.perceive(image, camera)
    assert len(cars) >= 2
    for car in cars:
        found = min(scene.detections, key=lambda d: np.linalg.norm(d.box3d.center - car))
        assert np.linalg.norm(found.box3d.center - car) < 0.12 * car[2]
        assert abs(np.cos(found.box3d.yaw)) < 0.35  # Along the road.
        u, v = camera.project(car)
        assert found.box.left < u < found.box.right
        assert found.box.top < v < found.box.bottom
        assert scene.depth[int(v), int(u)] == pytest.approx(car[2] - 1.5, rel=0.25)
    u, v = camera.project(np.array([[0, 1.65, 10], [0, -0.2, 1]])).astype(int).T
    assert scene.depth[v, u] == pytest.approx([10, np.inf], rel=0.15)  # The road, and the sky.


def test_without_a_camera_there_are_no_metres(perceiver):
    scene = perceiver.perceive(sample_image(CAMERA))
    assert scene.depth is None
    assert scene.detections
    assert not scene.with_3d_boxes()


def test_an_empty_frame_and_a_change_of_size(perceiver):
    image = sample_image(CAMERA)
    before = perceiver.perceive(image, CAMERA)
    assert perceiver.perceive(empty_scene(1280, 720), WIDE_SCREEN).detections == ()
    assert perceiver.perceive(image, CAMERA).detections == before.detections


def test_a_mask_hides_objects_and_depth(tmp_path, perceiver):
    mask, image = np.full((125, 414), 255, np.uint8), sample_image(CAMERA)
    mask[:, :207] = 0
    write_image(tmp_path / "mask.png", mask)
    masked, whole = (
        Perceiver(backend="cpu", mask=tmp_path / "mask.png"),
        perceiver.perceive(image, CAMERA),
    )
    scene = masked.perceive(image, CAMERA)
    assert 0 < len(scene.detections) < len(whole.detections)
    assert all(detection.box.right > 620 for detection in scene.detections)
    assert np.isnan(scene.depth[:, :620]).all()
    np.testing.assert_array_equal(scene.depth[:, 622:], whole.depth[:, 622:])
    with pytest.raises(InputError, match=r"mask\.png: is 414x125"):
        masked.perceive(empty_scene(1280, 720))


@pytest.mark.parametrize(
    ("image", "cause"),
    [
        (None, "NoneType"),
        (np.zeros((375, 1242)), "float64"),
        (np.zeros((480, 640, 3), np.uint8), "1242x375.*640x480"),
    ],
)
def test_a_wrong_image_is_refused(perceiver, image, cause):
    with pytest.raises(InputError, match=cause):
        perceiver.perceive(image, CAMERA)


def test_the_cloud_has_no_sky_no_far_points_and_none_across_an_edge():
    depth = np.full((375, 1242), 30, np.float32)
    depth[:100], depth[100:150], depth[200:, :600] = np.inf, 70, 10
    depth[200:, 600:608] = np.linspace(10, 30, 8)
    points = point_cloud(np.full((375, 1242, 3), (1, 2, 3), np.uint8), depth, CAMERA, 0.005, 40)
    assert set(points["xyz"][:, 2]) == {10, 30}
    assert (points["bgra"] == (1, 2, 3, 255)).all()
    pixels = CAMERA.project(points["xyz"])
    np.testing.assert_allclose(pixels, np.rint(pixels / 4) * 4, atol=1e-3)


def test_the_product_loads_no_torch_and_no_telemetry():
    script = (
        "import os, sys, darcnn_ros.cli; assert 'cv2' not in sys.modules;"
        "from darcnn_ros import Perceiver; Perceiver(); assert 'torch' not in sys.modules;"
        "assert os.environ['ORT_DISABLE_TELEMETRY'] == '1'"
    )
    subprocess.run([sys.executable, "-c", script], check=True, env={})


@pytest.mark.parametrize(
    ("width", "height", "focal"),
    [(320, 240, 4000), (3840, 2160, 300), (240, 1280, 900), (8192, 32, 4000)],
)
def test_the_extremes_run_and_what_is_out_of_view_has_no_depth(perceiver, width, height, focal):
    camera = Camera(width=width, height=height, fx=focal, fy=focal, cx=width / 2, cy=height / 2)
    depth = perceiver.perceive(empty_scene(width, max(height, 400))[:height], camera).depth
    assert not np.isnan(depth[height // 2, width // 2])
    assert np.isnan(depth[0, 0]) == (focal == 300)
