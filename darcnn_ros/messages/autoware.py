"""Detections as Autoware's DetectedObjects, and tracks as its TrackedObjects."""

import uuid
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from darcnn_ros.arrays import Array
from darcnn_ros.messages.geometry import Vector3, box_poses, box_size
from darcnn_ros.messages.store import maker
from darcnn_ros.scene.types import Box3D, Detection, Hypothesis, Track, covariances

PACKAGE = "autoware_perception_msgs"
UNKNOWN = 0
# ObjectClassification's, by our classes and those that users often add.
_LABELS = {
    "car": 1, "van": 1, "truck": 2, "bus": 3, "trailer": 4, "motorcycle": 5, "bicycle": 6,
    "cyclist": 6, "pedestrian": 7, "person": 7, "animal": 8, "hazard": 9, "over_drivable": 10,
    "under_drivable": 11,
}  # fmt: skip
SIGN_UNKNOWN = 1  # Of an orientation: front and back may be swapped.
# Standard deviations of what is not measured: rad/s, m/s and m/s².
UNKNOWN_SPIN, UNKNOWN_SPEED, UNKNOWN_ACCELERATION = 1.0, 30.0, 3.0


def _has_twist(track: Track | None) -> bool:
    return bool(track and track.velocity and not track.relative)


def _twist(track: Track | None, box: Box3D) -> Any:
    """Autoware takes it over the ground, and in the object's own frame."""
    covariance = np.diag([UNKNOWN_SPEED**2] * 3 + [UNKNOWN_SPIN**2] * 3)
    velocity = np.zeros(3)
    if track and _has_twist(track):
        axes = box.pose()[:3, :3]
        covariance[:3, :3] = axes.T @ np.asarray(track.velocity_covariance) @ axes
        velocity = np.array(track.velocity) @ axes
    return maker("geometry_msgs/TwistWithCovariance")(
        twist=maker("geometry_msgs/Twist")(linear=Vector3(*velocity.tolist())),
        covariance=covariance.ravel(),
    )


def _classification(hypotheses: Iterable[Hypothesis]) -> list[Any]:
    """Most likely first, adding up to 1. Classes that Autoware takes for one are added."""
    scores: dict[int, float] = defaultdict(float)
    for name, score in hypotheses:
        scores[_LABELS.get(name.lower(), UNKNOWN)] += score
    whole = sum(scores.values())
    return [
        maker(f"{PACKAGE}/ObjectClassification")(label=label, probability=scores[label] / whole)
        for label in sorted(scores, key=scores.__getitem__, reverse=True)
    ]


def _shape(box: Box3D) -> Any:
    return maker(f"{PACKAGE}/Shape")(dimensions=box_size(box))  # Type 0 is a box.


def detected_objects(detections: Sequence[Detection], header: Any, camera_to_frame: Array) -> Any:
    located = [found for found in detections if found.box3d]
    boxes = [found.box3d for found in located if found.box3d]
    poses = box_poses(boxes, covariances(boxes), camera_to_frame)
    objects = [
        maker(f"{PACKAGE}/DetectedObject")(
            existence_probability=found.score,
            classification=_classification(found.hypotheses),
            kinematics=maker(f"{PACKAGE}/DetectedObjectKinematics")(
                pose_with_covariance=pose,
                has_position_covariance=True,
                orientation_availability=SIGN_UNKNOWN,
                twist_with_covariance=_twist(found.track, box),
                has_twist=_has_twist(found.track),
                has_twist_covariance=_has_twist(found.track),
            ),
            shape=_shape(box),
        )
        for found, box, pose in zip(located, boxes, poses, strict=True)
    ]
    return maker(f"{PACKAGE}/DetectedObjects")(header=header, objects=objects)


def tracked_objects(
    detections: Sequence[Detection], header: Any, camera_to_frame: Array, tracker: uuid.UUID
) -> Any:
    """The confirmed ones. An id is `tracker`'s with the track's in its first four bytes."""
    confirmed = [
        (found.track, box)
        for found in detections
        if found.track and found.track.confirmed and (box := found.tracked_box3d())
    ]
    spreads = np.array([track.center_covariance for track, _ in confirmed])
    poses = box_poses([box for _, box in confirmed], spreads, camera_to_frame)
    acceleration = maker("geometry_msgs/AccelWithCovariance")(
        covariance=np.eye(6).ravel() * UNKNOWN_ACCELERATION**2
    )
    objects = [
        maker(f"{PACKAGE}/TrackedObject")(
            object_id=maker("unique_identifier_msgs/UUID")(
                uuid=np.frombuffer(track.id.to_bytes(4, "big") + tracker.bytes[4:], np.uint8)
            ),
            existence_probability=track.existence,
            classification=_classification([Hypothesis(track.label, 1)]),
            kinematics=maker(f"{PACKAGE}/TrackedObjectKinematics")(
                pose_with_covariance=pose,
                twist_with_covariance=_twist(track, box),
                acceleration_with_covariance=acceleration,
                orientation_availability=SIGN_UNKNOWN,
                is_stationary=track.stationary,
            ),
            shape=_shape(box),
        )
        for (track, box), pose in zip(confirmed, poses, strict=True)
    ]
    return maker(f"{PACKAGE}/TrackedObjects")(header=header, objects=objects)
