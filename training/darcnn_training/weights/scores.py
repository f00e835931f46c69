"""How well a set of weights does on labelled frames, each source by itself."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from darcnn_ros.datasets.class_map import alternatives
from darcnn_ros.datasets.kitti.labels import detection_labels
from darcnn_ros.errors import InputError
from darcnn_ros.evaluation.obstacles import obstacle_errors
from darcnn_ros.evaluation.plain_ap import score_boxes
from darcnn_ros.io.images import resized_map
from darcnn_ros.scene.boxes import box_iou
from darcnn_ros.scene.labels import DONT_CARE, Labels
from darcnn_ros.scene.types import Scene
from darcnn_training.data.example import MODELLED, Example
from darcnn_training.data.frames import TrainingFrame
from darcnn_training.data.source import Source
from darcnn_training.recipes.schema import Recipe

log = logging.getLogger("darcnn")
LEAST_SCORE = 0.02
LEAST_ROWS = 20
Perceive = Callable[[Example], Scene]  # With the detections from `LEAST_SCORE` up.


def _comparable(truth: Labels, found: Labels) -> tuple[Labels, Labels]:
    """Classes that the source does not tell apart count as the first. Tiny boxes do not count."""
    first = {other: name for name, *others in map(alternatives, truth.names) for other in others}
    names = np.array([alternatives(name)[0] for name in truth.names], dtype=str)
    tiny = truth.boxes[:, 3] - truth.boxes[:, 1] < LEAST_ROWS
    found = replace(found, names=np.array([first.get(n, n) for n in found.names], dtype=str))
    return replace(truth, names=np.where(tiny, DONT_CARE, names)), found


def _distance_errors(truth: Labels, scene: Scene, score: float) -> list[dict[str, float]]:
    """For each object with a measured 3D box that was found."""
    found = [
        (detection.box, box) for detection, box in scene.with_3d_boxes() if detection.score >= score
    ]
    truth = truth.select(truth.has_3d & ~truth.estimated)
    overlaps = box_iou(truth.boxes, np.reshape([box for box, _ in found], (-1, 4)))
    errors = []
    for z, row in zip(truth.centres[:, 2], overlaps, strict=True):
        if row.max(initial=0) > 0.5:
            box = found[row.argmax()][1]
            miss = abs(box.center[2] - z)
            errors.append({"distance_error": miss / z, "within_two_sigma": miss < 2 * box.z_sigma})
    return errors


def _depth_errors(example: Example, found: np.ndarray) -> dict[str, float]:
    """Against measured depth alone."""
    depth, surfaces = example.maps
    size = depth.shape[::-1]
    measured = np.where(surfaces & MODELLED, 0, depth)
    if not (example.labels is None and measured.any()):
        return {}
    found = np.nan_to_num(resized_map(found, size), posinf=0)
    return obstacle_errors(found, measured, example.camera.resized(*size))


def _score_frames(
    perceive: Perceive, recipe: Recipe, frames: Sequence[TrainingFrame]
) -> dict[str, float]:
    """Each class's AP at an IoU of 0.5, in percent; distances; and obstacles in the depth."""
    pairs = []
    errors = []
    for frame in frames:
        try:
            example = frame.load()
            scene = perceive(example)
        except InputError as error:
            log.error("darcnn: %s", error)
            continue
        if example.labels is not None:
            pairs.append(_comparable(example.labels, detection_labels(scene.detections)))
            errors += _distance_errors(example.labels, scene, recipe.score_threshold)
        if example.depth is not None and scene.depth is not None:
            errors.append(_depth_errors(example, scene.depth))
    figures = {}
    for name in recipe.classes:
        if any(name.lower() in truth.names for truth, _ in pairs):
            truths, founds = zip(*pairs, strict=True)
            figures[f"{name} AP"] = score_boxes(truths, founds, [name.lower()], 0)["mean"]["ap50"]
    for name in dict.fromkeys(name for error in errors for name in error):
        figures[name] = float(np.mean([error[name] for error in errors if name in error]))
    return figures


def score_sources(
    perceive: Perceive, recipe: Recipe, frames: Sequence[TrainingFrame], most: int
) -> dict[Source, dict[str, float]]:
    """On up to `most` frames of each."""
    scores = {}
    for source in dict.fromkeys(frame.source for frame in frames):
        own = [frame for frame in frames if frame.source == source]
        scores[source] = _score_frames(perceive, recipe, own[:: 1 + (len(own) - 1) // most])
    return scores
