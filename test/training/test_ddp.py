import csv
import os
import shutil
import subprocess
import sys

import pytest
import torch

from samples import save

# The command, with each process noting its own losses and last weights. The first process sees
# only depth, and the second only boxes.
WATCHED = """import sys, torch
from darcnn_ros.cli import main
from darcnn_training.trainer.step import Training

advance, loader, seen = Training.advance, Training.train_dataloader, []

def own_frames(self):
    self.frames = [f for f in self.frames if (f.labels is not None) == bool(self.global_rank)]
    return loader(self)

def noted(self):
    advance(self)
    seen.append(self.latest_losses)
    weights = [weight.detach() for weight in self.network.parameters()]
    torch.save((seen, weights, self.progress), f"{__file__}.{self.global_rank}")

Training.train_dataloader, Training.advance = own_frames, noted
main()
"""


def train_in_two(tmp_path, script, *arguments):
    """What each process noted: its losses, its last weights and its progress."""
    path = save(tmp_path / "watched.py", script)
    command = [
        sys.executable,
        path,
        "train",
        *arguments,
        "--devices",
        "2",
        "--out",
        tmp_path / "run",
    ]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": ""}
    subprocess.run([*command, "train.batch=2"], check=True, env=environment, timeout=600)
    first, second = (torch.load(f"{path}.{rank}") for rank in (0, 1))
    torch.testing.assert_close(first[1:], second[1:], rtol=0, atol=0)
    return first, second


def test_stages_and_replaced_weights_keep_two_processes_alike(kitti, tmp_path):
    stages = "[{tasks: [objects], share: 1, frozen: [head]},"
    stages += "{tasks: [objects], share: 1}]"
    changes = ["network.input_size=[384,128]", "train.steps=4", "train.cca_samples=4"]
    script = WATCHED.replace("= own_frames,", "= loader,")
    first, second = train_in_two(
        tmp_path, script, "fusion-2daccar-1", "--data", kitti, *changes, f"train.stages={stages}"
    )
    assert len(first[0]) == 4
    assert first[0][-1]["box"] != second[0][-1]["box"]


def test_two_processes_train_one_network_and_report_together(kitti, tmp_path):
    boxes, depth = (
        shutil.copytree(kitti, tmp_path / name, ignore=shutil.ignore_patterns(left_out))
        for name, left_out in (("boxes", "velodyne"), ("depth", "label_2"))
    )
    arguments = ["--minutes", "0.001", "--data", boxes, "--data", depth, "data.crop=[256,128]"]
    first, second = train_in_two(tmp_path, WATCHED, "finetune", *arguments)
    with (tmp_path / "run/losses.csv").open() as file:
        (row,) = csv.DictReader(file)
    for name in ("depth", "box"):
        own = [torch.stack([step[name] for step in seen[0]]).mean() for seen in (first, second)]
        assert own[0] != own[1]
        assert float(row[name]) == pytest.approx(float(sum(own)) / 2, abs=1e-4)
    assert all(step["box"] == 0 for step in first[0])
