"""The ground, the scan and the known height, on exact depth and through the network."""

import math
from dataclasses import replace

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from darcnn_ros import Box2D, Box3D, Camera, Detection, InputError, Perceiver, Plane, Scene, Tracker
from darcnn_ros.camera.view import View
from darcnn_ros.io.images import write_image
from darcnn_ros.scene.mounting import Mounting, MountingCheck, find_mounting
from darcnn_ros.scene.observation import Observation
from darcnn_ros.scene.relief import Relief
from darcnn_ros.synthetic.drive import CAMERA
from darcnn_ros.synthetic.render import render, sample_image
from darcnn_ros.synthetic.street import make_street

CELLS = Camera(width=240, height=120, fx=150, fy=150, cx=119.5, cy=59.5)
VIEW = View(CELLS.resized(960, 480), (960, 480))


def tilt(pitch=0, roll=0):
    """From a level camera's frame to the tilted one's."""
    return Rotation.from_euler("xz", [pitch, roll], degrees=True).as_matrix()


def relief(turn=None, height=1.5, wall=12.0):
    """A road, with a wall so far ahead from 10 to 20 degrees left. It is 2.5 m high."""
    x, y, z = np.moveaxis(
        CELLS.rays(CELLS.pixel_grid()) @ (tilt() if turn is None else turn), -1, 0
    )
    to_road = np.where(y > 0, height / np.maximum(y, 1e-9), np.inf)
    to_wall = wall / z
    on_wall = (np.abs(np.degrees(np.arctan2(-x, z)) - 15) < 5) & (to_wall < to_road)
    on_wall &= height - y * to_wall < 2.5
    metres = np.where(on_wall, to_wall, to_road).astype(np.float32)
    return Relief(CELLS, metres, np.ones(metres.shape, bool), np.isfinite(metres) & ~on_wall)


def by_bearing(scan):
    return dict(zip(scan.bearings.tolist(), scan.ranges.tolist(), strict=True))


def car(centre, **changes):
    box = Box3D(center=centre, length=4, width=2, height=1.5, yaw=-math.pi / 2, z_sigma=1)
    return Detection(label="Car", score=0.9, box=Box2D(0, 0, 9, 9), box3d=replace(box, **changes))


@pytest.mark.parametrize(
    "turn", [tilt(), tilt(10), tilt(-4, 8)], ids=["level", "pitched", "rolled"]
)
def test_the_world_is_level_however_the_camera_is_tilted(turn):
    seen = Observation([car(tuple(turn @ (5, 0.75, 22)))], VIEW, relief(turn))
    ground, ranges = seen.scene.ground, by_bearing(seen.scan)
    assert (*ground.normal, ground.height) == pytest.approx((*turn @ (0, -1, 0), 1.5), abs=1e-3)
    box = seen.scene.detections[0].box3d
    assert sorted(ground.heights(box.corners())) == pytest.approx([0] * 4 + [1.5] * 4, abs=0.01)
    assert box.yaw == -math.pi / 2
    assert ranges[15] == pytest.approx(12 / math.cos(math.radians(15)), rel=0.06)  # A row.
    assert ranges[-14] == pytest.approx(20 / math.cos(math.radians(14)), rel=0.01)
    assert ranges[0] == ranges[24] == ranges[-20] == math.inf


def test_whatever_is_detected_is_in_the_scan_however_small_and_far():
    walker = car((0.45, 0.75, 55), length=0.3, width=0.3)
    ranges = by_bearing(Observation([walker], VIEW, relief()).scan)
    assert min(ranges[0], ranges[-1]) == pytest.approx(55, abs=1)


def test_what_is_masked_or_own_vehicle_is_unknown_and_never_clear():
    plain = relief()
    plain.shown[:, 130:160] = False
    plain.metres[:, 190:] = np.nan
    ranges = by_bearing(Observation([], VIEW, plain).scan)
    assert math.isnan(ranges[-10]) and math.isnan(ranges[-32])
    assert ranges[-20] == math.inf


def test_a_wall_that_hides_the_ground_is_in_the_scan():
    wall = np.full((120, 240), 2, np.float32)
    seen = Observation([], VIEW, Relief(CELLS, wall, wall > 0, wall < 0))
    assert seen.scene.ground is None
    assert by_bearing(seen.scan)[0] == pytest.approx(2, rel=0.03)


@pytest.mark.parametrize("normal", [None, tilt(5) @ (0, -1, 0)], ids=["stated", "by TF"])
def test_a_known_height_scales_the_depth_and_the_scan(normal):
    seen = Observation([], VIEW, relief(tilt(5)), mounting=Mounting(0.5, normal))
    unscaled = Observation([], VIEW, relief(tilt(5)))
    assert seen.scene.ground.height == pytest.approx(0.5, abs=0.005)
    assert seen.depth[-5, 480] == pytest.approx(unscaled.depth[-5, 480] / 3, rel=0.01)
    assert by_bearing(seen.scan)[15] == pytest.approx(12.4 / 3, rel=0.12)


