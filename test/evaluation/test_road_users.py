import json

import numpy as np
import pytest

from darcnn_ros import Camera
from darcnn_ros.datasets.class_map import ClassMap
from darcnn_ros.evaluation.obstacles import obstacle_errors
from darcnn_ros.io.images import write_depth, write_image
from darcnn_ros.scene.labels import labels_2d
from samples import save, write_cityscapes

LABELS = [
    ("car", 10, 100, 110, 200),
    ("car", 200, 100, 260, 160),
    ("car", 300, 100, 308, 108),  # Under 1/36 of the height.
    ("rider", 400, 100, 430, 160),
    ("bike", 400, 140, 430, 200),
    ("bike", 500, 140, 530, 200),  # Parked.
]
RESULTS = [
    ("Van", 10, 100, 110, 200, 0.9),
    ("Car", 10, 100, 110, 200, 0.1),  # The same object's other class.
    ("Car", 300, 100, 308, 108, 0.8),
    ("Car", 560, 10, 630, 90, 0.7),  # A phantom.
    ("Car", 200, 100, 260, 160, 0.05),
    ("Cyclist", 500, 140, 530, 200, 0.9),
    ("Motorcycle", 400, 100, 430, 200, 0.6),
]


def test_road_users_worked_by_hand(darcnn, tmp_path):
    write_image(tmp_path / "val/images/a.png", np.zeros((360, 640, 3), np.uint8))
    names = ["car", "rider", "bike"]
    content = {
        "images": [{"id": 0, "file_name": "a.png"}],
        "categories": [{"id": i, "name": name} for i, name in enumerate(names)],
        "annotations": [
            {"image_id": 0, "category_id": names.index(name), "bbox": [x, y, right - x, low - y]}
            for name, x, y, right, low in LABELS
        ],
    }
    save(tmp_path / "val/labels.json", json.dumps(content))
    line = "{} -1 -1 -10 {} {} {} {} -1 -1 -1 -1000 -1000 -1000 -10 {}\n".format
    save(tmp_path / "out/labels/a.txt", "".join(line(*row) for row in RESULTS))
    command = ("eval", tmp_path / "out", "--truth", tmp_path / "val", "--score", 0.2)
    users = json.loads(darcnn(*command, "--json").out)["road_users"]
    assert users["classes"] == {
        "Car": {"labels": 2, "ap50": pytest.approx(100 * (1 + 2 / 3) / 2)},
        "Ridden": {"labels": 1, "ap50": 100},
    }
    assert (users["near"], users["phantoms"]) == (3, 100)
    assert users["near_found"] == pytest.approx(200 / 3)
    assert "Phantoms" in darcnn(*command).out


def test_a_rider_joins_the_two_wheeler_that_it_overlaps_most():
    boxes = np.array([[0, 0, 10, 20], [8, 10, 20, 30], [0, 10, 10, 30], [50, 0, 60, 20]], float)
    entries = {"Rider+bike": "Cyclist", "rider + motor": "Motorcycle", "rider": "ignored"}
    mapped = ClassMap(entries | {"bike": "background"})(
        labels_2d(["rider", "bike", "motor", "rider"], boxes)
    )
    assert mapped.names.tolist() == ["dontcare", "motorcycle"]
    assert mapped.boxes[1].tolist() == [0, 0, 10, 30]


def test_obstacle_measures_worked_by_hand():
    camera = Camera(width=200, height=200, fx=200, fy=200, cx=100, cy=50)
    rows = np.arange(200.0)[:, None].repeat(200, axis=1)
    truth = np.where(rows > 60, 1.5 * 200 / np.maximum(rows - 50, 1), 0)
    truth[40:70, :40] = 10  # A wall, from 0.5 to 2 m over the road.
    found = truth.copy()
    found[40:70, :10], found[40:70, 10:20] = 0, 16
    found[70:, 100:] /= 2
    errors = obstacle_errors(found, truth, camera)
    assert (errors["obstacle_abs_rel"], errors["unseen"]) == pytest.approx((0.4, 0.5))
    assert errors["raised"] == pytest.approx(0.5, abs=0.03)
    assert obstacle_errors(found, 0 * truth, camera) == {}


def test_cityscapes_gives_metres_and_scores_what_has_no_depth(darcnn, tmp_path):
    root, out = write_cityscapes(tmp_path / "city"), tmp_path / "out"
    lens = {"fx": 2262.5, "fy": 2265.3, "u0": 1097.0, "v0": 513.1}
    camera = {"intrinsic": lens, "extrinsic": {"pitch": 0.04, "z": 1.22}}
    path = save(root / "camera/val/lindau/lindau_000000_000019_camera.json", json.dumps(camera))
    assert Camera.from_file(path, size=(512, 256)).fx == pytest.approx(2262.5 / 4)
    assert darcnn("detect", root, "--split", "val", "--out", out).code == 0
    (written,) = (out / "depth").iterdir()
    write_depth(written, np.repeat([5.0, 0], [240, 16])[:, None].repeat(512, axis=1))
    figures = json.loads(darcnn("eval", out, "--truth", root, "--split", "val", "--json").out)
    assert figures["no_depth"] == {
        "frames": 1,
        "sky": None,
        "own_vehicle": None,
        "other": pytest.approx(100 * 16 / 156, abs=0.2),
    }
