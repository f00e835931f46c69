"""Model-labelled depth, for a network that takes depth in and frames that bring none."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from darcnn_ros.engine.model_file import ModelFile
from darcnn_ros.errors import InputError
from darcnn_ros.io.images import read_image, write_depth
from darcnn_ros.io.progress import Skipped, track
from darcnn_ros.perceiver import Perceiver
from darcnn_training.data.frames import TrainingFrame
from darcnn_training.recipes.schema import DataRecipe

FOLDER = "predicted"


def assign_predicted(
    frames: Sequence[TrainingFrame], recipe: DataRecipe, run: Path
) -> list[TrainingFrame]:
    """Give a file in `run` to each frame whose depth is to be predicted. Returns those frames."""
    chosen = []
    for number, frame in enumerate(frames):
        if not recipe.own_depth:
            frame.files = replace(frame.files, depth=None, lidar=None)
            frame.derived_depth = frame.derived_sky = None
        if not frame.has_depth:
            if frame.calibration is None:
                raise InputError(f"{frame.files.image}: has no calibration file, which depth needs")
            frame.derived_depth = run / FOLDER / f"{number}-{frame.files.stem}.png"
            chosen.append(frame)
    if chosen:
        model = ModelFile(recipe.depth_from)
        if "depth" not in model.outputs:
            raise InputError(f"data.depth_from: {model.path} gives no depth")
        logging.getLogger("darcnn").info(
            "%d frames take their depth from %s", len(chosen), recipe.depth_from
        )
    return chosen


def write_predicted(frames: Sequence[TrainingFrame], model: str) -> None:
    """Those files that are not there yet."""
    to_do = [
        (f, f.derived_depth) for f in frames if f.derived_depth and not f.derived_depth.exists()
    ]
    if not to_do:
        return
    perceiver = Perceiver(model)
    skipped = Skipped()
    for frame, path in track(to_do, "Predicting depth"):
        assert frame.calibration is not None
        try:
            image = read_image(frame.files.image)
            scene = perceiver.perceive(image, frame.calibration.camera(*image.shape[1::-1]))
        except InputError as error:
            skipped.add(error)
        else:
            assert scene.depth is not None
            write_depth(path, scene.depth)
