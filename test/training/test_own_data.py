"""A user's own bag and labels."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml

from darcnn_ros import InputError, Perceiver
from darcnn_ros.datasets.exports import find_export
from darcnn_ros.datasets.kitti.labels import read_labels
from darcnn_ros.engine.model_file import ModelFile
from darcnn_ros.synthetic.drive import CAMERA
from darcnn_ros.synthetic.render import sample_image
from darcnn_training.data.folders import suited_frames
from darcnn_training.labelling.bags import unpack_bags
from darcnn_training.labelling.starting_labels import label_by_start
from darcnn_training.recipes.load import load_recipe
from darcnn_training.trainer import adapt
from darcnn_training.trainer.finetune import fit_to_data
from samples import SAVED_AS, save

CONE = "1 0.5 0.75 0.02 0.1\n"


def write_yolo(root, kitti, *, polygons=False, folders="images/{}", saved_as=SAVED_AS["clean"]):
    """The synthetic cars as `vehicle`, and a cone. The last two frames are for validation."""
    for index, image in enumerate(sorted(kitti.glob("training/image_2/*"))):
        folder = root / folders.format("train" if index < 2 else "valid")
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copy(image, folder)
        labels = read_labels(kitti / f"training/label_2/{image.stem}.txt")
        rows = []
        for left, top, right, bottom in (labels.boxes[labels.has_3d] + 0.5) / (CAMERA.size * 2):
            box = (left + right) / 2, (top + bottom) / 2, right - left, bottom - top
            values = (left, top, right, top, right, bottom) if polygons else box
            rows.append(f"0 {' '.join(map(str, values))}\n")
        labelled = Path(str(folder).replace("images", "labels"), f"{image.stem}.txt")
        save(labelled, saved_as("".join(rows) + CONE))
    stated = {"path": "C:\\Users\\me\\cones", "names": {0: "vehicle", 1: "cone"}}
    stated |= {"train": f"../{folders}".format("train"), "val": f"../{folders}".format("valid")}
    save(root / "data.yaml", saved_as(yaml.safe_dump(stated)))
    return root


@pytest.mark.parametrize(
    "form",
    [
        {"polygons": True},
        {"folders": "{}/images"},
        *({"saved_as": how} for how in SAVED_AS.values()),
    ],
)
def test_yolo_reads_as_the_same_boxes(kitti, tmp_path, form):
    frames = find_export(write_yolo(tmp_path, kitti, **form), Path("val"), "train").frames
    assert [frame.stem for frame in frames] == ["0000000002", "0000000003"]
    ours, theirs = frames[0].read_labels(), read_labels(kitti / "training/label_2/0000000002.txt")
    np.testing.assert_allclose(ours.boxes[:-1], theirs.boxes[theirs.has_3d], atol=1e-6)
    assert set(ours.names[:-1]) == {"vehicle"} and ours.names[-1] == "cone"


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("7 .5 .5 .1 .1", "class 7"),
        ("0 600 180 40 30", "from 0 to 1"),
        ("0 .5 .5", "neither a box"),
    ],
)
def test_a_bad_yolo_row_is_named_by_its_line(kitti, tmp_path, row, cause):
    save(write_yolo(tmp_path, kitti) / "labels/train/0000000001.txt", f"{CONE}{row}\n")
    with pytest.raises(InputError, match=f"0000000001.txt:2: .*{cause}"):
        find_export(tmp_path, None, "train")


def test_yolo_is_scored_as_it_lies_with_its_vehicle_as_our_car(darcnn, kitti, tmp_path):
    data, out = write_yolo(tmp_path / "data", kitti), tmp_path / "out"
    assert darcnn("detect", data, "--split", "val", "--out", out, "--no-overlay").code == 0
    result = darcnn(
        "eval", out, "--truth", data, "--split", "val", "--map", "vehicle=Car", "--json"
    )
    boxes = json.loads(result.out)["boxes"]
    assert (boxes["frames"], boxes["classes"]["cone"]["ap50"]) == (2, 0)
    assert boxes["classes"]["car"]["ap50"] > 80
    assert darcnn("eval", out, "--truth", data, "--split", "test").fails_with("has train, val")


def test_cocos_own_splits(tmp_path, kitti):
    for name, stem in (("train", "0000000000"), ("valid", "0000000001")):
        images = [{"id": 1, "file_name": f"{stem}.png"}]
        content = {"images": images, "annotations": [], "categories": []}
        save(tmp_path / name / "_annotations.coco.json", json.dumps(content))
        shutil.copy(kitti / f"training/image_2/{stem}.png", tmp_path / name)
    assert find_export(tmp_path, None, "train").frames[0].stem == "0000000000"
    assert find_export(tmp_path, Path("val"), "train").frames[0].stem == "0000000001"


def test_a_new_class_joins_the_shipped_ones_which_the_model_labels_itself(kitti, tmp_path):
    data = write_yolo(tmp_path / "data", kitti)
    for path in data.glob("labels/*/*"):
        save(path, CONE)
    recipe = load_recipe("finetune", ["train.keep_classes=true"])
    frames = suited_frames([data], recipe)
    label_by_start(frames, recipe, tmp_path / "derived")
    assert frames[0].labels.names[0] == "cone" and (frames[0].labels.names == "car").sum() > 4
    fitted = fit_to_data(recipe, frames)
    assert (fitted.classes, fitted.flat_classes) == ([*ModelFile().classes, "cone"], ["cone"])


def test_a_bag_teaches_its_lidars_depth_and_the_starting_models_sky(darcnn, drive, tmp_path):
    darcnn("bag", drive, "--out", tmp_path / "bag")
    recipe = load_recipe("adapt")
    frames = suited_frames(unpack_bags([tmp_path / "bag"], tmp_path / "derived"), recipe)
    label_by_start(frames, recipe, tmp_path / "derived")
    example = frames[0].load()
    assert len(frames) == 4
    assert np.isposinf(example.depth[:10, 190:220]).all()
    assert np.median(example.depth[100, 190:220][example.depth[100, 190:220] > 0]) == pytest.approx(
        9.4, rel=0.1
    )
    assert 3 < example.labels.has_3d.sum() <= len(example.labels.names)
    assert list(tmp_path.glob("derived/*lidar.jpg"))


def test_adapt_keeps_the_2d_boxes_resumes_and_writes_no_worse_model(
    darcnn, drive, perceiver, tmp_path, monkeypatch
):
    out = tmp_path / "mine.onnx"
    command = ("adapt", drive, "--out", out, "--minutes", 0.001)
    monkeypatch.setattr(adapt, "ALLOWED_RISE", {"abs_rel": -1})
    assert darcnn(*command).fails_with("not written", "abs_rel got worse")
    assert not out.exists()
    monkeypatch.setattr(adapt, "ALLOWED_RISE", {"abs_rel": 1})
    result = darcnn(*command)
    assert "this run is complete" in result.err and "Before" in result.out
    mine = Perceiver(out, "cpu")
    assert mine.model.classes == perceiver.model.classes
    assert mine.model.metadata["accuracy"].keys() == {"before", "after"}
    after, before = (one.perceive(sample_image(CAMERA), CAMERA) for one in (mine, perceiver))
    boxes = [sorted(d.box for d in scene.detections if d.score > 0.4) for scene in (after, before)]
    np.testing.assert_allclose(*boxes, atol=0.5)
    assert darcnn(*command).fails_with("already exists")


def test_any_measure_that_rises_past_its_noise_counts_as_worse():
    before = {"obstacle_abs_rel": 0.2, "abs_rel": 0.23, "unseen": 0.08, "distance_error": None}
    after = {"obstacle_abs_rel": 0.19, "abs_rel": 0.15, "unseen": 0.16, "distance_error": 0.1}
    assert adapt.worse_measures(before, after) == ["unseen"]
