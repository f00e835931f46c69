"""`Tracker` beside ByteTrack on one KITTI tracking sequence, both fed the same detections.

Needs trackeval and trackers (Roboflow's ByteTrack). docs/tracking.md gives the method.
"""

import contextlib
import io
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import supervision
import trackeval
import typer
from trackers import ByteTrackTracker

from darcnn_ros import Detection, Perceiver, Scene, Track, Tracker
from darcnn_ros.arrays import Array
from darcnn_ros.cli import options
from darcnn_ros.datasets.kitti.labels import format_tracks
from darcnn_ros.scene.boxes import box_iou
from darcnn_ros.sources import Frame, open_source

Clip = list[tuple[Frame, Scene]]
PARKED = 0.7  # m/s. The poses' own drift gives labels that stand about a third of this.


def ours(clip: Clip, *, poses: bool) -> Clip:
    tracker = Tracker()
    return [
        (frame, tracker.update(scene, frame.stamp, frame.camera, frame.pose if poses else None))
        for frame, scene in clip
    ]


def bytetrack(clip: Clip, **settings: float) -> Clip:
    tracker = ByteTrackTracker(frame_rate=10, **settings)
    tracked = []
    unknown = dict.fromkeys(("center", "velocity", "velocity_covariance"))
    for frame, scene in clip:
        given = supervision.Detections(
            xyxy=np.array([found.box for found in scene.detections]).reshape(-1, 4),
            confidence=np.array([found.score for found in scene.detections]),
            class_id=np.arange(
                len(scene.detections)
            ),  # It ignores classes, so these name the rows.
        )
        result = tracker.update(given)
        detections = tuple(
            replace(
                scene.detections[row],
                track=Track(
                    id=int(number),
                    label=scene.detections[row].label,
                    confirmed=True,
                    relative=True,
                    **unknown,
                ),
            )
            for row, number in zip(
                result.class_id if len(result) else (), result.tracker_id, strict=True
            )
            if number >= 0
        )
        tracked.append((frame, Scene(detections, None)))
    return tracked


def is_car(detection: Detection) -> bool:
    """Only they are scored, and trackeval refuses a class that KITTI lacks."""
    return detection.track.label == "Car"


def hota(clip: Clip, truth: list[str]) -> str:
    with tempfile.TemporaryDirectory() as scratch, contextlib.redirect_stdout(io.StringIO()):
        lines = "".join(
            format_tracks(int(frame.stem), filter(is_car, scene.detections), frame.offset)
            for frame, scene in clip
        )
        for name, text in {
            "truth/label_02/0000.txt": "\n".join(truth),
            "truth/evaluate_tracking.seqmap.training": f"0000 empty 000000 {len(clip):06d}\n",
            "results/tracker/data/0000.txt": lines,
        }.items():
            Path(scratch, name).parent.mkdir(parents=True, exist_ok=True)
            Path(scratch, name).write_text(text)
        folders = {"GT_FOLDER": f"{scratch}/truth", "TRACKERS_FOLDER": f"{scratch}/results"}
        data = trackeval.datasets.Kitti2DBox(folders)
        cars = data.get_preprocessed_seq_data(data.get_raw_seq_data("tracker", "0000"), "car")
        scores = trackeval.metrics.HOTA().eval_sequence(cars)
    return "  ".join(f"{name} {100 * scores[name].mean():.1f}" for name in ("HOTA", "DetA", "AssA"))


def true_objects(clip: Clip, truth: list[str]) -> Iterator[list[tuple[int, Array, Array]]]:
    """For each vehicle or person: its frames, with its 2D box and its centre in each."""
    objects = defaultdict(list)
    for number, name, kind, *columns in map(str.split, truth):
        if kind != "DontCare":
            values = np.array(columns, float)
            centre = values[10:13] - (0, values[7] / 2, 0) + clip[int(number)][0].offset
            objects[name].append((int(number), values[3:7], centre))
    return (sightings for sightings in objects.values() if len(sightings) > 1)


