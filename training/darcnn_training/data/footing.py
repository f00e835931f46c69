"""Model-labelled 3D boxes for objects that have only 2D ones, from their sizes and their feet.

On a level road, an object's foot lies (camera height / distance) below the horizon, and its box
is (own height / distance) tall, both in focal lengths. All of a frame's objects together thus give
the horizon and the camera's height; and then each has two distances, which must agree.
The focal length drops out of distance / focal length, which is what the network learns.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from darcnn_ros.arrays import Array
from darcnn_ros.camera.model import Camera
from darcnn_ros.datasets.class_map import alternatives
from darcnn_ros.scene.labels import Labels

LEAST_ROWS = 12  # A smaller box says little.
BORDER = 3  # Pixels. A box this near the edge is cut off.
HEIGHT_SIGMA, VARIED_HEIGHT_SIGMA = 0.1, 0.25  # Of an object's height, as shares of its class's.
VARIED = ("truck", "motorcycle")  # From pick-ups to lorries; with a rider or without.
FOOT_SIGMA, ROLL_SIGMA = 0.005, 0.015  # Radians: kerbs and slopes, and the camera's roll.
AGREEMENT = 2.5  # Sigmas.
ACROSS_MARGIN = 0.2  # By how much a side view must explain a box's width better, in its logarithm.


class Road(NamedTuple):
    """What is known of the ground under a camera, and how well."""

    horizon: float  # y / z of the rays that meet it.
    height: float  # The camera's, in metres.
    horizon_sigma: float
    height_sigma: float

    def distances(self, ray_y: Array) -> Array:
        """Of the ground along rays; +Inf over the horizon."""
        with np.errstate(divide="ignore"):
            return np.asarray(self.height / np.maximum(ray_y - self.horizon, 0))


def expected_road(height: float, pitch: float | None) -> Road:
    """`pitch` is None where nobody measured how the camera is mounted."""
    if pitch is None:
        return Road(0, height, horizon_sigma=0.1, height_sigma=0.12 * height)
    return Road(-np.tan(pitch), height, horizon_sigma=0.015, height_sigma=0.03 * height)


class _Sightings(NamedTuple):
    """The objects that can be placed. Pictured lengths are in focal lengths."""

    rows: Array
    sizes: Array  # (N, 3) their classes' usual length, width and height
    height_sigmas: Array
    middles: Array  # x / z
    feet: Array  # y / z
    widths: Array
    heights: Array

    @property
    def foot_sigmas(self) -> Array:
        return np.asarray(np.hypot(FOOT_SIGMA, ROLL_SIGMA * self.middles))


def _sightings(labels: Labels, camera: Camera, usual: Mapping[str, Sequence[float]]) -> _Sightings:
    names = np.array([alternatives(name)[0] for name in labels.names], dtype=str)
    low, high = labels.boxes[:, :2], labels.boxes[:, 2:]
    whole = (low > BORDER).all(axis=1) & (high < np.array(camera.size) - 1 - BORDER).all(axis=1)
    large = ((high - low) >= (2, LEAST_ROWS)).all(axis=1)
    rows = np.flatnonzero(whole & large & np.isin(names, list(usual)) & ~labels.has_3d)
    left, top, _ = camera.rays(low[rows]).T
    right, bottom, _ = camera.rays(high[rows]).T
    return _Sightings(
        rows,
        np.array([usual[name] for name in names[rows]], float).reshape(-1, 3),
        np.where(np.isin(names[rows], VARIED), VARIED_HEIGHT_SIGMA, HEIGHT_SIGMA),
        (left + right) / 2,
        bottom,
        right - left,
        bottom - top,
    )


def _fit_road(seen: _Sightings, expected: Road) -> Road:
    """foot = horizon + camera height x (box height / own height), by reweighted least squares."""
    nearness = seen.heights / seen.sizes[:, 2]
    design = np.column_stack([np.ones_like(nearness), nearness])
    sigmas = np.hypot(seen.height_sigmas * nearness * expected.height, seen.foot_sigmas)
    prior = np.array(expected[:2])
    prior_weights = np.array(expected[2:]) ** -2.0
    weights = sigmas**-2.0
    for _ in range(6):
        information = design.T * weights @ design + np.diag(prior_weights)
        fitted = np.linalg.solve(
            information, design.T * weights @ seen.feet + prior * prior_weights
        )
        misses = (seen.feet - design @ fitted) / sigmas
        weights = sigmas**-2.0 / (1 + (misses / 2) ** 2)  # Cauchy's, for feet that are hidden.
    return Road(*fitted.tolist(), *np.sqrt(np.diag(np.linalg.inv(information))).tolist())


def _stands_across(seen: _Sightings, nearest: Array) -> Array:
    """Whether a box is as wide as its object would be side-on, rather than along the road."""

    def misfit(front: Array, side: Array) -> Array:
        side_shown = (np.abs(seen.middles) - front / nearest / 2).clip(min=0)
        width = front / nearest + side_shown * side / (nearest + side)
        return np.asarray(np.abs(np.log(width / seen.widths)))

    length, width, _ = seen.sizes.T
    return np.asarray(misfit(length, width) + ACROSS_MARGIN < misfit(width, length))


def place_objects(
    labels: Labels, camera: Camera, usual: Mapping[str, Sequence[float]], expected: Road
) -> tuple[Labels, Road]:
    """`labels` with a 3D box wherever one can be told, and the road that they stand on.

    `usual` has each class's length, width and height, by its name in lower case.
    """
    seen = _sightings(labels, camera, usual)
    road = _fit_road(seen, expected)
    below = (seen.feet - road.horizon).clip(min=1e-3)
    by_size = np.log(seen.sizes[:, 2] / seen.heights)
    by_foot = np.log(road.height / below)
    size_variance = seen.height_sigmas**2
    foot_variance = (seen.foot_sigmas**2 + road.horizon_sigma**2) / below**2 + 0.03**2
    variance = size_variance + foot_variance
    nearest = np.exp(by_size + (by_foot - by_size) * size_variance / variance)
    agree = (by_foot - by_size) ** 2 < AGREEMENT**2 * variance
    agree &= seen.feet > road.horizon - AGREEMENT * np.hypot(seen.foot_sigmas, road.horizon_sigma)

    height = seen.heights * nearest
    across = _stands_across(seen, nearest)
    z = nearest + np.where(across, seen.sizes[:, 1], seen.sizes[:, 0]) / 2
    columns = {
        "sizes": np.column_stack([seen.sizes[:, :2], height]),
        "centres": np.column_stack([seen.middles * z, seen.feet * nearest - height / 2, z]),
        "yaw": np.where(across, 0, -np.pi / 2),
        "estimated": agree,
    }
    placed = {name: getattr(labels, name).copy() for name in columns}
    for name, values in columns.items():
        placed[name][seen.rows[agree]] = values[agree]
    return replace(labels, **placed), road
