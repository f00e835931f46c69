"""What a run shows and keeps as it goes: progress bar, loss curves, pictures and checkpoints."""

import csv
import time
from pathlib import Path
from typing import Any, cast

import cv2
import numpy as np
import torch
from lightning import Callback, LightningModule, Trainer
from matplotlib.figure import Figure
from rich.progress import Progress

from darcnn_ros.engine.outputs import NO_OBJECTS, SKY, Objects
from darcnn_ros.errors import InputError
from darcnn_ros.io.files import atomic
from darcnn_ros.io.images import write_image
from darcnn_ros.scene.draw import colour_depth
from darcnn_training.data.batch import Batch
from darcnn_training.losses.total import WEIGHTS, total
from darcnn_training.network.layers import evaluating
from darcnn_training.trainer.step import Training
from darcnn_training.weights.checkpoints import CHECKPOINT

LOG_STEPS = 50
SAVE_SECONDS = 180
COLUMNS = ["step", "total", *WEIGHTS]
# Those of a checkpoint that names none.
_FIRST_NAMES = [name for name in COLUMNS if name not in ("ground", "own_vehicle")]


class Monitor(Callback):
    def __init__(self, run: Path, bar: Progress) -> None:
        self.run, self.bar = run, bar
        self._task = bar.add_task("Starting", total=1)
        self._recent: list[dict[str, torch.Tensor]] = []
        self._rows: list[list[float]] = []
        self._saved = time.monotonic()

    def state_dict(self) -> dict[str, Any]:
        return {"names": COLUMNS, "rows": self._rows}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        names = state_dict.get("names", _FIRST_NAMES)
        rows = [dict(zip(names, row, strict=True)) for row in state_dict["rows"]]
        self._rows = [[row.get(name, 0) for name in COLUMNS] for row in rows]

    def on_train_batch_end(
        self,
        trainer: Trainer,
        pl_module: LightningModule,
        outputs: Any,
        batch: Batch,
        batch_idx: int,
    ) -> None:
        training = cast(Training, pl_module)
        self._recent.append(training.latest_losses)
        trainer.should_stop = training.progress >= 1
        save = training.agreed(time.monotonic() - self._saved > SAVE_SECONDS) or trainer.should_stop
        if save or len(self._recent) == LOG_STEPS:
            self._log(trainer)
        self.bar.update(self._task, completed=training.progress)
        if save:
            trainer.save_checkpoint(self.run / CHECKPOINT, weights_only=False)
            if trainer.is_global_zero:
                self._write_curves()
                self._write_samples(training, batch)
            self._saved = time.monotonic()

    def _log(self, trainer: Trainer) -> None:
        """The mean losses since the last row, over all processes."""
        table = torch.stack(
            [torch.stack([step[name] for name in WEIGHTS]) for step in self._recent]
        )
        means = dict(zip(WEIGHTS, trainer.strategy.reduce(table.mean(dim=0)), strict=True))
        self._recent, step = [], trainer.global_step
        if not (loss := total(means)).isfinite():
            raise InputError(
                f"{self.run}: training diverged by step {step}; lower train.learning_rate"
            )
        self._rows.append([step, *(round(float(value), 5) for value in (loss, *means.values()))])
        self.bar.update(self._task, description=f"Step {step}, loss {loss:.2f}")

    def _write_curves(self) -> None:
        names = COLUMNS[1:]
        with atomic(self.run / "losses.csv") as partial, partial.open("w", newline="") as file:
            csv.writer(file).writerows([COLUMNS, *self._rows])
        steps, *curves = np.array(self._rows).T
        figure = Figure(figsize=(12, 9))
        for axes, name, curve in zip(
            figure.subplots(4, 4, gridspec_kw={"hspace": 0.45}).flat, names, curves, strict=False
        ):
            axes.plot(steps, curve, ".-", markersize=2)
            axes.set_title(name)
        with atomic(self.run / "losses.png") as partial:
            figure.savefig(partial)

    @torch.no_grad()
    def _write_samples(self, training: Training, batch: Batch) -> None:
        """A row a crop: true boxes (green) and found ones (red), true depth, found depth."""
        batch = Batch(*(part[:4] for part in batch))
        with evaluating(training.network):
            outputs = training.network(*batch.inputs(training.recipe.network))
        objects, depth = (
            outputs.get(name, torch.zeros(absent)).cpu().numpy()
            for name, absent in (("objects", (4, *NO_OBJECTS.shape)), ("depth", (4, 2, 1, 1)))
        )
        rows = []
        for i, picture in enumerate(batch.images.cpu().numpy().copy()):
            found = Objects.above(objects[i], training.recipe.score_threshold).boxes
            for boxes, colour in (
                (batch.boxes[i, batch.is_object[i]], (0, 255, 0)),
                (found, (0, 0, 255)),
            ):
                for left, top, right, bottom in boxes.tolist():
                    cv2.rectangle(
                        picture, (round(left), round(top)), (round(right), round(bottom)), colour
                    )
            maps = (
                batch.log_depth[i].exp().cpu().numpy(),
                np.where(depth[i, SKY] > 0, np.inf, depth[i, 0]),
            )
            coloured = [colour_depth(values * float(batch.rays[i, 2, 0, 0])) for values in maps]
            rows.append(
                np.hstack([picture, *(cv2.resize(c, picture.shape[1::-1]) for c in coloured)])
            )
        write_image(self.run / "samples.jpg", np.vstack(rows))
