"""One training step, and its optimiser."""

import functools
from collections.abc import Sequence
from dataclasses import asdict
from time import monotonic
from typing import Any, cast

import torch
from lightning import Callback, LightningModule, Trainer
from timm.optim import create_optimizer_v2  # type: ignore[attr-defined]
from torch import Tensor
from torch.utils.data import DataLoader

from darcnn_training.data.batch import Batch
from darcnn_training.data.frames import TrainingFrame
from darcnn_training.data.loading import loader
from darcnn_training.data.stream import BatchStream
from darcnn_training.losses import detection
from darcnn_training.losses.depth import depth_losses
from darcnn_training.losses.total import WEIGHTS, total
from darcnn_training.network.hardware import autocast, float32_on_cpu, suit_muon
from darcnn_training.network.model import DepthAwareRCNN
from darcnn_training.network.trunk import Maps
from darcnn_training.recipes.schema import Recipe, Stage
from darcnn_training.trainer.freezing import depthwise_layers, fix_statistics, thaw_all_but
from darcnn_training.trainer.retention import StartingNetwork
from darcnn_training.trainer.schedule import phase, stages
from darcnn_training.weights.history import History

MEETING_STEPS = 10
SGD_LAST_RATE = 0.05  # The last layers give logarithms, in which a full step overshoots.
END_EPOCH = -1  # Lightning's word for it.


