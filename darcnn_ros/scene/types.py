"""What one frame yields. Metres are in the camera's optical frame: x right, y down, z forward."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

import numpy as np

from darcnn_ros.arrays import Array
from darcnn_ros.scene.ground import UP, Plane

# Assumed, not predicted: only the distance's uncertainty comes from the network.
SIDEWAYS_SIGMA, SIDEWAYS_SIGMA_PER_METRE, ANGLE_SIGMA = 0.05, 0.003, 0.25
# A unit box's corners as (forward, down, left), and the pairs of them that its edges join.
_CORNERS = np.array(list(itertools.product((0.5, -0.5), repeat=3)))
# The last two cross the front, to show the heading.
BOX_EDGES = (*((a, b) for a in range(8) for b in range(a) if a ^ b in (1, 2, 4)), (0, 3), (1, 2))
_ACROSS = np.diag([1.0, 1.0, 0.0])
T = TypeVar("T")


def changed(original: T, **fields: Any) -> T:
    """`dataclasses.replace` for this module's classes, in a tenth of its time."""
    copy = object.__new__(type(original))
    vars(copy).update(vars(original), **fields)
    return copy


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
    up: tuple[float, float, float] = UP  # The ground's normal. The box is tilted to stand on it.

    def corners(self) -> Array:
        """(8, 3), the front face first; `BOX_EDGES` joins them."""
        return corners([self])[0]

    def pose(self) -> Array:
        """(4, 4) from the object's own frame (x forward, y left, z up) to the camera's."""
        return poses([self])[0]

    def covariance(self) -> Array:
        """(3, 3) of the centre: long along the viewing ray."""
        return covariances([self])[0]


def _pose(box: Box3D) -> tuple[float, ...]:
    """Its forward axis lies in the ground, and points along `yaw` as seen down the camera's y."""
    ux, uy, uz = box.up
    fx, fz = math.cos(box.yaw), -math.sin(box.yaw)
    fy = -(fx * ux + fz * uz) / uy
    length = math.hypot(1, fy)
    fx, fy, fz = fx / length, fy / length, fz / length
    x, y, z = box.center
    return (
        fx, uy * fz - uz * fy, ux, x,
        fy, uz * fx - ux * fz, uy, y,
        fz, ux * fy - uy * fx, uz, z,
        0, 0, 0, 1,
    )  # fmt: skip


def poses(boxes: Sequence[Box3D]) -> Array:
    """(N, 4, 4): each box's `pose`."""
    return np.array([_pose(box) for box in boxes]).reshape(-1, 4, 4)


def corners(boxes: Sequence[Box3D]) -> Array:
    """(N, 8, 3): each box's `corners`."""
    sizes = np.array([(box.length, box.width, -box.height) for box in boxes]).reshape(-1, 1, 3)
    placed = poses(boxes).transpose(0, 2, 1)
    return np.asarray(_CORNERS[:, [0, 2, 1]] * sizes @ placed[:, :3, :3] + placed[:, 3:, :3])


def covariances(boxes: Sequence[Box3D]) -> Array:
    """(N, 3, 3): each box's `covariance`."""
    table = np.array([(*box.center, box.z_sigma) for box in boxes]).reshape(-1, 4, 1)
    along = table[:, :3] / table[:, 2:3] * table[:, 3:]
    sideways = SIDEWAYS_SIGMA + SIDEWAYS_SIGMA_PER_METRE * table[:, 2:3]
    return along * along.transpose(0, 2, 1) + _ACROSS * sideways**2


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
    center_covariance: Array | None = field(default=None, compare=False)  # (3, 3)
    size: tuple[float, float, float] | None = None  # Length, width and height, averaged.
    yaw: float | None = None  # Filtered. Once the track is confirmed, it never flips.
    stationary: bool = False  # Likely to stand still. Only the camera's poses can tell.
    existence: float = 1.0  # 0 to 1. It rises with each sighting, and falls while it is hidden.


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
        """`box3d` with its track's centre, size and heading, if it has one."""
        box, track = self.box3d, self.track
        if not (box and track and track.center):
            return box
        length, width, height = track.size or (box.length, box.width, box.height)
        yaw = box.yaw if track.yaw is None else track.yaw
        return changed(box, center=track.center, length=length, width=width, height=height, yaw=yaw)


class Scan(NamedTuple):
    """Free space: how far it is to the first thing on each bearing."""

    bearings: Array  # Whole degrees from the optical axis, rising. Left is positive.
    ranges: Array  # Level metres from under the camera. +Inf is clear, and NaN unknown.
    ground: Plane  # That they lie in.


@dataclass(frozen=True, eq=False)
class Scene:
    detections: tuple[Detection, ...]  # Best score first.
    # (H, W) float32 metres along z; +Inf for sky, NaN where unseen and on the own vehicle.
    # None without a calibration, or from a model that gives no depth.
    depth: Array | None
    ground: Plane | None = None  # None where too little of it shows.
    scan: Scan | None = None
    hidden: tuple[Detection, ...] = ()  # A `Tracker`'s confirmed objects that this frame lacks.

    def with_3d_boxes(self) -> list[tuple[Detection, Box3D]]:
        """The detections that have a 3D box, each beside it."""
        return [(detection, detection.box3d) for detection in self.detections if detection.box3d]

    def shifted(self, shift: Array) -> "Scene":
        """With (3,) metres added to each object's and track's centre."""

        def moved(part: Any) -> Any:
            if part is None or part.center is None:
                return part
            return changed(part, center=tuple((part.center + shift).tolist()))

        detections, hidden = (
            tuple(changed(d, box3d=moved(d.box3d), track=moved(d.track)) for d in these)
            for these in (self.detections, self.hidden)
        )
        return changed(self, detections=detections, hidden=hidden)
