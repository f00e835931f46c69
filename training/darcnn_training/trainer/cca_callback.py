"""2DACCAR: now and then, the projections' weights are replaced by the streams' 2D-CCA."""

import itertools
import math
from typing import Any, cast

import torch
from lightning import Callback, LightningModule, Trainer
from torch import Tensor

from darcnn_training.data.batch import Batch
from darcnn_training.data.stream import BatchStream
from darcnn_training.network.hardware import autocast
from darcnn_training.network.layers import evaluating
from darcnn_training.trainer.step import Training


@torch.no_grad()
def _mean_maps(training: Training, seed: int) -> list[list[Tensor]]:
    """For each level and stream, (N, h, w): training pictures' maps, averaged over the channels."""
    train = training.recipe.train
    trunk = training.network.trunk
    seen = []
    stream = BatchStream(training.frames, training.recipe, (train.seed, seed))
    for batch in itertools.islice(stream, math.ceil(train.cca_samples / train.batch)):
        batch = Batch(*(part.to(training.device) for part in batch))
        with evaluating(trunk), autocast(training.device):
            streams, _ = trunk.streams(batch.images, batch.metres())
        seen.append([[x.float().mean(dim=1) for x in pair] for pair in zip(*streams, strict=True)])
    return [
        [torch.cat(maps) for maps in zip(*level, strict=True)] for level in zip(*seen, strict=True)
    ]


class Replacement(Callback):
    def __init__(self) -> None:
        self._done = 0

    def state_dict(self) -> dict[str, Any]:
        return {"done": self._done}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._done = state_dict["done"]

    def on_train_batch_start(
        self, trainer: Trainer, pl_module: LightningModule, batch: Batch, batch_idx: int
    ) -> None:
        training = cast(Training, pl_module)
        train = training.recipe.train
        layers = training.network.trunk.fusion
        if (due := sum(share <= training.progress for share in train.cca_at)) == self._done:
            return
        self._done = due
        if trainer.is_global_zero:  # DDP shares only gradients, so all must take this one's result.
            for layer, maps in zip(layers, _mean_maps(training, due), strict=True):
                layer.replace(*maps, train.cca_ridge)
        shared = {name: values.cpu() for name, values in layers.state_dict().items()}
        layers.load_state_dict(trainer.strategy.broadcast(shared))
        for weights in layers.parameters():  # Their momentum was that of the old ones.
            trainer.optimizers[0].state.pop(weights, None)
