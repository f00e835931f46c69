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
from darcnn_training.module import Training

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


def test_two_processes_train_one_network_and_report_together(kitti, tmp_path):
    boxes, depth = (
        shutil.copytree(kitti, tmp_path / name, ignore=shutil.ignore_patterns(left_out))
        for name, left_out in (("boxes", "velodyne"), ("depth", "label_2"))
    )
    script = save(tmp_path / "watched.py", WATCHED)
    command = [sys.executable, script, "train", "finetune", "--devices", "2", "--minutes", "0.001"]
    command += ["--data", boxes, "--data", depth, "--out", tmp_path / "run"]
    command += ["data.crop=[256,128]", "train.batch=2"]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": ""}
    subprocess.run(command, check=True, env=environment, timeout=600)

    first, second = (torch.load(f"{script}.{rank}") for rank in (0, 1))
    torch.testing.assert_close(first[1:], second[1:], rtol=0, atol=0)
    with (tmp_path / "run/losses.csv").open() as file:
        (row,) = csv.DictReader(file)
    for name in ("depth", "box"):
        own = [torch.stack([step[name] for step in seen[0]]).mean() for seen in (first, second)]
        assert own[0] != own[1]
        assert float(row[name]) == pytest.approx(float(sum(own)) / 2, abs=1e-4)
    assert all(step["box"] == 0 for step in first[0])
