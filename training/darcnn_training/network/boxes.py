"""Batched box arithmetic of fixed shape, written in operators that every engine has.

Boxes are (..., 4): left, top, right, bottom, with whole numbers at pixel centres.
"""

import torch
from torch import Tensor

MAX_LOG_SCALE = 4.0  # Keeps exp() finite while a head is still untrained.


def centre_size(boxes: Tensor) -> tuple[Tensor, Tensor]:
    low, high = boxes.split(2, dim=-1)
    return (low + high) * 0.5, (high - low).clamp(min=1.0)


def from_centre_size(centre: Tensor, size: Tensor) -> Tensor:
    half = size * 0.5
    return torch.cat([centre - half, centre + half], dim=-1)


def get_deltas(boxes: Tensor, targets: Tensor) -> Tensor:
    centre, size = centre_size(boxes)
    target_centre, target_size = centre_size(targets)
    return torch.cat([(target_centre - centre) / size, torch.log(target_size / size)], dim=-1)


def apply_deltas(centre: Tensor, size: Tensor | float, deltas: Tensor) -> tuple[Tensor, Tensor]:
    """The new centre and size."""
    shift, scale = deltas.split(2, dim=-1)
    return centre + shift * size, (scale.clamp(max=MAX_LOG_SCALE).exp() * size).clamp(min=1.0)


def _overlap(a: Tensor, b: Tensor, dim: int) -> tuple[Tensor, Tensor, Tensor]:
    """The area that `a` and `b` share, and each one's own. Their four sides run along `dim`."""

    def area(size: Tensor) -> Tensor:
        return torch.mul(*size.split(1, dim))

    a_low, a_high = a.split(2, dim)
    b_low, b_high = b.split(2, dim)
    shared = (torch.minimum(a_high, b_high) - torch.maximum(a_low, b_low)).relu()
    return area(shared), area(a_high - a_low) + 1e-4, area(b_high - b_low)


def iou(a: Tensor, b: Tensor, dim: int = -1) -> Tensor:
    shared, area_a, area_b = _overlap(a, b, dim)
    return (shared / (area_a + area_b - shared)).squeeze(dim)


def pair_iou(a: Tensor, b: Tensor) -> Tensor:
    """(B, N, M) of (B, N, 4) and (B, M, 4). With the sides first, the long axes vectorise."""
    return iou(a.mT[..., None], b.mT[:, :, None], dim=1)


def share_inside(a: Tensor, b: Tensor) -> Tensor:
    """(B, N, M): how much of each of `a` lies in each of `b`."""
    shared, area_a, _ = _overlap(a.mT[..., None], b.mT[:, :, None], dim=1)
    return (shared / area_a).squeeze(1)


def take(values: Tensor, index: Tensor) -> Tensor:
    """Rows of (B, N, C) `values` by (B, K) `index`."""
    return values.gather(1, index[..., None].expand(-1, -1, values.shape[2]))


def survivors(clash: Tensor, rounds: int) -> Tensor:
    """Greedy suppression. (B, N, N) bool says which boxes clash, best first; gives (B, N) 0 or 1.

    A box survives if no better survivor clashes with it. Iterating that from "all survive" is
    exact for chains of up to `rounds` boxes, each hiding the next.
    """
    order = torch.arange(clash.shape[1], device=clash.device)
    hides = (clash & (order[:, None] < order)).float()
    keep = (1 - hides.sum(dim=1, keepdim=True)).relu()
    for _ in range(rounds - 1):
        keep = (1 - keep @ hides).relu()
    return keep[:, 0]
