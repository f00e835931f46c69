"""How often a car's true centre lies within two of its stated sigmas, on a KITTI object folder."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import typer

from darcnn_ros import Perceiver
from darcnn_ros.cli import options
from darcnn_ros.datasets.kitti.labels import detection_labels, read_labels
from darcnn_ros.datasets.kitti.layout import require_layout
from darcnn_ros.evaluation.kitti_ap import RULES, distance_pairs
from darcnn_ros.evaluation.overlaps import pair_up
from darcnn_ros.scene.types import covariances
from darcnn_ros.sources import SourceOptions, open_source

# The top of the 90 to 98% that counts as honest: the tuning drives are few, and much like the
# training ones, so on other roads the share only falls.
WANTED = 0.98


def main(
    folder: Path,
    split: options.Split = None,
    model: options.Model = "realtime",
    rough: bool = False,
) -> None:
    """With --rough, every class is placed as one with no 3D labels would be."""
    perceiver = Perceiver(model)
    if rough:
        perceiver.model.flat_classes = perceiver.model.classes
    truth = []
    found = []
    boxes = []
    labels = {frame.stem: frame.labels for frame in require_layout(folder).frames}
    for frame in open_source(folder, SourceOptions(split=split)).frames:
        placed = perceiver.observe(frame.image, frame.camera).scene.with_3d_boxes()
        true = read_labels(labels[frame.stem])
        truth.append(replace(true, centres=true.centres + frame.offset))
        found.append(detection_labels([detection for detection, _ in placed]))
        boxes += [box for _, box in placed]
    pairs = pair_up(truth, found)
    spreads = covariances(boxes)
    for name in RULES:
        label, row = distance_pairs(pairs, name)
        if not len(row):
            continue
        centres = pairs.found.centres[row]
        true = pairs.truth.centres[label]
        along = np.abs(centres[:, 2] - true[:, 2]) / np.sqrt(spreads[row, 2, 2])
        # Across the ray: what is left of x once the distance is put right.
        slope = spreads[row, 0, 2] / spreads[row, 2, 2]
        sigma = np.sqrt(spreads[row, 0, 0] - slope**2 * spreads[row, 2, 2])
        across = np.abs((centres - true)[:, 0] - slope * (centres - true)[:, 2]) / sigma
        error = np.abs(centres[:, 2] / true[:, 2] - 1).mean()
        print(
            f"{name}: {len(row)} moderate labels, {error:.1%} off; within two sigma:"
            f" distance {np.mean(along < 2):.1%}, sideways {np.mean(across < 2):.1%}."
            f" For {WANTED:.0%}, multiply distance_spread by"
            f" {np.quantile(along, WANTED) / 2:.2f}"
        )


if __name__ == "__main__":
    typer.run(main)
