"""Several data sets in one run."""

import csv
import json
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from darcnn_ros import InputError
from darcnn_training.data.batch import make_batch
from darcnn_training.data.folders import suited_frames
from darcnn_training.data.pools import Pools
from darcnn_training.data.stream import BatchStream
from darcnn_training.data.tuning import tuning_frames
from darcnn_training.recipes.load import load_recipe
from darcnn_training.trainer.finetune import fit_to_data, tell_unlabelled
from darcnn_training.trainer.freezing import for_device
from darcnn_training.weights.checkpoints import CHECKPOINT, read_checkpoint
from darcnn_training.weights.load import trained_network
from samples import save, write_cityscapes

RECIPE = load_recipe("realtime", ["train.batch=2"])
BOXES = [
    ("car", [100, 180, 120, 90]),
    ("rider", [600, 150, 40, 80]),
    ("bike", [595, 190, 50, 70]),
    ("bike", [800, 190, 50, 70]),
    ("bus", [900, 100, 150, 150]),
    ("person", [400, 170, 20, 60]),
]


@pytest.fixture
def dashcam(kitti, tmp_path):
    """Thirty uncalibrated frames, labelled in BDD100K's words."""
    names = sorted({name for name, _ in BOXES})
    content = {"categories": [{"id": i, "name": name} for i, name in enumerate(names)]}
    content["images"] = [{"id": i, "file_name": f"{i:02}.png"} for i in range(30)]
    content["annotations"] = [
        {"image_id": i, "category_id": names.index(name), "bbox": box}
        for i in range(30)
        for name, box in BOXES
    ]
    root = save(tmp_path / "dashcam/labels.json", json.dumps(content)).parent
    for image in content["images"]:
        shutil.copy(kitti / "training/image_2/0000000000.png", root / image["file_name"])
    return Path(f"bdd={root}")


def test_a_source_is_put_into_the_recipes_classes(dashcam):
    labels = suited_frames([dashcam], RECIPE)[0].labels
    assert labels.names.tolist() == ["car or van", "bus", "pedestrian", "cyclist"]
    assert (labels.boxes[3] + 0.5).tolist() == [595, 150, 645, 260]


def test_a_batch_says_what_each_box_may_be_and_what_has_no_labels(kitti, dashcam, caplog):
    frames = suited_frames([kitti, dashcam], RECIPE)
    tell_unlabelled(RECIPE, frames)
    assert (frames[0].unlabelled, frames[-1].unlabelled) == (
        {"van", "bus", "pedestrian", "cyclist"},
        set(),
    )
    whole = load_recipe("realtime", ["data.augment=false", "data.crop=[1248,384]"])
    crop = BatchStream(frames[-1:], whole, [0])._crop(np.random.default_rng(0))
    batch = make_batch([crop], RECIPE.classes, [])
    assert batch.possible[0, :2].int().tolist() == [[1, 1, 0, 0, 0, 0, 0], [0, 0, 0, 1, 0, 0, 0]]
    assert batch.estimated[0, 1]
    assert batch.boxes_3d[0, 1, 3].exp() == pytest.approx(11.5)
    assert fit_to_data(RECIPE, frames).flat_classes == ["Truck", "Motorcycle"]


def test_cityscapes_needs_no_name_and_its_people_are_pedestrians(kitti, tmp_path):
    frames = suited_frames([kitti, write_cityscapes(tmp_path / "city")], RECIPE)
    assert frames[-1].labels.names.tolist()[:2] == ["car or van", "pedestrian"]


def test_sources_get_their_shares_whatever_their_sizes(kitti, dashcam):
    recipe = load_recipe("realtime", ["data.sources.bdd.share=0.2"])
    pools, rng = Pools(suited_frames([kitti, dashcam], recipe), recipe), np.random.default_rng(0)
    drawn = Counter(pools.choose(["objects"], rng)[0].source.name for _ in range(2000))
    assert drawn["bdd"] == pytest.approx(400, abs=60)
    greedy = load_recipe("realtime", ["data.sources.bdd.share=1"])
    with pytest.raises(InputError, match="leave it no crops"):
        Pools(suited_frames([kitti, dashcam], greedy), greedy)
    with pytest.raises(InputError, match=r"bbd=.*no source of that name.*bdd"):
        suited_frames([Path(f"bbd={kitti}")], recipe)


def test_every_source_gives_tuning_frames(dashcam):
    frames = suited_frames([dashcam], RECIPE)
    assert [frame.files.stem for frame in tuning_frames(frames, RECIPE.data)] == ["27", "28", "29"]


def test_a_gpu_takes_no_shortcuts():
    assert for_device(RECIPE, "cpu") == RECIPE
    thawed = for_device(RECIPE, "cuda").train
    assert (thawed.frozen_stride, thawed.frozen_depthwise) == (0, False)


def test_a_run_scores_its_tuning_frames_and_exports_its_average(darcnn, kitti, dashcam, tmp_path):
    run = tmp_path / "run"
    changes = ["data.crop=[256,128]", "train.batch=2", "train.steps=8", "train.compile=false"]
    changes += ["train.start_from=realtime", "train.average=0.5", "train.scorings=2"]
    command = ["train", "realtime", "--data", kitti, "--data", dashcam, "--out", run, *changes]
    result = darcnn(*command)
    assert "bdd 45%" in result.err
    assert (run / "tuning-bdd.txt").read_text().split() == ["27", "28", "29"]
    with (run / "tuning.csv").open() as file:
        rows = [(row["step"], row["source"], row["measure"]) for row in csv.DictReader(file)]
    assert {("4", "bdd", "Bus AP"), ("8", "bdd", "Car AP")} <= set(rows)
    checkpoint, name = read_checkpoint(run / CHECKPOINT), "head.embed.0.weight"
    exported = trained_network(run).network.state_dict()[name]
    assert exported.equal(checkpoint["callbacks"]["MovingAverage"]["weights"][name])
    assert not exported.equal(checkpoint["state_dict"][f"network.{name}"])
    assert "complete" in darcnn(*command).err
