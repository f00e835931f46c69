"""Examples as the fixed-shape tensors that the losses take."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from darcnn_ros.arrays import Array
from darcnn_ros.camera.view import ray_input
from darcnn_ros.datasets.class_map import alternatives
from darcnn_ros.scene.labels import DONT_CARE, Labels, labels_2d
from darcnn_training.data.example import Example
from darcnn_training.recipes.schema import NetworkRecipe

MAX_BOXES = 48  # In one crop, ignored regions included.
IGNORED, EMPTY = -1, -2
EVERYWHERE = (-1e4, -1e4, 1e4, 1e4)


class Batch(NamedTuple):
    """B crops, with M rows for boxes in each, of a network with C classes."""

    images: Tensor  # (B, H, W, 3) uint8 BGR
    rays: Tensor  # (B, 3, H / 8, W / 8)
    log_depth: Tensor  # (B, h, w) log(metres / focal length); -Inf unknown, +Inf sky
    surfaces: Tensor  # (B, h, w) uint8: the bits of `Example.surfaces`
    boxes: Tensor  # (B, M, 4): objects, then ignored regions, then empty rows
    classes: Tensor  # (B, M): the index of the first class that it may be of, IGNORED or EMPTY
    possible: Tensor  # (B, M, C) bool: all classes that it may be of
    unlabelled: Tensor  # (B, C) bool: classes that may show in the crop with no box
    # (B, M, 7): projected centre, log(z / focal length), log sizes, alpha. NaN without a 3D label.
    boxes_3d: Tensor
    estimated: Tensor  # (B, M) bool: that label is model-labelled, with no centre or alpha to learn

    @property
    def is_object(self) -> Tensor:
        return self.classes >= 0

    @property
    def is_ignored(self) -> Tensor:
        return self.classes == IGNORED

    def metres(self) -> Tensor:
        """The depth as a sensor gives it: 0 where it has none, and so for the sky."""
        return (self.log_depth.exp() * self.rays[:, 2, :1, :1]).nan_to_num(posinf=0)

    def inputs(self, network: NetworkRecipe) -> tuple[Tensor, ...]:
        return self.images, self.rays, *([self.metres()] if network.takes_depth else [])


def _boxes_3d(crop: Example, labels: Labels) -> Array:
    x, _, z = labels.centres.T
    with np.errstate(divide="ignore", invalid="ignore"):
        columns = [
            crop.camera.project(labels.centres),
            np.log(z / crop.camera.fx),
            np.log(labels.sizes),
            labels.yaw - np.arctan2(x, z),
        ]
    return np.where((labels.has_3d & (z > 1))[:, None], np.column_stack(columns), np.nan)


def _encode(crop: Example, classes: Sequence[str], ignored: Collection[str]) -> Batch:
    labels = crop.labels or labels_2d([], np.zeros(0))
    named = [[name] if name in classes else alternatives(name) for name in labels.names.tolist()]
    possible = np.array([[name in options for name in classes] for options in named], bool)
    possible = possible.reshape(len(named), len(classes))
    is_object = possible.any(axis=1)
    is_ignored = np.isin(labels.names, list(ignored)) & ~is_object
    rows = np.concatenate([np.flatnonzero(is_object), np.flatnonzero(is_ignored)])
    first_class = np.array([row.argmax() if row.any() else IGNORED for row in possible], int)

    def padded(values: Array, fill: object, dtype: type) -> Array:
        table = np.full((MAX_BOXES, *values.shape[1:]), fill, dtype)  # type: ignore[var-annotated]
        table[: len(rows)] = values[rows[:MAX_BOXES]]
        return table

    boxes = padded(labels.boxes, (0, 0, *crop.camera.size), np.float32)
    kinds = padded(first_class, EMPTY, np.int64)
    if crop.labels is None or len(rows) > MAX_BOXES:  # Nothing is known to be background.
        boxes[-1] = EVERYWHERE
        kinds[-1] = IGNORED
    depth, surfaces = crop.maps
    with np.errstate(divide="ignore"):
        log_depth = np.log(depth / np.float32(crop.camera.fx))
    arrays = (
        crop.image,
        ray_input(crop.camera),
        log_depth,
        surfaces,
        boxes,
        kinds,
        padded(possible, False, bool),
        np.array([name in crop.unlabelled for name in classes], bool),
        padded(_boxes_3d(crop, labels), np.nan, np.float32),
        padded(labels.estimated, False, bool),
    )
    return Batch(*map(torch.from_numpy, arrays))


def make_batch(crops: Sequence[Example], classes: Sequence[str], ignored: Sequence[str]) -> Batch:
    """Labels that are in neither `classes` nor `ignored` are background."""
    classes = [name.lower() for name in classes]
    encoded = [_encode(crop, classes, {DONT_CARE, *map(str.lower, ignored)}) for crop in crops]
    return Batch(*(torch.stack(parts) for parts in zip(*encoded, strict=True)))
