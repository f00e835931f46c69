"""Every label beside every detection of its frame, with their overlaps."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import shapely

from darcnn_ros.arrays import Array
from darcnn_ros.scene.boxes import shared_area
from darcnn_ros.scene.labels import Labels, join_labels
from darcnn_ros.scene.types import box_corners


@dataclass(frozen=True)
class Pairs:
    """All frames' labels and detections, and the pairs of them that touch."""

    truth: Labels
    found: Labels
    rank: Array  # Each label's place in its file.
    label: Array  # (P,) rows of `truth`
    detection: Array  # (P,) rows of `found`
    overlaps: dict[str, Array]  # (P,) IoU in "2d", "bev" and "3d"
    inside: Array  # (P,) the share of the detection's 2D box that lies in the label's


def _ratio(part: Array, whole: Array) -> Array:
    return np.asarray(np.divide(part, whole, out=np.zeros_like(part), where=whole > 0))


def _may_touch(truth: Labels, found: Labels) -> Array:
    """(L, D) bool: the 2D boxes meet, or the circles around the footprints do."""
    apart = np.linalg.norm(truth.centres[:, None, ::2] - found.centres[:, ::2], axis=-1)
    truth_reach, found_reach = (np.hypot(*side.sizes[:, :2].T) / 2 for side in (truth, found))
    near = (apart < truth_reach[:, None] + found_reach) & truth.has_3d[:, None] & found.has_3d
    return np.asarray(near | (shared_area(truth.boxes[:, None], found.boxes) > 0))


def _footprints(labels: Labels) -> Array:
    corners = box_corners(labels.centres, labels.sizes, labels.yaw)
    return np.asarray(shapely.polygons(corners[:, [0, 1, 5, 4]][..., ::2]))


def pair_up(truth_frames: Sequence[Labels], found_frames: Sequence[Labels]) -> Pairs:
    touching = []
    first = np.zeros(2, int)
    for frame in zip(truth_frames, found_frames, strict=True):
        touching.append(np.argwhere(_may_touch(*frame)) + first)
        first += [len(side.names) for side in frame]
    i, j = np.concatenate(touching).T
    truth = join_labels(truth_frames)
    found = join_labels(found_frames)
    a = truth.boxes[i]
    b = found.boxes[j]
    shared = shared_area(a, b)
    area_a = shared_area(a, a)
    area_b = shared_area(b, b)

    both_3d = truth.has_3d[i] & found.has_3d[j]
    ground = np.zeros(len(i))
    # On a grid of a micrometre: exact arithmetic can fail on edges that all but coincide.
    meeting = shapely.intersection(
        _footprints(truth)[i[both_3d]], _footprints(found)[j[both_3d]], grid_size=1e-6
    )
    ground[both_3d] = shapely.area(meeting)
    size_a = truth.sizes[i]
    size_b = found.sizes[j]
    mean_height = (size_a[:, 2] + size_b[:, 2]) / 2
    height = mean_height - np.abs(truth.centres[i, 1] - found.centres[j, 1])
    volume = ground * np.minimum(height, np.minimum(size_a[:, 2], size_b[:, 2])).clip(min=0)
    overlaps = {
        "2d": _ratio(shared, area_a + area_b - shared),
        "bev": _ratio(ground, size_a[:, :2].prod(1) + size_b[:, :2].prod(1) - ground),
        "3d": _ratio(volume, size_a.prod(1) + size_b.prod(1) - volume),
    }
    rank = np.concatenate([np.arange(len(frame.names)) for frame in truth_frames])
    return Pairs(truth, found, rank, i, j, overlaps, _ratio(shared, area_b))
