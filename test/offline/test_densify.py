import numpy as np
import pytest

from darcnn_ros.io.images import read_depth, read_image
from darcnn_ros.offline.densify import align, densify
from darcnn_ros.synthetic.drive import BASELINE, CAMERA


def test_stereo_alone_is_right_where_it_speaks_and_silent_on_the_sky(drive, truth):
    left, right = (
        read_image(drive / side / "data/0000000000.png") for side in ("image_02", "image_03")
    )
    dense, exact = (
        densify(left, right, CAMERA.fx * BASELINE, None),
        read_depth(truth / "depth_2/0000000000.png"),
    )
    both = (dense > 0) & (exact > 0)
    assert both.sum() > 0.3 * (exact > 0).sum()
    assert np.abs(dense[both] / exact[both] - 1).mean() < 0.04
    assert (dense[exact == 0] > 0).mean() < 0.08


def test_lidar_corrects_a_bias_and_vetoes_a_wrong_patch():
    exact = np.tile(np.linspace(8, 60, 200, dtype=np.float32)[:, None], (1, 300))
    matched, lidar = exact * 1.05 + 0.7, np.zeros_like(exact)
    matched[50:80, 50:80], lidar[::4, ::4] = 90, exact[::4, ::4]
    aligned = align(matched, lidar)
    assert not aligned[52:77, 52:77].any()
    np.testing.assert_allclose(aligned[100:], exact[100:], atol=0.1)


def test_densify_resumes_and_keeps_to_its_own_folder(darcnn, drive, truth, tmp_path):
    assert "4 depth maps written" in darcnn("densify", drive, "--out", tmp_path).out
    (tmp_path / "depth/0000000002.png").unlink()
    assert "1 depth maps written" in darcnn("densify", drive, "--out", tmp_path).out
    dense, exact = (
        read_depth(folder / "0000000002.png") for folder in (tmp_path / "depth", truth / "depth_2")
    )
    both = (dense > 0) & (exact > 0)
    assert np.median(dense[both] / exact[both]) == pytest.approx(1, abs=0.005)
    assert darcnn("densify", drive / "image_02", "--out", tmp_path).fails_with("another job")
