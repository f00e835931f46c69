"""Ids and velocities for the detections of a sequence.

This matches detections with tracks; `motion` filters where they are.

sighting: a detection that continues a track.
evidence: the sum of its sightings' scores, each less a cost. It confirms the track.
vote margin: by how much, in scores, its class is ahead of all others that it was given.
drift: the speed of its 2D box's sides, which carries a track that has no 3D box.
facing: by how much, in scores, its sightings agree with its heading rather than the reverse.
affinity: how well a detection continues a track, from their overlap and their distance.
"""

import itertools
import logging
import math
from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from darcnn_ros.arrays import Array
from darcnn_ros.camera.model import Camera
from darcnn_ros.errors import InputError
from darcnn_ros.scene import motion
from darcnn_ros.scene.boxes import box_iou
from darcnn_ros.scene.ground import Plane
from darcnn_ros.scene.observation import stood_on
from darcnn_ros.scene.types import Box2D, Box3D, Detection, Scene, Track, changed, covariances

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
NEAREST = 0.5  # Metres. A track that passes this has left the picture.
BORDER = 3  # Pixels. A box this near the picture's side is cut off,
CUT_OFF_SIGMA = 0.3  # and its centre this many metres less sure.
LEAST_GAIN = 0.3  # Of a sighting, on a track's size and heading.
MOST_TURN = 0.2  # Radians a sighting.
LEAST_AFFINITY = 0.2
OTHER_CLASS = 0.15
STALENESS = 0.3
GROUND_SECONDS = 0.5  # Over which the ground is steadied,
KEEP_GROUND = 1.0  # and for which it is kept when none shows.
WARM_UP = 3  # Frames. In a sequence's first ones, nothing has had time to be confirmed.
_CUT_OFF_COVARIANCE = np.eye(3) * CUT_OFF_SIGMA**2
_UNMOVED = np.eye(4)
_TRACK = np.dtype([
    ("id", int), ("label", object), ("sightings", int), ("moves_seen", int), ("unseen", float),
    ("evidence", float), ("was_confirmed", bool), ("vote_margin", float),
    ("box", float, 4), ("drift", float, 4), ("size", float, 3), ("yaw", float), ("facing", float),
    *motion.FIELDS,
])  # fmt: skip


