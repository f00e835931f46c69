"""Model-labelled distances, depth and surfaces."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch

from darcnn_ros import Camera
from darcnn_ros.datasets.cityscapes import Outlines
from darcnn_ros.io.images import read_depth, read_image
from darcnn_ros.scene.labels import labels_2d
from darcnn_training.data.augment.night import is_daylight, nightfall
from darcnn_training.data.augment.occluders import paint_bonnet, stand_panel
from darcnn_training.data.augment.reframing import reframe
from darcnn_training.data.example import GROUND, MODELLED, OWN_VEHICLE, RAISED
from darcnn_training.data.folders import read_frames, suited_frames
from darcnn_training.data.footing import Road, expected_road, place_objects
from darcnn_training.data.stream import rendered_example
from darcnn_training.labelling.outline_depth import outline_depth
from darcnn_training.labelling.sky import sky_seeds
from darcnn_training.labelling.teach import teach
from darcnn_training.labelling.teacher import LARGE, SMALL, Teacher
from darcnn_training.recipes.load import load_recipe

RECIPE = load_recipe("realtime")
CAMERA = Camera(width=960, height=540, fx=800, fy=800, cx=480, cy=270)
SIZES = {"car": [4.2, 1.75, 1.55], "bus": [11.5, 2.55, 3.15]}


def seen_from_behind(name, x, z, horizon, camera_height):
    _, width, height = SIZES[name]
    corners = np.array([[x - width / 2, camera_height - height], [x + width / 2, camera_height]])
    return (corners * 800 / z + (480, horizon)).ravel()


def test_feet_and_sizes_give_the_horizon_and_each_distance():
    objects = [("car", 0, 10), ("car", 1, 20), ("car", -1, 35), ("bus", 0, 25), ("car", 0, 14)]
    boxes = np.array([seen_from_behind(*one, horizon=230, camera_height=1.4) for one in objects])
    boxes[4, 1::2] -= 120  # On a bridge.
    labels = labels_2d([name for name, _, _ in objects], boxes)
    placed, road = place_objects(labels, CAMERA, SIZES, expected_road(1.3, None))
    assert road.horizon == pytest.approx(-0.05, abs=0.005)
    assert 1.31 < road.height < 1.4
    assert placed.estimated.tolist() == placed.has_3d.tolist() == [True] * 4 + [False]
    assert placed.centres[:4, 2] == pytest.approx([12.1, 22.1, 37.1, 30.75], rel=0.03)
    nothing, unchanged = place_objects(labels.select([]), CAMERA, SIZES, expected_road(1.3, None))
    assert (len(nothing.names), unchanged.height) == (0, pytest.approx(1.3))


def test_outlines_stand_on_the_ground():
    shapes = {
        "sky": (0, 0, 959, 269),
        "road": (0, 270, 959, 539),
        "pole": (100, 100, 105, 390),
        "traffic sign": (700, 100, 740, 140),
        "ego vehicle": (0, 500, 959, 539),
    }
    owner, polygons = np.full((540, 960), -1), []
    for number, (left, top, right, bottom) in enumerate(shapes.values()):
        owner[top : bottom + 1, left : right + 1] = number
        polygons.append(np.int32([[left, top], [right, top], [right, bottom], [left, bottom]]))
    outlines, none = Outlines(list(shapes), polygons, owner), labels_2d([], np.zeros(0))
    depth, surfaces = outline_depth(outlines, CAMERA, none, Road(0, 1.5, 0, 0))
    places = ([50, 330, 120, 120, 520], [480, 480, 102, 720, 480])
    assert depth[places] == pytest.approx([np.inf, 20, 10, 0, 0], rel=0.02)
    assert surfaces[places].tolist() == [0, GROUND, RAISED, RAISED, OWN_VEHICLE]


def crops(count):
    rng = np.random.default_rng(0)
    example = rendered_example(rng)
    return [(reframe(example, 0, RECIPE.data, rng), rng) for _ in range(count)]


def test_a_panel_has_the_depth_of_the_ground_that_it_stands_on():
    stood = 0
    for crop, rng in crops(12):
        after = stand_panel(crop, rng)
        rows, columns = np.nonzero(after.depth != crop.depth)
        if len(rows) and rows.max() + 1 < len(crop.depth):
            stood += 1
            (metres,) = np.unique(after.depth[rows, columns])
            assert (after.surfaces[rows, columns] == RAISED).all()
            assert np.median(crop.depth[rows.max() + 1, columns]) == pytest.approx(metres, rel=0.2)
    assert stood > 5


def test_a_painted_bonnet_is_the_own_vehicle_and_night_moves_nothing():
    painted = 0
    for crop, rng in crops(12):
        after = paint_bonnet(crop, rng)
        own = after.surfaces == OWN_VEHICLE
        painted += own.any()
        assert not own[: len(own) // 2].any()
        assert not (after.image != crop.image).any(axis=2)[2::4, 2::4][~own].any()
        dark = nightfall(crop, rng)
        assert (is_daylight(crop.image), dark.image.mean() < crop.image.mean()) == (True, True)
        assert (dark.depth is crop.depth, dark.labels is crop.labels) == (True, True)
    assert painted > 3


def test_colour_rules_find_plain_sky(kitti, truth):
    seeds = sky_seeds(read_image(kitti / "training/image_2/0000000000.png"), 175)
    exact = read_depth(truth / "depth_2/0000000000.png")
    assert (exact[seeds == 1] == 0).mean() > 0.95
    assert (exact[seeds == 0] > 0).mean() > 0.95


def test_the_teacher_labels_a_frame_that_it_was_not_fitted_on(kitti, truth, tmp_path):
    *known, _, unseen = suited_frames([kitti], RECIPE)
    unseen.files = replace(unseen.files, lidar=None)
    torch.manual_seed(0)
    teacher = Teacher(SMALL._replace(encoder="vit_tiny_patch16_224"), pretrained=False)
    teach(teacher, known, [unseen], RECIPE, tmp_path, views=8, epochs=60)
    assert [path.name for path in (tmp_path / "sky").iterdir()] == ["0000000003.png"]
    exact = read_depth(truth / "depth_2/0000000003.png")
    taught = cv2.resize(read_depth(tmp_path / "depth/0000000003.png"), (1242, 375))
    assert np.median(np.abs(taught[200:] / exact[200:] - 1)) < 0.3
    surfaces = read_frames([kitti, tmp_path])[3].load().surfaces
    assert (surfaces[:20] & MODELLED).all()
    assert (surfaces[110:, 180:230] & GROUND > 0).mean() > 0.6


def test_the_large_teacher_fits_in_one_pass_and_resumes_with_the_same_head(kitti, tmp_path):
    *known, frame = suited_frames([kitti], RECIPE)
    size = LARGE._replace(encoder="vit_tiny_patch16_224", batch=2)
    maps = []
    for views in (2, 1000):  # The second run finds the head, and so fits nothing.
        torch.manual_seed(0)
        teacher = Teacher(size, pretrained=False)
        teach(teacher, known, [frame], RECIPE, tmp_path, views=views, epochs=1)
        (labelled,) = tmp_path.glob("**/depth/*.png")
        maps.append(read_depth(labelled))
        labelled.unlink()
    assert maps[0].size == pytest.approx(784 * 392 / 4**2, rel=0.1)
    assert maps[0].any()
    assert np.array_equal(*maps)
