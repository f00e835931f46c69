"""A random street as flat faces. x is right, y down, z along the road; the ground is y = 0."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from darcnn_ros.arrays import Array
from darcnn_ros.scene.types import yaw_matrices

LANE = 3.4
LENGTH = 110.0
Face = tuple[Array, Array]  # (N, 3) corners of a convex polygon, and its BGR colour.
_GLASS = np.array([55.0, 45, 35])
_RUBBER = np.array([22.0, 22, 22])


@dataclass(frozen=True)
class Thing:
    name: str | None  # None for scenery.
    centre: Array
    size: Array  # Length, width, height.
    yaw: float
    faces: list[Face]  # In the world. Of two in one plane, the later shows.


@dataclass(frozen=True)
class Street:
    things: list[Thing]
    zenith: Array
    haze: Array
    asphalt: Array
    verge: Array


def _block(
    low: tuple[float, ...],
    high: tuple[float, ...],
    colour: Array,
    top: tuple[float, ...] | None = None,
) -> list[Face]:
    """A box between (forward, up, left) corners; `top` is its lid's (back, front, half width)."""
    x0, y0, z0 = low
    x1, y1, z1 = high
    a, b, c, d = (top[0], top[1], -top[2], top[2]) if top else (x0, x1, z0, z1)
    floor = [(x0, y0, z0), (x1, y0, z0), (x1, y0, z1), (x0, y0, z1)]
    lid = [(a, y1, c), (b, y1, c), (b, y1, d), (a, y1, d)]
    sides = [[floor[i - 1], floor[i], lid[i], lid[i - 1]] for i in range(4)]
    return [(np.array(corners), colour) for corners in (*sides, lid)]


def _patch(face: Face, across: tuple[float, float], up: tuple[float, float], colour: Array) -> Face:
    """A rectangle on a four-sided face, given as shares of its width and height."""
    a, b, c, d = face[0]
    u0, u1 = across
    v0, v1 = up
    shares = [(u0, v0), (u1, v0), (u1, v1), (u0, v1)]
    return np.array(
        [(a + (b - a) * u) * (1 - v) + (d + (c - d) * u) * v for u, v in shares]
    ), colour


def _car(rng: Generator) -> list[Face]:
    """In shares of the car's size, like every model below."""
    paint = rng.uniform(30, 220) * (rng.uniform(0.3, 1.15, 3) if rng.random() < 0.5 else np.ones(3))
    body = _block((-0.5, 0.14, -0.5), (0.5, 0.6, 0.5), paint, (-0.48, 0.46, 0.48))
    tail = rng.uniform(-0.48, -0.34)
    cabin = _block((tail, 0.6, -0.48), (0.24, 1, 0.48), paint, (tail + 0.11, 0.07, 0.37))
    faces = body + cabin + [_patch(side, (0.07, 0.93), (0.1, 0.88), _GLASS) for side in cabin[:4]]
    for end, lamp in ((body[0], np.array([30.0, 30, 200])), (body[2], np.full(3, 245.0))):
        faces += [
            _patch(end, across, (0.62, 0.88), lamp) for across in ((0.03, 0.22), (0.78, 0.97))
        ]
        faces += [
            _patch(end, (0, 1), (0, 0.25), paint * 0.35),
            _patch(end, (0.36, 0.64), (0.35, 0.53), np.full(3, 235.0)),
        ]
    turn = np.linspace(0, math.tau, 12, endpoint=False)
    for axle in (-0.3, 0.31):
        for side in (-0.5, 0.5):
            faces += _block(
                (axle - 0.05, 0, side * 0.72), (axle + 0.05, 0.14, side * 0.99), _RUBBER
            )[:4]
            for radius, colour in ((1, _RUBBER), (0.55, np.full(3, 165.0))):
                rim = [
                    axle + 0.08 * radius * np.cos(turn),
                    0.21 + 0.21 * radius * np.sin(turn),
                    np.full(12, side),
                ]
                faces.append((np.stack(rim, axis=1), colour))
    return [
        *faces,
        (np.array([(-0.5, 0, -0.5), (0.5, 0, -0.5), (0.5, 0, 0.5), (-0.5, 0, 0.5)]), _RUBBER),
    ]


def _building(rng: Generator, size: Array) -> list[Face]:
    walls = _block(
        (-0.5, 0, -0.5), (0.5, 1, 0.5), rng.uniform(110, 230) * rng.uniform(0.75, 1.05, 3)
    )[:4]
    floors = int(size[2] // 3)
    bays = int(size[0] // 4)
    return walls + [
        _patch(
            wall,
            ((bay + 0.3) / bays, (bay + 0.7) / bays),
            ((floor + 0.35) / floors, (floor + 0.8) / floors),
            _GLASS * 1.5,
        )
        for wall in walls[1::2]
        for floor in range(floors)
        for bay in range(bays)
    ]


def _tree(rng: Generator) -> list[Face]:
    leaves = np.array([40, 105, 55]) * rng.uniform(0.6, 1.3)
    trunk = _block((-0.05, 0, -0.05), (0.05, 0.35, 0.05), np.array([45.0, 60, 80]))
    return trunk + _block((-0.5, 0.35, -0.5), (0.5, 1, 0.5), leaves, (-0.12, 0.12, 0.12))


def _place(
    name: str | None, model: list[Face], size: Array, x: float, z: float, yaw: float
) -> Thing:
    to_world = (yaw_matrices(np.array(yaw)) * (size[0], -size[2], size[1])).T
    faces = [(corners @ to_world + (x, 0, z), colour) for corners, colour in model]
    return Thing(name, np.array([x, -size[2] / 2, z]), size, yaw, faces)


def make_street(seed: int) -> Street:
    """Cars stand in the other lane and at both kerbs; the lane at x = 0 is free for 40 m."""
    rng = np.random.default_rng(seed)
    things = []
    away = -math.pi / 2
    rows = ((-2 * LANE, -away, 8), (-LANE, -away, 14), (0, away, 40), (LANE, away, 8))
    for x, yaw, first in rows:
        z = first + rng.uniform(0, 10)
        while z < 70:
            size = np.array([4.1, 1.68, 1.5]) * rng.uniform(0.94, 1.06, 3)
            things.append(
                _place("Car", _car(rng), size, x + rng.normal(0, 0.2), z, yaw + rng.normal(0, 0.05))
            )
            z += rng.uniform(9, 28)
    for side in (-1, 1):
        z = 0.0
        built_up = rng.random()
        while z < LENGTH:
            x = side * rng.uniform(14, 20) - LANE / 2
            if rng.random() < built_up:
                size = rng.uniform((8, 7, 5), (16, 9, 13))
                things.append(_place(None, _building(rng, size), size, x, z + size[0] / 2, away))
            else:
                size = rng.uniform((3, 3, 5), (6, 6, 11))
                things.append(_place(None, _tree(rng), size, x, z + size[0] / 2, rng.uniform(0, 3)))
            z += size[0] + rng.uniform(2, 12)
    zenith = np.array([235, 165, 95]) + rng.uniform(-40, 20, 3)
    zenith += (rng.uniform(150, 230) - zenith) * (rng.random() < 0.3)
    verge = np.array([70, 125, 100]) * rng.uniform(0.7, 1.3, 3)
    return Street(things, zenith, rng.uniform(215, 240, 3), np.full(3, rng.uniform(70, 150)), verge)
