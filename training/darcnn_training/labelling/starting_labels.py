"""Model-labelled stand-ins, by the starting model, for what frames lack and would make it forget.

A LiDAR never sees the sky, and a user's labels name only the new classes.
"""

import zlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from darcnn_ros.arrays import Array
from darcnn_ros.camera.model import Camera
from darcnn_ros.datasets.kitti.labels import detection_labels, format_labels, read_labels
from darcnn_ros.datasets.kitti.lidar import measured_depth
from darcnn_ros.engine.model_file import ModelFile
from darcnn_ros.errors import InputError
from darcnn_ros.io.files import write_file
from darcnn_ros.io.images import read_image, resized_map
from darcnn_ros.io.progress import Skipped, track
from darcnn_ros.perceiver import Perceiver, uncalibrated
from darcnn_ros.scene.boxes import box_iou
from darcnn_ros.scene.labels import DONT_CARE, Labels, join_labels
from darcnn_ros.scene.lidar import measured_distances
from darcnn_training.data.depth_maps import shrink_depth
from darcnn_training.data.example import OWN_VEHICLE, RAISED
from darcnn_training.data.folders import add_derived
from darcnn_training.data.frames import DEPTH_SHRINK, TrainingFrame
from darcnn_training.data.source import Source
from darcnn_training.labelling.teach import write_maps
from darcnn_training.recipes.load import starting_model
from darcnn_training.recipes.schema import Recipe

DOUBTFUL, SURE = 0.1, 0.35  # Scores. What lies between is neither object nor background.
REACH = 0.04  # Radians around a measured point, in which the model's own depth is left out.
MOST_RESCALING = 1.8  # Of an object. Past this the points are something else's.


def _maps(found: Array, measured: Array, camera: Camera) -> tuple[Array, Array]:
    """The sky, the own vehicle, and what stands above the LiDAR's reach, at the LiDAR's scale."""
    size = (camera.width // DEPTH_SHRINK, camera.height // DEPTH_SHRINK)
    found, measured = resized_map(found, size), shrink_depth(measured, size)
    both = (measured > 0) & np.isfinite(found)
    scale = np.median(measured[both] / found[both]) if both.any() else 1
    side = 2 * round(REACH * camera.fy / DEPTH_SHRINK) + 1
    reached = cv2.dilate((measured > 0).view(np.uint8), np.ones((side, side), np.uint8)) > 0
    is_low = np.arange(size[1])[:, None] * DEPTH_SHRINK > camera.cy
    stands = np.isfinite(found) & ~reached & ~is_low
    depth = np.select([stands, np.isposinf(found)], [found * scale, np.inf])
    surfaces = np.select([stands, np.isnan(found) & is_low], [RAISED, OWN_VEHICLE])
    return depth.astype(np.float32), surfaces.astype(np.uint8)


def _objects(found: Labels, measured: Array | None, camera: Camera) -> Labels:
    """Only those that the LiDAR places keep a 3D box."""
    scales = np.full(len(found.names), np.nan)
    if measured is not None:
        scales = measured_distances(found, measured, camera) / found.centres[:, 2]
    placed = ((scales > 1 / MOST_RESCALING) & (scales < MOST_RESCALING))[:, None]
    return replace(
        found,
        names=np.where(found.scores >= SURE, found.names, DONT_CARE),
        centres=np.where(placed, found.centres * scales[:, None], -1000),
        sizes=np.where(placed, found.sizes * scales[:, None], -1),
        occlusion=np.ones(len(scales)),  # Unknown, so nothing nearer is painted over.
    )


def _write(frame: TrainingFrame, perceiver: Perceiver, folder: Path) -> None:
    image = read_image(frame.files.image)
    size = image.shape[1::-1]
    camera = frame.calibration.camera(*size) if frame.calibration else uncalibrated(*size)
    scene = perceiver.perceive(image, camera)
    measured = measured_depth(frame.files, camera)
    if measured is not None and scene.depth is not None:
        write_maps(
            folder / "depth" / f"{frame.files.stem}.png", *_maps(scene.depth, measured, camera)
        )
    objects = _objects(detection_labels(scene.detections), measured, camera)
    write_file(folder / "labels" / f"{frame.files.stem}.txt", format_labels(objects, np.zeros(3)))


def _add_objects(frame: TrainingFrame, found: Labels, model: ModelFile, labelled: set[str]) -> None:
    """Those of the classes that its source never labels. The source's own boxes come first."""
    own = frame.labels or found.select(np.arange(0))
    # Result files have underscores for spaces.
    names = {"_".join(name.split()): name for name in map(str.lower, model.classes)}
    found = replace(found, names=np.array([names.get(n, n) for n in found.names], dtype=str))
    is_new = box_iou(found.boxes, own.boxes).max(axis=1, initial=0) < 0.5
    wanted = is_new & ~np.isin(found.names, list(labelled)) & (found.names != DONT_CARE)
    unsure = is_new & (found.names == DONT_CARE)
    frame.labels = join_labels([own, found.select(wanted | unsure)])


def label_by_start(frames: Sequence[TrainingFrame], recipe: Recipe, derived: Path) -> None:
    """As `train.keep_surfaces` and `train.keep_classes` ask. The files are kept under `derived`."""
    train = recipe.train
    model = starting_model(recipe)
    if model is None or model.needs_depth:
        return
    by_source: dict[Source, list[TrainingFrame]] = defaultdict(list)
    for frame in frames:
        by_source[frame.source].append(frame)
    perceiver = None
    skipped = Skipped()
    for source, members in by_source.items():
        key = zlib.crc32(bytes(source.path.resolve()) + model.digest.encode())
        folder = derived / f"start-{key:08x}"
        labelled = {name for frame in members for name in frame.classes}
        bare = [f for f in members if train.keep_surfaces and f.has_depth and not f.derived_depth]
        wanted = members if train.keep_classes else bare
        for frame in track(wanted, "Asking the starting model"):
            path = folder / "labels" / f"{frame.files.stem}.txt"
            try:
                if not path.is_file():
                    perceiver = perceiver or Perceiver(model.path, score=DOUBTFUL)
                    _write(frame, perceiver, folder)
                if train.keep_classes:
                    _add_objects(frame, read_labels(path), model, labelled)
            except InputError as error:
                skipped.add(InputError(f"{frame.files.image}: {error}"))
        add_derived(folder, bare)
