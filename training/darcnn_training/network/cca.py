"""Canonical correlation analysis of vectors and of matrices. Autograd can follow all of it."""

from typing import NamedTuple

import torch
from torch import Tensor

RIDGE = 1e-4


class Canonical(NamedTuple):
    """Each column of `x` and its mate in `y` project the two views onto a pair of variates."""

    x: Tensor
    y: Tensor
    correlations: Tensor  # Falling.


def _whitener(centred: Tensor, ridge: float) -> Tensor:
    """W with W.T @ covariance @ W = I, so covariance ** -1/2 but for a rotation.

    Eigenvectors would give the same, but have no gradient where a rank is lacking.
    """
    covariance = centred.T @ centred / len(centred)
    identity = torch.eye(len(covariance), dtype=centred.dtype, device=centred.device)
    floor = ridge * covariance.diagonal().mean() + 1e-12
    lower = torch.linalg.cholesky(covariance + floor * identity)
    return torch.linalg.solve_triangular(lower, identity, upper=False).T


def _whitened(x: Tensor, y: Tensor, ridge: float) -> tuple[Tensor, Tensor, Tensor]:
    """Each view's whitener, and their cross-covariance after it."""
    x, y = (view.double() - view.double().mean(dim=0) for view in (x, y))
    white_x = _whitener(x, ridge)
    white_y = _whitener(y, ridge)
    return white_x, white_y, white_x.T @ (x.T @ y / len(x)) @ white_y


def correlations(x: Tensor, y: Tensor, ridge: float = RIDGE) -> Tensor:
    """Of (N, p) and (N, q) samples. `ridge` is a share of each view's mean variance."""
    return torch.linalg.svdvals(_whitened(x, y, ridge)[2]).to(x.dtype)


def cca(x: Tensor, y: Tensor, count: int, ridge: float = RIDGE) -> Canonical:
    """The `count` best pairs of (N, p) and (N, q) samples. Their variates have variance 1."""
    white_x, white_y, cross = _whitened(x, y, ridge)
    # Singular vectors have no gradient where two values are equal, as those of dead features are.
    apart = torch.linspace(2e-9, 1e-9, min(cross.shape), dtype=cross.dtype, device=cross.device)
    cross = torch.diagonal_scatter(cross, cross.diagonal() + apart)
    left, values, right = torch.linalg.svd(cross, full_matrices=False)
    parts = white_x @ left[:, :count], white_y @ right[:count].T, values[:count]
    return Canonical(*(part.to(x.dtype) for part in parts))


def cca_2d(
    x: Tensor, y: Tensor, size: tuple[int, int], ridge: float = RIDGE, rounds: int = 5
) -> tuple[Canonical, Canonical]:
    """Left and right transforms of (N, m, n) matrices, with `left.x.T @ x @ right.x` of `size`.

    There is no closed form. With one side fixed, the other is a plain CCA of the columns that
    remain, so the two sides take turns.
    """
    x, y = x - x.mean(dim=0), y - y.mean(dim=0)
    shared = min(x.shape[2], y.shape[2])
    columns = x[..., :shared], y[..., :shared]
    for _ in range(rounds):
        left = cca(columns[0].mT.flatten(0, 1), columns[1].mT.flatten(0, 1), size[0], ridge)
        right = cca((left.x.T @ x).flatten(0, 1), (left.y.T @ y).flatten(0, 1), size[1], ridge)
        columns = x @ right.x, y @ right.y
    return left, right
