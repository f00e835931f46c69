"""AP of 2D boxes for any classes, without KITTI's levels. docs/evaluation.md has the rules."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from darcnn_ros.arrays import Array
from darcnn_ros.scene.boxes import box_iou, shared_area
from darcnn_ros.scene.labels import DONT_CARE, Labels

IOUS = np.linspace(0.5, 0.95, 10)


def match_boxes(boxes: Array, labels: Array, least: Array) -> Array:
    """(D, T): the IoU of the label that each box takes at each of T least overlaps, or 0.

    The boxes come best first, and each takes the free label that it overlaps most.
    """
    hits = np.zeros((len(boxes), len(least)))
    free = np.ones((len(labels), len(least)), bool)
    for row, overlaps in enumerate(box_iou(boxes, labels) if len(labels) else ()):
        offered = overlaps[:, None] * free
        best = offered.argmax(axis=0)
        taken = offered.max(axis=0) >= least
        hits[row] = overlaps[best] * taken
        free[best[taken], taken] = False
    return hits


def average_precision(scores: Array, right: Array, ignored: Array, labels: int) -> Array:
    """(T,) areas under the precision's envelope, in percent, from (D, T) bools."""
    order = np.argsort(-scores, kind="stable")
    claims = np.cumsum(~ignored[order], axis=0).clip(min=1)
    precision = np.maximum.accumulate((np.cumsum(right[order], axis=0) / claims)[::-1])[::-1]
    return np.asarray(100 * (precision * right[order]).sum(axis=0) / labels)


def _match(truth: Labels, found: Labels, name: str) -> tuple[Array, Array, Array]:
    """The class's detections' scores, and (D, T) the IoU of each hit and which are ignored."""
    rows = np.flatnonzero(found.names == "_".join(name.split()))  # As result files spell it.
    rows = rows[np.argsort(-found.scores[rows], kind="stable")]
    boxes = found.boxes[rows]
    hits = match_boxes(boxes, truth.boxes[truth.names == name], IOUS)
    inside = shared_area(boxes[:, None], truth.boxes[truth.names == DONT_CARE]).max(1, initial=0)
    forgiven = inside[:, None] > IOUS * shared_area(boxes, boxes)[:, None]
    return found.scores[rows], hits, forgiven & (hits == 0)


def _score_class(
    truth: Sequence[Labels], found: Sequence[Labels], name: str, score_threshold: float
) -> dict[str, float]:
    count = sum(int((labels.names == name).sum()) for labels in truth)
    frames = (_match(*frame, name) for frame in zip(truth, found, strict=True))
    scores, hits, ignored = map(np.concatenate, zip(*frames, strict=True))
    ap = average_precision(scores, hits > 0, ignored, count)
    kept = hits[(scores >= score_threshold) & (hits[:, 0] > 0), 0]
    return {
        "labels": count,
        "ap50": float(ap[0]),
        "ap": float(ap.mean()),
        "recall": 100 * len(kept) / count,
        "iou": 100 * float(kept.sum()) / max(1, len(kept)),
    }


def labelled_classes(truth: Sequence[Labels]) -> list[str]:
    return sorted({str(name) for labels in truth for name in labels.names} - {DONT_CARE})


def score_boxes(
    truth: Sequence[Labels], found: Sequence[Labels], names: Sequence[str], score_threshold: float
) -> dict[str, Any]:
    """Figures in percent for each of `names`, which must have labels, and their mean."""
    classes = {name: _score_class(truth, found, name, score_threshold) for name in names}
    mean = {
        key: float(np.mean([figures[key] for figures in classes.values()]))
        for key in ("ap50", "ap", "recall", "iou")
    }
    return {"frames": len(truth), "recall_score": score_threshold, "classes": classes, "mean": mean}
