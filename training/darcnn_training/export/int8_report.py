"""`darcnn export --int8`: a model file's convolutions in 8 bits, and what that costs."""

import math
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from darcnn_ros.arrays import Array
from darcnn_ros.camera.view import InputLimit, View
from darcnn_ros.engine.model_file import ModelFile
from darcnn_ros.io.files import write_file
from darcnn_ros.perceiver import Perceiver
from darcnn_training.data.frames import TrainingFrame
from darcnn_training.data.pools import share_out
from darcnn_training.data.tuning import tuning_frames
from darcnn_training.export.quantise import quantise
from darcnn_training.recipes.schema import Recipe
from darcnn_training.weights.scores import LEAST_SCORE, score_sources

CALIBRATION_FRAMES = 48
SCORED_FRAMES = 250  # Of each source.


def _sample(frames: Sequence[TrainingFrame]) -> list[TrainingFrame]:
    """Evenly spread over each source, and by the sources' shares."""
    groups = share_out(frames)
    whole = sum(share for _, share in groups)
    chosen: list[TrainingFrame] = []
    for group, share in groups:
        count = math.ceil(CALIBRATION_FRAMES * share / whole)
        chosen += group[:: max(1, len(group) // count)][:count]
    return chosen


def _inputs(
    frames: Sequence[TrainingFrame], input_limit: InputLimit
) -> Iterator[tuple[Array, Array]]:
    for frame in frames:
        example = frame.load()
        view = View(example.camera, input_limit)
        yield view.fit(example.image), view.rays


def _score(path: Path, recipe: Recipe, frames: Sequence[TrainingFrame]) -> dict[str, float]:
    perceiver = Perceiver(path, "cpu", score=LEAST_SCORE)
    scores = score_sources(
        lambda example: perceiver.perceive(example.image, example.camera),
        recipe,
        frames,
        SCORED_FRAMES,
    )
    return {
        f"{source.name} {measure}".strip(): value
        for source, figures in scores.items()
        for measure, value in figures.items()
    }


def export_int8(content: bytes, recipe: Recipe, frames: Sequence[TrainingFrame], out: Path) -> str:
    """Write the INT8 form of a model file's `content`. Returns a table of what it lost."""
    tuning = tuning_frames(frames, recipe.data)
    kept_out = set(tuning)
    with tempfile.TemporaryDirectory() as folder:
        plain = Path(folder, "float.onnx")
        small = Path(folder, "int8.onnx")
        plain.write_bytes(content)
        model = ModelFile(plain)
        sample = _sample([frame for frame in frames if frame not in kept_out])
        small.write_bytes(quantise(model, list(_inputs(sample, model.input_limit))))
        before, after = (_score(path, recipe, tuning or frames) for path in (plain, small))
        write_file(out, small.read_bytes())
    rows = [
        f"{name:32}{value:8.3f}{after.get(name, 0):8.3f}{after.get(name, 0) - value:+8.3f}"
        for name, value in before.items()
    ]
    title = f"On {'tuning' if tuning else 'training'} frames"
    return "\n".join([f"{title:32}   Float    INT8  Change", *rows])
