"""RoIAlign as a gather and a weighted sum, which TensorRT runs without plugins or a host sync."""

from collections.abc import Sequence

import torch
from torch import Tensor

from darcnn_training.network.boxes import centre_size

FIRST_LEVEL_SIZE = 128  # Boxes under this size (the root of their area) read the finest level.


def roi_align(levels: Sequence[Tensor], finest_stride: int, boxes: Tensor, bins: int) -> Tensor:
    """Sample each (B, R, 4) box at its bins' centres: (B, R, bins * bins, C).

    `levels` are (B, C, h, w), each half the size of the one before. Outside them the edge repeats.
    """
    batch, channels, rows, columns = levels[0].shape
    packed = torch.cat([level.flatten(2) for level in levels], dim=2).transpose(1, 2)
    centre, size = centre_size(boxes)
    area = size[..., :1] * size[..., 1:]
    # Each box's level, as how much smaller than the finest it is and where it starts in `packed`.
    shrink, start = torch.ones_like(area), torch.zeros_like(area)
    for number, finer in enumerate(levels[:-1]):
        coarser = (area >= (FIRST_LEVEL_SIZE * 2**number) ** 2).float()
        shrink = shrink - coarser * 0.5 ** (number + 1)
        start = start + coarser * (finer.shape[2] * finer.shape[3])

    steps = (torch.arange(bins, device=boxes.device) + 0.5) / bins - 0.5
    pixels = centre[..., None] + size[..., None] * steps  # (B, R, 2, bins)
    level_columns = shrink * columns
    last = torch.stack([level_columns, shrink * rows], dim=2) - 1
    cells = torch.minimum(((pixels + 0.5) * (shrink[..., None] / finest_stride) - 0.5).relu(), last)
    before = cells.floor()
    x, y = torch.stack([before, torch.minimum(before + 1, last)], dim=-1).unbind(2)
    weight_x, weight_y = torch.stack([1 - (cells - before), cells - before], dim=-1).unbind(2)

    # Both become (B, R, bin row, bin column, corner row, corner column).
    row_starts = y * level_columns[..., None] + start[..., None]
    index = (row_starts[:, :, :, None, :, None] + x[:, :, None, :, None, :]).int().flatten(1)
    weights = weight_y[:, :, :, None, :, None] * weight_x[:, :, None, :, None, :]
    index = (
        index
        + torch.arange(batch, device=boxes.device, dtype=torch.int32)[:, None] * packed.shape[1]
    )
    corners = packed.reshape(-1, channels).index_select(0, index.flatten()).reshape(-1, 4, channels)
    samples = weights.reshape(-1, 1, 4).to(corners.dtype) @ corners
    return samples.reshape(batch, -1, bins * bins, channels)
