"""A first look at a recording: whether its LiDAR lies on its pictures, and where the bonnet is."""

import math
from collections.abc import Callable, Iterator
from pathlib import Path

import cv2
import numpy as np

from darcnn_ros.arrays import Array
from darcnn_ros.errors import InputError
from darcnn_ros.evaluation.obstacles import OBSTACLE_HEIGHTS, camera_heights
from darcnn_ros.io.images import write_image
from darcnn_ros.io.progress import Skipped
from darcnn_ros.scene.draw import draw_points
from darcnn_ros.scene.ground import fit_ground, measured_points
from darcnn_ros.sources.lidar import Measured, Recording

FRAMES = 8
LEAST_POINTS = 100  # In a usual picture.
BONNET_ROWS = 0.35  # The lowest share of a picture, in which the own vehicle is looked for.
TURNS = (-8, -4, -2, 2, 4, 8)  # Degrees by which the points are tried, sideways and up or down.
# Of the logarithm of the network's depth over that of the raised points, less its median:
MOST_SCATTER = 0.42  # the mean size, over which the two show different things;
BETTER_FIT = 0.85  # and the share of it that a turn must leave, to count as the better fit.
# A picture's depth, with 0 or NaN for none; or None if there is no result for it.
DepthOf = Callable[[Measured], Array | None]


def _scatters(measured: Measured, found: Array) -> Array | None:
    """With the points as they are, and then turned by each of `TURNS` about each axis."""
    camera = measured.frame.camera
    assert camera is not None
    known, points = measured_points(measured.depth, camera)
    if (road := fit_ground(points, camera_heights(measured.frame.mounting), tries=300)) is None:
        return None
    raised = road.heights(points) > OBSTACLE_HEIGHTS[0]
    pixels = np.argwhere(known)[raised]
    shifts = [round(camera.fx * math.radians(turn)) for turn in TURNS]
    scatters = []
    for shift in [(0, 0), *((0, s) for s in shifts), *((s, 0) for s in shifts)]:
        moved = pixels + shift
        inside = ((moved >= 0) & (moved < found.shape)).all(axis=1)
        if inside.sum() < LEAST_POINTS / 4:
            scatters.append(1.0)
            continue
        both = [found[tuple(place[inside].T)] for place in (pixels, moved)]
        ratios = np.log(
            np.where(np.greater(both, 0), both, np.inf).clip(max=100) / points[raised, 2][inside]
        )
        unmoved, turned = (
            np.abs(ratios - np.median(ratios, axis=1, keepdims=True)).clip(max=1).mean(1)
        )
        scatters.append(turned / max(unmoved, 1e-3) if any(shift) else unmoved)
    return np.array(scatters)


def _alignment_fault(counts: list[int], scatters: list[Array]) -> str:
    if np.median(counts) < LEAST_POINTS:
        return f"only {np.median(counts):.0f} of a scan's points fall in the picture"
    if len(scatters) < len(counts) / 2:
        return "its points show no road under the camera"
    unmoved, *turned = np.median(scatters, axis=0)
    axis, turn = divmod(int(np.argmin(turned)), len(TURNS))
    fits_better = min(turned) < BETTER_FIT
    if unmoved > MOST_SCATTER or (fits_better and abs(TURNS[turn]) == max(TURNS)):
        return "its points do not lie on the things in the picture"
    if fits_better:
        way = (("left", "right"), ("up", "down"))[axis][TURNS[turn] > 0]
        return f"its points fit the picture better about {abs(TURNS[turn])} degrees further {way}"
    return ""


def survey(recording: Recording, depth_of: DepthOf, picture: Path) -> Array:
    """Returns the pixels of the own vehicle, as a bool map, and draws the points into `picture`.

    Raises `InputError` for a recording that cannot be scored or trained on.
    """
    counts: list[int] = []
    scatters = []
    voids = []
    faults = []
    for measured in recording.frames(recording.spread(FRAMES)):
        if isinstance(measured, InputError):
            faults.append(measured)
            continue
        if not counts:
            write_image(picture, draw_points(measured.frame.image, measured.depth))
        if (found := depth_of(measured)) is not None:
            counts.append(int(np.count_nonzero(measured.depth)))
            scatters += [scatter] if (scatter := _scatters(measured, found)) is not None else []
            voids.append(cv2.resize((~(found > 0)).astype(np.float32), (320, 240)))
    if not counts:
        raise faults[0] if faults else InputError(f"{recording}: none of its frames has a result")
    if fault := _alignment_fault(counts, scatters):
        advice = f"the transform from the LiDAR to the camera seems wrong; look at {picture}"
        raise InputError(f"{recording}: {fault}, so {advice}")
    own_vehicle = np.mean(voids, axis=0) > 0.5
    own_vehicle[: round((1 - BONNET_ROWS) * len(own_vehicle))] = False
    return np.asarray(own_vehicle)


def visible_frames(
    recording: Recording, numbers: range, own_vehicle: Array, skipped: Skipped
) -> Iterator[Measured]:
    """Without the points behind the own vehicle, which a LiDAR on its roof sees."""
    for measured in recording.frames(numbers):
        if isinstance(measured, InputError):
            skipped.add(measured)
        else:
            measured.depth[
                cv2.resize(own_vehicle.view(np.uint8), measured.depth.shape[::-1]) > 0
            ] = 0
            yield measured
