"""Scores the tuning frames as a run goes, each source by itself."""

import csv
import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from lightning import Callback, LightningModule, Trainer

from darcnn_ros.camera.view import View
from darcnn_ros.datasets.class_map import alternatives
from darcnn_ros.datasets.kitti.labels import detection_labels
from darcnn_ros.engine.decoding import decode_depth, decode_objects
from darcnn_ros.errors import InputError
from darcnn_ros.evaluation.obstacles import obstacle_errors
from darcnn_ros.evaluation.plain_ap import score_boxes
from darcnn_ros.io.files import atomic
from darcnn_ros.scene.boxes import box_iou
from darcnn_ros.scene.labels import DONT_CARE, Labels
from darcnn_ros.scene.types import Scene
from darcnn_training.data.depth_maps import resized
from darcnn_training.data.example import MODELLED, Example
from darcnn_training.data.frames import TrainingFrame
from darcnn_training.network.model import DepthAwareRCNN
from darcnn_training.recipes.schema import Recipe
from darcnn_training.trainer.moving_average import MovingAverage
from darcnn_training.trainer.step import Training

log = logging.getLogger("darcnn")
MOST_FRAMES = 120  # Of a source, each time.
LEAST_SCORE = 0.02
LEAST_ROWS = 20
COLUMNS = ("step", "source", "measure", "value")


@torch.no_grad()
def _perceive(network: DepthAwareRCNN, recipe: Recipe, example: Example) -> Scene:
    view = View(example.camera, tuple(recipe.network.input_size) or recipe.network.pixel_budget)
    inputs = [view.fit(example.image), view.rays]
    if recipe.network.takes_depth:
        inputs.append(view.fit_depth(resized(example.maps[0], example.camera.size)))
    device = next(network.parameters()).device
    tensors = network(*(torch.from_numpy(part)[None].to(device) for part in inputs))
    outputs = {name: tensor[0].cpu().numpy() for name, tensor in tensors.items()}
    table = outputs.get("objects")
    maps = outputs.get("depth")
    only_2d = recipe.flat_classes
    return Scene(
        ()
        if table is None
        else decode_objects(table, view, recipe.classes, score=LEAST_SCORE, only_2d=only_2d),
        None if maps is None else decode_depth(maps, view),
    )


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
    found = np.nan_to_num(resized(found, size), posinf=0)
    return obstacle_errors(found, measured, example.camera.resized(*size))


def score_frames(
    network: DepthAwareRCNN, recipe: Recipe, frames: Sequence[TrainingFrame]
) -> dict[str, float]:
    """Each class's AP at an IoU of 0.5, in percent; distances; and obstacles in the depth."""
    pairs = []
    errors = []
    for frame in frames[:: 1 + (len(frames) - 1) // MOST_FRAMES]:
        try:
            example = frame.load()
        except InputError as error:
            log.error("darcnn: %s", error)
            continue
        scene = _perceive(network, recipe, example)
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


class Scoring(Callback):
    """Writes `tuning.csv`. What it scores is what an export would hold."""

    def __init__(self, run: Path, average: MovingAverage) -> None:
        self.frames: Sequence[TrainingFrame] = []
        self._run = run
        self._average = average
        self._done = 0
        self._rows: list[list[Any]] = []

    def state_dict(self) -> dict[str, Any]:
        return {"done": self._done, "rows": self._rows}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._done = state_dict["done"]
        self._rows = state_dict["rows"]

    def on_train_batch_end(self, trainer: Trainer, pl_module: LightningModule, *_: Any) -> None:
        training = cast(Training, pl_module)
        due = int(min(training.progress, 1) * training.recipe.train.scorings)
        if due == self._done or not (self.frames and trainer.is_global_zero):
            return
        self._done = due
        network = DepthAwareRCNN(training.recipe).to(training.device).eval()
        network.load_state_dict(training.network.state_dict() | self._average.weights)
        for source in dict.fromkeys(frame.source for frame in self.frames):
            frames = [frame for frame in self.frames if frame.source == source]
            figures = score_frames(network, training.recipe, frames)
            log.info("%s: %s", source, ", ".join(f"{k} {v:.3g}" for k, v in figures.items()))
            self._rows += [
                [trainer.global_step, str(source), k, round(v, 4)] for k, v in figures.items()
            ]
        with atomic(self._run / "tuning.csv") as partial, partial.open("w", newline="") as file:
            csv.writer(file).writerows([COLUMNS, *self._rows])
