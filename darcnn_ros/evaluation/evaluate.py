"""Scores a folder of results against a folder of truth."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from darcnn_ros.camera.calibration import frame_calibration
from darcnn_ros.datasets import find_dataset
from darcnn_ros.datasets.cityscapes import read_outlines
from darcnn_ros.datasets.class_map import ClassMap
from darcnn_ros.datasets.exports import find_export
from darcnn_ros.datasets.kitti.labels import read_labels
from darcnn_ros.datasets.layout import FrameFiles, Layout
from darcnn_ros.errors import InputError
from darcnn_ros.evaluation.depth import depth_errors, has_kitti_shape, read_like
from darcnn_ros.evaluation.kitti_ap import RULES, score_class
from darcnn_ros.evaluation.obstacles import obstacle_errors, scan_counts, void_counts
from darcnn_ros.evaluation.overlaps import pair_up
from darcnn_ros.evaluation.plain_ap import labelled_classes, score_boxes
from darcnn_ros.evaluation.road_users import TO_OUR_CLASSES, are_road_users, score_road_users
from darcnn_ros.io.files import files_by_stem, first_with_files, read_lines
from darcnn_ros.io.images import IMAGE_SUFFIXES, image_size

Files = dict[str, Path]
Paired = Sequence[tuple[FrameFiles, Path]]  # Each frame's truth, and its result.


def _require(files: Files, stems: Sequence[str], advice: str = "") -> None:
    if missing := [stem for stem in stems if stem not in files]:
        other = next(iter(files.values()))
        expected = other.with_name(missing[0] + other.suffix)
        raise InputError(f"{expected}: missing ({len(missing)} of {len(stems)} frames are){advice}")


def _beside(truth: dict[str, FrameFiles], found: Files, stems: Sequence[str]) -> Paired:
    _require(found, stems, "; to score fewer frames, list them in a --split file")
    return [(truth[stem], found[stem]) for stem in stems]


def _score_objects(
    files: Paired, score: float, classes: Sequence[str] | None, class_map: ClassMap
) -> dict[str, Any]:
    """By KITTI's rules if `classes` is None; else by plain ones, for all classes if it is empty."""
    truth = [class_map(frame.read_labels()) for frame, _ in files]
    found = [read_labels(path, need_scores=True) for _, path in files]
    if classes is None:
        pairs = pair_up(truth, found)
        scored = {name: score_class(pairs, name, score) for name in RULES}
        return {"objects": {"frames": len(files), "recall_score": score, "classes": scored}}
    known = labelled_classes(truth)
    names = list(dict.fromkeys(map(str.lower, classes))) or known
    if absent := [name for name in names or ["object"] if name not in known]:
        raise InputError(f"{files[0][0].labels}: neither it nor another frame has a {absent[0]}")
    figures = {"boxes": score_boxes(truth, found, names, score)}
    if not classes and are_road_users(truth, found):
        heights = [image_size(f.image)[1] for f, _ in files]
        truth = [TO_OUR_CLASSES(labels) for labels in truth]
        figures["road_users"] = score_road_users(truth, found, heights, score)
    return figures


def _shares(counts: Sequence[dict[str, tuple[int, int]]]) -> dict[str, Any]:
    """Over all frames together, in percent."""
    counts = [frame for frame in counts if frame]
    names = counts[0] if counts else ()
    sums = {name: np.sum([frame[name] for frame in counts], axis=0).tolist() for name in names}
    shares = {name: 100 * some / whole if whole else None for name, (some, whole) in sums.items()}
    return {"frames": len(counts), **shares}


def _score_voids(files: Paired) -> dict[str, Any]:
    counts = []
    for frame, path in files:
        assert frame.outlines is not None
        outlines = read_outlines(frame.outlines)
        counts.append(void_counts(read_like(path, outlines.owner, frame.outlines), outlines))
    return _shares(counts)


def _score_scans(files: Paired) -> dict[str, Any]:
    counts = []
    for frame, path in files:
        assert frame.calibration is not None
        truth = frame.read_depth()
        camera = frame_calibration(frame.calibration).camera(*truth.shape[::-1])
        try:
            scan = np.array([line.split() for _, line in read_lines(path)], float).reshape(-1, 2)
        except ValueError as error:
            raise InputError(f"{path}: each row must be a bearing and a range") from error
        counts.append(scan_counts(scan, truth, camera))
    return _shares(counts)


