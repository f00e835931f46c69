"""What a planner subscribes to."""

import numpy as np
import pytest
from autoware_perception_msgs.msg import ObjectClassification, TrackedObjects
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from sensor_msgs.msg import CameraInfo, Image, LaserScan
from tf2_msgs.msg import TFMessage
from vision_msgs.msg import Detection3DArray

from darcnn_ros import InputError
from darcnn_ros.camera.messages import stamp_ns
from darcnn_ros.scene.mounting import Mounting
from darcnn_ros.synthetic.drive import CAMERA, HEIGHT
from samples import empty_scene

SCAN, TRACKED = "/darcnn/scan", "/darcnn/tracked_objects"
CONFIRMED = "/darcnn/confirmed/detections_3d"


def standing_still(heights):
    def lookup(target, header):
        if target not in ("base_link", "map"):
            raise InputError(f"no transform to {target}")
        return np.array([[0, 0, 1, 0], [-1, 0, 0, 0], [0, -1, 0, heights[0]], [0, 0, 0, 1]])

    return lookup


def test_the_scan_is_scaled_and_placed_by_tf(ros, camera, perceiver):
    heights = [HEIGHT]
    ros.run_detector(standing_still(heights))
    ros.listen({SCAN: LaserScan, "/tf": TFMessage, "/diagnostics": DiagnosticArray})
    scan = camera.until_heard(SCAN)
    mounting = Mounting(HEIGHT, np.array([0, -1, 0]))
    expected = perceiver.observe(camera.picture, CAMERA, mounting=mounting).scan
    np.testing.assert_allclose(scan.ranges, expected.ranges, rtol=0.02)
    assert np.degrees([scan.angle_min, scan.angle_max]) == pytest.approx(expected.bearings[[0, -1]])
    ros.wait(lambda: any(stamp_ns(m.transforms[0]) == stamp_ns(scan) for m in ros.heard["/tf"]))
    (link,) = ros.heard["/tf"][-1].transforms
    assert (link.header.frame_id, link.child_frame_id) == ("front_optical", scan.header.frame_id)
    assert link.transform.translation.y == pytest.approx(HEIGHT - 0.5, abs=0.02)
    heights[0] = 0.6
    ros.wait(ros.says("said to be 0.60 m over the road", DiagnosticStatus.WARN), camera.send)


def test_parked_cars_stand_still_in_map_and_outlast_an_occlusion(ros, camera):
    ros.run_detector(standing_still([HEIGHT]))
    ros.listen({TRACKED: TrackedObjects, CONFIRMED: Detection3DArray})
    for _ in range(12):
        seen = camera.until_heard(TRACKED)
    assert not ros.heard[CONFIRMED][0].detections and ros.heard[CONFIRMED][-1].detections
    best = seen.objects[0]
    assert (seen.header.frame_id, best.classification[0].label) == ("map", ObjectClassification.CAR)
    assert best.kinematics.is_stationary and best.existence_probability > 0.9
    assert best.kinematics.pose_with_covariance.covariance[0] > 0
    assert 0 < best.kinematics.twist_with_covariance.covariance[0] < 4
    assert 3 < best.shape.dimensions.x < 5.5
    camera.picture = empty_scene(*CAMERA.size)
    held = {bytes(one.object_id.uuid): one for one in camera.until_heard(TRACKED).objects}
    assert held[bytes(best.object_id.uuid)].existence_probability < best.existence_probability


def test_the_depth_can_be_published_smaller(ros, camera):
    ros.run_detector(**{"depth.shrink": 3})
    ros.listen({"/darcnn/depth/image": Image, "/darcnn/depth/camera_info": CameraInfo})
    depth = camera.until_heard("/darcnn/depth/image")
    info = camera.until_heard("/darcnn/depth/camera_info")
    assert (depth.width, depth.height) == (info.width, info.height) == (414, 125)
    assert info.k[0] == pytest.approx(CAMERA.fx / 3)
