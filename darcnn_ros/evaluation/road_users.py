"""Scores our classes against BDD100K's or Cityscapes'. docs/evaluation.md has the rules."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from darcnn_ros.arrays import Array
from darcnn_ros.datasets.class_map import ClassMap
from darcnn_ros.evaluation.plain_ap import average_precision, labelled_classes, match_boxes
from darcnn_ros.scene.boxes import box_iou, shared_area
from darcnn_ros.scene.labels import DONT_CARE, Labels

PARKED_BICYCLE = "bicycle"
TO_OUR_CLASSES = ClassMap(
    {
        "person": "pedestrian",
        "motor": "motorcycle",
        "bike": PARKED_BICYCLE,
        "rider + bike": "cyclist",
        "rider + bicycle": "cyclist",
        "rider + motor": "motorcycle",
        "rider + motorcycle": "motorcycle",
        "rider": "cyclist",
        "train": "ignored",
    }
)
GROUPS = {
    "Car": ("car", "van"),
    "Pedestrian": ("pedestrian",),
    "Truck": ("truck",),
    "Bus": ("bus",),
    "Ridden": ("cyclist", "motorcycle"),
}
OUR_CLASSES = {name for group in GROUPS.values() for name in group}
SMALL, NEAR = 1 / 36, 1 / 8  # A box's height, as a share of the image's.
MATCH, TOUCH = 0.5, 0.3  # IoU


def are_road_users(truth: Sequence[Labels], found: Sequence[Labels]) -> bool:
    """Whether the results are in our classes, and the labels in those data sets' words."""
    theirs = set(TO_OUR_CLASSES.renames) | {PARKED_BICYCLE}
    labelled = set(labelled_classes(truth))
    understood = bool(labelled & theirs) and labelled <= theirs | OUR_CLASSES
    return understood and set(labelled_classes(found)) <= OUR_CLASSES


def _heights(boxes: Array) -> Array:
    return np.asarray(boxes[:, 3] - boxes[:, 1])


def _objects(found: Labels) -> Labels:
    """Best first, and each box once: an object may have a row for each class that it may be of."""
    found = found.select(np.argsort(-found.scores, kind="stable"))
    return found.select(np.sort(np.unique(found.boxes, axis=0, return_index=True)[1]))


def _unlabelled(boxes: Array, truth: Labels) -> Array:
    inside = shared_area(boxes[:, None], truth.boxes[truth.names == DONT_CARE]).max(1, initial=0)
    return np.asarray(inside > MATCH * shared_area(boxes, boxes))


def _match(truth: Labels, found: Labels, rows: int, group: str) -> tuple[Array, Array, Array, int]:
    """Each detection's score, whether it hit and whether it is dropped; and the labels' count."""
    found = _objects(found.select(np.isin(found.names, GROUPS[group])))
    members = np.isin(truth.names, GROUPS[group])
    counted = members & (_heights(truth.boxes) >= SMALL * rows)
    spare = (members & ~counted) | ((truth.names == PARKED_BICYCLE) & (group == "Ridden"))
    hits = match_boxes(found.boxes, truth.boxes[counted], np.array([MATCH]))[:, 0] > 0
    dropped = box_iou(found.boxes, truth.boxes[spare]).max(axis=1, initial=0) >= MATCH
    dropped |= (_heights(found.boxes) < SMALL * rows) | _unlabelled(found.boxes, truth)
    return found.scores, hits, dropped & ~hits, int(counted.sum())


def _near(truth: Labels, found: Labels, rows: int, score: float) -> tuple[int, int, int]:
    """Near road users, those of them that were found, and phantoms."""
    boxes = _objects(found.select(found.scores >= score)).boxes
    overlaps = box_iou(boxes, truth.boxes)
    near = ~np.isin(truth.names, (PARKED_BICYCLE, DONT_CARE)) & (
        _heights(truth.boxes) >= NEAR * rows
    )
    seen = overlaps.max(axis=0, initial=0) >= MATCH
    alone = (overlaps.max(axis=1, initial=0) < TOUCH) & ~_unlabelled(boxes, truth)
    return near.sum(), (near & seen).sum(), (alone & (_heights(boxes) >= NEAR * rows)).sum()


def score_road_users(
    truth: Sequence[Labels], found: Sequence[Labels], heights: Sequence[int], score: float
) -> dict[str, Any]:
    """Figures in percent. `truth` is in our classes, and `heights` are the images'."""
    frames = list(zip(truth, found, heights, strict=True))
    classes = {}
    for group in GROUPS:
        *columns, counts = zip(*(_match(*frame, group) for frame in frames), strict=True)
        if count := sum(counts):
            scores, hits, dropped = map(np.concatenate, columns)
            ap = average_precision(scores, hits[:, None], dropped[:, None], count)
            classes[group] = {"labels": count, "ap50": float(ap[0])}
    near, seen, phantoms = np.sum([_near(*frame, score) for frame in frames], axis=0).tolist()
    return {
        "frames": len(frames),
        "recall_score": score,
        "classes": classes,
        "near": near,
        "near_found": 100 * seen / near if near else None,
        "phantoms": 100 * phantoms / len(frames),
    }
