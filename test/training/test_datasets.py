import json
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest

from darcnn_ros.datasets import find_dataset
from darcnn_ros.datasets.kitti.labels import table_labels
from darcnn_ros.errors import InputError
from darcnn_ros.evaluation.plain_ap import score_boxes
from darcnn_ros.io.images import write_image
from darcnn_ros.sources import open_source
from darcnn_ros.synthetic.drive import CAMERA
from darcnn_training.data.folders import read_frames
from samples import SAVED_AS, save, write_cityscapes

MOT = """frame tid label truncated occluded alpha l t r b w3d h3d l3d x3d y3d z3d ry rx rz truncr \
occupr orig_label moving model color
0 0 Car 1 1 -1.7 700 170 900 300 1.8 1.5 4.4 3 1.6 12 -1.5 0 0 0.08 0.8 Car 0 Sedan4Door Black
0 1 DontCare 0 2 1.6 540 190 560 210 1.6 1.4 4 -5 2 60 1.5 0 0 0 0.2 Van 0 Van Red
"""


@pytest.mark.parametrize("form", SAVED_AS)
def test_cityscapes_boxes_are_of_what_shows(tmp_path, form):
    (frame,) = read_frames([write_cityscapes(tmp_path, SAVED_AS[form])])
    assert frame.files.stem == "aachen_000000_000019"
    assert frame.labels.names.tolist() == ["car", "person", "dontcare", "dontcare"]
    assert (frame.labels.boxes[:2] + 0.5).tolist() == [[100, 110, 280, 200], [480, 90, 512, 210]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [("{\n\n,", ":3: not JSON"), ("[]", "not Cityscapes"), ('{"imgWidth": 64}', "imgHeight")],
)
def test_bad_polygons_are_named(tmp_path, text, cause):
    path = save(next(write_cityscapes(tmp_path).glob("gtFine/train/*/*")), text)
    with pytest.raises(InputError, match=f"{path}.*{cause}"):
        read_frames([tmp_path])


def test_cityscapes_is_detected_and_scored_by_split(darcnn, tmp_path):
    root, out = write_cityscapes(tmp_path / "city"), tmp_path / "out"
    assert darcnn("detect", root, "--split", "vla", "--out", out).fails_with("test, train, val")
    assert darcnn("detect", root, "--split", "val", "--out", out).code == 0
    (path,) = (out / "labels").iterdir()
    assert path.name == "lindau_000000_000019.txt"
    line = "{} -1 -1 -10 {} -1 -1 -1 -1000 -1000 -1000 -10 {}\n".format
    save(path, line("person", "360 105 380 150", 0.9) + line("Car", "99.5 109.5 279.5 179.5", 0.8))
    command = ("eval", out, "--truth", root, "--split", "val")
    boxes = json.loads(darcnn(*command, "--json").out)["boxes"]
    assert boxes["classes"]["car"] == pytest.approx(
        {"labels": 1, "ap50": 100, "ap": 60, "recall": 100, "iou": 700 / 9}
    )
    assert boxes["mean"]["ap50"] == 50
    assert "person" not in darcnn(*command, "--class", "Car").out
    assert darcnn(*command, "--class", "tram").fails_with("tram")


def test_plain_ap_is_the_area_under_the_precision_envelope():
    def labels(*rows):
        table = [[0, 0, 0, x, 0, x + 10, 10, *[-1] * 7, score] for _, x, score in rows]
        return table_labels([name for name, _, _ in rows], table)

    truth = labels(("a", 0, 0), ("a", 20, 0), ("a", 40, 0), ("DontCare", 60, 0))
    # A hit, a forgiven one, a repeat, another class's, and a hit.
    found = labels(("a", 0, 0.9), ("a", 61, 0.8), ("a", 0, 0.7), ("b", 40, 0.6), ("a", 20, 0.5))
    figures = score_boxes([truth, labels()], [found, labels()], ["a"], 0.6)["mean"]
    assert (figures["ap50"], figures["recall"]) == pytest.approx((100 * (1 + 2 / 3) / 3, 100 / 3))


@pytest.fixture
def depth_benchmark(drive, truth, tmp_path):
    root = tmp_path / "depth"
    shutil.copytree(drive.parent, root / "raw" / drive.parent.name)
    annotated = root / "train" / drive.name / "proj_depth/groundtruth/image_02"
    shutil.copytree(truth / "depth_2", annotated, ignore=shutil.ignore_patterns("*0.png"))
    return root


