"""Nothing that was made is lost, and nothing unfinished passes for finished."""

import os
import resource
import shutil
import signal
import subprocess
import sys

import cv2
import numpy as np
import pytest

from darcnn_ros import InputError, Perceiver
from darcnn_ros.io.files import UNFINISHED, unfinished_folder
from darcnn_ros.io.images import read_image, write_image
from samples import save


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_a_stopped_run_keeps_its_results_and_says_that_it_is_unfinished(
    darcnn, drive, truth, tmp_path, monkeypatch, ending
):
    observe, calls = Perceiver.observe, []

    def stopping(*arguments, **options):
        calls.append(None)
        if len(calls) == 3:
            os.kill(os.getpid(), ending)
        return observe(*arguments, **options)

    monkeypatch.setattr(Perceiver, "observe", stopping)
    assert darcnn("detect", drive, "--out", tmp_path).fails_with("stopped before the end")
    assert cv2.VideoCapture(str(tmp_path / "overlay.mp4")).get(cv2.CAP_PROP_FRAME_COUNT) >= 3
    assert next(tmp_path.glob("tracks/*.txt")).read_text()
    assert (tmp_path / UNFINISHED).is_file()
    assert not list(tmp_path.rglob("*partial*"))
    assert "has not finished" in darcnn("eval", tmp_path, "--truth", truth).err


def test_two_runs_cannot_share_a_folder(tmp_path):
    with unfinished_folder(tmp_path), pytest.raises(InputError), unfinished_folder(tmp_path):
        pass


def test_one_image_that_the_mask_does_not_fit_costs_only_itself(darcnn, drive, tmp_path):
    street = read_image(drive / "image_02/data/0000000000.png")
    for name, image in (("a", street), ("b", street[:, :600]), ("c", street)):
        write_image(tmp_path / f"in/{name}.png", image)
    write_image(tmp_path / "mask.png", np.full(street.shape, 255, np.uint8))
    arguments = ("--mask", tmp_path / "mask.png", "--out", tmp_path / "out")
    assert darcnn("detect", tmp_path / "in", *arguments).fails_with("b.png", "mask.png")
    assert sorted(path.stem for path in tmp_path.glob("out/labels/*")) == ["a", "c"]


@pytest.mark.parametrize("command", ["bag", "detect"])
def test_a_full_disk_gets_one_line(drive, tmp_path, command):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    result = subprocess.run(
        [sys.executable, "-B", "-m", "darcnn_ros", command, drive, "--out", tmp_path / "out"],
        preexec_fn=limit,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 1
    assert result.stderr.splitlines()[-1].startswith("darcnn: ")
    assert not {"Traceback", "damaged"} & set(result.stderr.split())
    assert not list(tmp_path.rglob("*partial*"))


def test_bag_names_a_missing_calibration_and_stamps_past_2038(darcnn, drive, tmp_path):
    result = darcnn("bag", shutil.copytree(drive, tmp_path / "alone"), "--out", tmp_path / "a")
    assert "no CameraInfo" in result.err
    late = shutil.copytree(drive.parent, tmp_path / "day") / drive.name
    times = late / "image_02/timestamps.txt"
    save(times, times.read_text().replace("2000-", "2040-"))
    assert darcnn("bag", late, "--out", tmp_path / "b").fails_with("2038")
    assert not (tmp_path / "b").exists()


def test_a_quoted_home_is_expanded(darcnn, drive, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    assert darcnn("detect", drive / "image_02/data/0000000000.png", "--out=~/out").code == 0
    assert (tmp_path / "out/labels").is_dir()
