"""Ids and velocities for the detections of a sequence.

Each track is a Kalman filter of position and velocity, kept in the latest frame's optical frame.
A detection's distance is far less sure than its bearing, and its covariance tells the filter so.

sighting: a detection that continues a track.
evidence: the sum of its sightings' scores, each less a cost. It confirms the track.
vote margin: by how much, in scores, its class is ahead of all others that it was given.
drift: the speed of its 2D box's sides, which carries a track that has no 3D box.
affinity: how well a detection continues a track, from their overlap and their distance.
"""

import itertools
import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace

import cv2
import numpy as np

from darcnn_ros.arrays import Array
from darcnn_ros.camera.model import Camera
from darcnn_ros.errors import InputError
from darcnn_ros.scene.boxes import box_iou
from darcnn_ros.scene.types import Detection, Scene, Track, covariances

KEEP_UNSEEN = 0.8  # Seconds that an unseen object keeps its id.
LONGEST_GAP = 2.0  # Seconds between frames. After more, nothing is where it was.
LOOP_FRAMES = 2  # Time that goes back again within so many frames has not looped.
SHORTEST_STEP = 250_000  # Nanoseconds. Seconds, milliseconds and microseconds all step by less,
LARGEST_OTHER_UNIT = 10**16  # and stay under this.
USUAL_STEP = 0.1  # Seconds between frames whose stamps are the same.
# A track is confirmed once its scores, each less the cost of a sighting, add up to this.
CONFIRMING, SIGHTING_COST = 0.6, 0.45
MOST_REMEMBERED = 3.0  # The most that its past counts for, as a sum of scores.
SETTLED = 3  # Sightings before a velocity is given.
# Standard deviations along x, y and z: m/s of a new track, and m/s gained in a second.
FIRST_SPEED, WANDER = np.array([6.0, 1.0, 12.0]), np.array([1.5, 0.3, 1.5])
# The same in radians: turning that no pose explains, with poses and without them.
FIRST_TURN, TURNING = (0.0, 0.15), (0.01, 0.08)
SHAKE = 0.01  # Radians in a second, which leave no velocity behind.
NEAREST = 0.5  # Metres. A track that passes this has left the picture.
LEAST_AFFINITY = 0.2
OTHER_CLASS = 0.15
STALENESS = 0.3
_TRACK = np.dtype([
    ("id", int), ("label", object), ("sightings", int), ("moves_seen", int), ("unseen", float),
    ("evidence", float), ("vote_margin", float),
    ("box", float, 4), ("drift", float, 4), ("state", float, 6), ("covariance", float, (6, 6)),
])  # fmt: skip


def _diagonal(variances: Array) -> Array:
    return variances[..., None] * np.eye(variances.shape[-1])


def _inverse(symmetric: Array) -> Array:
    """Of (N, 3, 3). NumPy's own wakes OpenBLAS's threads, which then spin on every core."""
    one, two = np.array([1, 2, 0]), np.array([2, 0, 1])
    below = symmetric[:, one]
    further = symmetric[:, two]
    cofactors = below[..., one] * further[..., two] - below[..., two] * further[..., one]
    return cofactors / (symmetric[:, :1] * cofactors[:, :1]).sum(axis=2, keepdims=True)


def _speed_variance(own: Array, turn: float, centres: Array) -> Array:
    """(N, 3). A camera that turns sweeps far things sideways faster than near ones."""
    return own**2 + (turn * centres[:, 2:] * (1, 0.3, 0)) ** 2


