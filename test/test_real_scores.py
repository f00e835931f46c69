"""The shipped model's scores on real validation frames. New weights must restate them."""

import json

import pytest

from samples import save


def scored(darcnn, folder, out, *arguments):
    assert darcnn("detect", folder, "--out", out, "--no-overlay", *arguments).code == 0
    return json.loads(darcnn("eval", out, "--truth", folder, "--json", "--no-plot", *arguments).out)


def test_boxes_and_distances_of_cars_and_people(darcnn, real_data, tmp_path):
    folder = real_data / "kitti/object"
    stems = (folder / "ImageSets/val500.txt").read_text().split()

    def showing(name):
        return [s for s in stems if name in (folder / f"training/label_2/{s}.txt").read_text()]

    chosen = {*stems[:20], *showing("Pedestrian")[:25], *showing("Cyclist")[:20]}
    split = ("--split", save(tmp_path / "split.txt", "\n".join(sorted(chosen))))
    classes = scored(darcnn, folder, tmp_path / "out", *split)["objects"]["classes"]
    figures = {
        name: [next(iter(its["ap"].values()))["R40"]["hard"], its["recall"], its["distance_error"]]
        for name, its in classes.items()
    }
    expected = {
        "Car": (81.3, 88.9, 4.04),
        "Pedestrian": (49.8, 72.4, 5.64),
        "Cyclist": (25.8, 44.0, 3.95),
    }
    for name, (ap, recall, distance_error) in expected.items():
        assert figures[name][:2] == pytest.approx([ap, recall], abs=3), figures
        assert figures[name][2] == pytest.approx(distance_error, abs=0.3), figures


def test_obstacles_and_the_scan(darcnn, real_data, tmp_path):
    figures = scored(darcnn, real_data / "kitti/depth/val", tmp_path)
    depth = [figures["depth"][name] for name in ("abs_rel", "obstacle_abs_rel", "unseen", "raised")]
    scan = [figures["scan"][name] for name in ("met", "missed", "blocked")]
    assert depth == pytest.approx([0.120, 0.196, 0.052, 0.014], abs=0.004)
    assert scan == pytest.approx([54.4, 21.8, 2.0], abs=1)
