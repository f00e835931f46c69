"""A position and a rough size for an object whose class has had no 3D labels."""

import math

import numpy as np

from darcnn_ros.arrays import Array
from darcnn_ros.scene.ground import Plane
from darcnn_ros.scene.relief import Relief
from darcnn_ros.scene.types import Box3D

CORE = 0.6  # Of a box's sides: where its depth is read.
NEAR_SHARE = 0.3  # The quantile of that depth. The rest may be what lies behind the object.
# Standard deviations of a distance's logarithm.
DEPTH_SIGMA, FOOT_SIGMA, LEAST_SIGMA = 0.25, 0.1, 0.16
PITCH_SIGMA = 0.008  # Radians, of the ground under a foot.
LONGEST = 3.0  # Metres. Its length does not show, and is taken to be its width, up to this.


def _cells(low: float, high: float) -> slice:
    margin = (high - low) * (1 - CORE) / 2
    return slice(max(0, round(low + margin)), max(0, round(high - margin)) + 1)


def _foot_distance(box: Array, relief: Relief, ground: Plane | None) -> float | None:
    """Where its lower edge meets the ground, if ground shows just under it."""
    left, _, right, bottom = box
    if ground is None or relief.is_ground is None:
        return None
    under = relief.is_ground[round(bottom) + 1 : round(bottom) + 3, _cells(left, right)]
    descent = -relief.camera.rays(np.array([(left + right) / 2, bottom])) @ ground.normal
    return ground.height / descent if under.size and under.mean() > 0.5 and descent > 0.01 else None


def rough_box(box: Array, relief: Relief, ground: Plane | None) -> Box3D | None:
    """`box` is in the relief's cells. None if it shows only sky or the own vehicle."""
    left, top, right, bottom = box
    core = relief.metres[_cells(top, bottom), _cells(left, right)]
    core = core[np.isfinite(core)]
    if not core.size:
        return None
    near, sigma = float(np.quantile(core, NEAR_SHARE)), DEPTH_SIGMA
    if ground and (foot := _foot_distance(box, relief, ground)):
        foot_sigma = math.hypot(FOOT_SIGMA, PITCH_SIGMA * foot / ground.height)
        gain = sigma**2 / (sigma**2 + foot_sigma**2)
        gap = math.log(foot / near)
        near *= math.exp(gain * gap)
        sigma = max(LEAST_SIGMA, math.hypot(sigma * math.sqrt(1 - gain), gap / 3))
    width = float(right - left) * near / relief.camera.fx
    length = min(width, LONGEST)
    x, y, z = relief.camera.rays(box.reshape(2, 2).mean(axis=0)) * (near + length / 2)
    return Box3D(
        center=(float(x), float(y), float(z)),
        length=length,
        width=width,
        height=float(bottom - top) * near / relief.camera.fy,
        yaw=-math.pi / 2,
        z_sigma=sigma * float(z),
    )
