"""The mean of several runs' weights, which is steadier than any one of them."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor

from darcnn_ros.errors import InputError
from darcnn_training.network.model import DepthAwareRCNN
from darcnn_training.weights.history import joined
from darcnn_training.weights.load import Trained, trained_network

LEAST_LIKENESS = 0.4  # A cosine. Layers that began at random apart from each other have about 0.


def _own_filters(network: DepthAwareRCNN) -> Tensor:
    """Less the backbone's, which unrelated runs share through ImageNet."""
    weights = network.named_parameters()
    return torch.cat([w.flatten() for name, w in weights if w.ndim > 1 and "backbone." not in name])


@torch.no_grad()
def averaged_network(first: Path, others: Sequence[Path]) -> Trained:
    """With the recipe of the first. All must have gone on from one model."""
    network, recipe, history = trained_network(first)
    for count, path in enumerate(others, start=2):
        other, its, its_history = trained_network(path)
        history = joined([history, its_history])
        if (its.network, its.classes, its.flat_classes) != (
            recipe.network,
            recipe.classes,
            recipe.flat_classes,
        ):
            raise InputError(f"{path}: has another network or other classes than {first}")
        if torch.cosine_similarity(_own_filters(network), _own_filters(other), 0) < LEAST_LIKENESS:
            raise InputError(f"{path}: is too unlike {first} to average; start both from one model")
        theirs = other.state_dict()
        for name, mean in network.state_dict().items():
            if mean.is_floating_point():
                mean.lerp_(theirs[name], 1 / count)
    return Trained(network, recipe, history)
