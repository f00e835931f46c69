"""`Tracker` beside ByteTrack on one KITTI tracking sequence, both fed the same detections.

Needs trackeval and trackers (Roboflow's ByteTrack). docs/tracking.md gives the method.
"""

import contextlib
import io
import tempfile
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
import supervision
import trackeval
import typer
from trackers import ByteTrackTracker

from darcnn_ros import Perceiver, Scene, Track, Tracker
from darcnn_ros.cli import options
from darcnn_ros.datasets.kitti.labels import format_tracks
from darcnn_ros.scene.boxes import box_iou
from darcnn_ros.sources import Frame, open_source

Clip = list[tuple[Frame, Scene]]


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


def hota(clip: Clip, truth: list[str]) -> str:
    with tempfile.TemporaryDirectory() as scratch, contextlib.redirect_stdout(io.StringIO()):
        lines = "".join(format_tracks(int(f.stem), s.detections, f.offset) for f, s in clip)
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


def steadiness(clip: Clip, truth: list[str]) -> str:
    """Each true car's relative distance error, and how much that changes from frame to frame."""
    errors = defaultdict(dict)
    for number, car, kind, *columns in map(str.split, truth):
        frame, scene = clip[int(number)]
        if kind == "Car" and scene.detections:
            values = np.array(columns, float)
            overlap = box_iou(values[None, 3:7], np.array([d.box for d in scene.detections]))[0]
            found = scene.detections[overlap.argmax()]
            if overlap.max() > 0.5:
                distances = np.array([found.box3d.center[2], found.track.center[2]])
                errors[car][int(number)] = (distances - frame.offset[2]) / values[12] - 1
    sizes = np.abs([error for car in errors.values() for error in car.values()]).mean(axis=0)
    steps = np.abs([car[n] - car[n - 1] for car in errors.values() for n in car if n - 1 in car])
    return "distance error {:.1%} raw, {:.1%} tracked; its step {:.1%} raw, {:.1%} tracked".format(
        *sizes, *steps.mean(axis=0)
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
        tracked = ours(clip, poses=poses)
        print(f"Ours, {name} {hota(tracked, truth)}  {steadiness(tracked, truth)}")


if __name__ == "__main__":
    typer.run(main)