def _wrapped(angles: Array, period: float = math.tau) -> Array:
    return np.asarray((angles + period / 2) % period - period / 2)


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
        moved: Array | None,
        *,
        relative: bool,
    ) -> tuple[list[Track], list[Detection]]:
        """Each detection's track, and the hidden objects.

        `moved` is the (4, 4) from the last frame's optical frame to this one's.
        """
        if self._relative != relative:  # Velocity now means something else.
            self._relative = relative
            self._tracks["moves_seen"] = 0
            motion.forget_velocities(self._tracks, relative=relative)
        if not detections and not len(self._tracks):
            return [], []
        self._predict(seconds or USUAL_STEP, camera, moved)
        found = self._as_tracks(detections, camera)
        old, new = self._match(found)
        found[new] = self._correct(self._tracks[old], found[new])
        found["id"] = [number or next(self._ids) for number in found["id"].tolist()]
        found["was_confirmed"] |= found["evidence"] >= CONFIRMING
        missed = self._awaited(old)
        self._tracks = np.concatenate([found, missed], dtype=_TRACK) if len(missed) else found
        tracks = self._describe(timed=seconds > 0)
        unseen = zip(tracks[len(found) :], missed["box"].tolist(), strict=True)
        hidden = [
            _predicted(track, box) for track, box in unseen if self._metric and track.confirmed
        ]
        return tracks[: len(found)], hidden

    def _awaited(self, matched: Array) -> Array:
        """One sighting is as likely a mistake as an object, so it is not waited for long."""
        tracks = self._tracks
        awaited = tracks["unseen"] < np.where(tracks["sightings"] > 1, 1, 0.2) * KEEP_UNSEEN
        awaited[matched] = False
        return tracks[awaited]

    def _as_tracks(self, detections: Sequence[Detection], camera: Camera | None) -> Array:
        found = np.zeros(len(detections), _TRACK)
        found["sightings"] = 1
        if detections:
            found["label"] = [detection.label for detection in detections]
            found["vote_margin"] = found["facing"] = [detection.score for detection in detections]
            found["evidence"] = found["vote_margin"] - SIGHTING_COST
            found["box"] = [detection.box for detection in detections]
        boxes_3d = [detection.box3d for detection in detections if detection.box3d]
        if self._metric and camera and boxes_3d:
            table = np.array([(*b.center, b.length, b.width, b.height, b.yaw) for b in boxes_3d])
            found["size"], found["yaw"] = table[:, 3:6], table[:, 6]
            cut_off = (found["box"][:, 0] < BORDER) | (found["box"][:, 2] > camera.width - BORDER)
            spreads = covariances(boxes_3d) + cut_off[:, None, None] * _CUT_OFF_COVARIANCE
            motion.start(found, table[:, :3], spreads, relative=self._relative)
        return found

    def _predict(self, seconds: float, camera: Camera | None, moved: Array | None) -> None:
        tracks = self._tracks
        tracks["unseen"] += seconds
        if camera is None or not self._metric or not len(tracks):
            tracks["box"] += tracks["drift"] * seconds
            return
        moved = _UNMOVED if moved is None else moved
        before = motion.centres(tracks)
        motion.predict(tracks, seconds, moved, relative=self._relative)
        tracks["yaw"] += math.atan2(moved[0, 2], moved[2, 2])

        # The 2D box follows its object's centre, and grows as that comes nearer.
        ends = np.array([before, motion.centres(tracks)])
        ahead = ends[..., 2].min(axis=0) > NEAREST
        self._tracks = tracks = tracks if ahead.all() else tracks[ahead]
        if len(tracks):
            ends = ends[:, ahead]
            start, end = camera.project(ends)[..., [0, 1, 0, 1]]
            boxes = end + (tracks["box"] - start) * ends[0, :, 2:] / ends[1, :, 2:]
            tracks["box"] = np.fmin(np.fmax(boxes, 0), np.array(camera.size * 2) - 1)

    def _match(self, found: Array) -> tuple[Array, Array]:
        """Rows of the tracks, and the rows of `found` that continue them."""
        tracks = self._tracks
        affinity = box_iou(tracks["box"], found["box"])
        if self._metric:  # From above, as x and z: height adds nothing that the boxes do not say.
            (centres, spreads), (seen, seen_spreads) = map(motion.expected, (tracks, found))
            x, z = (seen[:, i] - centres[:, None, i] for i in (0, 2))
            xx, xz, zz = (
                seen_spreads[:, i, j] + spreads[:, None, i, j] for i, j in ((0, 0), (0, 2), (2, 2))
            )
            squared = (zz * x * x - 2 * xz * x * z + xx * z * z) / (xx * zz - xz * xz)
            affinity += 0.6 * np.exp(-squared / 8) - 0.2 * (squared > 30)
        affinity -= OTHER_CLASS * (tracks["label"][:, None] != found["label"])
        affinity -= STALENESS * (tracks["unseen"][:, None] - tracks["unseen"].min(initial=np.inf))
        # Best pair first. SciPy's optimal assignment gains under half a point, for 40 MB.
        rows, columns = (affinity > LEAST_AFFINITY).nonzero()
        costs = (-affinity[rows, columns]).tolist()
        chosen = dict[int, int]()
        for _, old, new in sorted(zip(costs, rows.tolist(), columns.tolist(), strict=True)):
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
        if self._metric and len(tracks):
            _correct_shape(tracks, found)
            motion.correct(tracks, *motion.expected(found))
        return tracks

    def _describe(self, *, timed: bool) -> list[Track]:
        tracks = self._tracks
        states, spreads = motion.estimate(tracks)
        settled = (tracks["moves_seen"] >= SETTLED - 1) & self._metric & timed
        existence = np.exp(-tracks["unseen"] / KEEP_UNSEEN) / (1 + np.exp(-2 * tracks["evidence"]))
        columns = (
            tracks["id"], tracks["label"], tracks["evidence"] >= CONFIRMING, existence, settled,
            states[:, motion.POSITION], states[:, motion.VELOCITY], tracks["size"], tracks["yaw"],
            settled & motion.stationary(tracks),
        )  # fmt: skip
        metric = self._metric
        return [
            Track(
                id=number,
                label=label,
                confirmed=confirmed,
                existence=exists,
                center=tuple(centre) if metric else None,
                center_covariance=spread[motion.POSITION, motion.POSITION] if metric else None,
                size=tuple(size) if metric else None,
                yaw=math.remainder(yaw, math.tau) if metric else None,
                velocity=tuple(velocity) if known else None,
                velocity_covariance=spread[motion.VELOCITY, motion.VELOCITY] if known else None,
                stationary=stands,
                relative=self._relative,
            )
            for (
                number, label, confirmed, exists, known, centre, velocity, size, yaw, stands, spread
            ) in zip(*(column.tolist() for column in columns), spreads, strict=True)
        ]  # fmt: skip


