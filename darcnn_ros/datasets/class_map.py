"""Puts a data set's labels into other classes.

A map has an entry for each name that changes:

    person: Pedestrian        renamed
    car: Car or Van           either of several
    rider + bike: Cyclist     two boxes that overlap become one
    rider: ignored            neither object nor background; here, a rider that found no partner
    bike: background          no object
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from darcnn_ros.arrays import Array
from darcnn_ros.scene.boxes import box_iou
from darcnn_ros.scene.labels import DONT_CARE, Labels, join_labels, labels_2d

IGNORED = "ignored"
BACKGROUND = "background"
EITHER = " or "
JOINED = "+"
LEAST_JOINED_IOU = 0.05


def alternatives(name: str) -> list[str]:
    """The classes that a mapped label may be of."""
    return name.split(EITHER)


class ClassMap:
    """Letter case does not matter."""

    def __init__(self, entries: Mapping[str, str]) -> None:
        self.renames: dict[str, str] = {}
        self.joins: dict[tuple[str, str], str] = {}
        for key, target in entries.items():
            target = " ".join(target.lower().split())
            target = DONT_CARE if target == IGNORED else target
            first, joined, second = (part.strip() for part in key.lower().partition(JOINED))
            if joined:
                self.joins[first, second] = target
            else:
                self.renames[first] = target

    @property
    def classes(self) -> set[str]:
        """All that it can give, in lower case."""
        targets = (*self.renames.values(), *self.joins.values())
        names = {name for target in targets for name in alternatives(target)}
        return names - {DONT_CARE, BACKGROUND}

    def __call__(self, labels: Labels) -> Labels:
        labels, pairs = self._join(labels)
        names = np.array([self.renames.get(name, name) for name in labels.names], dtype=str)
        mapped = join_labels([replace(labels, names=names), pairs])
        return mapped.select(mapped.names != BACKGROUND)

    def _join(self, labels: Labels) -> tuple[Labels, Labels]:
        """Those left single, and a 2D box around each pair. The closest pairs go first."""
        overlaps = box_iou(labels.boxes, labels.boxes)
        offers = [
            (overlaps[first, second], first, second, target)
            for (one, other), target in self.joins.items()
            for first in np.flatnonzero(labels.names == one)
            for second in np.flatnonzero(labels.names == other)
            if first != second and overlaps[first, second] > LEAST_JOINED_IOU
        ]
        single: Array = np.ones(len(labels.names), bool)
        names = []
        boxes = []
        for _, first, second, target in sorted(offers, reverse=True):
            if single[first] and single[second]:
                single[[first, second]] = False
                both = labels.boxes[[first, second]]
                names.append(target)
                boxes.append([*both[:, :2].min(axis=0), *both[:, 2:].max(axis=0)])
        return labels.select(single), labels_2d(names, np.array(boxes))
