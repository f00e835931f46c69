import shutil
from dataclasses import replace
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import torch

from darcnn_ros import Camera, InputError
from darcnn_ros.datasets.cityscapes import Outlines
from darcnn_ros.datasets.kitti.labels import table_labels
from darcnn_ros.datasets.kitti.layout import read_drives
from darcnn_ros.datasets.layout import read_split
from darcnn_ros.io.images import read_depth, write_depth, write_image
from darcnn_ros.scene.types import box_corners
from darcnn_ros.synthetic.render import render
from darcnn_ros.synthetic.street import make_street
from darcnn_training.data.augment import pasting
from darcnn_training.data.augment.appearance import disguise, relight, turn_hue
from darcnn_training.data.augment.cutouts import cut_out
from darcnn_training.data.augment.mounting import remount
from darcnn_training.data.augment.reframing import reframe
from darcnn_training.data.batch import make_batch
from darcnn_training.data.depth_maps import shrink_depth
from darcnn_training.data.example import Example
from darcnn_training.data.folders import read_frames
from darcnn_training.data.holding import hold_in_memory
from darcnn_training.data.object_depth import paint_objects
from darcnn_training.data.pools import sighting_odds
from darcnn_training.data.stream import BatchStream, rendered_example
from darcnn_training.data.tuning import tuning_frames
from darcnn_training.losses import detection
from darcnn_training.network.proposals import CentreProposer
from darcnn_training.recipes.load import load_recipe
from samples import save

RECIPE = load_recipe("realtime", ["data.crop=[640,256]", "train.batch=8"])


