import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from darcnn_ros import InputError
from darcnn_ros.scene.rotations import quaternion, transform_matrix

HALF_TURNS = np.eye(4)


@pytest.mark.parametrize("turn", [*HALF_TURNS, *np.random.default_rng(0).normal(size=(12, 4))])
def test_quaternions_and_matrices_agree_with_scipy(turn):
    expected = Rotation.from_quat(turn)
    matrix = transform_matrix([1, 2, 3, *turn])
    assert matrix[:3, :3] == pytest.approx(expected.as_matrix())
    assert matrix[:, 3].tolist() == [1, 2, 3, 1]
    assert abs(expected.as_quat() @ quaternion(matrix.tolist())) == pytest.approx(1)


@pytest.mark.parametrize("numbers", [[0] * 7, [np.nan, 0, 0, 0, 0, 0, 1]])
def test_a_transform_without_a_rotation_is_refused(numbers):
    with pytest.raises(InputError, match="no rotation"):
        transform_matrix(numbers)
