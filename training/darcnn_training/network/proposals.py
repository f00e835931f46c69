"""From the dense proposal map to a fixed number of boxes."""

from typing import NamedTuple

import torch
from torch import Tensor

from darcnn_training.network.boxes import apply_deltas, from_centre_size, pair_iou, survivors, take
from darcnn_training.network.trunk import PYRAMID_STRIDE

ANCHOR_SIZE = 32.0
CANDIDATES = 256
SAME_PROPOSAL = 0.7  # IoU


class Cells(NamedTuple):
    centres: Tensor  # (B, N, 2) pixels
    logits: Tensor  # (B, N)
    deltas: Tensor  # (B, N, 4), from a square anchor on the cell

    def boxes(self) -> Tensor:
        return from_centre_size(*apply_deltas(self.centres, ANCHOR_SIZE, self.deltas))


def read_cells(proposal_map: Tensor) -> Cells:
    batch, _, rows, columns = proposal_map.shape
    u, v = (torch.arange(side, device=proposal_map.device).float() for side in (columns, rows))
    grid = torch.stack([u[None].expand(rows, -1), v[:, None].expand(-1, columns)], dim=-1)
    centres = grid.reshape(1, -1, 2) * PYRAMID_STRIDE + (PYRAMID_STRIDE - 1) / 2
    logits, deltas = proposal_map.flatten(2).split([1, 4], dim=1)
    return Cells(centres.expand(batch, -1, -1), logits.squeeze(1), deltas.mT)


def propose(cells: Cells, count: int) -> Tensor:
    """(B, count, 4) boxes. Repeats fill up what room is left."""
    logits, index = cells.logits.topk(CANDIDATES, dim=1)
    boxes = Cells(take(cells.centres, index), logits, take(cells.deltas, index)).boxes()
    distinct = survivors(pair_iou(boxes, boxes) > SAME_PROPOSAL, rounds=1)
    index = (logits.sigmoid() * (distinct + 0.02)).topk(count, dim=1).indices
    return take(boxes, index)
