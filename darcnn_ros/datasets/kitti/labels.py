"""KITTI's label and result files."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from darcnn_ros.arrays import Array
from darcnn_ros.errors import InputError
from darcnn_ros.io.files import read_lines
from darcnn_ros.scene.labels import DONT_CARE, NO_ANGLE, Labels
from darcnn_ros.scene.types import Box3D, Detection

_NUMBER = re.compile(r"[-+]?([\d.,]+(e[-+]?\d+)?|nan|inf)", re.IGNORECASE)


def split_line(line: str) -> tuple[str, list[str]]:
    """A label line's class and its numbers. CVAT writes a class's name with its spaces."""
    words = line.split()
    length = 1
    while len(words) - length > 14 and not _NUMBER.fullmatch(words[length]):
        length += 1
    return " ".join(words[:length]), words[length:]


def read_labels(path: Path, *, need_scores: bool = False) -> Labels:
    names = []
    rows = []
    counts = (15,) if need_scores else (14, 15)
    for number, line in read_lines(path):
        name, columns = split_line(line)
        try:
            row = [float(column) for column in columns]
        except ValueError as error:
            raise InputError(f"{path}:{number}: {error}") from error
        if len(row) not in counts:
            wanted = "16, the last a score" if need_scores else "15 or 16"
            raise InputError(f"{path}:{number}: {len(row) + 1} columns, expected {wanted}")
        if not all(map(math.isfinite, row)):
            raise InputError(f"{path}:{number}: holds NaN or infinity")
        names.append(name)
        rows.append([*row, math.nan][:15])
    return table_labels(names, rows)


def table_labels(names: Sequence[str], rows: Sequence[Sequence[float]]) -> Labels:
    """From the 15 numbers of KITTI's result lines."""
    table = np.array(rows, float).reshape(-1, 15)
    table[:, 11] -= table[:, 7] / 2
    return Labels(
        names=np.array([name.lower() for name in names], dtype=str),
        truncation=table[:, 0],
        occlusion=table[:, 1],
        alpha=table[:, 2],
        boxes=table[:, 3:7],
        sizes=table[:, 9:6:-1],
        centres=table[:, 10:13],
        yaw=table[:, 13],
        scores=table[:, 14],
        estimated=np.zeros(len(table), bool),
    )


def _numbers(box: Iterable[float], box3d: Box3D | None, offset: Array) -> list[float]:
    """The columns from alpha to rotation_y."""
    if box3d is None:
        return [NO_ANGLE, *box, -1, -1, -1, -1000, -1000, -1000, NO_ANGLE]
    x, y, z = np.array(box3d.center) - offset
    alpha = math.remainder(box3d.yaw - math.atan2(x, z), math.tau)
    return [
        alpha,
        *box,
        box3d.height,
        box3d.width,
        box3d.length,
        x,
        y + box3d.height / 2,
        z,
        box3d.yaw,
    ]


def _geometry(box: Iterable[float], box3d: Box3D | None, offset: Array) -> str:
    metres = ".3f" if box3d else "d"
    formats = [metres, *[".2f"] * 4, *[metres] * 7]
    return " ".join(map(format, _numbers(box, box3d, offset), formats))


def detection_labels(detections: Sequence[Detection]) -> Labels:
    """What their result lines would read as, in the camera's own frame."""
    rows = [[-1, -1, *_numbers(d.box, d.box3d, np.zeros(3)), d.score] for d in detections]
    return table_labels(["_".join(found.label.split()) for found in detections], rows)


def with_alternatives(detections: Iterable[Detection], score: float) -> list[Detection]:
    """Each once for every class of its that reaches `score`."""
    return [
        replace(found, label=other.label, score=other.score)
        for found in detections
        for other in found.hypotheses
        if other.score >= score
    ]


def format_results(detections: Iterable[Detection], offset: Array) -> str:
    """Result lines. `offset` is `Calibration.offset()`, or zeros to stay in the camera's frame."""
    return "".join(
        f"{'_'.join(found.label.split())} -1 -1 "
        f"{_geometry(found.box, found.box3d, offset)} {found.score:.5f}\n"
        for found in detections
    )


def format_tracks(frame: int, detections: Iterable[Detection], offset: Array) -> str:
    """Tracking result lines, with filtered centres. Unconfirmed tracks are left out."""
    return "".join(
        f"{frame} {found.track.id} "
        + format_results(
            [replace(found, label=found.track.label, box3d=found.tracked_box3d())], offset
        )
        for found in detections
        if found.track and found.track.confirmed
    )


def format_labels(labels: Labels, offset: Array) -> str:
    """Label lines, for objects in the frame of the camera at `offset`."""
    lines = []
    for i, name in enumerate(labels.names):
        length, width, height = labels.sizes[i]
        box3d = Box3D(
            center=tuple(labels.centres[i]),
            length=length,
            width=width,
            height=height,
            yaw=labels.yaw[i],
            z_sigma=0,
        )
        name, known = ("DontCare", None) if name == DONT_CARE else (name.capitalize(), box3d)
        known = known if labels.has_3d[i] else None
        lines.append(
            f"{name} {labels.truncation[i]:.2f} {labels.occlusion[i]:.0f} "
            f"{_geometry(labels.boxes[i], known, offset)}\n"
        )
    return "".join(lines)
