"""The whole network, from pixels to suppressed detections."""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from darcnn_ros.engine.outputs import COLUMNS
from darcnn_ros.errors import InputError, first_line
from darcnn_training.network.boxes import centre_size, pair_iou, survivors, take
from darcnn_training.network.layers import on_device
from darcnn_training.network.proposals import propose
from darcnn_training.network.roi_head import RoIHead
from darcnn_training.network.trunk import Maps, Trunk
from darcnn_training.recipes.schema import Recipe

SAME_OBJECT = 0.5  # IoU
SUPPRESSION_ROUNDS = 8
SIGMA_COST = 2.0  # A distance that is 5% uncertain costs a tenth of the score.


class DepthAwareRCNN(nn.Module):
    def __init__(self, recipe: Recipe, **backbone_options: Any) -> None:
        super().__init__()
        network = recipe.network
        try:
            self.trunk = Trunk(network, **backbone_options)
        except (RuntimeError, ValueError, OSError) as error:
            cause = first_line(error)
            if isinstance(error, OSError):
                cause += " (train.start_from also takes a .safetensors file, or random)"
            raise InputError(f"backbone {network.backbone}: {cause}") from error
        if network.levels:
            self.head = RoIHead(network, len(recipe.classes))
        self.proposals = network.proposals
        self.distance_spread = recipe.distance_spread
        # No label has taught the sigma of a class without 3D boxes.
        self._sigma_costs = [
            -SIGMA_COST * (name not in recipe.flat_classes) for name in recipe.classes
        ]

    def forward(
        self, image: Tensor, rays: Tensor, measured_depth: Tensor | None = None
    ) -> dict[str, Tensor]:
        """The model file's inputs to its outputs (docs/model-file.md)."""
        maps = self.trunk(image, rays, measured_depth)
        outputs = {}
        if maps.cells:
            outputs["objects"] = self._objects(maps, rays, propose(maps.cells, self.proposals))
        if maps.log_depth is not None and maps.surfaces is not None:
            outputs["depth"] = torch.cat([maps.log_depth.exp(), maps.surfaces], dim=1)
        return outputs

    def _objects(self, maps: Maps, rays: Tensor, proposals: Tensor) -> Tensor:
        found = self.head(maps, rays, proposals)
        sigma = found.log_spread.exp() * math.sqrt(2)  # Of a Laplace distribution.
        sureness = torch.exp(sigma * on_device(self._sigma_costs, rays.device))
        class_scores = found.class_logits.softmax(-1)[..., :-1] * found.quality.sigmoid() * sureness
        centre, size = centre_size(proposals)
        columns = {
            "box": found.boxes,
            "centre": centre + found.centre_offsets * size,
            "distance": found.distance.exp(),
            "spread": sigma * self.distance_spread,
            "size": found.log_sizes.exp(),
            "heading": found.headings,
            "class_scores": class_scores,
        }
        by_class = self.trunk.recipe.decode_by_class
        if by_class:  # Each class that a box may be of has a row, so no row lists the others.
            del columns["class_scores"]
            score, pair = class_scores.flatten(1).topk(self.proposals, dim=1)
            # Looked up, since dividing integers takes operators that TensorRT 10.3 may lack.
            count = class_scores.shape[2]
            pairs = torch.tensor([divmod(n, count) for n in range(self.proposals * count)])
            order, label = F.embedding(pair, pairs.to(pair.device)).split(1, dim=-1)
            order, label = order.squeeze(2), label.float()
        else:
            score, best = class_scores.topk(1, dim=-1)
            score, order = score.squeeze(2).topk(self.proposals, dim=1)
            label = take(best.float(), order)
        rest = take(torch.cat([columns[name] for name in COLUMNS if name in columns], -1), order)
        boxes = take(found.boxes, order)
        overlaps = pair_iou(boxes, boxes)
        if by_class:  # Only boxes of one class hide each other.
            overlaps = overlaps - (label - label.mT).abs()
        keep = survivors(overlaps > SAME_OBJECT, SUPPRESSION_ROUNDS)
        return torch.cat([(score * keep)[..., None], label, rest], dim=-1)
