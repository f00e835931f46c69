"""Several models' results side by side, with the noise that the choice of frames brings.

Each RESULTS is an output of `darcnn detect`. A cell is the figure and its bootstrap standard error.
Under each row but the first is its 95% interval against the first, from the same draws of frames.
"""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import typer

from darcnn_ros.arrays import Array
from darcnn_ros.datasets.kitti.labels import read_labels
from darcnn_ros.datasets.kitti.layout import require_layout
from darcnn_ros.evaluation.depth import depth_errors
from darcnn_ros.evaluation.kitti_ap import LEVELS, RULES, Matcher, distance_errors
from darcnn_ros.evaluation.overlaps import pair_up
from darcnn_ros.io.images import read_depth
from darcnn_ros.scene.labels import Labels

DEPTH = ("rmse", "abs_rel", "delta1", "delta2", "delta3")
app = typer.Typer(add_completion=False)


def compare(
    results: Sequence[Path],
    figures: Callable[[Path, Array], Array],
    count: int,
    draws: int,
    digits: int,
) -> None:
    picks = [np.arange(count), *np.random.default_rng(0).integers(count, size=(draws, count))]
    tables = [np.array([figures(folder, pick) for pick in picks]) for folder in results]
    for folder, table in zip(results, tables, strict=True):
        cells = zip(table[0], table[1:].std(axis=0), strict=True)
        print(f"| {folder.name} |", *(f"{v:.{digits}f} ± {s:.{digits}f} |" for v, s in cells))
        if table is not tables[0]:
            ends = np.quantile((table - tables[0])[1:], [0.025, 0.975], axis=0).T
            print("| |", *(f"{low:+.{digits}f} to {high:+.{digits}f} |" for low, high in ends))


@app.command()
def objects(
    truth: Path, split: Path, results: list[Path], score: float = 0.2, draws: int = 200
) -> None:
    """Moderate 2D AP (R11) by class, recall by class, and Car's 3D AP at 0.5 (R40) and distance."""
    frames = require_layout(truth).choose(split)
    moderate = LEVELS["moderate"]
    labels = [frame.read_labels() for frame in frames]
    found: dict[Path, list[Labels]] = {
        folder: [read_labels(folder / "labels" / f"{f.stem}.txt") for f in frames]
        for folder in results
    }

    def figures(folder: Path, pick: Array) -> Array:
        pairs = pair_up([labels[i] for i in pick], [found[folder][i] for i in pick])
        matchers_2d = [
            Matcher(pairs, name, moderate, "2d", rule.iou) for name, rule in RULES.items()
        ]
        car_3d_ap = Matcher(pairs, "Car", moderate, "3d", 0.5).curves()[0][1:].mean()
        ap = [m.curves()[0][::4].mean() for m in matchers_2d]
        recall = [m.recall(score) for m in matchers_2d]
        return 100 * np.array([*ap, *recall, car_3d_ap, distance_errors(pairs, "Car").mean()])

    compare(results, figures, len(frames), draws, 1)


@app.command()
def depth(truth: Path, results: list[Path], draws: int = 1000) -> None:
    """RMSE, AbsRel and the three deltas, in Garg's crop."""
    frames = [frame for frame in require_layout(truth).frames if frame.depth]

    def errors(folder: Path) -> Array:
        pairs = ((read_depth(folder / "depth" / f"{f.stem}.png"), f.read_depth()) for f in frames)
        scored = (depth_errors(*pair, garg_crop=True) for pair in pairs)
        return np.array([[frame[name] for name in DEPTH] for frame in scored])

    tables = {folder: errors(folder) for folder in results}
    compare(results, lambda folder, pick: tables[folder][pick].mean(axis=0), len(frames), draws, 3)


if __name__ == "__main__":
    app()
