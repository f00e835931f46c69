"""The losses' values, on cases small enough to work by hand."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch

from darcnn_ros import Camera
from darcnn_ros.datasets.kitti.labels import table_labels
from darcnn_training.data.batch import make_batch
from darcnn_training.data.example import GROUND, MODELLED, OWN_VEHICLE, RAISED, Example
from darcnn_training.losses.depth import depth_losses
from darcnn_training.losses.detection import ignoring_unlabelled, roi_losses
from darcnn_training.network.roi_head import RoIOutputs, encode_heading

CAMERA = Camera(width=128, height=128, fx=100, fy=100, cx=64, cy=64)
CLASSES = ["Car", "Van", "Bus"]
BOX = [44.0, 54, 84, 74]
ROIS = torch.tensor([[BOX, [0, 0, 20, 20], [0, 100, 20, 120], [100, 0, 120, 20]]])
CHANCES = torch.tensor([[0.4, 0.3, 0.1, 0.2], *[[0.1, 0.1, 0.6, 0.2]] * 3])


def batch_of(name="car", estimated=False, unlabelled=(), depth=0.0, surface=0):
    """One object 10 m straight ahead and 2 m tall, which faces right."""
    labels = table_labels([name], [[0, 0, 0, *BOX, 2, 1, 4, 0, 1, 10, 0, 1]])
    labels = replace(labels, estimated=np.array([estimated]))
    maps = np.full((32, 32), depth, np.float32), np.full((32, 32), surface, np.uint8)
    image = np.zeros((128, 128, 3), np.uint8)
    return make_batch([Example(image, CAMERA, labels, *maps, frozenset(unlabelled))], CLASSES, [])


def outputs(**changes):
    """Exact for that object, but for its class and for `changes`."""
    rows = {
        "deltas": [0] * 4,
        "quality": [0],
        "centre_offsets": [0, 0],
        "log_sizes": np.log([4, 1, 2]),
        "headings": encode_heading(torch.tensor(0.0)).tolist(),
        "cue_distances": [math.log(0.1)],
        "cue_log_spreads": [-2],
        "distance": [math.log(0.1)],
        "log_spread": [-2],
    }
    tensors = {k: torch.tensor(v).float().expand(1, 4, -1) for k, v in (rows | changes).items()}
    return RoIOutputs(class_logits=CHANCES.log()[None], boxes=ROIS, **tensors)


def losses(found, batch):
    return {k: float(v) for k, v in roi_losses(found, ROIS, batch, [0.5] * 3).items()}


def test_each_roi_loss_has_its_value():
    facing = 0.3 * math.log(1 + math.exp(-3))
    assert losses(outputs(), batch_of()) == pytest.approx(
        {
            "class": -(math.log(0.4) + 3 * math.log(0.2)) / 4,
            "box": 0,
            "quality": math.log(2),
            "centre": 0,
            "size": 0,
            "heading": facing,
            "distance": -2,
        },
        abs=1e-4,
    )
    wrong = outputs(
        deltas=[0.4, 0, 0, 0],
        centre_offsets=[0.2, 0],
        log_sizes=np.log([4, 1, 2]) + 0.1,
        headings=[0, 1, 0, -1],
        distance=[math.log(0.1) + 0.2],
    )
    expected = {"box": 0.1, "centre": 0.1, "size": 0.1, "heading": 0.5 + 0.9 + facing}
    expected["distance"] = -2 + 0.1 * math.exp(2)
    assert {k: losses(wrong, batch_of())[k] for k in expected} == pytest.approx(expected, abs=1e-4)
    modelled = losses(wrong, batch_of(estimated=True))
    assert (modelled["centre"], modelled["heading"]) == (0, 0)
    assert modelled["size"] == pytest.approx(0.05)


def test_either_class_is_right_and_an_unlabelled_one_is_no_background():
    batch = batch_of("car or van", unlabelled=["bus"])
    expected = -(math.log(0.4 + 0.3) + 3 * math.log(0.6 + 0.2)) / 4
    assert losses(outputs(), batch)["class"] == pytest.approx(expected)
    spared = ignoring_unlabelled(outputs(), batch)
    assert sorted(spared.boxes[spared.is_ignored].tolist()) == sorted(ROIS[0, 1:].tolist())
    assert not ignoring_unlabelled(outputs(), batch_of()).is_ignored.any()


def depth_loss(error, surface, logit=-20.0):
    found = torch.full((1, 1, 32, 32), math.log(1 / 100) + error)
    batch = batch_of(depth=1, surface=surface)
    return depth_losses(found, torch.full((1, 3, 32, 32), logit), batch, "obstacles")


def test_seeing_through_an_obstacle_costs_most_and_model_labels_least():
    assert depth_loss(0.5, GROUND)["depth"] == pytest.approx(0.5)
    assert depth_loss(-0.5, RAISED)["depth"] == pytest.approx(0.5)
    assert depth_loss(0.5, RAISED)["depth"] == pytest.approx(0.85)
    assert depth_loss(0.5, GROUND | MODELLED)["depth"] == pytest.approx(0.25)
    assert depth_loss(0.5, OWN_VEHICLE)["depth"] == 0
    unsure = depth_loss(0, OWN_VEHICLE, logit=0.0)
    assert [float(unsure[name]) / math.log(2) for name in ("sky", "ground", "own_vehicle")] == (
        pytest.approx([2, 1, 1])
    )
