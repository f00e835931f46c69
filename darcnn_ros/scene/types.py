"""What one frame yields. Metres are in the camera's optical frame: x right, y down, z forward."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from darcnn_ros.arrays import Array

# Assumed, not predicted: only the distance's uncertainty comes from the network.
SIDEWAYS_SIGMA, SIDEWAYS_SIGMA_PER_METRE, ANGLE_SIGMA = 0.05, 0.003, 0.25
# A unit box's corners as (forward, down, left), and the pairs of them that its edges join.
_CORNERS = np.array(list(itertools.product((0.5, -0.5), repeat=3)))
# The last two cross the front, to show the heading.
BOX_EDGES = (*((a, b) for a in range(8) for b in range(a) if a ^ b in (1, 2, 4)), (0, 3), (1, 2))


def yaw_matrices(yaw: Array) -> Array:
    """(..., 3, 3) whose columns are an object's forward, down and left axes."""
    cos = np.cos(yaw)
    sin = np.sin(yaw)
    zero = np.zeros_like(yaw)
    entries = [cos, zero, sin, zero, zero + 1, zero, -sin, zero, cos]
    return np.stack(entries, axis=-1).reshape(*np.shape(yaw), 3, 3)


def box_corners(centres: Array, sizes: Array, yaw: Array) -> Array:
    """(..., 8, 3) corners, the front face first. `sizes` is length, width, height."""
    local = _CORNERS * sizes[..., None, [0, 2, 1]]
    return np.asarray(local @ np.swapaxes(yaw_matrices(yaw), -1, -2) + centres[..., None, :])


class Box2D(NamedTuple):
    """Pixels of the image as it came."""

    left: float
    top: float
    right: float
    bottom: float


@dataclass(frozen=True, kw_only=True)
class Box3D:
    center: tuple[float, float, float]
    length: float
    width: float
    height: float
    yaw: float  # Radians about y. 0 faces right and -pi/2 away, as KITTI's rotation_y.
    z_sigma: float  # The standard deviation of center[2].

    def corners(self) -> Array:
        """(8, 3), the front face first; `BOX_EDGES` joins them."""
        sizes = np.array([self.length, self.width, self.height])
        return box_corners(np.array(self.center), sizes, np.array(self.yaw))

    def pose(self) -> Array:
        """(4, 4) from the object's own frame (x forward, y left, z up) to the camera's."""
        return poses([self])[0]

    def covariance(self) -> Array:
        """(3, 3) of the centre: long along the viewing ray."""
        return covariances([self])[0]


def poses(boxes: Sequence[Box3D]) -> Array:
    """(N, 4, 4): each box's `pose`."""
    matrices = np.tile(np.eye(4), (len(boxes), 1, 1))
    forward_down_left = yaw_matrices(np.array([box.yaw for box in boxes]))
    matrices[:, :3, :3] = forward_down_left[..., [0, 2, 1]] * (1, 1, -1)
    matrices[:, :3, 3] = [box.center for box in boxes]
    return matrices


def covariances(boxes: Sequence[Box3D]) -> Array:
    """(N, 3, 3): each box's `covariance`."""
    table = np.array([(*box.center, box.z_sigma) for box in boxes])[..., None]
    along = table[:, :3] / table[:, 2:3] * table[:, 3:]
    sideways = SIDEWAYS_SIGMA + SIDEWAYS_SIGMA_PER_METRE * table[:, 2:3]
    return along * along.transpose(0, 2, 1) + np.diag([1, 1, 0]) * sideways**2


@dataclass(frozen=True, kw_only=True)
class Track:
    """What a `Tracker` knows of an object. Without a 3D box it knows only the id."""

    id: int
    label: str  # The class that it has mostly been given.
    confirmed: bool  # Seen often or clearly enough to be no passing mistake.
    center: tuple[float, float, float] | None  # Filtered, so steadier than the detection's own.
    velocity: tuple[float, float, float] | None  # m/s. None until its third sighting.
    velocity_covariance: Array | None = field(compare=False)  # (3, 3)
    relative: bool  # To the camera; otherwise the velocity is over the ground.


class Hypothesis(NamedTuple):
    label: str
    score: float


@dataclass(frozen=True, kw_only=True)
class Detection:
    label: str
    score: float
    box: Box2D
    box3d: Box3D | None = None  # None without a calibration, or for a class with no 3D labels.
    track: Track | None = None  # Given by a `Tracker`.
    alternatives: tuple[Hypothesis, ...] = ()  # Other classes that it may be of, best first.

    @property
    def hypotheses(self) -> tuple[Hypothesis, ...]:
        """Its own class, and then the alternatives."""
        return Hypothesis(self.label, self.score), *self.alternatives

    @property
    def doubtful(self) -> bool:
        """It is tracked, and its track is not yet confirmed."""
        return self.track is not None and not self.track.confirmed

    def tracked_box3d(self) -> Box3D | None:
        """`box3d` at its track's filtered centre, if it has one."""
        if self.box3d and self.track and self.track.center:
            return replace(self.box3d, center=self.track.center)
        return self.box3d


@dataclass(frozen=True, eq=False)
class Scene:
    detections: tuple[Detection, ...]  # Best score first.
    # (H, W) float32 metres along z; +Inf for sky, NaN where unseen and on the own vehicle.
    # None without a calibration, or from a model that gives no depth.
    depth: Array | None

    def with_3d_boxes(self) -> list[tuple[Detection, Box3D]]:
        """The detections that have a 3D box, each beside it."""
        return [(detection, detection.box3d) for detection in self.detections if detection.box3d]

    def shifted(self, shift: Array) -> "Scene":
        """With (3,) metres added to each object's and track's centre."""

        def moved(part: Any) -> Any:
            if part is None or part.center is None:
                return part
            return replace(part, center=tuple((part.center + shift).tolist()))

        detections = (
            replace(d, box3d=moved(d.box3d), track=moved(d.track)) for d in self.detections
        )
        return replace(self, detections=tuple(detections))
