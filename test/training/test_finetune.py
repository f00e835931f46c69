import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from darcnn_ros import InputError, Perceiver
from darcnn_ros.datasets.kitti.labels import read_labels
from darcnn_ros.engine.parity import fixed_input
from darcnn_ros.scene.boxes import box_iou
from darcnn_ros.synthetic.drive import CAMERA
from darcnn_ros.synthetic.render import sample_image
from darcnn_training.data.folders import read_frames
from darcnn_training.weights.load import trained_network
from samples import SAVED_AS, save

QUICK = ("data.crop=[384,192]", "data.zoom=[0.9,1.1]", "train.batch=2")


@pytest.fixture
def coco(kitti, tmp_path):
    """The synthetic cars as COCO data, the far ones under a name of their own."""
    images = shutil.copytree(kitti / "training/image_2", tmp_path / "coco/images")
    content = {
        "info": {"annotations": []},
        "categories": [{"id": 7, "name": "car"}, {"id": 3, "name": "Far thing"}],
        "images": [],
        "annotations": [],
    }
    for number, path in enumerate(sorted(images.iterdir())):
        content["images"].append(
            {"id": number, "file_name": path.name, "width": 1242, "height": 375}
        )
        labels = read_labels(kitti / f"training/label_2/{path.stem}.txt")
        for (left, top, right, bottom), name in zip(
            labels.boxes.tolist(), labels.names, strict=True
        ):
            content["annotations"].append({
                "image_id": number,
                "category_id": 3 if bottom - top < 45 else 7,
                "bbox": [left + 0.5, top + 0.5, right - left, bottom - top],
                "iscrowd": int(name != "car"),
            })  # fmt: skip
    return save(images.parent / "labels.json", json.dumps(content, indent=1))


def test_boxes_alone_teach_new_names_and_leave_the_rest_working(darcnn, coco, tmp_path, perceiver):
    run, path, image = tmp_path / "run", tmp_path / "mine.onnx", sample_image(CAMERA)
    result = darcnn(
        "train",
        "finetune",
        "--data",
        coco.parent,
        "--out",
        run,
        *QUICK,
        "train.steps=30",
        "train.learning_rate=0.002",
    )
    assert "only rough 3D boxes, or none: Far thing" in result.err
    assert darcnn("export", run, "--out", path).code == 0
    mine = Perceiver(path, "cpu", score=0.1)
    after, before = (one.perceive(image, CAMERA) for one in (mine, perceiver))
    assert (mine.model.classes, mine.model.metadata["format"]) == (("car", "Far thing"), 4)
    sigmas = {found.label: box.z_sigma / box.center[2] for found, box in after.with_3d_boxes()}
    assert sigmas["car"] < 0.16 <= sigmas["Far thing"]  # The second has only a rough box.
    np.testing.assert_allclose(after.depth, before.depth, rtol=1e-4)
    overlaps = box_iou(*(np.array([d.box for d in one.detections]) for one in (after, before)))
    changes = [
        np.divide((box.center[2], box.length), (was.center[2], was.length))
        for (found, box), row in zip(after.with_3d_boxes(), overlaps, strict=True)
        if found.label == "car"
        and row.max() > 0.5
        and (was := before.detections[row.argmax()].box3d)
    ]
    assert np.median(changes, axis=0) == pytest.approx([1, 1], abs=0.08)


def test_depth_alone_leaves_the_detector_as_it_was(darcnn, kitti, tmp_path):
    root = shutil.copytree(kitti, tmp_path / "depth", ignore=shutil.ignore_patterns("label_2"))
    assert (
        darcnn(
            "train", "finetune", "--data", root, "--out", tmp_path / "run", *QUICK, "train.steps=3"
        ).code
        == 0
    )
    sample = [torch.from_numpy(part)[None] for part in fixed_input(384, 192)]
    (after, recipe, _), (before, shipped, _) = map(
        trained_network, (tmp_path / "run", Path("realtime"))
    )
    assert (recipe.classes, recipe.flat_classes) == (shipped.classes, [])
    after, before = (network.trunk(*sample) for network in (after, before))
    torch.testing.assert_close(after[2:], before[2:])
    assert not torch.allclose(after.log_depth, before.log_depth)


@pytest.mark.parametrize("form", SAVED_AS)
def test_coco_reads_as_the_same_boxes_in_kittis_layout(coco, kitti, form):
    save(coco, SAVED_AS[form](coco.read_text()))
    for ours, theirs in zip(read_frames([coco.parent]), read_frames([kitti]), strict=True):
        np.testing.assert_allclose(ours.labels.boxes, theirs.labels.boxes)
        assert ((ours.labels.names == "dontcare") == (theirs.labels.names != "car")).all()
        assert not ours.labels.has_3d.any()


@pytest.mark.parametrize(
    ("key", "change", "cause"),
    [
        ("annotations", {"bbox": [1, 2, -3, 4]}, "no size that a box can have"),
        ("annotations", {"bbox": "1 2 3 4"}, "bbox must be"),
        ("annotations", {"category_id": 99}, "category_id 99 is not listed"),
        ("images", {"file_name": "gone.png"}, "gone.png is neither beside"),
        ("images", {"id": 0}, "another image has the id 0"),
    ],
)
def test_a_bad_entry_is_named_by_its_line(coco, key, change, cause):
    content = json.loads(coco.read_text())
    content[key][2] = {"mark": 0} | content[key][2] | change
    lines = save(coco, json.dumps(content, indent=1)).read_text().splitlines()
    line = next(number for number, text in enumerate(lines) if "mark" in text)
    with pytest.raises(InputError, match=rf"labels\.json:{line}: {key}\[2\]: .*{cause}"):
        read_frames([coco])


def test_kittis_layout_needs_a_calibration_only_for_metres(darcnn, kitti, tmp_path):
    root = shutil.copytree(
        kitti / "training", tmp_path / "own", ignore=shutil.ignore_patterns("calib", "velodyne")
    )
    command = (
        "train",
        "finetune",
        "--data",
        root,
        "--out",
        tmp_path / "run",
        *QUICK,
        "train.steps=1",
    )
    assert darcnn(*command).fails_with("has no calibration file")
    for path in (root / "label_2").iterdir():
        save(
            path,
            "Cone 0 0 0 500 150 560 250 0 0 0 0 0 0 0\n\nCONE 0 0 0 90 150 60 250 0 0 0 0 0 0 0\n",
        )
    assert darcnn(*command).fails_with("0.txt:3", "left, top, right, bottom")
    for path in (root / "label_2").iterdir():
        save(path, path.read_text().replace(" 90 ", " 10 "))
    assert darcnn(*command).code == 0
    recipe = trained_network(tmp_path / "run")[1]
    assert recipe.flat_classes == recipe.classes
    assert [name.lower() for name in recipe.classes] == ["cone"]
