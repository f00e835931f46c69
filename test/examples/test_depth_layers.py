import runpy
from pathlib import Path

import numpy as np

EXAMPLE = runpy.run_path(str(Path(__file__).parents[2] / "examples/depth_layers.py"))


def test_the_mixture_parts_three_distances_and_leaves_out_the_sky():
    means = np.array([35, 9, 20, np.inf, 2])[:, None]
    masks, _ = EXAMPLE["cut_layers"](means + np.random.default_rng(0).normal(0, 0.7, (5, 9000)))
    shares = np.array(masks).mean(axis=2)
    np.testing.assert_allclose(shares, np.eye(5)[[1, 2, 0]], atol=0.01)


def test_the_layers_proposals_take_turns():
    lists = [np.array([1, 4, 6]), np.array([2]), np.array([3, 5])]
    assert EXAMPLE["in_turn"](lists).tolist() == [1, 2, 3, 4, 5, 6]
