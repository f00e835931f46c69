"""KITTI's AP, and our recall and distance error. docs/evaluation.md has the rules."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from darcnn_ros.arrays import Array
from darcnn_ros.evaluation.overlaps import Pairs
from darcnn_ros.scene.labels import DONT_CARE, NO_ANGLE, Labels


class Level(NamedTuple):
    height: float
    occlusion: int
    truncation: float


class Rule(NamedTuple):
    iou: float
    loose_iou: float  # Also reported, for bird's-eye and 3D.
    neighbour: str  # Labels of this class are ignored rather than missed or mistaken.


LEVELS = {"easy": Level(40, 0, 0.15), "moderate": Level(25, 1, 0.3), "hard": Level(25, 2, 0.5)}
RULES = {
    "Car": Rule(0.7, 0.5, "van"),
    "Pedestrian": Rule(0.5, 0.25, "person_sitting"),
    "Cyclist": Rule(0.5, 0.25, ""),
}
SLOTS = 41


def _height(labels: Labels) -> Array:
    return np.asarray(np.abs(labels.boxes[:, 3] - labels.boxes[:, 1]))


def counted_labels(truth: Labels, name: str, level: Level) -> Array:
    easy_enough = (truth.occlusion <= level.occlusion) & (truth.truncation <= level.truncation)
    return np.asarray((truth.names == name.lower()) & easy_enough & (_height(truth) > level.height))


@dataclass
class Matcher:
    """One class, level and overlap. Matches all frames at all score thresholds at once."""

    pairs: Pairs
    name: str
    level: Level
    space: str
    iou: float

    def __post_init__(self) -> None:
        pairs = self.pairs
        self.counted = counted_labels(pairs.truth, self.name, self.level)
        short = _height(pairs.found) < self.level.height
        self.scored = (pairs.found.names == self.name.lower()) & ~short
        absorbing = np.isin(pairs.truth.names, [self.name.lower(), RULES[self.name].neighbour])
        overlap = pairs.overlaps[self.space]
        usable = (
            (overlap > self.iou) & absorbing[pairs.label] & (self.scored | short)[pairs.detection]
        )
        self.label = pairs.label[usable]
        self.detection = pairs.detection[usable]
        self.overlap = overlap[usable]
        self.is_hit = self.counted[self.label] & self.scored[self.detection]

    def _match(self, merit: Array, thresholds: Array) -> tuple[Array, Array]:
        """Labels, in file order, each take their free candidate of most merit.

        Returns (P, T) which pairs matched, and (D, T) which detections pass and are left over.
        """
        free = self.pairs.found.scores[:, None] >= thresholds
        wanting = np.ones((len(self.counted), len(thresholds)), bool)
        matched = np.zeros((len(self.label), len(thresholds)), bool)
        order = np.lexsort((self.detection, -merit, self.label))
        choice = np.arange(len(order)) - np.searchsorted(self.label[order], self.label[order])
        # Pairs of one turn are in different frames, so they cannot compete.
        turn = self.pairs.rank[self.label[order]] * len(order) + choice
        by_turn = np.argsort(turn, kind="stable")
        for group in np.split(order[by_turn], np.flatnonzero(np.diff(turn[by_turn])) + 1):
            label = self.label[group]
            detection = self.detection[group]
            matched[group] = wanting[label] & free[detection]
            wanting[label] &= ~matched[group]
            free[detection] &= ~matched[group]
        return matched, free

    def _thresholds(self) -> Array:
        """The hits' scores that come nearest to each fortieth of recall."""
        scores = self.pairs.found.scores[self.detection]
        matched, _ = self._match(scores, np.array([-np.inf]))
        hits = np.sort(scores[matched[:, 0] & self.is_hit])[::-1]
        thresholds = []
        wanted = 0.0
        total = int(self.counted.sum())
        for count, score in enumerate(hits, start=1):
            if count == len(hits) or (count + 1) / total - wanted >= wanted - count / total:
                thresholds.append(score)
                wanted += 1 / (SLOTS - 1)
        return np.array(thresholds)

    def _hits(self, thresholds: Array) -> tuple[Array, Array]:
        matched, free = self._match(
            np.where(self.scored[self.detection], self.overlap, 0), thresholds
        )
        return matched & self.is_hit[:, None], free

    def curves(self) -> tuple[Array, Array]:
        """Precision and orientation similarity in each recall slot."""
        pairs = self.pairs
        thresholds = self._thresholds()
        hits, free = self._hits(thresholds)
        if self.space == "2d":
            free[
                pairs.detection[
                    (pairs.truth.names[pairs.label] == DONT_CARE) & (pairs.inside > self.iou)
                ]
            ] = False
        claims = np.maximum(hits.sum(axis=0) + free[self.scored].sum(axis=0), 1)
        similarity = (
            1 + np.cos(pairs.truth.alpha[self.label] - pairs.found.alpha[self.detection])
        ) / 2
        curves = np.zeros((2, SLOTS))
        curves[:, : len(thresholds)] = np.stack([hits.sum(axis=0), similarity @ hits]) / claims
        precision, orientation = np.maximum.accumulate(curves[:, ::-1], axis=1)[:, ::-1]
        return precision, orientation

    def recall(self, score: float) -> float:
        return float(self._hits(np.array([score]))[0].sum() / max(1, self.counted.sum()))


