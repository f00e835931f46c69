"""`darcnn adapt`: from recordings with a LiDAR to a model that is no worse on their last third."""

import json
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from rich import print

from darcnn_ros.arrays import Array
from darcnn_ros.datasets.kitti.labels import detection_labels
from darcnn_ros.errors import InputError
from darcnn_ros.evaluation.against_lidar import Scores
from darcnn_ros.evaluation.report import lidar_table
from darcnn_ros.evaluation.survey import visible_frames
from darcnn_ros.io.files import claim_folder, write_file
from darcnn_ros.io.progress import Skipped, track
from darcnn_ros.perceiver import Perceiver
from darcnn_ros.sources.lidar import Recording, find_recordings
from darcnn_training.data.augment.reframing import UNIT_FOCAL
from darcnn_training.export.onnx_file import export
from darcnn_training.labelling.bags import MOST_FRAMES, look_over, unpack
from darcnn_training.recipes.load import load_recipe
from darcnn_training.trainer.train import train
from darcnn_training.weights.load import trained_network

log = logging.getLogger("darcnn")
KEPT_OUT = 1 / 3  # The end of each recording.
MOST_SCORED = 150  # Frames of a camera.
LEAST_FRAMES = 3
ZOOM = 1.2  # Crops' focal lengths lie within this factor of the cameras'.
COVERED = 0.95  # Of the objects, within two sigma.
LEAST_OBJECTS = 20  # To calibrate the sigmas on.
LEAST_SPREAD = 1.0  # One stretch of road is too easy to go under the network's own.
# By how much each measure may rise. Obstacles decide, so theirs may not.
ALLOWED_RISE = {
    "obstacle_abs_rel": 0, "abs_rel": 0.005, "unseen": 0.02, "raised": 0.02,
    "distance_error": 0.005,
}  # fmt: skip
Cameras = Sequence[tuple[Recording, Array]]  # Each with the pixels of its own vehicle.


def _first_kept_out(recording: Recording) -> int:
    if recording.count < LEAST_FRAMES:
        raise InputError(f"{recording}: {recording.count} frames are too few to keep some out")
    return round((1 - KEPT_OUT) * recording.count)


def _score(perceiver: Perceiver, cameras: Cameras) -> Scores:
    """As the node would run it, with the camera's height from TF."""
    scores = Scores()
    skipped = Skipped()
    for recording, own_vehicle in cameras:
        numbers = recording.spread(MOST_SCORED, _first_kept_out(recording))
        frames = visible_frames(recording, numbers, own_vehicle, skipped)
        for measured in track(frames, "Scoring", len(numbers)):
            frame = measured.frame
            try:
                seen = perceiver.observe(frame.image, frame.camera, mounting=frame.mounting)
            except InputError as error:
                skipped.add(InputError(f"{recording}, frame {frame.stem}: {error}"))
                continue
            assert seen.depth is not None
            found = seen.scene.detections
            sigmas = np.array([one.box3d.z_sigma if one.box3d else np.nan for one in found])
            scores.add(
                measured, np.nan_to_num(seen.depth, posinf=0), detection_labels(found), sigmas
            )
    return scores


def worse_measures(before: Mapping[str, Any], after: Mapping[str, Any]) -> list[str]:
    known = [name for name in ALLOWED_RISE if None not in (before.get(name), after.get(name))]
    return [name for name in known if after[name] > before[name] + ALLOWED_RISE[name]]


def _open(paths: Sequence[Path], topics: Sequence[str], lidar: str | None) -> list[Recording]:
    recordings = []
    for path in dict.fromkeys(paths):
        if not (cameras := find_recordings(path, topics, lidar)):
            cause = "neither a bag nor a KITTI drive with scans" if path.exists() else "not there"
            raise InputError(f"{path}: {cause}")
        recordings += cameras
    return recordings


def adapt(
    paths: Sequence[Path],
    out: Path,
    minutes: float,
    topics: Sequence[str],
    lidar: str | None,
    model: str,
) -> None:
    """Its work is kept beside `out`, in a folder that the same command resumes in."""
    if out.exists():
        raise InputError(f"{out}: already exists; choose another --out or remove it")
    recordings = _open(paths, topics, lidar)
    start = Perceiver(model)
    if set(start.model.outputs) != {"objects", "depth"} or start.model.is_int8:
        raise InputError(f"{start.model.path}: adapt needs a float model with boxes and depth")
    work = out.with_name(f"{out.name}.run")
    job = [f"darcnn adapt --model {start.model.digest} --lidar {lidar} --minutes {minutes:g}\n"]
    claim_folder(work, "".join(job + [f"{r.path.resolve()} {r.topic}\n" for r in recordings]))
    cameras = [(recording, look_over(recording, start, work)) for recording in recordings]
    before = _score(start, cameras).figures()
    if "abs_rel" not in before:
        raise InputError(f"{paths[0]}: its last third has no scans, and so nothing to test on")

    frames = work / "frames"
    focals = [
        unpack(
            r, r.spread(MOST_FRAMES, 0, _first_kept_out(r)), own, start.model.input_limit, frames
        )
        for r, own in cameras
    ]
    recipe = load_recipe("adapt", [f"train.start_from={json.dumps(model)}"])
    recipe.data.zoom = [min(focals) / ZOOM / UNIT_FOCAL, max(focals) * ZOOM / UNIT_FOCAL]
    train(recipe, [frames], work / "training", minutes)

    network, recipe, history = trained_network(work / "training")
    recipe.score_threshold = start.model.score_threshold
    candidate = work / "candidate.onnx"
    write_file(candidate, export(network, recipe, history))
    scores = _score(Perceiver(candidate), cameras)
    after = scores.figures()
    misses = scores.misses_in_sigmas
    if len(misses) >= LEAST_OBJECTS:
        stated = recipe.distance_spread
        spread = max(LEAST_SPREAD, stated * float(np.quantile(misses, COVERED)) / 2)
        recipe.distance_spread = network.distance_spread = spread
        after["within_two_sigma"] = float((misses * stated <= 2 * spread).mean())
    else:
        log.warning("Only %d objects had points, so the sigmas stay as they were", len(misses))
    print(lidar_table("On the last third, not trained on", {"Before": before, "After": after}))
    if worse := worse_measures(before, after):
        raise InputError(
            f"{out}: not written, since {' and '.join(worse)} got worse; "
            "try more --minutes or a longer, more varied recording, with another --out"
        )
    write_file(out, export(network, recipe, history, {"before": before, "after": after}))
    log.info("%s is written; %s can be deleted", out, work)
