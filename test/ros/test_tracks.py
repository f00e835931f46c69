from types import SimpleNamespace

import numpy as np
import pytest
from autoware_perception_msgs.msg import DetectedObjects, ObjectClassification
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from scipy.spatial.transform import Rotation
from sensor_msgs.msg import MultiDOFJointState
from vision_msgs.msg import Detection2DArray, Detection3DArray
from visualization_msgs.msg import MarkerArray

from darcnn_ros import InputError
from darcnn_ros.camera.messages import stamp_ns
from darcnn_ros.synthetic.drive import CAMERA

TO_BASE = np.array([[0, 0, 1, 1.2], [-1, 0, 0, 0], [0, -1, 0, 1.6], [0, 0, 0, 1]])
TOPICS = {
    "/darcnn/detections": Detection2DArray,
    "/darcnn/detections_3d": Detection3DArray,
    "/darcnn/tracks": MultiDOFJointState,
    "/darcnn/objects": DetectedObjects,
    "/darcnn/markers": MarkerArray,
}


def xyz(vector):
    return vector.x, vector.y, vector.z


def axes(pose):
    return Rotation.from_quat([*xyz(pose.orientation), pose.orientation.w]).as_matrix()


def test_a_car_that_keeps_its_distance_moves_as_fast_as_we_do(ros, camera, perceiver):
    known, began = set(), camera.stamp

    def lookup(target, header):
        if target not in known:
            raise InputError(f"no transform to {target}")
        driven = 8 * (stamp_ns(SimpleNamespace(header=header)) - began) / 1e9
        return TO_BASE + np.outer([driven * (target == "odom"), 0, 0, 0], [0, 0, 0, 1])

    def after_frames(count):
        for _ in range(count):
            camera.until_heard("/darcnn/tracks")
        markers = ros.heard["/darcnn/markers"]
        ros.wait(lambda: markers and stamp_ns(markers[-1].markers[0]) == camera.stamp)
        return [ros.heard[topic][-1] if ros.heard[topic] else None for topic in TOPICS]

    ros.run_detector(lookup, height=0)
    ros.listen({**TOPICS, "/diagnostics": DiagnosticArray})
    ros.wait(ros.says("no transform to base_link", DiagnosticStatus.WARN), camera.send)
    found_2d, found_3d, tracks, objects, markers = after_frames(4)
    name = found_2d.detections[0].id
    assert name == found_3d.detections[0].id == tracks.joint_names[0]
    assert (objects, tracks.header.frame_id) == (None, "front_optical")
    assert xyz(tracks.twist[0].linear) == pytest.approx((0, 0, 0), abs=0.5)
    assert f"Car #{name}: " in markers.markers[2].text
    assert markers.markers[2].text.endswith("m/s relative")
    assert ros.reported("velocities").startswith("relative to the camera")

    known.add("base_link")
    assert not after_frames(1)[3].objects[0].kinematics.has_twist
    known.add("odom")
    found_2d, _, tracks, objects, markers = after_frames(25)
    box, best = perceiver.perceive(camera.picture, CAMERA).detections[0].box3d, objects.objects[0]
    placed, (x, y, z) = best.kinematics.pose_with_covariance, box.center
    heading = -box.yaw - np.pi / 2
    assert (found_2d.detections[0].id, tracks.header.frame_id) == (name, "odom")
    assert xyz(tracks.twist[0].linear) == pytest.approx((8, 0, 0), abs=0.5)
    assert objects.header.frame_id == "base_link"
    assert best.classification[0].label == ObjectClassification.CAR
    assert xyz(placed.pose.position) == pytest.approx((z + 1.2, -x, 1.6 - y), abs=0.05)
    assert axes(placed.pose)[:, 0] == pytest.approx((np.cos(heading), np.sin(heading), 0), abs=0.04)
    assert placed.covariance[0] == pytest.approx(box.z_sigma**2, rel=0.05)
    own = xyz(best.kinematics.twist_with_covariance.twist.linear)
    assert axes(placed.pose) @ own == pytest.approx(xyz(tracks.twist[0].linear), abs=1e-3)
    assert [marker.ns for marker in markers.markers[1:4]] == ["boxes", "captions", "velocities"]
    assert markers.markers[2].text.endswith("m/s")
    assert markers.markers[1].color.a == 1

    known.remove("odom")
    ros.wait(ros.says("velocities are relative", DiagnosticStatus.WARN), camera.send)
