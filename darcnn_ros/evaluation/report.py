"""An evaluation's figures as tables and plots."""

import hashlib
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from rich import box, print
from rich.table import Column, Table
from rich.text import Text

from darcnn_ros.errors import first_line
from darcnn_ros.evaluation.kitti_ap import LEVELS, SLOTS
from darcnn_ros.io.files import atomic

log = logging.getLogger("darcnn")


def _table(title: str, first: str, *others: str) -> Table:
    return Table(
        first, *(Column(name, justify="right") for name in others), title=title, box=box.SIMPLE_HEAD
    )


def _print_objects(objects: Mapping[str, Any]) -> None:
    ap = _table(
        f"AP in % on {objects['frames']} frames: easy, moderate, hard",
        "Class, measure@IoU",
        "R11",
        "R40",
    )
    recall = f"Recall at {objects['recall_score']:g}"
    others = _table(
        "Moderate labels", "Class", "Labels", recall, "Distance error", "Share measured"
    )
    for name, figures in objects["classes"].items():
        for measure, values in figures["ap"].items():
            ap.add_row(
                f"{name} {measure}",
                *("".join(f"{v:7.2f}" for v in values[r].values()) for r in ("R11", "R40")),
            )
        ap.add_section()
        shares = (figures[key] for key in ("recall", "distance_error", "distance_matched"))
        others.add_row(
            name,
            str(figures["moderate_labels"]),
            *map(_percent, shares),
        )
    print(ap, others)
    counts = {name: figures["moderate_labels"] for name, figures in objects["classes"].items()}
    if few := [name for name, count in counts.items() if 0 < count < SLOTS]:
        log.warning(
            "%s: KITTI's AP samples %d recalls, so with fewer labels than that even perfect "
            "results score far under 100. Score more frames, or use --class",
            ", ".join(few),
            SLOTS,
        )


def _print_boxes(boxes: Mapping[str, Any]) -> None:
    title = (
        f"In % on {boxes['frames']} frames; recall and IoU at a score of {boxes['recall_score']:g}"
    )
    table = _table(title, "Class", "Labels", "AP at IoU 0.5", "AP, 0.5 to 0.95", "Recall", "IoU")
    for name, figures in [*boxes["classes"].items(), ("Mean", boxes["mean"])]:
        shares = (f"{figures[key]:.2f}" for key in boxes["mean"])
        table.add_row(Text(name), str(figures.get("labels", "")), *shares)
    print(table)


def _percent(value: float | None) -> str:
    return "-" if value is None else f"{value:.2f}%"


def _print_road_users(users: Mapping[str, Any]) -> None:
    ap = _table(f"Road users in {users['frames']} frames", "Class", "Labels", "AP at IoU 0.5, %")
    for name, figures in users["classes"].items():
        ap.add_row(name, str(figures["labels"]), f"{figures['ap50']:.2f}")
    title = f"At a score of {users['recall_score']:g}"
    near = _table(title, "Near labels", "Found", "Phantoms in 100 frames")
    near.add_row(str(users["near"]), _percent(users["near_found"]), f"{users['phantoms']:.1f}")
    print(ap, near)


def _print_obstacles(depth: Mapping[str, Any]) -> None:
    table = _table("Obstacles within 30 m", "AbsRel", "Unseen", "Road raised")
    abs_rel = f"{depth['obstacle_abs_rel']:.3f}" if "obstacle_abs_rel" in depth else "-"
    shares = (100 * depth[key] if key in depth else None for key in ("unseen", "raised"))
    table.add_row(abs_rel, *map(_percent, shares))
    print(table)


# The measures against a LiDAR: each one's heading and format.
_LIDAR_COLUMNS = {
    "frames": ("Frames", "d"),
    "abs_rel": ("AbsRel", ".3f"),
    "obstacle_abs_rel": ("Obstacle\nAbsRel", ".3f"),
    "unseen": ("Unseen", ".1%"),
    "raised": ("Road\nraised", ".1%"),
    "objects": ("Objects", "d"),
    "distance_error": ("Distance\nerror", ".1%"),
    "within_two_sigma": ("Within\n2 sigma", ".0%"),
}


