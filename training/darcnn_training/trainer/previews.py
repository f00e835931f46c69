"""Pictures of a run: its loss curves, and what it makes of a few crops."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import torch
from matplotlib.figure import Figure

from darcnn_ros.engine.outputs import NO_OBJECTS, SKY, Objects
from darcnn_ros.io.files import atomic
from darcnn_ros.io.images import write_image
from darcnn_ros.scene.draw import colour_depth
from darcnn_training.data.batch import Batch
from darcnn_training.network.layers import evaluating
from darcnn_training.trainer.step import Training


def draw_curves(path: Path, names: Sequence[str], rows: Sequence[Sequence[float]]) -> None:
    """Each row is a step, and then a value for each of `names`."""
    steps, *curves = np.array(rows).T
    figure = Figure(figsize=(12, 9))
    for axes, name, curve in zip(
        figure.subplots(4, 4, gridspec_kw={"hspace": 0.45}).flat, names, curves, strict=False
    ):
        axes.plot(steps, curve, ".-", markersize=2)
        axes.set_title(name)
    with atomic(path) as partial:
        figure.savefig(partial)


@torch.no_grad()
def draw_samples(path: Path, training: Training, batch: Batch) -> None:
    """A row a crop: true boxes (green) and found ones (red), true depth, found depth."""
    batch = Batch(*(part[:4] for part in batch))
    with evaluating(training.network):
        outputs = training.network(*batch.inputs(training.recipe.network))
    objects, depth = (
        outputs.get(name, torch.zeros(absent)).cpu().numpy()
        for name, absent in (("objects", (4, *NO_OBJECTS.shape)), ("depth", (4, 2, 1, 1)))
    )
    rows = []
    for i, picture in enumerate(batch.images.cpu().numpy().copy()):
        found = Objects.above(objects[i], training.recipe.score_threshold).boxes
        for boxes, colour in (
            (batch.boxes[i, batch.is_object[i]], (0, 255, 0)),
            (found, (0, 0, 255)),
        ):
            for left, top, right, bottom in boxes.tolist():
                cv2.rectangle(
                    picture, (round(left), round(top)), (round(right), round(bottom)), colour
                )
        maps = (
            batch.log_depth[i].exp().cpu().numpy(),
            np.where(depth[i, SKY] > 0, np.inf, depth[i, 0]),
        )
        coloured = [colour_depth(values * float(batch.rays[i, 2, 0, 0])) for values in maps]
        rows.append(np.hstack([picture, *(cv2.resize(c, picture.shape[1::-1]) for c in coloured)]))
    write_image(path, np.vstack(rows))
