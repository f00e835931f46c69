"""Label exports as tools write them, and runs that must not pass for good ones."""

import json
import os
import shutil
import signal

import pytest

from darcnn_ros import InputError
from darcnn_ros.datasets.coco import coco_files, read_coco
from darcnn_ros.engine.model_file import ModelFile
from darcnn_ros.io.images import write_image
from darcnn_training.data.folders import read_frames
from darcnn_training.recipes.load import load_recipe
from darcnn_training.trainer.step import Training
from darcnn_training.weights.checkpoints import CHECKPOINT, read_checkpoint
from samples import empty_scene, save

QUICK = ("data.crop=[256,128]", "train.batch=2", "train.steps=2")


def write_coco(root, file="labels.json", images="images", names=("car",), size=(320, 192), **box):
    """Two pictures, each with a box of every class."""
    for number in (1, 2):
        write_image(root / images / f"{number}.jpg", empty_scene(320, 192))
    content = {
        "categories": [{"id": index, "name": name} for index, name in enumerate(names)],
        "images": [
            {"id": n, "file_name": f"{n}.jpg", "width": size[0], "height": size[1]} for n in (1, 2)
        ],
        "annotations": [
            {"image_id": number, "category_id": index, "bbox": [100, 60, 80, 50]} | box
            for number in (1, 2)
            for index in range(len(names))
        ],
    }
    save(root / file, json.dumps(content))
    return root


def names_in(path):
    return [name for frame in read_frames([path]) for name in frame.load().labels.names]


@pytest.mark.parametrize(
    "form",
    [
        {"file": "annotations/instances_default.json", "images": "images/default"},
        {"file": "annotations/instances_train2017.json", "images": "train2017"},
        {"size": (192, 320)},
        {"iscrowd": "0"},
        {"iscrowd": 1},
    ],
    ids=["cvat", "coco", "turned photos", "flags as text", "masks as crowds"],
)
def test_coco_as_tools_write_it(tmp_path, form):
    write_coco(tmp_path, **form)
    assert names_in(tmp_path) == names_in(*coco_files(tmp_path)) == ["car", "car"]


def test_a_subsets_own_images_come_first(tmp_path):
    write_coco(tmp_path, "annotations/instances_train.json", "images/train")
    write_coco(tmp_path, "annotations/instances_val.json", "images/val")
    frames = read_coco(tmp_path / "annotations/instances_val.json").frames
    assert {frame.image.parent.name for frame in frames} == {"val"}


@pytest.mark.parametrize(
    ("bbox", "cause"),
    [([0.3, 0.3, 0.25, 0.25], "from 0 to 1"), ([600, 400, 90, 60], "2 of 2 .* outside")],
)
def test_boxes_in_other_units_are_refused(tmp_path, bbox, cause):
    with pytest.raises(InputError, match=f"labels.json: .*{cause}"):
        read_frames([write_coco(tmp_path, bbox=bbox)])


def test_two_categories_cannot_share_an_id(tmp_path):
    path = write_coco(tmp_path, names=("car", "cone")) / "labels.json"
    save(path, path.read_text().replace('{"id": 1, "name"', '{"id": 0, "name"'))
    with pytest.raises(InputError, match="cone has the id 0, and so has car"):
        read_coco(path)


def test_a_kitti_class_may_hold_a_space(tmp_path):
    write_image(tmp_path / "image_2/a.jpg", empty_scene(320, 192))
    save(
        tmp_path / "label_2/a.txt",
        "parked car 0 0 -10 100 60 180 110 -1 -1 -1 -1000 -1000 -1000 -10",
    )
    assert names_in(tmp_path) == ["parked car"]


@pytest.mark.parametrize("classes", ["[Kone]", "[Car,Cones]"])
def test_a_misspelt_class_is_refused(darcnn, tmp_path, classes):
    data = write_coco(tmp_path / "data", names=("car", "cone"))
    result = darcnn(
        "train", "finetune", "--data", data, "--out", tmp_path / "run", f"classes={classes}"
    )
    assert result.fails_with("no label is of the class", "car, cone")
    assert not (tmp_path / "run").exists()


def test_a_validation_drive_is_refused(drive, tmp_path):
    day = shutil.copytree(drive.parent, tmp_path / "2011_09_26")
    renamed = (day / drive.name).rename(day / "2011_09_26_drive_0009_sync")
    with pytest.raises(InputError, match="validation drives"):
        read_frames([renamed])
    assert len(read_frames([renamed], "trainval")) == 4


def test_depth_alone_can_drop_the_detector(darcnn, drive, tmp_path):
    arguments = ("--data", drive, "--out", tmp_path / "run", "train.keep_unlabelled=false")
    assert darcnn("train", "finetune", *arguments, *QUICK).code == 0
    assert darcnn("export", tmp_path / "run", "--out", tmp_path / "m.onnx").code == 0
    assert ModelFile(tmp_path / "m.onnx").outputs == ("depth",)


def test_names_in_a_recipe_stay_text(tmp_path):
    names = ["${oc.env:HOME}", "a\\${b", "${"]
    file = save(tmp_path / "r.yaml", json.dumps({"base": "finetune", "classes": names}))
    recipe = load_recipe(str(file))
    assert recipe.classes == names
    assert load_recipe(str(save(file, recipe.to_yaml()))) == recipe


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_a_stopped_run_is_saved_fails_and_resumes(darcnn, tmp_path, monkeypatch, ending):
    run, advance = tmp_path / "run", Training.advance
    data = write_coco(tmp_path / "data", names=("${car}",))
    command = ("train", "finetune", "--data", data, "--out", run, *QUICK)
    with monkeypatch.context() as patch:
        patch.setattr(
            Training, "advance", lambda self: (advance(self), os.kill(os.getpid(), ending))
        )
        assert darcnn(*command).fails_with("stopped before the end")
    assert read_checkpoint(run / CHECKPOINT)["progress"] == pytest.approx(0.5)
    if ending == signal.SIGTERM:
        assert "unfinished, at 50%" in darcnn("export", run, "--out", tmp_path / "m.onnx").err
        assert ModelFile(tmp_path / "m.onnx").classes == ("${car}",)
    assert "Resuming at 50%" in darcnn(*command).err
    assert read_checkpoint(run / CHECKPOINT)["global_step"] == 2
