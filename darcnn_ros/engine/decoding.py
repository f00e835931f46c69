"""From a model's outputs, in its view of a camera, to detections and depth in the camera's own."""

import math
from collections.abc import Collection, Sequence

import cv2
import numpy as np

from darcnn_ros.arrays import Array
from darcnn_ros.camera.model import Camera
from darcnn_ros.camera.view import View
from darcnn_ros.engine.outputs import GROUND, OWN_VEHICLE, SKY, Objects
from darcnn_ros.scene.relief import Relief
from darcnn_ros.scene.types import Box2D, Box3D, Detection, Hypothesis

LIKELY = 0.05  # The score from which another class is named, unless the threshold is lower still.
# A logit. Training is wary of this surface, which at 0 leaves a bonnet's rim as an obstacle.
OWN_VEHICLE_FROM = -1.6
_LEAST_BONNET = np.ones((5, 3), np.uint8)  # Cells. Less is a speck, or the picture's own edge.


def _boxes_3d(objects: Objects, view: Camera) -> list[Box3D]:
    centres = view.rays(objects.centres) * (objects.distances * view.fx)[:, None]
    yaws = objects.alphas + np.arctan2(centres[:, 0], centres[:, 2])
    columns = (centres, objects.sizes, yaws, objects.spreads)
    return [
        Box3D(
            center=(x, y, z),
            length=length,
            width=width,
            height=height,
            yaw=math.remainder(yaw, math.tau),
            z_sigma=spread * z,
        )
        for (x, y, z), (length, width, height), yaw, spread in zip(
            *(column.tolist() for column in columns), strict=True
        )
    ]


def _alternatives(objects: Objects, classes: Sequence[str], least: float) -> list[list[Hypothesis]]:
    others = []
    for own, scores in zip(objects.classes.tolist(), objects.class_scores.tolist(), strict=True):
        likely = [
            Hypothesis(classes[index], score)
            for index, score in enumerate(scores)
            if score >= least and index != own
        ]
        others.append(sorted(likely, key=lambda other: -other.score))
    return others


def decode_objects(
    table: Array, view: View, classes: Sequence[str], *, score: float, only_2d: Collection[str]
) -> tuple[Detection, ...]:
    """Those that reach `score`. The `only_2d` classes get no 3D box."""
    objects = Objects.above(table, score)
    rows = zip(
        [classes[index] for index in objects.classes.tolist()],
        objects.scores.tolist(),
        view.boxes_to_source(objects.boxes).tolist(),
        _boxes_3d(objects, view.pinhole),
        _alternatives(objects, classes, min(score, LIKELY)),
        strict=True,
    )
    return tuple(
        Detection(
            label=label,
            score=best,
            box=Box2D(*box),
            box3d=None if label in only_2d else box3d,
            alternatives=tuple(others),
        )
        for label, best, box, box3d, others in rows
        if min(box[2] - box[0], box[3] - box[1]) >= 1
    )


def _metres(maps: Array, view: View) -> Array:
    metres = maps[0] * np.float32(view.pinhole.fx)
    metres[maps[SKY] > 0] = np.inf
    if len(maps) > OWN_VEHICLE:
        own = (maps[OWN_VEHICLE] > OWN_VEHICLE_FROM).view(np.uint8)
        if own.any():
            own = cv2.morphologyEx(own, cv2.MORPH_OPEN, _LEAST_BONNET, borderValue=(0,))
            metres[own > 0] = np.nan
    return np.asarray(metres)


def decode_depth(maps: Array, view: View) -> Array:
    """Metres at the image's size: +Inf for the sky, NaN for the own vehicle and what is unseen."""
    return view.depth_to_source(_metres(maps, view))


def decode_relief(maps: Array, view: View, shown: Array) -> Relief:
    """`shown` is the `View`'s, at the size of the maps."""
    is_ground = (maps[GROUND] > 0) & shown if len(maps) > GROUND else None
    return Relief(view.coarse(shown.shape[::-1]), _metres(maps, view), shown, is_ground)