def _correct_shape(tracks: Array, found: Array) -> None:
    """The network often swaps front and back, so a sighting only turns a heading's axis."""
    gain = np.maximum(1 / tracks["sightings"], LEAST_GAIN)
    tracks["size"] += (found["size"] - tracks["size"]) * gain[:, None]
    turn = found["yaw"] - tracks["yaw"]
    facing = tracks["facing"] + np.sign(np.cos(turn)) * found["facing"]
    flips = (facing < 0) & ~tracks["was_confirmed"]
    tracks["yaw"] += (gain * _wrapped(turn, math.pi)).clip(-MOST_TURN, MOST_TURN) + math.pi * flips
    tracks["facing"] = np.abs(facing)


def _predicted(track: Track, box: list[float]) -> Detection:
    assert track.center and track.size and track.yaw is not None
    assert track.center_covariance is not None
    length, width, height = track.size
    box3d = Box3D(
        center=track.center,
        length=length,
        width=width,
        height=height,
        yaw=track.yaw,
        z_sigma=math.sqrt(track.center_covariance[2, 2]),
    )
    return Detection(
        label=track.label, score=track.existence, box=Box2D(*box), box3d=box3d, track=track
    )


class _SteadyGround:
    def __init__(self) -> None:
        self._plane: Plane | None = None
        self._unseen = 0.0

    def update(self, seen: Plane | None, seconds: float, moved: Array | None) -> Plane | None:
        self._unseen = 0 if seen else self._unseen + seconds
        plane = self._plane if self._unseen <= KEEP_GROUND else None
        if plane and moved is not None:  # So that braking's pitch is followed at once.
            plane = plane._replace(normal=moved[:3, :3] @ plane.normal)
        if plane and seen:
            gain = 1 - math.exp(-seconds / GROUND_SECONDS)
            normal = plane.normal + gain * (seen.normal - plane.normal)
            height = plane.height + gain * (seen.height - plane.height)
            plane = Plane(normal / math.hypot(*normal), height)
        self._plane = plane or seen
        return self._plane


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
        self._ground = _SteadyGround()
        self._frames_in_a_row = 0

    @property
    def warming_up(self) -> bool:
        """So few frames have come that no track has had a fair chance to be confirmed."""
        return self._frames_in_a_row <= WARM_UP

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
        """`scene` with a `track` on each detection, its ground steadied, and its `hidden` objects.

        `stamp` is in nanoseconds; when time goes back, all tracks start anew. `pose` is the (4, 4)
        from the optical frame to any that is fixed to the ground. Without it, velocities are
        relative to the camera.
        """
        seconds = self._seconds_to(stamp)
        size = camera.size if camera else None
        moved = None
        if pose is not None and self._pose is not None:
            moved = cv2.invert(np.asarray(pose, float))[1] @ self._pose
        broken = not 0 <= seconds <= LONGEST_GAP or size != self._size
        self._stamp = stamp
        self._size = size
        self._pose = pose

        self._frames_in_a_row = 1 if broken else self._frames_in_a_row + 1
        if broken:
            self._ground = _SteadyGround()
        ground = self._ground.update(scene.ground, seconds or USUAL_STEP, moved)

        detections = list(scene.detections)
        hidden = []
        for metric, kind in self._kinds.items():
            if broken:
                kind.clear()
            rows = [i for i, one in enumerate(detections) if bool(camera and one.box3d) == metric]
            tracks, unseen = kind.step(
                [detections[i] for i in rows], seconds, camera, moved, relative=pose is None
            )
            hidden += [stood_on(detection, ground) for detection in unseen]
            for row, track in zip(rows, tracks, strict=True):
                detections[row] = changed(stood_on(detections[row], ground), track=track)
        return changed(scene, detections=tuple(detections), ground=ground, hidden=tuple(hidden))
