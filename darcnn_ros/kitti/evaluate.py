"""Scores a folder of results against a folder of truth."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from darcnn_ros.errors import InputError
from darcnn_ros.files import files_by_stem
from darcnn_ros.imagefiles import IMAGE_SUFFIXES, read_depth
from darcnn_ros.kitti.depth_metrics import depth_errors, has_kitti_shape
from darcnn_ros.kitti.labels import read_labels
from darcnn_ros.kitti.metrics import RULES, score_class
from darcnn_ros.kitti.overlaps import pair_up

Files = dict[str, Path]


def _first_with_files(folders: Sequence[Path], suffixes: Sequence[str]) -> Files:
    return next(filter(None, (files_by_stem(folder, suffixes) for folder in folders)), {})


def _beside(truth: Files, found: Files, stems: Sequence[str]) -> list[tuple[Path, Path]]:
    for files, advice in (
        (truth, ""),
        (found, "; to score fewer frames, list them in a --split file"),
    ):
        if missing := [stem for stem in stems if stem not in files]:
            other = next(iter(files.values()))
            expected = other.with_name(missing[0] + other.suffix)
            raise InputError(
                f"{expected}: missing ({len(missing)} of {len(stems)} frames are){advice}"
            )
    return [(truth[stem], found[stem]) for stem in stems]


def _score_objects(files: Sequence[tuple[Path, Path]], score_threshold: float) -> dict[str, Any]:
    truth = [read_labels(path) for path, _ in files]
    pairs = pair_up(truth, [read_labels(path, need_scores=True) for _, path in files])
    classes = {name: score_class(pairs, name, score_threshold) for name in RULES}
    return {"frames": len(files), "recall_score": score_threshold, "classes": classes}


def _score_depth(files: Sequence[tuple[Path, Path]], garg_crop: bool | None) -> dict[str, Any]:
    frames = []
    for truth_path, found_path in files:
        truth, found = read_depth(truth_path), read_depth(found_path)
        if truth.shape != found.shape:
            sizes = [f"{depth.shape[1]}x{depth.shape[0]}" for depth in (found, truth)]
            raise InputError(f"{found_path}: is {sizes[0]} but {truth_path} is {sizes[1]}")
        garg_crop = has_kitti_shape(truth) if garg_crop is None else garg_crop
        if errors := depth_errors(found, truth, garg_crop=garg_crop):
            frames.append(errors)
    if not frames:
        raise InputError(f"{files[0][0].parent}: no depth map has a value to score against")
    means = {name: float(np.mean([frame[name] for frame in frames])) for name in frames[0]}
    return {"frames": len(frames), "garg_crop": garg_crop, **means}


def evaluate(
    results: Path,
    truth: Path,
    split: Sequence[str] | None,
    score_threshold: float,
    garg_crop: bool | None = None,
) -> dict[str, Any]:
    """`objects` and `depth` figures, each where there are both results and truth for it."""
    roots = (truth, truth / "training")
    labels = _first_with_files(
        [truth if truth.name == "label_2" else root / "label_2" for root in roots], [".txt"]
    )
    depths = _first_with_files(
        [truth if truth.name == "depth_2" else root / "depth_2" for root in roots], [".png"]
    )
    if not labels and not depths:
        raise InputError(
            f"{truth}: no truth here; expected label_2/<stem>.txt or depth_2/<stem>.png"
        )
    images = _first_with_files([root / "image_2" for root in roots], IMAGE_SUFFIXES)
    found_labels = _first_with_files([results / "labels", results / "data", results], [".txt"])
    found_depths = files_by_stem(results / "depth", [".png"])

    figures = {}
    if labels and found_labels:
        stems = split or [stem for stem in labels if stem in images] or list(labels)
        figures["objects"] = _score_objects(_beside(labels, found_labels, stems), score_threshold)
    with_depth = [stem for stem in split or depths if stem in depths]
    if with_depth and found_depths:
        figures["depth"] = _score_depth(_beside(depths, found_depths, with_depth), garg_crop)
    if not figures:
        expected = "labels/<stem>.txt" if labels else "depth/<stem>.png"
        raise InputError(f"{results}: no results for this truth; expected {results / expected}")
    return figures
