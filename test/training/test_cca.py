import numpy as np
import pytest
import torch
from sklearn.cross_decomposition import CCA

from darcnn_training.network.cca import cca, cca_2d, correlations

KNOWN = torch.tensor([0.9, 0.6, 0.3, 0.0], dtype=torch.float64)


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def views(count):
    """Pairs with the KNOWN correlations, each view mixed, scaled and moved in its own way."""
    x, noise = torch.randn(2, count, 4, dtype=torch.float64)
    y = KNOWN * x + (1 - KNOWN**2).sqrt() * noise
    mix_x, mix_y = torch.randn(2, 4, 4, dtype=torch.float64) + 3 * torch.eye(4)
    return 100 * x @ mix_x + 7, torch.cat([y @ mix_y, torch.randn(count, 2)], dim=1) - 3


def test_known_correlations_are_found_by_white_variates():
    x, y = views(40000)
    found = cca(x, y, 3, ridge=1e-9)
    torch.testing.assert_close(correlations(x, y), KNOWN, atol=0.02, rtol=0)
    cross, white = found.correlations.diag(), torch.eye(3)
    torch.testing.assert_close(
        torch.cat([x @ found.x, y @ found.y], dim=1).T.cov(),
        torch.cat([torch.cat([white, cross]), torch.cat([cross, white])], dim=1),
        atol=1e-3,
        rtol=0,
    )


def test_the_variates_are_scikit_learns():
    x, y = views(300)
    found = cca(x, y, 3, ridge=1e-9)
    theirs = CCA(3, max_iter=5000, tol=1e-12).fit_transform(x.numpy(), y.numpy())
    for ours, other in zip((x @ found.x, y @ found.y), theirs, strict=True):
        np.testing.assert_allclose(
            np.abs(np.corrcoef(ours.T, other.T)[:3, 3:]), np.eye(3), atol=1e-3
        )


def test_gradients_agree_with_finite_differences():
    x, y = (view.requires_grad_() for view in views(12))
    assert torch.autograd.gradcheck(lambda x, y: correlations(x, y).sum(), (x, y), atol=1e-4)


@pytest.mark.parametrize("lack", ["samples", "repeats", "dead", "everything"])
def test_rank_deficient_features_give_finite_values_and_gradients(lack):
    x, y = (view.float() for view in views(3 if lack == "samples" else 50))
    x, y = {
        "repeats": (x.repeat(1, 3), y.repeat(1, 2)),
        "dead": (torch.cat([x, 0 * x], dim=1), torch.cat([y, 0 * y], dim=1)),
        "everything": (0 * x, 0 * y),
    }.get(lack, (x, y))
    found, values = cca(x.requires_grad_(), y.requires_grad_(), 2), correlations(x, y)
    assert 0 <= values.min() <= values.max() <= 1
    (values.sum() + (x @ found.x * (y @ found.y)).sum()).backward()
    assert all(part.isfinite().all() for part in (*found, x.grad, y.grad))


def test_2d_cca_finds_the_patterns_that_two_views_share():
    shared, patterns = torch.randn(4000, 1, 1), []
    for rows, columns in ((6, 9), (8, 7)):
        left, right = (
            torch.nn.functional.normalize(torch.randn(n, 1), dim=0) for n in (rows, columns)
        )
        patterns.append(
            (left, right, 3 * shared * (left @ right.T) + torch.randn(4000, rows, columns))
        )
    found = cca_2d(patterns[0][2], patterns[1][2], (1, 1))
    assert found[1].correlations.item() == pytest.approx(9 / (9 + 1), abs=0.01)
    for view, side in np.ndindex(2, 2):
        assert torch.cosine_similarity(found[side][view], patterns[view][side], dim=0).abs() > 0.99


def test_2d_cca_of_single_columns_is_plain_cca():
    x, y = views(500)
    left, _ = cca_2d(x[..., None], y[..., None], (3, 1))
    torch.testing.assert_close(left.correlations, correlations(x, y)[:3])
