"""Keeps a starting model's 3D boxes while data with only 2D boxes trains it."""

import copy
from collections.abc import Sequence

import torch
from torch import Tensor

from darcnn_training.data.batch import Batch
from darcnn_training.losses.detection import match_rois
from darcnn_training.losses.total import weighted_mean
from darcnn_training.network.layers import on_device
from darcnn_training.network.model import DepthAwareRCNN
from darcnn_training.network.roi_head import Objects


class Memory:
    """The starting network. Its 3D boxes stand in for labels, or 2D training would spoil them."""

    def __init__(self, network: DepthAwareRCNN, classes: Sequence[bool]) -> None:
        self.network = copy.deepcopy(network).eval().requires_grad_(False)
        self._classes = [float(remembered) for remembered in classes]

    def loss(self, found: Objects, rois: Tensor, batch: Batch, least: Sequence[float]) -> Tensor:
        with torch.no_grad():
            maps = self.network.trunk(*batch.inputs(self.network.trunk.recipe))
            before = self.network.head(maps, batch.rays, rois)
        _, hit, match = match_rois(rois, batch, least)
        label = batch.classes.gather(1, match).clamp(min=0)
        weights = {
            "centre_offsets": 2,
            "log_sizes": 3,
            "headings": 1,
            "distance": 6,
            "log_spread": 0.3,
        }
        drift = sum(
            weight * (getattr(found, name) - getattr(before, name)).abs().mean(-1)
            for name, weight in weights.items()
        )
        assert isinstance(drift, Tensor)
        return weighted_mean(drift, hit * on_device(self._classes, rois.device)[label])