def lidar_table(title: str, rows: Mapping[str, Mapping[str, Any]]) -> Table:
    columns = {
        key: how for key, how in _LIDAR_COLUMNS.items() if any(key in r for r in rows.values())
    }
    table = _table(title, "", *(heading for heading, _ in columns.values()))
    table.padding = (0, 0)
    for column in table.columns[1:]:
        column.no_wrap = True
    table.columns[0].overflow = "fold"
    for name, row in rows.items():
        cells = ("-" if row.get(k) is None else format(row[k], f) for k, (_, f) in columns.items())
        table.add_row(Text(name), *cells)
    return table


def lidar_tables(figures: Mapping[str, Any]) -> list[Table]:
    cameras = figures["cameras"]
    short = {name.partition("/image")[0] or name: its for name, its in cameras.items()}
    cameras = short if len(short) == len(cameras) else cameras
    return [
        lidar_table(
            "Against the LiDAR", {**cameras, **({"All": figures} if len(cameras) > 1 else {})}
        ),
        lidar_table("Obstacles by range", figures["obstacles_by_range"]),
        lidar_table("Objects by range", figures["objects_by_range"]),
    ]


def print_tables(figures: Mapping[str, Any]) -> None:
    if "road_users" in figures:
        _print_road_users(figures["road_users"])
    elif "boxes" in figures:
        _print_boxes(figures["boxes"])
    if "objects" in figures:
        _print_objects(figures["objects"])
    if depth := figures.get("depth"):
        names = {
            "abs_rel": "AbsRel",
            "rmse": "RMSE m",
            "delta1": "delta1",
            "delta2": "delta2",
            "delta3": "delta3",
            "median_ratio": "Median ratio",
        }
        table = _table(
            f"Depth to 80 m, {'Garg crop' if depth['garg_crop'] else 'whole image'}",
            "Frames",
            *names.values(),
        )
        table.add_row(str(depth["frames"]), *(f"{depth[key]:.3f}" for key in names))
        print(table)
        if depth.keys() & {"unseen", "raised"}:
            _print_obstacles(depth)
    if (scan := figures.get("scan")) and scan["frames"]:
        table = _table("Bearings of the scan", "Frames", "Met", "Missed", "Blocked")
        table.add_row(
            str(scan["frames"]), *(_percent(scan[k]) for k in ("met", "missed", "blocked"))
        )
        print(table)
    if "lidar" in figures:
        print(*lidar_tables(figures["lidar"]))
    if voids := figures.get("no_depth"):
        table = _table("Pixels given no depth", "Frames", "Sky", "Own vehicle", "Others, low down")
        shares = (voids[key] for key in ("sky", "own_vehicle", "other"))
        table.add_row(str(voids["frames"]), *map(_percent, shares))
        print(table)


def plot_curves(classes: Mapping[str, Any], folder: Path) -> None:
    """The file is named after its figures, so one scoring never replaces another's."""
    from matplotlib.figure import Figure

    columns = len(next(iter(classes.values()))["ap"])
    figure = Figure(figsize=(3 * columns, 2.8 * len(classes)))
    grid = figure.subplots(len(classes), columns, sharex=True, sharey=True, squeeze=False)
    for row, (name, figures) in zip(grid, classes.items(), strict=True):
        for axes, (measure, values) in zip(row, figures["ap"].items(), strict=True):
            for level in LEVELS:
                axes.plot(np.linspace(0, 100, SLOTS), values["curve"][level], label=level)
            axes.set(
                title=f"{name} {measure}", xlabel="Recall, %", ylabel="Precision, %", ylim=(0, 102)
            )
            axes.label_outer()
    grid[0, 0].legend(loc="lower left")
    path = folder / f"precision-{hashlib.sha256(repr(classes).encode()).hexdigest()[:8]}.png"
    try:
        with atomic(path) as partial:
            figure.savefig(partial, bbox_inches="tight")
        log.info("Plots in %s", path)
    except OSError as error:
        log.warning("%s: %s; no plots", folder, first_line(error))