class Training(LightningModule):
    def __init__(
        self,
        network: DepthAwareRCNN,
        recipe: Recipe,
        frames: Sequence[TrainingFrame],
        minutes: float | None,
        history: History,
        retained: StartingNetwork | None = None,
    ) -> None:
        super().__init__()
        self.network = network
        self.recipe = recipe
        self.frames = frames
        self.minutes = minutes
        network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.retained = retained
        self.history = history  # Of the weights that it started from.
        self.crops: int | None = 0  # Seen in this run. An old checkpoint did not count them.
        thaw_all_but(network, recipe.train)  # The optimiser and DDP take all that a stage may move.
        for layer in depthwise_layers(network):
            if layer.stride != (1, 1):
                layer.forward = float32_on_cpu(layer.forward)  # type: ignore[method-assign, assignment]
        compiled = functools.partial(torch.compile, dynamic=False, disable=not recipe.train.compile)
        self.run_trunk = compiled(network.trunk.forward)
        # Apart from the trunk, which is compiled again when its BatchNorm statistics are fixed.
        self.run_losses = compiled(self._losses)
        self._stream: BatchStream | None = None
        self._stage = stages(recipe)[0]  # That the loader serves.
        self._frozen_for: Stage | None = None
        self.progress = 0.0  # Of the schedule, 0 to 1.
        self._share_of_time = 0.0  # By this process's own clock.
        self._last_step_ended: float | None = None

    def on_fit_start(self) -> None:
        suit_muon(self.device)
        if self.retained:
            self.retained.network.to(self.device)

    def train_dataloader(self) -> DataLoader[Batch]:
        """Each stage is one of Lightning's epochs, with a loader of its own."""
        self._stage = phase(self.recipe, self.progress).stage
        seed = (self.recipe.train.seed, self.global_rank, round(self.progress * 1e9))
        stream = self._stream = self._stream or BatchStream(self.frames, self.recipe, seed)
        stream.seed = seed
        stream.tasks = self._stage.tasks
        return loader(stream, self.recipe.data.workers, pin_memory=self.device.type == "cuda")

    def configure_optimizers(self) -> torch.optim.Optimizer:
        train = self.recipe.train
        groups: dict[tuple[bool, bool, bool], list[Tensor]] = {}
        for name, weight in self.network.named_parameters():
            if weight.requires_grad:
                filters = weight.ndim > 1 and ".fusion." not in name
                kind = ("backbone." in name, filters, ".float32." in name)
                groups.setdefault(kind, []).append(weight)
        last_rate = SGD_LAST_RATE if train.optimizer == "sgd" else 1
        factors = {(True, False): train.backbone_rate, (False, True): last_rate, (False, False): 1}
        settings = [
            {
                "params": weights,
                "peak_rate": train.learning_rate * factors[pretrained, last],
                "weight_decay": train.weight_decay if matrix else 0,
                "use_fallback": last or not matrix,  # Muon is for hidden layers; these take AdamW.
            }
            for (pretrained, matrix, last), weights in groups.items()
        ]
        return create_optimizer_v2(settings, train.optimizer, train.learning_rate, momentum=0.9)

    def on_train_batch_start(self, batch: Batch, batch_idx: int) -> int | None:
        stage, rate = phase(self.recipe, self.progress)
        if stage != self._stage:
            return END_EPOCH
        if stage != self._frozen_for:  # Not as an epoch starts: a resumed one never does.
            thaw_all_but(self.network, self.recipe.train, stage.frozen)
            self._frozen_for = stage
        for group in self.trainer.optimizers[0].param_groups:
            group["lr"] = rate * group["peak_rate"]
        if self.progress >= 1 - self.recipe.train.frozen_norm_share:
            fix_statistics(self.network)
        return None

    def _losses(self, maps: Maps, batch: Batch) -> tuple[Tensor, dict[str, Tensor]]:
        """The second stage, and then the loss with its parts."""
        train = self.recipe.train
        least = self.recipe.match_ious
        parts = {name: batch.rays.new_zeros(()) for name in WEIGHTS}
        drift = None
        if maps.surfaces is not None:
            assert maps.log_depth is not None
            parts |= depth_losses(maps.log_depth, maps.surfaces, batch, train.depth_loss)
        if maps.cells:
            rois = detection.sample_rois(maps.cells, batch, train.rois)
            with autocast(self.device):
                found = self.network.head(maps, batch.rays, rois)
            taught = detection.ignoring_unlabelled(found, batch)
            parts |= detection.proposal_losses(maps.cells, taught)
            parts |= detection.roi_losses(found, rois, batch, least)
            drift = self.retained.loss(maps, found, rois, batch, least) if self.retained else None
        loss = total(parts) + (0 if drift is None else drift)
        return loss, {name: part.detach() for name, part in parts.items()}

    def training_step(self, batch: Batch) -> Tensor:
        with autocast(self.device):
            maps = self.run_trunk(*batch.inputs(self.recipe.network), tasks=self._stage.tasks)
        loss, self.latest_losses = self.run_losses(maps, batch)
        return loss

    def agreed(self, value: float) -> float | None:
        """The first process's `value`. Several processes meet only now and then, or they stall."""
        if self.trainer.world_size > 1 and self.global_step % MEETING_STEPS:
            return None
        return self.trainer.strategy.broadcast(value)

    def advance(self) -> None:
        """Count the step just taken. Start-up and compiling, before the first, are not counted."""
        now = monotonic()
        if self.crops is not None:
            self.crops += self.recipe.train.batch * self.trainer.world_size
        if self.minutes is None:
            self.progress += (1 + 1e-9) / self.recipe.train.steps
        elif self._last_step_ended is not None:
            self._share_of_time += (now - self._last_step_ended) / (60 * self.minutes)
        if self.minutes is not None:
            self.progress = self.agreed(self._share_of_time) or self.progress
        self._last_step_ended = now

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint.update(progress=self.progress, recipe=asdict(self.recipe))
        checkpoint.update(history=self.history, crops=self.crops)

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.progress = self._share_of_time = checkpoint["progress"]
        self.history = checkpoint.get("history", [])
        self.crops = checkpoint.get("crops")


class Advance(Callback):
    """Counts each step before the other callbacks look at it. The module's own hook comes after."""

    def on_train_batch_end(self, trainer: Trainer, pl_module: LightningModule, *_: Any) -> None:
        cast(Training, pl_module).advance()
