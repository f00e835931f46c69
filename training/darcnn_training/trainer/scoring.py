"""Scores the tuning frames as a run goes, each source by itself."""

import csv
import functools
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

import torch
from lightning import Callback, LightningModule, Trainer

from darcnn_ros.camera.view import View
from darcnn_ros.engine.decoding import decode_depth, decode_objects
from darcnn_ros.io.files import atomic
from darcnn_ros.io.images import resized_map
from darcnn_ros.scene.types import Scene
from darcnn_training.data.example import Example
from darcnn_training.data.frames import TrainingFrame
from darcnn_training.network.model import DepthAwareRCNN
from darcnn_training.recipes.schema import Recipe
from darcnn_training.trainer.moving_average import MovingAverage
from darcnn_training.trainer.step import Training
from darcnn_training.weights.scores import LEAST_SCORE, score_sources

log = logging.getLogger("darcnn")
MOST_FRAMES = 120  # Of a source, each time.
COLUMNS = ("step", "source", "measure", "value")


@torch.no_grad()
def _perceive(network: DepthAwareRCNN, recipe: Recipe, example: Example) -> Scene:
    view = View(example.camera, tuple(recipe.network.input_size) or recipe.network.pixel_budget)
    inputs = [view.fit(example.image), view.rays]
    if recipe.network.takes_depth:
        inputs.append(view.fit_depth(resized_map(example.maps[0], example.camera.size)))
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
        perceive = functools.partial(_perceive, network, training.recipe)
        scores = score_sources(perceive, training.recipe, self.frames, MOST_FRAMES)
        for source, figures in scores.items():
            log.info("%s: %s", source, ", ".join(f"{k} {v:.3g}" for k, v in figures.items()))
            self._rows += [
                [trainer.global_step, str(source), k, round(v, 4)] for k, v in figures.items()
            ]
        with atomic(self._run / "tuning.csv") as partial, partial.open("w", newline="") as file:
            csv.writer(file).writerows([COLUMNS, *self._rows])
