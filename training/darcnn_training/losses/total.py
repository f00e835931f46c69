"""How losses are averaged, and weighed against each other."""

import torch
from torch import Tensor

WEIGHTS = {
    "depth": 3.0, "sky": 1.0, "ground": 1.0, "own_vehicle": 1.0,
    "objectness": 2.0, "proposal": 1.0, "class": 2.0, "box": 3.0, "quality": 1.0,
    "centre": 2.0, "size": 3.0, "heading": 1.0, "distance": 0.6,
}  # fmt: skip


def weighted_mean(values: Tensor, weights: Tensor, dim: tuple[int, ...] | None = None) -> Tensor:
    return (values * weights).sum(dim) / weights.sum(dim).clamp(min=1)


def total(losses: dict[str, Tensor]) -> Tensor:
    return torch.stack([WEIGHTS[name] * loss for name, loss in losses.items()]).sum()
