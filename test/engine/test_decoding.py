import numpy as np
import pytest

from darcnn_ros import Camera
from darcnn_ros.camera.view import View
from darcnn_ros.datasets.kitti.labels import with_alternatives
from darcnn_ros.engine.decoding import decode_depth, decode_objects

VIEW = View(Camera(width=256, height=128, fx=700, fy=700, cx=127.5, cy=63.5), (256, 128))
CLASSES = ("Car", "Truck", "Bus")
ROW = [0.6, 1, 10, 20, 50, 60, 30, 40, 0.02, 0.05, 8, 2.4, 3, 0, 1, 0, 1]


def decoded(row, score=0.2):
    return decode_objects(np.array([row]), VIEW, CLASSES, score=score, only_2d=())


def test_one_object_is_one_detection_with_its_other_classes():
    (found,) = decoded([*ROW, 0.02, 0.6, 0.3])
    assert found.hypotheses == (("Truck", 0.6), ("Bus", 0.3))
    (found,) = decoded([*ROW, 0.02, 0.6, 0.3], score=0.01)
    rows = with_alternatives([found], 0.01)
    assert [(row.label, row.score) for row in rows] == [("Truck", 0.6), ("Bus", 0.3), ("Car", 0.02)]


def test_a_file_before_format_4_has_no_alternatives():
    (found,) = decoded(ROW)
    assert (found.label, found.alternatives) == ("Truck", ())
    assert found.box3d.center[2] == pytest.approx(14)


@pytest.mark.parametrize("channels", [2, 4])
def test_sky_is_infinite_and_the_own_vehicle_has_no_depth(channels):
    maps = np.full((4, 32, 64), -5, np.float32)
    maps[0], maps[1, :8], maps[3, 24:] = 0.02, 1, -1
    maps[3, 15:17, 20:24] = 5  # A speck is no bonnet.
    depth = decode_depth(maps[:channels], VIEW)
    assert np.isposinf(depth[:32]).all()
    np.testing.assert_allclose(depth[32:96], 14, rtol=1e-5)
    np.testing.assert_allclose(depth[96:], np.nan if channels == 4 else 14, rtol=1e-5)