def motion(clip: Clip, truth: list[str]) -> str:
    """Velocities over the ground against the labels', and parked objects' distances."""
    parked = []
    moving = []
    for sightings in true_objects(clip, truth):
        frames = [clip[number][0] for number, _, _ in sightings]
        places = np.array([f.pose[:3] @ (*s[2], 1) for f, s in zip(frames, sightings, strict=True)])
        rows = np.arange(len(frames))
        first, last = (rows - 3).clip(min=0), (rows + 3).clip(max=len(rows) - 1)
        seconds = np.array([frame.stamp / 1e9 for frame in frames])
        velocities = (places[last] - places[first]) / (seconds[last] - seconds[first])[:, None]
        is_parked = np.median(np.linalg.norm(velocities, axis=1)) < PARKED
        for (number, box, centre), true in zip(sightings, velocities, strict=True):
            frame, scene = clip[number]
            found = [d for d in scene.detections if d.track.velocity]
            overlap = box_iou(box[None], np.reshape([d.box for d in found], (-1, 4)))[0]
            if overlap.max(initial=0) > 0.5:
                best = found[overlap.argmax()]
                velocity = frame.pose[:3, :3] @ best.track.velocity
                speeds = np.linalg.norm([true, velocity, velocity - true], axis=1)
                errors = np.abs(
                    np.array([best.box3d.center, best.track.center])[:, 2] / centre[2] - 1
                )
                (parked if is_parked else moving).append([*speeds, *errors])
    _, speeds, _, raw, tracked = np.transpose(parked)
    movers = "; ".join(f"{mean:.1f}" for mean in np.mean(moving, axis=0)[:3]) if moving else "-"
    return (
        f"{np.median(speeds):.2f} m/s; {np.mean(speeds > 2):.1%} | "
        f"{raw.mean():.1%}; {tracked.mean():.1%} | {movers} m/s, in {len(moving)} sightings"
    )


def load(sequence: Path, perceiver: Perceiver) -> tuple[Clip, list[str]]:
    clip = [
        (frame, Scene(perceiver.perceive(frame.image, frame.camera).detections, None))
        for frame in open_source(sequence).frames
    ]
    lines = (sequence.parents[1] / "label_02" / f"{sequence.name}.txt").read_text().splitlines()
    return clip, [line for line in lines if line and int(line.split()[0]) < len(clip)]


def main(tuning: Path, sequence: Path, model: options.Model = "realtime") -> None:
    """ByteTrack runs with its defaults, and with the settings that do best on TUNING."""
    perceiver = Perceiver(model)
    practice, practice_truth = load(tuning, perceiver)
    grid = [
        {
            "track_activation_threshold": score,
            "high_conf_det_threshold": score,
            "minimum_iou_threshold": iou,
            "minimum_consecutive_frames": frames,
        }
        for score in (0.2, 0.35, 0.5, 0.65)
        for iou in (0.1, 0.3)
        for frames in (1, 2)
    ]
    best = max(grid, key=lambda s: float(hota(bytetrack(practice, **s), practice_truth).split()[1]))
    clip, truth = load(sequence, perceiver)
    print(f"ByteTrack, defaults: {hota(bytetrack(clip), truth)}")
    print(f"ByteTrack, tuned:    {hota(bytetrack(clip, **best), truth)}  {best}")
    for name, poses in (("with poses:   ", True), ("without poses:", False)):
        print(f"Ours, {name} {hota(ours(clip, poses=poses), truth)}")
    print("| | Parked: median; over 2 m/s | Distance: raw; tracked | Moving: true; found; error |")
    for path, frames, labels in ((tuning, practice, practice_truth), (sequence, clip, truth)):
        print(f"| {path.name} | {motion(ours(frames, poses=True), labels)} |")


if __name__ == "__main__":
    typer.run(main)