def test_a_known_height_draws_a_box_towards_the_ground():
    too_far = car((0, 0.75 * 1.3, 8 * 1.3), height=1.5 * 1.3, z_sigma=2)
    seen = Observation([too_far], VIEW, relief(), mounting=Mounting(1.5))
    assert 8 < seen.scene.detections[0].box3d.center[2] < 9.2


@pytest.mark.parametrize(
    ("stated", "words"),
    [
        (Mounting(1.6, tilt(2) @ (0, -1, 0)), ""),
        (Mounting(0.6), "0.60 m over the road, but its picture shows 1.5"),
        (Mounting(1.5, tilt(12) @ (0, -1, 0)), "tilted 12 degrees"),
        (Mounting(0), "corrects nothing"),
    ],
)
def test_a_mounting_that_the_picture_belies_is_named(stated, words):
    check = MountingCheck()
    check.update(stated, Plane(np.array([0, -1.0, 0]), 1.5))
    assert words in check.fault and bool(check.fault) == bool(words)


def test_base_footprint_comes_before_base_link():
    heights = {"base_link": 0.9, "base_footprint": 1.2}

    def lookup(frame):
        if frame not in heights:
            raise InputError("no transform")
        return np.array([[0, 0, 1, 0], [-1, 0, 0, 0], [0, -1, 0, heights[frame]], [0, 0, 0, 1]])

    for expected in (1.2, 0.9):
        assert find_mounting(lookup, "front").height == expected
        heights.popitem()
    assert find_mounting(lookup, "front") is None


def test_tf_corrects_no_camera_that_looks_sideways():
    to_the_left = np.array([[1, 0, 0, 0], [0, 0, 1, 0], [0, -1, 0, 1.5], [0, 0, 0, 1]])
    assert find_mounting(lambda frame: to_the_left, "left") is None


def test_a_tracker_steadies_the_ground_and_bridges_a_gap():
    tracker = Tracker()
    planes = [Plane(tilt(2 * (-1) ** i) @ (0, -1, 0), 1.5) for i in range(20)] + [None]
    steadied = [
        tracker.update(Scene((), None, plane), (i + 1) * 10**8, CAMERA).ground
        for i, plane in enumerate(planes)
    ]
    assert all(abs(math.degrees(ground.normal[2])) < 0.5 for ground in steadied[12:])


def test_a_class_with_no_3d_labels_gets_a_rough_box():
    left, top = VIEW.camera.project(np.array([-12 * math.tan(math.radians(20)), -1, 12]))
    right, bottom = VIEW.camera.project(np.array([-12 * math.tan(math.radians(10)), 1.5, 12]))
    sign = Detection(label="Hoarding", score=0.9, box=Box2D(left, top, right, bottom))
    box = Observation([sign], VIEW, relief()).scene.detections[0].box3d
    assert (box.center[2] - box.length / 2, box.width, box.height) == pytest.approx(
        (12, 2.25, 2.5), rel=0.05
    )
    assert box.z_sigma > 0.15 * box.center[2]


@pytest.mark.parametrize("height", [0.6, 2.5])
def test_through_the_network_a_known_height_gives_the_roads_true_depth(perceiver, height):
    rendering = render(make_street(0), CAMERA, np.array([0, -height, 0]))
    results = (
        perceiver.observe(rendering.image, CAMERA, mounting=Mounting(height, np.array([0, -1, 0]))),
        perceiver.perceive(rendering.image, CAMERA, height=height),
        perceiver.perceive(rendering.image, CAMERA),
    )
    road = np.s_[280:340, 560:680]
    by_tf, stated, unknown = (
        abs(np.median(one.depth[road] / rendering.depth[road]) - 1) for one in results
    )
    assert by_tf < 0.15
    assert stated < max(unknown, 0.1)
    with pytest.raises(InputError, match="height must be"):
        perceiver.perceive(rendering.image, CAMERA, height=165)


def test_through_the_network_a_pitched_camera_finds_the_ground(perceiver):
    turn = CAMERA.matrix @ tilt(4) @ np.linalg.inv(CAMERA.matrix)
    image = cv2.warpPerspective(
        sample_image(CAMERA), turn, CAMERA.size, borderMode=cv2.BORDER_REPLICATE
    )
    ground = perceiver.perceive(image, CAMERA).ground
    assert math.degrees(math.acos(ground.normal @ tilt(4) @ (0, -1, 0))) < 2.5


def test_detect_writes_the_scan_and_a_mask_leaves_it_unknown(darcnn, drive, tmp_path):
    mask = np.full((375, 1242), 255, np.uint8)
    mask[:, 560:680] = 0
    write_image(tmp_path / "mask.png", mask)
    picture = drive / "image_02/data/0000000000.png"
    darcnn("detect", picture, "--mask", tmp_path / "mask.png", "--out", tmp_path / "out")
    bearings, ranges = np.loadtxt(tmp_path / "out/scan/0000000000.txt").T
    scan = (
        Perceiver(backend="cpu", mask=tmp_path / "mask.png")
        .perceive(cv2.imread(picture), CAMERA)
        .scan
    )
    assert bearings.tolist() == list(range(-41, 41))
    np.testing.assert_allclose(ranges, scan.ranges, atol=0.006)
    assert np.isnan(ranges[bearings == 0])