class _Tracks:
    """The objects that have 3D boxes, or those that have none."""

    def __init__(self, ids: Iterator[int], *, metric: bool) -> None:
        self._tracks = np.zeros(0, _TRACK)
        self._ids = ids
        self._metric = metric
        self._relative = True

    def clear(self) -> None:
        self._tracks = self._tracks[:0]

    def step(
        self,
        detections: Sequence[Detection],
        seconds: float,
        camera: Camera | None,
        motion: Array | None,
        *,
        relative: bool,
    ) -> list[Track]:
        """`motion` is the (4, 4) from the last frame's optical frame to this one's."""
        if self._relative != relative:  # Velocity now means something else.
            self._relative = relative
            self._forget_velocities(self._tracks)
        if not detections and not len(self._tracks):
            return []
        self._predict(seconds or USUAL_STEP, camera, motion)
        found = self._as_tracks(detections)
        old, new = self._match(found)
        found[new] = self._correct(self._tracks[old], found[new])
        for row in np.flatnonzero(found["id"] == 0):
            found["id"][row] = next(self._ids)
        missed = np.delete(self._tracks, old)
        # One sighting is as likely a mistake as an object, so it is not waited for long.
        missed = missed[missed["unseen"] < np.where(missed["sightings"] > 1, 1, 0.2) * KEEP_UNSEEN]
        self._tracks = np.concatenate([found, missed], dtype=_TRACK)
        return self._describe(found, timed=seconds > 0)

    def _forget_velocities(self, tracks: Array) -> None:
        variances = _speed_variance(FIRST_SPEED, FIRST_TURN[self._relative], tracks["state"][:, :3])
        tracks["state"][:, 3:] = tracks["moves_seen"] = 0
        tracks["covariance"][:, 3:] = tracks["covariance"][:, :, 3:] = 0
        tracks["covariance"][:, 3:, 3:] = _diagonal(variances)

    def _as_tracks(self, detections: Sequence[Detection]) -> Array:
        found = np.zeros(len(detections), _TRACK)
        found["sightings"] = 1
        if detections:
            found["label"] = [detection.label for detection in detections]
            found["vote_margin"] = [detection.score for detection in detections]
            found["evidence"] = found["vote_margin"] - SIGHTING_COST
            found["box"] = [detection.box for detection in detections]
        boxes_3d = [detection.box3d for detection in detections if detection.box3d]
        if self._metric and boxes_3d:
            found["state"][:, :3] = [box.center for box in boxes_3d]
            found["covariance"][:, :3, :3] = covariances(boxes_3d)
            self._forget_velocities(found)
        return found

    def _predict(self, seconds: float, camera: Camera | None, motion: Array | None) -> None:
        tracks = self._tracks
        tracks["unseen"] += seconds
        if camera is None or not self._metric or not len(tracks):
            tracks["box"] += tracks["drift"] * seconds
            return
        before = tracks["state"][:, :3].copy()
        motion = np.eye(4) if motion is None else motion
        step = np.zeros((6, 6))
        step[:3, :3] = step[3:, 3:] = motion[:3, :3]
        step[:3, 3:] = motion[:3, :3] * seconds
        tracks["state"] = tracks["state"] @ step.T
        tracks["state"][:, :3] += motion[:3, 3]
        wander = _speed_variance(WANDER, TURNING[self._relative], before) * seconds
        shake = _speed_variance(np.zeros(3), SHAKE, before) * seconds
        noise = _diagonal(np.hstack([shake + wander * seconds**2 / 3, wander]))
        noise[:, :3, 3:] = noise[:, 3:, :3] = _diagonal(wander * seconds / 2)
        tracks["covariance"] = step @ tracks["covariance"] @ step.T + noise

        # The 2D box follows its object's centre, and grows as that comes nearer.
        ahead = np.minimum(before[:, 2], tracks["state"][:, 2]) > NEAREST
        self._tracks = tracks = tracks[ahead]
        if len(tracks):
            ends = np.stack([before[ahead], tracks["state"][:, :3]])
            start, end = np.tile(camera.project(ends), 2)
            boxes = end + (tracks["box"] - start) * ends[0, :, 2:] / ends[1, :, 2:]
            tracks["box"] = np.nan_to_num(boxes).clip(0, np.tile(camera.size, 2) - 1)

    def _match(self, found: Array) -> tuple[Array, Array]:
        """Rows of the tracks, and the rows of `found` that continue them."""
        tracks = self._tracks
        affinity = box_iou(tracks["box"], found["box"])
        if self._metric:  # From above, as x and z: height adds nothing that the boxes do not say.
            x, z = (found["state"][:, i] - tracks["state"][:, None, i] for i in (0, 2))
            xx, xz, zz = (
                found["covariance"][:, i, j] + tracks["covariance"][:, None, i, j]
                for i, j in ((0, 0), (0, 2), (2, 2))
            )
            squared = (zz * x * x - 2 * xz * x * z + xx * z * z) / (xx * zz - xz * xz)
            affinity += 0.6 * np.exp(-squared / 8) - 0.2 * (squared > 30)
        affinity -= OTHER_CLASS * (tracks["label"][:, None] != found["label"])
        affinity -= STALENESS * (tracks["unseen"][:, None] - tracks["unseen"].min(initial=np.inf))
        # Best pair first. SciPy's optimal assignment gains under half a point, for 40 MB.
        candidates = np.argwhere(affinity > LEAST_AFFINITY)
        chosen = dict[int, int]()
        for old, new in candidates[np.argsort(-affinity[tuple(candidates.T)])].tolist():
            if old not in chosen and new not in chosen.values():
                chosen[old] = new
        return np.array(list(chosen), int), np.array(list(chosen.values()), int)

    def _correct(self, tracks: Array, found: Array) -> Array:
        share = np.maximum(1 / tracks["sightings"], 0.5) / tracks["unseen"]
        tracks["drift"] += (found["box"] - tracks["box"]) * share[:, None]
        tracks["box"] = found["box"]
        tracks["unseen"] = 0
        # Its class is a vote by score: another one takes over once it has used up the margin.
        margin = (
            tracks["vote_margin"]
            + np.where(tracks["label"] == found["label"], 1, -1) * found["vote_margin"]
        )
        tracks["label"] = np.where(margin < 0, found["label"], tracks["label"])
        tracks["vote_margin"] = np.abs(margin).clip(max=MOST_REMEMBERED)
        tracks["evidence"] = tracks["evidence"].clip(0, MOST_REMEMBERED) + found["evidence"]
        tracks["sightings"] += 1
        tracks["moves_seen"] += 1
        if self._metric:
            prior = tracks["covariance"]
            gain = prior[..., :3] @ _inverse((prior + found["covariance"])[:, :3, :3])
            surprise = (found["state"] - tracks["state"])[:, :3, None]
            tracks["state"] += (gain @ surprise)[..., 0]
            posterior = prior - gain @ prior[:, :3]
            tracks["covariance"] = (posterior + posterior.transpose(0, 2, 1)) / 2
        return tracks

    def _describe(self, tracks: Array, *, timed: bool) -> list[Track]:
        settled = (tracks["moves_seen"] >= SETTLED - 1) & self._metric & timed
        columns = (tracks["id"], tracks["label"], tracks["evidence"], tracks["state"], settled)
        return [
            Track(
                id=number,
                label=label,
                confirmed=evidence >= CONFIRMING,
                center=(x, y, z) if self._metric else None,
                velocity=(vx, vy, vz) if known else None,
                velocity_covariance=covariance if known else None,
                relative=self._relative,
            )
            for number, label, evidence, (x, y, z, vx, vy, vz), known, covariance in zip(
                *(column.tolist() for column in columns),
                tracks["covariance"][:, 3:, 3:].copy(),
                strict=True,
            )
        ]