def _score_depth(files: Paired, garg_crop: bool | None) -> dict[str, Any]:
    frames = []
    for frame, found_path in files:
        truth = frame.read_depth()
        found = read_like(found_path, truth, frame.depth)
        garg_crop = has_kitti_shape(truth) if garg_crop is None else garg_crop
        if errors := depth_errors(found, truth, garg_crop=garg_crop):
            if frame.calibration:
                camera = frame_calibration(frame.calibration).camera(*truth.shape[::-1])
                errors |= obstacle_errors(found, truth, camera)
            frames.append(errors)
    if not frames:
        raise InputError(f"{files[0][0].depth}: no depth map here has a value to score against")
    names = dict.fromkeys(name for frame in frames for name in frame)
    means = {name: float(np.mean([f[name] for f in frames if name in f])) for name in names}
    return {"frames": len(frames), "garg_crop": garg_crop, **means}


def _kitti_truth(truth: Path) -> tuple[Layout, list[str]]:
    """Its frames, which need no images, and the stems of those that have one."""
    roots = (truth, truth / "training")
    labels, depths, calibrations = (
        first_with_files([truth if truth.name == name else root / name for root in roots], [kind])
        for name, kind in (("label_2", ".txt"), ("depth_2", ".png"), ("calib", ".txt"))
    )
    frames = [
        FrameFiles(
            stem, truth, calibrations.get(stem), labels=labels.get(stem), depth=depths.get(stem)
        )
        for stem in labels | depths
    ]
    images = first_with_files([root / "image_2" for root in roots], IMAGE_SUFFIXES)
    return Layout(frames, is_sequence=False), list(images)


def evaluate(
    results: Path,
    truth: Path,
    split: Path | None,
    score_threshold: float,
    garg_crop: bool | None = None,
    classes: Sequence[str] = (),
    class_map: Mapping[str, str] | None = None,
) -> dict[str, Any]:
    """Each kind of figures for which there are both results and truth."""
    dataset = find_dataset(truth)
    layout, pictured = (dataset, list[str]()) if dataset else _kitti_truth(truth)
    if not (dataset or pictured or any(f.labels for f in layout.frames)) and (
        dataset := find_export(truth, split, "val")
    ):
        layout, split = dataset, None
    frames = {frame.stem: frame for frame in layout.frames}
    stems = split and layout.stems(split)
    labels = {stem: frame.labels for stem, frame in frames.items() if frame.labels}
    depths = {stem: frame.depth for stem, frame in frames.items() if frame.depth}
    if not labels and not depths:
        raise InputError(
            f"{truth}: no truth here; expected label_2/<stem>.txt, depth_2/<stem>.png, COCO or YOLO"
        )
    found_labels = first_with_files([results / "labels", results / "data", results], [".txt"])
    found_depths = files_by_stem(results / "depth", [".png"])

    figures: dict[str, Any] = {}
    if labels and found_labels:
        scored = stems or [stem for stem in pictured if stem in labels] or list(labels)
        _require(labels, scored)
        plain = classes if classes or dataset else None
        paired = _beside(frames, found_labels, scored)
        figures |= _score_objects(paired, score_threshold, plain, ClassMap(class_map or {}))
    with_depth = [stem for stem in stems or depths if stem in depths]
    if with_depth and found_depths:
        figures["depth"] = _score_depth(_beside(frames, found_depths, with_depth), garg_crop)
    found_scans = files_by_stem(results / "scan", [".txt"])
    if scanned := [s for s in with_depth if s in found_scans and frames[s].calibration]:
        figures["scan"] = _score_scans(_beside(frames, found_scans, scanned))
    outlined = [stem for stem in stems or frames if stem in frames and frames[stem].outlines]
    if outlined and found_depths:
        figures["no_depth"] = _score_voids(_beside(frames, found_depths, outlined))
    if not figures:
        expected = "labels/<stem>.txt" if labels else "depth/<stem>.png"
        raise InputError(f"{results}: no results for this truth; expected {results / expected}")
    return figures
