"""The moving average of a run's weights, which is what the run exports."""

from typing import Any, cast

import torch
from lightning import Callback, LightningModule, Trainer
from torch import Tensor

from darcnn_training.trainer.step import Training


class MovingAverage(Callback):
    """Lightning's own copies the whole module, frames and all, and counts in steps, not time."""

    def __init__(self) -> None:
        self.weights: dict[str, Tensor] = {}
        self._progress = 0.0

    def state_dict(self) -> dict[str, Any]:
        return {"weights": self.weights, "progress": self._progress}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.weights = state_dict["weights"]
        self._progress = state_dict["progress"]

    @torch.no_grad()
    def on_train_batch_end(self, trainer: Trainer, pl_module: LightningModule, *_: Any) -> None:
        training = cast(Training, pl_module)
        passed = training.progress - self._progress
        self._progress = training.progress
        if self.weights and not passed:
            return
        # Early on it spans less, or it would hold on to the starting weights.
        span = min(training.recipe.train.average, training.progress / 3)
        share = min(1, passed / span) if span else 1
        state = training.network.state_dict()
        latest = {name: value for name, value in state.items() if value.is_floating_point()}
        means = [self.weights.get(name, value).to(value.device) for name, value in latest.items()]
        means = torch._foreach_lerp(means, list(latest.values()), share)  # type: ignore[assignment]
        self.weights = dict(zip(latest, means, strict=True))
