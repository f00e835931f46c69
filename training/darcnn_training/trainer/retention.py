"""Keeps a starting model's 3D boxes while data with only 2D boxes trains it."""

import copy
from collections.abc import Sequence

import torch
from torch import Tensor

from darcnn_training.data.batch import Batch
from darcnn_training.losses.detection import match_rois
from darcnn_training.losses.total import WEIGHTS, weighted_mean
from darcnn_training.network.layers import on_device
from darcnn_training.network.model import DepthAwareRCNN
from darcnn_training.network.roi_head import RoIOutputs

# Each output that is held: the loss that it stands in for, and how many times that one's weight.
# The distance's own loss divides by its spread, which is about a tenth.
_HELD = {
    "centre_offsets": ("centre", 1),
    "log_sizes": ("size", 1),
    "headings": ("heading", 1),
    "distance": ("distance", 10),
    "log_spread": ("distance", 0.5),
}


class StartingBoxes:
    """The starting network. Its 3D boxes stand in for labels, or 2D training would spoil them."""

    def __init__(self, network: DepthAwareRCNN, classes: Sequence[bool]) -> None:
        self.network = copy.deepcopy(network).eval().requires_grad_(False)
        self._classes = [float(retained) for retained in classes]

    def loss(self, found: RoIOutputs, rois: Tensor, batch: Batch, least: Sequence[float]) -> Tensor:
        with torch.no_grad():
            maps = self.network.trunk(*batch.inputs(self.network.trunk.recipe))
            before = self.network.head(maps, batch.rays, rois)
        _, hit, match = match_rois(rois, batch, least)
        label = batch.classes.gather(1, match).clamp(min=0)
        drift = sum(
            WEIGHTS[loss] * times * (getattr(found, name) - getattr(before, name)).abs().mean(-1)
            for name, (loss, times) in _HELD.items()
        )
        assert isinstance(drift, Tensor)
        return weighted_mean(drift, hit * on_device(self._classes, rois.device)[label])