class Tracker:
    """Give it one camera's scenes in order. Ids count up from 1, and none is used twice."""

    def __init__(self) -> None:
        ids = itertools.count(1)
        self._kinds = {metric: _Tracks(ids, metric=metric) for metric in (True, False)}
        self.fault = ""  # What is wrong with the stamps, if anything.
        self._frames = 0
        self._went_back: int | None = None  # The frame at which time last did.
        self._stamp = 0
        self._size: tuple[int, int] | None = None
        self._pose: Array | None = None

    def _seconds_to(self, stamp: int) -> float:
        """Time that goes back once has looped. If it keeps doing so, it is no clock: 0 passes."""
        step = stamp - self._stamp
        self._frames += 1
        if self._frames == 2 and 0 < step < SHORTEST_STEP and stamp < LARGEST_OTHER_UNIT:
            raise InputError(f"stamps are in nanoseconds, but two frames are {step:g} apart")
        recently = self._went_back is not None and self._frames - self._went_back <= LOOP_FRAMES
        if step < 0:
            self._went_back = self._frames
        if step < 0 and recently and not self.fault:
            self.fault = "the images' stamps run backwards, so there are no velocities"
            logging.getLogger("darcnn").warning("%s", self.fault.capitalize())
        elif not recently:
            self.fault = ""
        return 0 if self.fault else step / 1e9

    def update(
        self, scene: Scene, stamp: int, camera: Camera | None = None, pose: Array | None = None
    ) -> Scene:
        """`scene` with a `track` on each detection. `stamp` is in nanoseconds.

        `pose` is the (4, 4) from the optical frame to any that is fixed to the ground. Without
        it, velocities are relative to the camera. When time goes back, all tracks start anew.
        """
        seconds = self._seconds_to(stamp)
        size = camera.size if camera else None
        motion = None
        if pose is not None and self._pose is not None:
            motion = cv2.invert(np.asarray(pose, float))[1] @ self._pose
        broken = not 0 <= seconds <= LONGEST_GAP or size != self._size
        self._stamp = stamp
        self._size = size
        self._pose = pose

        detections = list(scene.detections)
        for metric, kind in self._kinds.items():
            if broken:
                kind.clear()
            rows = [i for i, one in enumerate(detections) if bool(camera and one.box3d) == metric]
            tracks = kind.step(
                [detections[i] for i in rows], seconds, camera, motion, relative=pose is None
            )
            for row, track in zip(rows, tracks, strict=True):
                detections[row] = replace(detections[row], track=track)
        return Scene(tuple(detections), scene.depth)
