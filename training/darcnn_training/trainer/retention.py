"""Holds a network that trains to what its starting model gives, where no label says better."""

import copy
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from darcnn_training.data.batch import Batch
from darcnn_training.losses.detection import match_rois
from darcnn_training.losses.total import WEIGHTS, weighted_mean
from darcnn_training.network.hardware import autocast
from darcnn_training.network.layers import on_device
from darcnn_training.network.model import DepthAwareRCNN
from darcnn_training.network.roi_head import RoIOutputs
from darcnn_training.network.trunk import Maps

# Each output that is held: the loss that it stands in for, and how many times that one's weight.
# The distance's own loss divides by its spread, which is about a tenth.
_HELD = {
    "centre_offsets": ("centre", 1),
    "log_sizes": ("size", 1),
    "headings": ("heading", 1),
    "distance": ("distance", 10),
    "log_spread": ("distance", 0.5),
}

SURFACES_SHARE = 0.3  # Of `hold`, for their probabilities.


def _maps_drift(maps: Maps, before: Maps) -> Tensor:
    """The pyramid's change as a share of its size, and the surfaces'."""
    drifts = [
        (now.float() - then).abs().mean() / then.float().abs().mean()
        for now, then in zip(maps.pyramid, before.pyramid, strict=True)
    ]
    if maps.surfaces is not None and before.surfaces is not None:
        chances = before.surfaces.sigmoid()
        drifts.append(SURFACES_SHARE * F.binary_cross_entropy_with_logits(maps.surfaces, chances))
    return torch.stack(drifts).sum()


class StartingNetwork:
    """Its 3D boxes stand in for the labels of `classes`, which 2D training would spoil.

    `hold` is the weight of keeping the detector's features, and the surfaces, as it has them.
    """

    def __init__(self, network: DepthAwareRCNN, classes: Sequence[bool], hold: float) -> None:
        self._hold = hold
        self.network = copy.deepcopy(network).eval().requires_grad_(False)
        self._classes = [float(retained) for retained in classes]

    def loss(
        self, maps: Maps, found: RoIOutputs, rois: Tensor, batch: Batch, least: Sequence[float]
    ) -> Tensor:
        with torch.no_grad(), autocast(rois.device):
            its_maps = self.network.trunk(*batch.inputs(self.network.trunk.recipe))
            before = self.network.head(its_maps, batch.rays, rois)
        boxes = self._boxes_drift(found, before, rois, batch, least)
        return boxes + self._hold * _maps_drift(maps, its_maps) if self._hold else boxes

    def _boxes_drift(
        self,
        found: RoIOutputs,
        before: RoIOutputs,
        rois: Tensor,
        batch: Batch,
        least: Sequence[float],
    ) -> Tensor:
        _, hit, match = match_rois(rois, batch, least)
        label = batch.classes.gather(1, match).clamp(min=0)
        drift = sum(
            WEIGHTS[loss] * times * (getattr(found, name) - getattr(before, name)).abs().mean(-1)
            for name, (loss, times) in _HELD.items()
        )
        assert isinstance(drift, Tensor)
        return weighted_mean(drift, hit * on_device(self._classes, rois.device)[label])
