"""Scores depth and objects' distances against a recording's own LiDAR."""

import heapq
import json
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from darcnn_ros.arrays import Array
from darcnn_ros.datasets.kitti.labels import read_labels
from darcnn_ros.errors import InputError
from darcnn_ros.evaluation.depth import depth_errors, read_like
from darcnn_ros.evaluation.obstacles import BANDS, band_name, camera_heights, obstacle_errors
from darcnn_ros.evaluation.survey import survey, visible_frames
from darcnn_ros.io.files import FRAME_INDEX, list_folders, read_lines
from darcnn_ros.io.progress import Skipped, track
from darcnn_ros.scene.draw import draw_comparison
from darcnn_ros.scene.labels import Labels, labels_2d
from darcnn_ros.scene.lidar import measured_distances
from darcnn_ros.sources.lidar import Measured, Recording, find_recordings

WORST_FRAMES = 4  # Of each camera.
OBJECT_BANDS = ((0, 15), (15, 30), (30, 60), (60, 250))  # Metres.
POINTS_PICTURE = "lidar.jpg"


class Picture(NamedTuple):
    error: float
    caption: str
    jpeg: bytes


def _object_figures(objects: Array) -> dict[str, Any]:
    """From rows of true z, found z and its sigma."""
    true, found, sigma = objects.T
    misses = np.abs(found - true)
    stated = ~np.isnan(sigma)
    return {
        "objects": len(true),
        "distance_error": float((misses / true).mean()) if len(true) else None,
        "within_two_sigma": float((misses < 2 * sigma)[stated].mean()) if stated.any() else None,
    }


class Scores:
    """Of any number of frames. Errors are shares, and those of depth are means over frames."""

    def __init__(self) -> None:
        self.worst: list[Picture] = []
        self._frames = 0
        self._sums: dict[str, float] = defaultdict(float)
        self._counts: Counter[str] = Counter()
        self._objects = [np.zeros((0, 3))]

    def add(self, measured: Measured, depth: Array, found: Labels, sigmas: Array) -> None:
        """`depth` has 0 for no value, and `found` is in the camera's own frame."""
        frame, truth = measured
        assert frame.camera is not None
        errors = depth_errors(depth, truth, garg_crop=False) or {}
        errors |= obstacle_errors(depth, truth, frame.camera, camera_heights(frame.mounting), BANDS)
        self._frames += 1
        for name, value in errors.items():
            self._sums[name] += value
            self._counts[name] += 1
        true = measured_distances(found, truth, frame.camera)
        self._objects.append(np.column_stack([true, found.centres[:, 2], sigmas])[~np.isnan(true)])

        error = errors.get("obstacle_abs_rel", 0)
        if len(self.worst) < WORST_FRAMES or error > self.worst[0].error:
            picture = draw_comparison(frame.image, truth, depth)
            caption = f"frame {frame.stem}: obstacle AbsRel {error:.2f}"
            heapq.heappush(
                self.worst, Picture(error, caption, cv2.imencode(".jpg", picture)[1].tobytes())
            )
            if len(self.worst) > WORST_FRAMES:
                heapq.heappop(self.worst)

    def merge(self, other: "Scores") -> None:
        self._frames += other._frames
        self._counts += other._counts
        self._objects += other._objects
        for name, value in other._sums.items():
            self._sums[name] += value

    @property
    def misses_in_sigmas(self) -> Array:
        true, found, sigma = np.concatenate(self._objects).T
        return np.asarray(np.abs(found - true) / sigma)

    def figures(self) -> dict[str, Any]:
        means = {name: value / self._counts[name] for name, value in self._sums.items()}
        objects = np.concatenate(self._objects)
        obstacles = {
            band: {
                name: means.pop(f"{name} {band}", None) for name in ("obstacle_abs_rel", "unseen")
            }
            for band in map(band_name, BANDS)
        }
        distances = {
            band_name((low, high)): _object_figures(
                objects[(objects[:, 0] >= low) & (objects[:, 0] < high)]
            )
            for low, high in OBJECT_BANDS
        }
        return {
            "frames": self._frames,
            **means,
            **_object_figures(objects),
            "obstacles_by_range": obstacles,
            "objects_by_range": distances,
        }


class _Results:
    """One camera's, as `darcnn detect` wrote them."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.topic = ""
        self._entries: dict[str, Mapping[str, Any]] = {}
        index = folder / FRAME_INDEX
        for number, line in read_lines(index) if index.is_file() else ():
            try:
                entry = json.loads(line)
                self._entries[entry["stem"]], self.topic = entry, entry["topic"]
            except (ValueError, KeyError, TypeError) as error:
                raise InputError(f"{index}:{number}: not as `darcnn detect` writes it") from error

    def depth(self, measured: Measured) -> Array | None:
        frame = measured.frame
        if (entry := self._entries.get(frame.stem)) and entry.get("stamp") != frame.stamp:
            raise InputError(f"{self.folder}: is of another recording: their stamps differ")
        path = self.folder / "depth" / f"{frame.stem}.png"
        return read_like(path, measured.depth, "its image") if path.is_file() else None

    def objects(self, measured: Measured, score: float) -> tuple[Labels, Array]:
        """Each once, with its sigma or NaN."""
        path = self.folder / "labels" / f"{measured.frame.stem}.txt"
        found = (
            read_labels(path, need_scores=True) if path.is_file() else labels_2d([], np.zeros(0))
        )
        sigmas = np.array(self._entries.get(measured.frame.stem, {}).get("z_sigma", ()), float)
        if len(sigmas) != len(found.names):
            sigmas = np.full(len(found.names), np.nan)
        rows = np.unique(found.boxes, axis=0, return_index=True)[1]
        rows = rows[found.scores[rows] >= score]
        found = found.select(rows)
        return replace(found, centres=found.centres + measured.frame.offset), sigmas[rows]


def _score_camera(
    results: _Results, recording: Recording, score: float, skipped: Skipped
) -> Scores:
    own_vehicle = survey(recording, results.depth, results.folder / POINTS_PICTURE)
    scores = Scores()
    frames = visible_frames(recording, range(recording.count), own_vehicle, skipped)
    for measured in track(frames, "Scoring", recording.count):
        if (depth := results.depth(measured)) is None:
            skipped.add(InputError(f"{results.folder}, frame {measured.frame.stem}: has no depth"))
        else:
            scores.add(measured, depth, *results.objects(measured, score))
    return scores


def evaluate_recording(
    results: Path, truth: Path, score: float, topic: str | None, lidar: str | None, skipped: Skipped
) -> tuple[dict[str, Any], Sequence[tuple[str, bytes]]]:
    """Figures, and pictures with their captions. `results` may hold a folder for each camera."""
    folders = [
        folder for folder in (results, *list_folders(results)) if (folder / "depth").is_dir()
    ]
    if not folders:
        raise InputError(f"{results}: no results for this truth; expected depth/<stem>.png")
    everything = Scores()
    cameras = {}
    pictures = []
    for its in map(_Results, folders):
        recording, *others = find_recordings(truth, list(filter(None, [its.topic or topic])), lidar)
        if others:
            raise InputError(f"{its.folder}: does not say which camera it is of; give --topic")
        scores = _score_camera(its, recording, score, skipped)
        name = recording.topic or truth.name
        cameras[name] = scores.figures()
        everything.merge(scores)
        pictures.append((f"{name}: the LiDAR's points", (its.folder / POINTS_PICTURE).read_bytes()))
        pictures += [(f"{name}, {one.caption}", one.jpeg) for one in sorted(scores.worst)[::-1]]
    return {"lidar": everything.figures() | {"cameras": cameras}}, pictures
