"""Where the errors in an output of `darcnn detect` come from, over moderate labels."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import typer

from darcnn_ros.arrays import Array
from darcnn_ros.datasets.kitti.labels import read_labels
from darcnn_ros.datasets.kitti.layout import require_layout
from darcnn_ros.evaluation.kitti_ap import LEVELS, RULES, Matcher, counted_labels, distance_pairs
from darcnn_ros.evaluation.overlaps import Pairs, pair_up
from darcnn_ros.scene.labels import DONT_CARE, Labels

MODERATE = LEVELS["moderate"]
METRES = (0, 15, 30, 45, np.inf)
PIXELS = (25, 40, 80, np.inf)
SCORES = (0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5)
TERMS = ("nothing", "distance", "bearing", "size", "heading", "all but distance")


def row(*cells: object) -> None:
    print("|", *(f"{cell} |" for cell in cells))


def bands(values: Array, edges: Sequence[float], unit: str) -> Iterable[tuple[str, Array]]:
    for low, high in itertools.pairwise(edges):
        name = f"{low} to {high} {unit}" if high < np.inf else f"Over {low} {unit}"
        yield name, (values >= low) & (values < high)


def best_overlap(pairs: Pairs, usable: Array) -> Array:
    """For each label, with the `usable` detections."""
    best = np.zeros(len(pairs.truth.names))
    np.maximum.at(best, pairs.label, pairs.overlaps["2d"] * usable[pairs.detection])
    return best


def misses(pairs: Pairs, name: str) -> None:
    truth = pairs.truth
    own = pairs.found.names == name.lower()
    least = RULES[name].iou
    as_itself = best_overlap(pairs, own)
    as_any = best_overlap(pairs, np.ones_like(own))
    fates = np.select([as_itself > least, as_any > least, as_itself > least / 2], [0, 1, 2], 3)
    label, detection = distance_pairs(pairs, name)
    errors = np.full(len(fates), np.nan)
    errors[label] = np.abs(pairs.found.centres[detection, 2] / truth.centres[label, 2] - 1)
    groups = [
        ("All", True),
        *bands(truth.centres[:, 2], METRES, "m"),
        *bands(truth.boxes[:, 3] - truth.boxes[:, 1], PIXELS, "px"),
        ("In full view", truth.occlusion == 0),
        ("Partly hidden", truth.occlusion == 1),
    ]
    row(name, "Labels", "Found", "Other class", "Loose box", "Absent", "Distance error")
    for group, members in groups:
        if (rows := counted_labels(truth, name, MODERATE) & members).any():
            shares = np.bincount(fates[rows], minlength=4) / rows.sum()
            known = errors[rows & np.isfinite(errors)]
            error = f"{100 * known.mean():.1f}" if known.size else "-"
            row(group, rows.sum(), *(f"{100 * share:.0f}" for share in shares), error)


def by_score(pairs: Pairs) -> None:
    """For choosing a threshold. Any label of any class, however hard, bears a detection out."""
    found = pairs.found
    borne_out = np.zeros(len(pairs.found.names), bool)
    regions = pairs.truth.names[pairs.label] == DONT_CARE
    borne_out[pairs.detection[np.where(regions, pairs.inside, pairs.overlaps["2d"]) > 0.5]] = True
    tall = found.boxes[:, 3] - found.boxes[:, 1] >= MODERATE.height
    matchers = [Matcher(pairs, name, MODERATE, "2d", rule.iou) for name, rule in RULES.items()]
    row("Score", "Phantoms, % of detections", *(f"{name} recall" for name in RULES))
    for score in SCORES:
        phantoms = 1 - borne_out[tall & (found.scores >= score)].mean()
        row(score, *(f"{100 * x:.1f}" for x in (phantoms, *(m.recall(score) for m in matchers))))


def corrected(pairs: Pairs, term: str) -> Labels:
    """The detections, with one term of each matched car's 3D box taken from its label."""
    label, detection = distance_pairs(pairs, "Car")
    truth = pairs.truth.select(label)
    found = pairs.found
    centres = found.centres.copy()
    sizes = found.sizes.copy()
    yaw = found.yaw.copy()
    too_far = centres[detection, 2:] / truth.centres[:, 2:]
    if term == "distance":
        centres[detection] /= too_far
    if term in ("bearing", "all but distance"):
        centres[detection] = truth.centres * too_far
    if term in ("size", "all but distance"):
        sizes[detection] = truth.sizes
    if term in ("heading", "all but distance"):
        yaw[detection] = truth.yaw
    return replace(found, centres=centres, sizes=sizes, yaw=yaw)


def main(truth: Path, split: Path, results: Path) -> None:
    frames = require_layout(truth).choose(split)
    labels = [frame.read_labels() for frame in frames]
    found = [read_labels(results / "labels" / f"{frame.stem}.txt") for frame in frames]
    pairs = pair_up(labels, found)
    for name in RULES:
        misses(pairs, name)
    by_score(pairs)
    by_frame = np.split(np.arange(len(pairs.found.names)), np.cumsum([len(f.names) for f in found]))
    row("Taken from the label", "Car 3D AP at 0.5", "At 0.7")
    for term in TERMS:
        better = corrected(pairs, term)
        again = pair_up(labels, [better.select(rows) for rows in by_frame[:-1]])
        curves = (Matcher(again, "Car", MODERATE, "3d", iou).curves()[0] for iou in (0.5, 0.7))
        row(term.capitalize(), *(f"{100 * curve[1:].mean():.1f}" for curve in curves))


if __name__ == "__main__":
    typer.run(main)