def test_the_depth_benchmark_finds_its_raw_images(darcnn, depth_benchmark, drive, tmp_path):
    frames = read_frames([depth_benchmark])
    assert [frame.files.stem for frame in frames] == [f"{drive.name}_{n:010d}" for n in (1, 2, 3)]
    assert frames[0].load().camera == CAMERA
    assert (frames[0].load().depth > 0).mean() > 0.5  # Not the scan's.
    shutil.rmtree(depth_benchmark / "raw")
    result = darcnn("densify", depth_benchmark, "--out", tmp_path / "out")
    assert result.fails_with(depth_benchmark, "no images", "2000_01_01")


@pytest.mark.parametrize(("listed", "with_depth"), [("000000", 3), ("000001", 0)])
def test_depth_frames_of_validation_drives_are_left_out(
    depth_benchmark, drive, tmp_path, listed, with_depth
):
    root = tmp_path / "object"
    for stem in ("000000", "000001"):
        write_image(root / f"image_2/{stem}.png", np.zeros((64, 64, 3), "u1"))
        save(root / f"label_2/{stem}.txt", "")
    save(root / "mapping/train_rand.txt", "1,2")
    save(root / "mapping/train_mapping.txt", f"day {drive.name} 0\nday another_sync 0\n")
    frames = read_frames([root, depth_benchmark], str(save(tmp_path / "mine.txt", listed)))
    assert [frame.files.stem for frame in frames if frame.labels] == [listed]
    assert sum(frame.has_depth for frame in frames) == with_depth


def test_the_depth_benchmarks_selections_are_scored(darcnn, drive, truth, tmp_path):
    root, name = (
        tmp_path / "val_selection_cropped",
        "2000_01_01_drive_0001_sync_{}_0000000000_image_02",
    )
    for source, target in (
        (drive / "image_02/data", f"image/{name.format('image')}.png"),
        (truth / "depth_2", f"groundtruth_depth/{name.format('groundtruth_depth')}.png"),
    ):
        write_image(root / target, cv2.imread(str(source / f"{0:010d}.png"), -1)[23:, 13:1229])
    save(root / f"intrinsics/{name.format('image')}.txt", "720.0 0.0 602.0 0.0 720.0 152.0 0 0 1 ")
    assert next(open_source(root).frames).camera == CAMERA.cropped(13, 23, 1216, 352)
    assert darcnn("detect", root, "--out", tmp_path / "out").code == 0
    assert (
        json.loads(darcnn("eval", tmp_path / "out", "--truth", root, "--json").out)["depth"][
            "abs_rel"
        ]
        < 0.3
    )
    with pytest.raises(InputError, match="only val frames"):
        read_frames([root])


@pytest.mark.parametrize("form", SAVED_AS)
def test_virtual_kitti(tmp_path, form):
    for number in ("00000", "00001"):
        name = f"0001/15-deg-left/{number}.png"
        write_image(tmp_path / "vkitti_1.3.1_rgb" / name, np.zeros((375, 1242, 3), "u1"))
        write_image(tmp_path / "vkitti_1.3.1_depthgt" / name, np.full((375, 1242), 1250, "u2"))
    tracks = save(tmp_path / "vkitti_1.3.1_motgt/0001_15-deg-left.txt", SAVED_AS[form](MOT))
    listed = save(tmp_path / "both.txt", "0001_15-deg-left_00000\n0001_15-deg-left_00001\n")
    first, second = (frame.load() for frame in read_frames([tmp_path], str(listed)))
    assert (first.camera.fx, first.camera.cx, first.depth[0, 0]) == (725, 620.5, 12.5)
    assert (first.labels.names.tolist(), second.labels.names.size) == (["car", "dontcare"], 0)
    assert first.labels.sizes[0].tolist() == [4.4, 1.8, 1.5]
    assert first.labels.centres[0] == pytest.approx([3, 1.6 - 0.75, 12])
    assert (first.labels.truncation[0], first.labels.yaw[0]) == (0.08, -1.5)
    save(tracks, MOT.replace("700", "x"))
    with pytest.raises(InputError, match=f"{tracks}:2"):
        find_dataset(tmp_path).choose(Path(listed))[0].read_labels()
