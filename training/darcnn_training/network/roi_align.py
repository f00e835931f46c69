"""RoIAlign as a gather and a weighted sum, which TensorRT runs without plugins or a host sync."""

from collections.abc import Sequence

import torch
from torch import Tensor

FIRST_LEVEL_SIZE = 128  # Boxes under this size (the root of their area) read the finest level.


def roi_align(
    levels: Sequence[Tensor], finest_stride: int, centre: Tensor, size: Tensor, bins: int
) -> Tensor:
    """Sample boxes, given as (B, R, 2) twice, at their bins' centres: (B, R, bins * bins * C).

    `levels` are (B, C, h, w), each half the size of the one before. Outside them the edge repeats.
    """
    batch, channels, rows, columns = levels[0].shape
    packed = torch.cat([level.permute(0, 2, 3, 1).flatten(1, 2) for level in levels], dim=1)
    # The axes are batch, box, x or y, the cell before or after, and bin.
    centre, size = (values.reshape(batch, -1, 2, 1, 1) for values in (centre, size))
    one = torch.ones(1, 1, 1, 1, 1, device=size.device)
    shrink = one  # How much smaller than the finest each box's level is.
    start = torch.arange(batch, device=size.device).reshape(-1, 1, 1, 1, 1) * packed.shape[1] * one
    for number, finer in enumerate(levels[:-1]):
        coarser = size.prod(dim=2, keepdim=True) >= (FIRST_LEVEL_SIZE * 2**number) ** 2
        shrink = torch.where(coarser, 0.5 ** (number + 1), shrink)
        start = torch.where(coarser, start + finer.shape[2] * finer.shape[3], start)

    steps = (torch.arange(bins, device=size.device) + 0.5) / bins - 0.5
    last = torch.cat([one * columns, one * rows], dim=2) * shrink - 1
    cells = (centre + size * steps + 0.5) * (shrink / finest_stride) - 0.5
    cells = torch.minimum(cells.relu(), last)
    before, after = cells.floor(), torch.arange(2, device=size.device)[:, None] * one
    x, y = torch.minimum(before + after, last).split(1, dim=2)
    weight_x, weight_y = (cells - before + (after - 1)).abs().split(1, dim=2)

    # Both become (box, corner row, corner column, bin row, bin column).
    down, across = (-1, 2, 1, bins, 1), (-1, 1, 2, 1, bins)
    index = (y * (shrink * columns) + start).reshape(down) + x.reshape(across)
    weights = weight_y.reshape(down) * weight_x.reshape(across)
    corners = packed.reshape(-1, channels).index_select(0, index.int().flatten())
    shape = (-1, 4, bins * bins)
    weighted = corners.reshape(*shape, channels) * weights.reshape(*shape, 1).to(corners.dtype)
    return weighted.sum(dim=1).reshape(batch, -1, bins * bins * channels)