def distance_pairs(pairs: Pairs, name: str) -> tuple[Array, Array]:
    """Moderate labels, each with the best-scoring 3D detection of its class that it overlaps."""
    truth = pairs.truth
    found = pairs.found
    labelled = counted_labels(truth, name, LEVELS["moderate"]) & truth.has_3d
    ranged = (found.names == name.lower()) & found.has_3d
    usable = (pairs.overlaps["2d"] > 0.5) & labelled[pairs.label] & ranged[pairs.detection]
    label = pairs.label[usable]
    detection = pairs.detection[usable]
    order = np.argsort(-found.scores[detection], kind="stable")
    best = order[np.unique(label[order], return_index=True)[1]]
    return label[best], detection[best]


def distance_errors(pairs: Pairs, name: str) -> Array:
    label, detection = distance_pairs(pairs, name)
    return np.asarray(np.abs(pairs.found.centres[detection, 2] / pairs.truth.centres[label, 2] - 1))


def _averages(curves: list[Array]) -> dict[str, Any]:
    table = 100 * np.array(curves)
    columns = {"R11": table[:, ::4].mean(axis=1), "R40": table[:, 1:].mean(axis=1), "curve": table}
    return {key: dict(zip(LEVELS, values.tolist(), strict=True)) for key, values in columns.items()}


def score_class(pairs: Pairs, name: str, score_threshold: float) -> dict[str, Any]:
    """One class's figures, in percent, less those that the results cannot have."""
    rule = RULES[name]
    ap = {}
    measures = [("2d", rule.iou)]
    if pairs.found.has_3d.any():
        measures += [(space, iou) for iou in (rule.iou, rule.loose_iou) for space in ("bev", "3d")]
    for space, iou in measures:
        curves = [Matcher(pairs, name, level, space, iou).curves() for level in LEVELS.values()]
        ap[f"{space}@{iou}"] = _averages([precision for precision, _ in curves])
        if space == "2d" and (pairs.found.alpha != NO_ANGLE).all():
            ap[f"orientation@{iou}"] = _averages([orientation for _, orientation in curves])
    moderate = Matcher(pairs, name, LEVELS["moderate"], "2d", rule.iou)
    errors = distance_errors(pairs, name)
    count = int(moderate.counted.sum())
    return {
        "moderate_labels": count,
        "ap": ap,
        "recall": 100 * moderate.recall(score_threshold),
        "distance_error": 100 * float(errors.mean()) if len(errors) else None,
        "distance_matched": 100 * len(errors) / max(1, count),
    }
