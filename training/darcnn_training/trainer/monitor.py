"""A run's progress bar, loss log and checkpoints.

Lightning's own callbacks count in steps and epochs, where a run here may be set in minutes; and its
logger starts a new file on resuming.
"""

import csv
import signal
import time
from pathlib import Path
from typing import Any, cast

import torch
from lightning import Callback, LightningModule, Trainer
from rich.progress import Progress

from darcnn_ros.errors import InputError
from darcnn_ros.io.files import atomic
from darcnn_training.data.batch import Batch
from darcnn_training.losses.total import WEIGHTS, total
from darcnn_training.trainer.previews import draw_curves, draw_samples
from darcnn_training.trainer.step import Training
from darcnn_training.weights.checkpoints import CHECKPOINT

LOG_STEPS = 50
SAVE_SECONDS = 180
COLUMNS = ["step", "total", *WEIGHTS]
# Those of a checkpoint that names none.
_FIRST_NAMES = [name for name in COLUMNS if name not in ("ground", "own_vehicle")]


class Monitor(Callback):
    def __init__(self, run: Path, bar: Progress) -> None:
        self.run = run
        self.bar = bar
        self._task = bar.add_task("Starting", total=1)
        self._recent: list[dict[str, torch.Tensor]] = []
        self._rows: list[list[float]] = []
        self._saved = time.monotonic()
        self._asked_to_stop = False

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        """Lightning's handlers stop without saving. It restores the earlier ones at the end."""
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self._ask_to_stop)

    def _ask_to_stop(self, *_: object) -> None:
        self._asked_to_stop = True
        signal.signal(signal.SIGINT, signal.default_int_handler)  # A second Ctrl-C does not wait.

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
        trainer.should_stop = bool(training.agreed(self._asked_to_stop)) or training.progress >= 1
        save = training.agreed(time.monotonic() - self._saved > SAVE_SECONDS) or trainer.should_stop
        if save or len(self._recent) == LOG_STEPS:
            self._log(trainer)
        self.bar.update(self._task, completed=training.progress)
        if save:
            trainer.save_checkpoint(self.run / CHECKPOINT, weights_only=False)
            if trainer.is_global_zero:
                self._write_losses()
                draw_curves(self.run / "losses.png", COLUMNS[1:], self._rows)
                draw_samples(self.run / "samples.jpg", training, batch)
            self._saved = time.monotonic()

    def _log(self, trainer: Trainer) -> None:
        """The mean losses since the last row, over all processes."""
        table = torch.stack(
            [torch.stack([step[name] for name in WEIGHTS]) for step in self._recent]
        )
        means = dict(zip(WEIGHTS, trainer.strategy.reduce(table.mean(dim=0)), strict=True))
        self._recent = []
        step = trainer.global_step
        if not (loss := total(means)).isfinite():
            raise InputError(
                f"{self.run}: training diverged by step {step}; lower train.learning_rate"
            )
        self._rows.append([step, *(round(float(value), 5) for value in (loss, *means.values()))])
        self.bar.update(self._task, description=f"Step {step}, loss {loss:.2f}")

    def _write_losses(self) -> None:
        with atomic(self.run / "losses.csv") as partial, partial.open("w", newline="") as file:
            csv.writer(file).writerows([COLUMNS, *self._rows])
