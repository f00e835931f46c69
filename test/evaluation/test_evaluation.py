import json
import tarfile

import numpy as np
import pytest

from darcnn_ros.datasets.kitti.labels import read_labels
from darcnn_ros.evaluation.evaluate import evaluate
from darcnn_ros.evaluation.overlaps import pair_up
from darcnn_ros.io.images import write_depth
from samples import SAVED_AS, save


def line(
    name="Car",
    box=(100, 100, 200, 160),
    x=0,
    y=1.6,
    z=20,
    yaw=0.3,
    alpha=0.3,
    occlusion=0,
    score="",
):
    columns = (name, 0, occlusion, alpha, *box, 1.5, 2, 4, x, y, z, yaw, score)
    return " ".join(map(str, columns)) + "\n"


def write_frames(folder, truth, found, frames=50):
    """The same frame many times: under 41 labels, not even a perfect detector scores 100."""
    for frame in range(frames):
        save(folder / f"truth/label_2/{frame:06d}.txt", truth)
        save(folder / f"results/labels/{frame:06d}.txt", found)


def car_figures(folder, truth, found):
    write_frames(folder, truth, found)
    return evaluate(folder / "results", folder / "truth", None, 0.3)["objects"]["classes"]["Car"]


def moderate(figures, measure="2d@0.7"):
    return figures["ap"][measure]["R40"]["moderate"]


@pytest.mark.parametrize("form", SAVED_AS)
def test_labels_against_themselves_are_perfect(tmp_path, form):
    figures = car_figures(tmp_path, SAVED_AS[form](line()), SAVED_AS[form](line("CAR", score=0.9)))
    assert [moderate(figures, measure) for measure in figures["ap"]] == pytest.approx([100] * 6)
    assert (figures["recall"], figures["distance_error"], figures["distance_matched"]) == (
        100,
        0,
        100,
    )


@pytest.mark.parametrize(
    ("change", "bev", "solid"),
    [
        ({}, 1, 1),
        ({"yaw": np.pi}, 1, 1),
        ({"x": 2}, 1 / 3, 1 / 3),
        ({"yaw": np.pi / 2}, 1 / 3, 1 / 3),
        ({"y": 0.85}, 1, 1 / 3),
        ({"z": 22}, 0, 0),
    ],
)
def test_overlaps_worked_by_hand(tmp_path, change, bev, solid):
    truth, found = (
        read_labels(save(tmp_path / "a.txt", line(**{"yaw": 0} | c))) for c in ({}, change)
    )
    overlaps = pair_up([truth], [found]).overlaps
    assert (overlaps["bev"][0], overlaps["3d"][0]) == pytest.approx((bev, solid), abs=1e-5)


ELSEWHERE = (400, 100, 500, 160)


@pytest.mark.parametrize(
    ("other_label", "other_box", "expected"),
    [
        ("", ELSEWHERE, 50),
        (line("Truck", ELSEWHERE), ELSEWHERE, 50),
        (line("Van", ELSEWHERE), ELSEWHERE, 100),
        (line("Car", ELSEWHERE, occlusion=2), ELSEWHERE, 100),
        (line("DontCare", (300, 50, 700, 300)), ELSEWHERE, 100),
        ("", (400, 100, 500, 124.9), 100),
        ("", (400, 100, 500, 125), 50),
        (line("Car", (400, 100, 500, 125)), (400, 100, 500, 110), 100),
    ],
)
def test_what_counts_as_a_false_alarm_or_a_miss(tmp_path, other_label, other_box, expected):
    figures = car_figures(
        tmp_path, line() + other_label, line(score=0.5) + line(box=other_box, score=0.9)
    )
    assert moderate(figures) == expected


def test_overlap_must_be_strictly_above_the_limit(tmp_path):
    assert moderate(car_figures(tmp_path, line(), line(box=(100, 100, 170, 160), score=1))) == 0


def test_heading_distance_and_recall(tmp_path):
    figures = car_figures(
        tmp_path, line(), line(alpha=0.3 + np.pi / 2, z=21, score=0.2) + line(z=40, score=0.1)
    )
    assert moderate(figures, "orientation@0.7") == pytest.approx(50)
    assert (figures["distance_error"], figures["recall"]) == (pytest.approx(5), 0)


@pytest.mark.parametrize(("truth", "found"), [("", line(score=1)), (line(), ""), ("", "")])
def test_empty_files_are_scored(tmp_path, truth, found):
    assert moderate(car_figures(tmp_path, truth, found)) == 0


def test_depth_is_clipped_cropped_and_never_rescaled(tmp_path):
    truth, found = np.zeros((2, 375, 1242), np.float32)
    truth[200, 600:605], found[200, 600:605] = (10, 10, 10, 50, 90), (11, 20, 0, 200, 1)
    truth[10, 600] = 5
    write_depth(tmp_path / "truth/depth_2/a.png", truth)
    write_depth(tmp_path / "results/depth/a.png", found)
    depth = evaluate(tmp_path / "results", tmp_path / "truth", None, 0.3)["depth"]
    assert (depth["abs_rel"], depth["delta1"]) == pytest.approx(((0.1 + 1 + 1 + 0.6) / 4, 0.25))


def test_missing_or_bad_results_are_errors_not_zeros(tmp_path, darcnn):
    write_frames(tmp_path, line(), line(score=1), frames=3)
    results, arguments = tmp_path / "results", ("--truth", tmp_path / "truth")
    assert "Car 3d@0.7" in darcnn("eval", results, *arguments).out
    assert len(list(results.glob("plots/*.png"))) == 1
    assert darcnn("eval", tmp_path, *arguments).fails_with("labels/<stem>.txt")
    assert darcnn("eval", results, "--truth", results).fails_with("label_2/<stem>.txt")
    save(results / "labels/000001.txt", "\n" + line())
    assert darcnn("eval", results, *arguments).fails_with("000001.txt:2", "score")
    (results / "labels/000001.txt").unlink()
    assert darcnn("eval", results, *arguments).fails_with("labels/000001.txt", "missing")
    split = save(tmp_path / "split.txt", "\ufeff000000\r\n\r\n000002 \r\n")
    assert (
        json.loads(
            darcnn("eval", results, *arguments, "--split", split, "--json", "--no-plot").out
        )["objects"]["frames"]
        == 2
    )


def test_the_official_evaluators_figures(real_data, tmp_path, darcnn):
    with tarfile.open(real_data / "reference/frustum_pointnets_val.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    kitti = real_data / "kitti/object"
    result = darcnn(
        "eval",
        tmp_path,
        "--truth",
        kitti,
        "--split",
        kitti / "ImageSets/val.txt",
        "--json",
        "--no-plot",
    )
    classes = json.loads(result.out)["objects"]["classes"]
    rows = [
        row.split()
        for row in (real_data / "reference/frustum_pointnets_val_ap.txt")
        .read_text()
        .splitlines()[1:]
    ]
    assert len(rows) == 9
    for title, *cells in rows:
        name, _, space = title.partition("_detection")
        measure = {"": "2d", "_ground": "bev", "_3d": "3d"}[space] + (
            "@0.7" if name == "car" else "@0.5"
        )
        ap = classes[name.capitalize()]["ap"][measure]
        assert [*ap["R11"].values(), *ap["R40"].values()] == pytest.approx(
            [float(cell) for cell in cells[1:4] + cells[5:]], abs=0.05
        )
