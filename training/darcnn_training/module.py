"""One training step, its optimiser and its schedule."""

from collections.abc import Sequence
from dataclasses import asdict
from time import monotonic
from typing import Any

import torch
from lightning import LightningModule
from timm.optim import create_optimizer_v2  # type: ignore[attr-defined]
from torch import Tensor
from torch.utils.data import DataLoader

from darcnn_ros.errors import InputError
from darcnn_training import losses
from darcnn_training.data.batch import Batch
from darcnn_training.data.frames import TrainingFrame
from darcnn_training.data.stream import BatchStream
from darcnn_training.hardware import autocast, float32_on_cpu
from darcnn_training.inheritance import Memory
from darcnn_training.network.model import DepthAwareRCNN
from darcnn_training.network.proposals import read_cells
from darcnn_training.recipe import Recipe

MEETING_STEPS = 10
WARM_UP, STEADY = 0.015, 0.3  # Shares of the run. After the second the rate falls straight to 0.


def rate_factor(progress: float) -> float:
    return max(0.01, min(progress / WARM_UP, 1, (1 - progress) / (1 - STEADY)))


class Training(LightningModule):
    def __init__(
        self,
        network: DepthAwareRCNN,
        recipe: Recipe,
        frames: Sequence[TrainingFrame],
        minutes: float | None,
        memory: Memory | None = None,
    ) -> None:
        super().__init__()
        self.network, self.recipe, self.frames, self.minutes = network, recipe, frames, minutes
        network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.memory, parts = memory, dict(network.named_modules())
        if unknown := [name for name in recipe.train.frozen if name not in parts]:
            raise InputError(f"train.frozen: the network has no part called {unknown[0]}")
        early = network.trunk.early_layers(recipe.train.frozen_stride)
        for layer in early + [parts[name] for name in recipe.train.frozen]:
            layer.eval().requires_grad_(False)
        for layer in network.trunk.backbone.modules():
            if isinstance(layer, torch.nn.Conv2d) and layer.groups > 1:
                if recipe.train.frozen_depthwise:
                    layer.requires_grad_(False)
                if layer.stride != (1, 1):
                    layer.forward = float32_on_cpu(layer.forward)  # type: ignore[method-assign, assignment]
        self.run_trunk = torch.compile(
            network.trunk.forward, dynamic=False, disable=not recipe.train.compile
        )
        self.progress = 0.0  # Of the schedule, 0 to 1.
        self._share_of_time = 0.0  # By this process's own clock.
        self._last_step_ended: float | None = None

    def on_fit_start(self) -> None:
        if self.memory:
            self.memory.network.to(self.device)

    def train_dataloader(self) -> DataLoader[Batch]:
        seed = (self.recipe.train.seed, self.global_rank, round(self.progress * 1e9))
        stream, on_gpu = BatchStream(self.frames, self.recipe, seed), self.device.type == "cuda"
        return DataLoader(
            stream, batch_size=None, num_workers=self.recipe.data.workers, pin_memory=on_gpu
        )

    def configure_optimizers(self) -> torch.optim.Optimizer:
        train = self.recipe.train
        groups: dict[tuple[bool, bool, bool], list[Tensor]] = {}
        for name, weight in self.network.named_parameters():
            if weight.requires_grad:
                groups.setdefault(
                    (".backbone." in name, weight.ndim > 1, ".float32." in name), []
                ).append(weight)
        settings = [
            {
                "params": weights,
                "peak_rate": train.learning_rate * (train.backbone_rate if pretrained else 1),
                "weight_decay": train.weight_decay if matrix else 0,
                "use_fallback": last or not matrix,  # Muon is for hidden layers; these take AdamW.
            }
            for (pretrained, matrix, last), weights in groups.items()
        ]
        return create_optimizer_v2(settings, train.optimizer, train.learning_rate, momentum=0.9)

    def on_train_batch_start(self, batch: Batch, batch_idx: int) -> None:
        for group in self.trainer.optimizers[0].param_groups:
            group["lr"] = group["peak_rate"] * rate_factor(self.progress)
        if self.progress >= 1 - self.recipe.train.frozen_norm_share:
            for layer in self.network.modules():
                if isinstance(layer, torch.nn.BatchNorm2d):
                    layer.training = False

    def training_step(self, batch: Batch) -> Tensor:
        with autocast(self.device):
            maps = self.run_trunk(batch.images, batch.rays)
        rois = losses.sample_rois(maps, batch)
        with autocast(self.device):
            found = self.network.head(maps, batch.rays, rois)
        parts = losses.depth_losses(maps, batch) | losses.proposal_losses(
            read_cells(maps.proposals), batch
        )
        parts |= losses.roi_losses(found, rois, batch)
        self.latest_losses = {name: loss.detach() for name, loss in parts.items()}
        return losses.total(parts) + (self.memory.loss(found, rois, batch) if self.memory else 0)

    def agreed(self, value: float) -> float | None:
        """The first process's `value`. Several processes meet only now and then, or they stall."""
        if self.trainer.world_size > 1 and self.global_step % MEETING_STEPS:
            return None
        return self.trainer.strategy.broadcast(value)

    def advance(self) -> None:
        """Count the step just taken. Start-up and compiling, before the first, are not counted."""
        now = monotonic()
        if self.minutes is None:
            self.progress += (1 + 1e-9) / self.recipe.train.steps
        elif self._last_step_ended is not None:
            self._share_of_time += (now - self._last_step_ended) / (60 * self.minutes)
        if self.minutes is not None:
            self.progress = self.agreed(self._share_of_time) or self.progress
        self._last_step_ended = now

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint.update(progress=self.progress, recipe=asdict(self.recipe))

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.progress = self._share_of_time = checkpoint["progress"]
