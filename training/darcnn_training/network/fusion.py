"""What a network that takes in measured depth has besides: its input, and the 2D-CCA layer."""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from darcnn_training.network.cca import Canonical, cca_2d
from darcnn_training.recipes.schema import NetworkRecipe

NEAREST, FARTHEST = 0.1, 200.0  # Metres.
FILL_CELLS = (16, 4)  # Pixels. The last is the stride of the map that the RoI head reads.


def fill_holes(metres: Tensor) -> tuple[Tensor, Tensor]:
    """(B, H, W) metres, 0 in holes, to their logarithm at full size and in the last cells.

    A hole takes the mean of the smallest cell around it that has a value; failing that it is far.
    """
    known = metres[:, None] > 0
    weights = known.float()
    values = metres[:, None].clamp(NEAREST, FARTHEST).log() * weights

    def level(cell: int, otherwise: Tensor | float) -> Tensor:
        share = F.avg_pool2d(weights, cell)
        return torch.where(share > 0, F.avg_pool2d(values, cell) / (share + 1e-9), otherwise)

    coarse, fine = FILL_CELLS
    filled = level(fine, F.interpolate(level(coarse, math.log(FARTHEST)), None, coarse / fine))
    return torch.where(known, values, F.interpolate(filled, None, float(fine))), filled


def as_picture(log_metres: Tensor) -> Tensor:
    """A grey picture in the range of `normalise`'s, for a backbone that has learned on those."""
    return ((log_metres - math.log(15)) * 50).expand(-1, 3, -1, -1)


class Projection(nn.Module):
    """Both streams' maps at one level, each between a left and a right transform of its own."""

    def __init__(self, recipe: NetworkRecipe, level: int) -> None:
        super().__init__()
        width, height = (side // 2**level for side in recipe.input_size)
        self.keeps_places = recipe.keep_places

        def start(side: int) -> nn.Parameter:
            """(2, side, fewer): a transform for each stream."""
            pooling = torch.eye(side // recipe.projection).repeat_interleave(recipe.projection, 0)
            both = pooling.repeat(2, 1, 1) / recipe.projection
            return nn.Parameter(both if self.keeps_places else both.uniform_(-0.05, 0.05))

        self.left = start(height)
        self.right = start(width)

    def forward(self, maps: Sequence[Tensor]) -> list[Tensor]:
        return [self.left[i].T @ (x @ self.right[i]) for i, x in enumerate(maps)]

    @torch.no_grad()
    def replace(self, rgb: Tensor, depth: Tensor, ridge: float) -> None:
        """Take the 2D-CCA of the streams' (N, h, w) mean maps as the weights."""
        solved = cca_2d(rgb, depth, (self.left.shape[2], self.right.shape[2]), ridge)
        for weights, pair in zip((self.left, self.right), solved, strict=True):
            weights.copy_(self._in_place_of(weights, pair))

    def _in_place_of(self, old: Tensor, pair: Canonical) -> Tensor:
        new = torch.stack([pair.x, pair.y])
        if self.keeps_places:
            # CCA orders its variates by correlation, which scrambles the picture. Any rotation of
            # both sets correlates as well in all, so take the one nearest to the weights so far.
            u, _, vt = torch.linalg.svd((new.mT @ old).sum(dim=0))
            new = new @ (u @ vt)
        return new * old.norm(dim=(1, 2), keepdim=True) / new.norm(dim=(1, 2), keepdim=True)
