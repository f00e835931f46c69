"""One or two AlexNet streams, each projected by a linear layer, and two layers that classify."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from lightning import LightningModule
from torch import Tensor, nn
from torchvision.models import AlexNet_Weights, alexnet

from darcnn_training.classification.settings import Settings
from darcnn_training.network.cca import cca, correlations
from darcnn_training.network.layers import evaluating

Examples = tuple[list[Tensor], Tensor]  # Each view's pictures, and their classes.


class Method(NamedTuple):
    name: str = "baseline"
    weight: float = 0  # Of the correlation, in the loss.
    every: int = 0  # Epochs between replacements of the projections.

    def __str__(self) -> str:
        return self.name + f" {self.weight or self.every}" * bool(self.weight or self.every)


def make_stream(features: int, *, imagenet: bool = False) -> nn.Module:
    """AlexNet less its last layer."""
    network = alexnet(weights=AlexNet_Weights.IMAGENET1K_V1 if imagenet else None)
    layers = network.classifier = network.classifier[:-1]
    if features != layers[4].out_features:
        layers[1] = nn.Linear(layers[1].in_features, features)
        layers[4] = nn.Linear(features, features)
    for name, weights in network.named_parameters() if not imagenet else ():
        if name.endswith("weight"):  # torchvision's default lets the signal die away.
            nn.init.kaiming_uniform_(weights, nonlinearity="relu")
    return network


class Classifier(LightningModule):
    def __init__(
        self,
        streams: Sequence[nn.Module],
        classes: int,
        method: Method,
        settings: Settings,
        training_set: Iterable[Examples],
    ) -> None:
        super().__init__()
        self.method = method
        self.settings = settings
        self._training_set = training_set
        width = settings.projected
        self.streams = nn.ModuleList(streams)
        self.projections = nn.ModuleList(nn.Linear(settings.features, width) for _ in streams)
        self.classify = nn.Sequential(
            nn.Linear(len(streams) * width, 512), nn.ReLU(), nn.Linear(512, classes)
        )

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.SGD(
            self.parameters(), self.settings.learning_rate, 0.9, weight_decay=5e-4
        )

    def _features(self, views: Sequence[Tensor]) -> list[Tensor]:
        return [stream(x.to(self.device)) for stream, x in zip(self.streams, views, strict=True)]

    def _project(self, features: Sequence[Tensor]) -> list[Tensor]:
        return [layer(x) for layer, x in zip(self.projections, features, strict=True)]

    def training_step(self, batch: Examples) -> Tensor:
        views, labels = batch
        projected = self._project(self._features(views))
        ridge = self.settings.ridge
        if self.method.name == "cca-layer":
            found = cca(projected[0], projected[1], self.settings.projected, ridge)
            projected = [(x - x.mean(dim=0)) @ u for x, u in zip(projected, found, strict=False)]
        loss = F.cross_entropy(self.classify(torch.cat(projected, dim=1)), labels)
        if self.method.weight:
            return (
                loss - self.method.weight * correlations(projected[0], projected[1], ridge).mean()
            )
        return loss

    def predict_step(self, batch: Examples) -> Tensor:
        """Which of them it gets right."""
        logits = self.classify(torch.cat(self._project(self._features(batch[0])), dim=1))
        return logits.argmax(dim=1) == batch[1]

    def on_train_epoch_start(self) -> None:
        every = self.method.every
        epoch = self.current_epoch
        if every and epoch % every == 0 and epoch < self.settings.until:
            self._take_canonical(self._of_training_set())
            for weights in self.projections.parameters():
                self.trainer.optimizers[0].state.pop(weights, None)

    @torch.no_grad()
    def on_train_end(self) -> None:
        """A picture has no batch when it is tested, so the CCA layer takes the training set's."""
        if self.method.name == "cca-layer":
            self._take_canonical(self._of_training_set(), after_projection=True)

    @torch.no_grad()
    def _of_training_set(self) -> list[Tensor]:
        with evaluating(self):
            batches = [self._features(views) for views, _ in self._training_set]
        return [torch.cat(parts) for parts in zip(*batches, strict=True)]

    @torch.no_grad()
    def _take_canonical(self, features: list[Tensor], *, after_projection: bool = False) -> None:
        """Make the projections give the canonical variates."""
        x, y = self._project(features) if after_projection else features
        found = cca(x, y, self.settings.projected, self.settings.ridge)
        for layer, values, transform in zip(self.projections, features, found, strict=False):
            assert isinstance(layer, nn.Linear)
            layer.weight.copy_(transform.T @ layer.weight if after_projection else transform.T)
            layer.bias.copy_(-layer.weight @ values.mean(dim=0))
