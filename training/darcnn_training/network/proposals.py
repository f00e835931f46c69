"""From the pyramid to a fixed number of boxes."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from darcnn_training.network.boxes import apply_deltas, from_centre_size, pair_iou, survivors, take
from darcnn_training.network.layers import Float32, conv_block, on_device
from darcnn_training.recipes.schema import NetworkRecipe

PLAIN_SIZE = 32.0  # Of the one square that a cell has, where the recipe lists no anchors.
PLAIN_CANDIDATES = 256
ANCHOR_CANDIDATES = 2000
RATIOS = (0.5, 1, 2)  # Of anchors: height over width.
SAME_PROPOSAL = 0.7  # IoU


class Cells(NamedTuple):
    centres: Tensor  # (B, N, 2) pixels
    sizes: Tensor | None  # (B, N, 2) of anchors
    logits: Tensor  # (B, N)
    deltas: Tensor  # (B, N, 4)

    def anchors(self) -> Tensor:
        sizes = torch.full_like(self.centres, PLAIN_SIZE) if self.sizes is None else self.sizes
        return from_centre_size(self.centres, sizes)

    def boxes(self) -> Tensor:
        sizes = PLAIN_SIZE if self.sizes is None else self.sizes
        return from_centre_size(*apply_deltas(self.centres, sizes, self.deltas))


def _centres(level: Tensor, stride: int) -> Tensor:
    batch, _, rows, columns = level.shape
    u, v = (torch.arange(side, device=level.device).float() for side in (columns, rows))
    grid = torch.stack([u[None].expand(rows, -1), v[:, None].expand(-1, columns)], dim=-1)
    return (grid.reshape(1, -1, 2) * stride + (stride - 1) / 2).expand(batch, -1, -1)


class CentreProposer(nn.Sequential):
    """One box for each cell of the finest level."""

    def __init__(self, recipe: NetworkRecipe) -> None:
        width = recipe.pyramid_channels
        self.stride = recipe.strides[0]
        super().__init__(
            conv_block(width, width // 2), Float32(nn.Conv2d(width // 2, 5, 1), [-4, 0, 0, 0, 0])
        )

    def forward(self, pyramid: Sequence[Tensor]) -> Cells:
        out = super().forward(pyramid[0])
        logits, deltas = out.flatten(2).split([1, 4], dim=1)
        return Cells(_centres(out, self.stride), None, logits.squeeze(1), deltas.mT)


class AnchorProposer(nn.Module):
    """Faster R-CNN's RPN. The anchors' sizes are dealt out to the levels, which share one head."""

    def __init__(self, recipe: NetworkRecipe) -> None:
        super().__init__()
        width = recipe.pyramid_channels
        self.strides = recipe.strides
        self.count = len(recipe.anchors) // len(self.strides) * len(RATIOS)  # In a cell.
        self.sizes = [
            size * math.sqrt(ratio) ** side
            for size in recipe.anchors
            for ratio in RATIOS
            for side in (-1, 1)
        ]
        self.hidden = nn.Sequential(nn.Conv2d(width, width, 3, padding=1), nn.ReLU(inplace=True))
        self.out = Float32(nn.Conv2d(width, 5 * self.count, 1), [-2, 0, 0, 0, 0] * self.count)

    def forward(self, pyramid: Sequence[Tensor]) -> Cells:
        shapes = on_device(self.sizes, pyramid[0].device).reshape(-1, self.count, 2)
        parts = []
        for level, stride, sizes in zip(pyramid, self.strides, shapes, strict=True):
            out = self.out(self.hidden(level)).permute(0, 2, 3, 1).reshape(level.shape[0], -1, 5)
            centres, sizes = torch.broadcast_tensors(_centres(level, stride)[:, :, None], sizes)
            parts.append((centres.flatten(1, 2), sizes.flatten(1, 2), out[..., 0], out[..., 1:]))
        return Cells(*(torch.cat(part, dim=1) for part in zip(*parts, strict=True)))


def propose(cells: Cells, count: int) -> Tensor:
    """(B, count, 4) boxes. Repeats fill up what room is left."""
    candidates: int | torch.SymInt = max(count, PLAIN_CANDIDATES)
    if cells.sizes is not None:
        candidates = torch.sym_min(min(8 * count, ANCHOR_CANDIDATES), cells.logits.shape[1])
    logits, index = cells.logits.topk(candidates, dim=1)
    sizes = None if cells.sizes is None else take(cells.sizes, index)
    boxes = Cells(take(cells.centres, index), sizes, logits, take(cells.deltas, index)).boxes()
    distinct = survivors(pair_iou(boxes, boxes) > SAME_PROPOSAL, rounds=1)
    index = (logits.sigmoid() * (distinct + 0.02)).topk(count, dim=1).indices
    return take(boxes, index)