@pytest.mark.parametrize("seed", range(12))
def test_a_crop_keeps_pixels_boxes_and_metres_together(seed):
    rng = np.random.default_rng(seed)
    example = rendered_example(rng)
    focus = int(
        np.flatnonzero((example.labels.truncation == 0) & (example.labels.occlusion == 0))[0]
    )
    centre, turned = (
        example.labels.centres[focus],
        np.where(np.arange(len(example.labels.yaw)) == focus, 0.7, 0),
    )
    marked = np.zeros_like(example.image)
    cv2.circle(
        marked,
        np.rint(example.camera.project(centre)).astype(int).tolist(),
        3,
        (255, 0, 0),
        cv2.FILLED,
    )
    crop = reframe(
        replace(example, image=marked, labels=replace(example.labels, yaw=turned)),
        focus,
        RECIPE.data,
        rng,
    )
    row = np.abs(np.linalg.norm(crop.labels.centres, axis=1) - np.linalg.norm(centre)).argmin()
    moved, labels = crop.labels.centres[row], crop.labels

    spot = np.argwhere(crop.image[..., 0].astype(int) - crop.image[..., 1] > 128).mean(axis=0)[::-1]
    np.testing.assert_allclose(crop.camera.project(moved), spot, atol=2)
    assert (labels.boxes[row, :2] < spot).all()
    assert (spot < labels.boxes[row, 2:]).all()
    u, v = (spot // 4).astype(int)
    assert (
        box_corners(moved, labels.sizes[row], np.array(np.pi / 2))[:, 2].min() - 0.5
        < crop.depth[v, u]
        < moved[2] + 2
    )
    mirrored = (
        np.cross(*labels.centres[:2])[1]
        * np.cross(
            *example.labels.centres[
                [
                    np.abs(np.linalg.norm(example.labels.centres, axis=1) - r).argmin()
                    for r in np.linalg.norm(labels.centres[:2], axis=1)
                ]
            ]
        )[1]
        < 0
    )
    assert labels.yaw[row] == pytest.approx(np.pi - 0.7 if mirrored else 0.7)
    assert relight(disguise(crop, 1, rng), rng).image.shape == (256, 640, 3)


def test_disguises_leave_labels_true_and_most_of_each_object_in_view():
    rng, hidden = np.random.default_rng(0), 0
    example = rendered_example(rng)
    for _ in range(40):
        crop = reframe(example, 0, RECIPE.data, rng)
        crop = replace(crop, depth=np.full_like(crop.depth, 20))
        disguised = disguise(crop, 1, rng)
        assert disguised.labels is crop.labels
        assert (crop.depth == 20).all()
        hidden += (disguised.depth == 0).any()
        for left, top, right, bottom in (crop.labels.boxes // 4).astype(int):
            assert (disguised.depth[top : bottom + 1, left : right + 1] > 0).any()
    assert hidden > 3


def test_turning_hues_keeps_greys():
    turned = turn_hue(np.uint8([[[90, 90, 90], [60, 60, 180]]]), np.random.default_rng(2))[0]
    assert turned[0].tolist() == [90, 90, 90]
    assert turned[1].sum() == pytest.approx(300, abs=2)
    assert turned[1, 2] < 150


def test_an_object_in_many_frames_is_discounted_but_not_one_without_a_size():
    sizes = np.array([[4, 1.6, 1.5]] * 4 + [[4.1, 1.6, 1.5]] + [[-1, -1, -1]] * 2)
    frame = SimpleNamespace(labels=SimpleNamespace(sizes=sizes))
    odds = sighting_odds([(frame, row) for row in range(7)], 0.5)
    assert odds.tolist() == [0.5] * 4 + [1] * 3
    assert sighting_odds([], 0.5).size == 0


def objectness_gradient(crop):
    logits = torch.zeros(1, 32 * 80, requires_grad=True)
    cells = CentreProposer(RECIPE.network)([torch.zeros(1, 64, 32, 80)])._replace(logits=logits)
    detection.proposal_losses(cells, make_batch([crop], ["Car"], []))["objectness"].backward()
    return logits.grad.reshape(32, 80)


def test_dont_care_and_unlabelled_frames_teach_nothing_of_objects():
    rng = np.random.default_rng(0)
    crop = reframe(rendered_example(rng), 0, RECIPE.data, rng)
    count = len(crop.labels.names)
    region = replace(
        crop.labels,
        names=np.array(["dontcare"] * count),
        boxes=np.tile([0.0, 0, 320, 256], (count, 1)),
    )
    gradient = objectness_gradient(replace(crop, labels=region))
    assert not gradient[:, :40].any()
    assert (gradient[:, 40:] > 0).all()
    assert not objectness_gradient(replace(crop, labels=None)).any()


def test_shrinking_keeps_every_sparse_label():
    depth = np.zeros((9, 9), np.float32)
    depth[0, 0], depth[8, 8], depth[6, 7] = 10, 20, 30
    np.testing.assert_allclose(
        shrink_depth(depth, (3, 3)), [[10, 0, 0], [0, 0, 0], [0, 0, 25]], rtol=1e-5
    )


def test_boxes_put_objects_into_a_depth_map_that_missed_them():
    example = rendered_example(np.random.default_rng(1))
    painted = np.full_like(example.depth, 150)
    paint_objects(painted, np.zeros(painted.shape, np.uint8), example.camera, example.labels)
    objects = (painted > 0) & (painted < 150)
    assert objects.sum() > 500
    assert np.median(np.abs(painted[objects] / example.depth[objects] - 1)) < 0.05


def test_kitti_as_downloaded_with_derived_labels(kitti, truth, tmp_path):
    write_depth(tmp_path / "depth/0000000000.png", np.full((125, 414), 77, np.float32))
    write_image(
        tmp_path / "sky/0000000000.png",
        np.repeat(np.uint8([255, 0, 0, 0, 0]), 25)[:, None].repeat(414, 1),
    )
    first, second = (frame.load() for frame in read_frames([kitti, tmp_path])[:2])
    exact = read_depth(truth / "depth_2/0000000000.png")
    assert (first.depth[0, 0], first.depth[30, 0], second.depth[30, 0]) == (np.inf, 77, 0)
    assert first.depth[120, 207] == pytest.approx(exact[361, 621], rel=0.02)
    with pytest.raises(InputError, match="right after the folder"):
        read_frames([tmp_path, kitti])


@pytest.mark.parametrize("workers", [0, 2])
def test_frames_that_are_held_in_memory_load_as_from_disk(kitti, tmp_path, workers):
    copy = shutil.copytree(kitti, tmp_path / "kitti")
    frames = read_frames([copy])
    expected = frames[0].load()
    frames[1].files.image.write_bytes(b"damaged")
    hold_in_memory(frames, workers=workers)
    shutil.rmtree(copy)
    held = frames[0].load()
    assert held.camera == expected.camera
    assert held.labels.boxes.tolist() == expected.labels.boxes.tolist() != []
    assert np.array_equal(held.image, expected.image)
    assert np.array_equal(held.depth, expected.depth)


def test_splits_are_kept_and_a_shared_drive_is_reported(kitti, tmp_path, caplog):
    root = shutil.copytree(kitti, tmp_path / "kitti")
    for path in list(root.glob("training/*/*")):
        path.rename(path.with_stem(path.stem[4:]))
    save(root / "ImageSets/train.txt", "000000\n000001\n")
    save(root / "ImageSets/val.txt", "000002\n")
    save(root / "mapping/train_mapping.txt", "day drive_a 1\nday drive_b 1\nday drive_b 2\n")
    save(root / "mapping/train_rand.txt", "2,1,3,1")
    assert [frame.files.stem for frame in read_frames([root])] == ["000000", "000001"]
    assert "shares drive_b with val.txt" in caplog.text
    save(root / "training/label_2/000001.txt", "Car 0 0 0\n")
    with pytest.raises(InputError, match=r"000001\.txt:1: 4 columns"):
        read_frames([root])


def test_real_training_and_tuning_frames_share_nothing_with_validation(real_data):
    kitti = real_data / "kitti"
    frames = read_frames([kitti / "object", kitti / "depth/train"])
    assert len(frames) == 3712 + 349
    drives = read_drives(kitti / "object")
    tuning = tuning_frames(frames, RECIPE.data)

    def drives_of(these):
        """Depth frames name their object frame or their drive, if either is known."""
        stems = [frame.files.stem.removeprefix("object_") for frame in these]
        named = {f"2011_09_26_drive_{s[5:9]}_sync" for s in stems if s.startswith("drive")}
        return named | {drives[stem] for stem in stems if stem in drives}

    trained = [frame for frame in frames if frame not in tuning]
    validation = {drives[stem] for stem in read_split(kitti / "object/ImageSets/val.txt")}
    assert len(drives_of(frame for frame in frames if frame.labels is None)) > 10
    assert not drives_of(frames) & validation
    assert not drives_of(trained) & drives_of(tuning)
    assert sum(frame.labels is None for frame in tuning) == 53
    names = [name for frame in tuning if frame.labels for name in frame.labels.names]
    assert min(map(names.count, ("car", "van", "pedestrian", "cyclist"))) >= 25


@pytest.mark.parametrize("lift", [-0.4, 0.4])
def test_remounting_gives_what_a_camera_at_that_height_sees(lift):
    camera = Camera(width=640, height=256, fx=600, fy=600, cx=320, cy=90)
    before, after = (
        render(make_street(0), camera, np.array([0, -height, 0])) for height in (1.6, 1.6 + lift)
    )
    crop = remount(Example(before.image, camera, before.labels, before.depth[2::4, 2::4]), lift)
    road = np.s_[35:48, 75:85]
    np.testing.assert_allclose(crop.depth[road], after.depth[2::4, 2::4][road], rtol=0.07)
    for row in np.flatnonzero((after.labels.names == "car") & (after.labels.centres[:, 2] > 15)):
        twin = np.abs(crop.labels.centres - after.labels.centres[row]).sum(axis=1).argmin()
        np.testing.assert_allclose(crop.labels.centres[twin], after.labels.centres[row], atol=1e-6)
        np.testing.assert_allclose(crop.labels.boxes[twin], after.labels.boxes[row], atol=3)


def test_a_damaged_image_is_reported_and_training_goes_on(kitti, tmp_path, caplog):
    root = shutil.copytree(kitti, tmp_path / "kitti")
    save(root / "training/image_2/0000000001.png", "damaged")
    assert len(next(iter(BatchStream(read_frames([root])[:2], RECIPE, [0]))).images) == 8
    assert "0000000001.png: not an image" in caplog.text


def test_a_pasted_object_stands_on_the_ground_with_true_labels():
    rng, pasted, mirrored = np.random.default_rng(0), 0, set()
    # A person who walks to the right, and whose outline is a diamond: red on the left side.
    lens = Camera(width=640, height=256, fx=600, fy=600, cx=320, cy=90)
    diamond = np.array([[320, 84], [344, 150], [335, 186], [305, 186], [296, 150]], np.int32)
    image, owner = np.full((256, 640, 3), 120, np.uint8), np.full((256, 640), -1, np.int32)
    cv2.fillPoly(owner, [diamond], 0)
    image[:, :320], image[:, 320:] = (20, 20, 230), (230, 20, 20)
    own = table_labels(
        ["Pedestrian"], [[0, 0, 0, 296, 84, 344, 186, 1.7, 0.6, 0.8, 0, 1.6, 10, 0.4, 1]]
    )
    cutout = cut_out(Example(image, lens, own), 0, Outlines(["person"], [diamond], owner))
    assert cutout.pixels[5, 2, 3] == 0  # The corner of its box stays behind.
    camera = Camera(width=640, height=256, fx=600, fy=600, cx=300, cy=90)
    below = np.maximum(camera.resized(160, 64).pixel_grid()[..., 1] * 4 + 1.5 - 90, 1e-3)
    for _ in range(20):
        empty = np.full((256, 640, 3), 110, np.uint8)
        crop = Example(empty.copy(), camera, own.select(np.arange(0)), 1.6 * 600 / below)
        place = pasting.stand(crop, cutout, rng)
        crop = pasting.paste(crop, cutout, *place, rng) if place else crop
        for box, (x, y, z), yaw in zip(
            crop.labels.boxes, crop.labels.centres, crop.labels.yaw, strict=True
        ):
            pasted += 1
            v, u = np.nonzero((crop.image != empty).any(axis=-1))
            assert (box[:2] <= [u.min(), v.min()]).all()
            assert (box[2:] >= [u.max(), v.max()]).all()
            assert (box[3] - 90) * z / 600 == pytest.approx(1.6, abs=0.2)
            assert (box[3] - box[1]) * z / 600 == pytest.approx(cutout.reach)
            assert crop.depth[int(v.mean()) // 4, int(u.mean()) // 4] == pytest.approx(z)
            assert y + own.sizes[0, 2] / 2 == pytest.approx(1.6, abs=0.5)
            blue, _, red = crop.image[int(v.mean()), int(np.quantile(u, 0.2))]
            mirrored.add(blue > red)
            assert yaw - np.arctan2(x, z) == pytest.approx(np.pi - 0.4 if blue > red else 0.4)
            assert pasting.stand(replace(crop, depth=crop.depth * 0 + 2), cutout, rng) is None
    assert pasted > 5
    assert mirrored == {False, True}
