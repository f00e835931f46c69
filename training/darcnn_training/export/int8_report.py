"""`darcnn export --int8`: a model file's convolutions in 8 bits, and what that costs."""

import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TypeVar

import cv2
import numpy as np

from darcnn_ros.arrays import Array
from darcnn_ros.camera.view import InputLimit, View
from darcnn_ros.datasets.kitti.labels import detection_labels
from darcnn_ros.engine.model_file import ModelFile
from darcnn_ros.evaluation.depth import depth_errors, has_kitti_shape
from darcnn_ros.evaluation.kitti_ap import RULES, score_class
from darcnn_ros.evaluation.overlaps import pair_up
from darcnn_ros.io.files import write_file
from darcnn_ros.io.progress import track
from darcnn_ros.perceiver import Perceiver
from darcnn_training.data.frames import TrainingFrame
from darcnn_training.export.quantise import quantise

T = TypeVar("T")
CALIBRATION_FRAMES = 48
SCORED_FRAMES = 400


def _spread(items: Sequence[T], count: int) -> Sequence[T]:
    return items[:: max(1, len(items) // count)][:count]


def _inputs(
    frames: Sequence[TrainingFrame], input_limit: InputLimit
) -> Iterator[tuple[Array, Array]]:
    for frame in frames:
        example = frame.load()
        view = View(example.camera, input_limit)
        yield view.fit(example.image), view.rays


def _score(path: Path, frames: Sequence[TrainingFrame]) -> dict[str, float]:
    perceiver = Perceiver(path, "cpu")
    truths = []
    founds = []
    errors = []
    for frame in track(frames, "Scoring", len(frames)):
        example = frame.load()
        scene = perceiver.perceive(example.image, example.camera)
        if example.labels is not None:
            truths.append(example.labels)
            founds.append(detection_labels(scene.detections))
        if example.depth is not None and scene.depth is not None:
            size = example.depth.shape[::-1]
            found = cv2.resize(scene.depth, size, interpolation=cv2.INTER_NEAREST_EXACT)
            found = np.nan_to_num(found, posinf=0)
            errors.append(depth_errors(found, example.depth, garg_crop=has_kitti_shape(found)))
    figures = {}
    if truths:
        pairs = pair_up(truths, founds)
        for name, rule in RULES.items():
            scored = score_class(pairs, name, 0)
            for measure in (f"2d@{rule.iou}", f"3d@{rule.loose_iou}"):
                if scored["moderate_labels"] and measure in scored["ap"]:
                    figures[f"{name} AP {measure}"] = scored["ap"][measure]["R40"]["moderate"]
    if any(errors):
        figures["AbsRel"] = float(np.mean([error["abs_rel"] for error in errors if error]))
    return figures


def export_int8(content: bytes, frames: Sequence[TrainingFrame], out: Path) -> str:
    """Write the INT8 form of a model file's `content`. Returns a table of what it lost."""
    scored = _spread(frames, SCORED_FRAMES)
    with tempfile.TemporaryDirectory() as folder:
        plain = Path(folder, "float.onnx")
        small = Path(folder, "int8.onnx")
        plain.write_bytes(content)
        model = ModelFile(plain)
        inputs = _inputs(_spread(frames, CALIBRATION_FRAMES), model.input_limit)
        small.write_bytes(quantise(model, list(inputs)))
        before, after = _score(plain, scored), _score(small, scored)
        write_file(out, small.read_bytes())
    rows = [
        f"{name:22}{value:8.3f}{after.get(name, 0):8.3f}{after.get(name, 0) - value:+8.3f}"
        for name, value in before.items()
    ]
    return "\n".join([f"{f'{len(scored)} training frames':22}   Float    INT8  Change", *rows])
