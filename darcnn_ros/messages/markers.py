"""A `Scene` as what stock RViz draws."""

import functools
import math
from typing import Any

import numpy as np

from darcnn_ros.messages.geometry import Point, Pose, Quaternion, Vector3
from darcnn_ros.messages.store import maker
from darcnn_ros.scene.draw import Style, caption
from darcnn_ros.scene.types import BOX_EDGES, Detection, Scene, corners

LIFETIME = 2  # Seconds, so that a camera that dies leaves no boxes standing.
SLOWEST = 0.5  # m/s. Below it there is no arrow.
FAINT = 0.3  # The opacity of an object that is not yet confirmed, or is hidden.
ARROW, LINE_LIST, TEXT_VIEW_FACING = 0, 5, 9  # Marker's types,
DELETEALL = 3  # and one of its actions.
_UNTURNED = Quaternion(0, 0, 0, 1)


def _text(detection: Detection) -> str:
    track = detection.track
    if track is None or track.velocity is None:
        return caption(detection)
    speed = f"{math.hypot(*track.velocity):.1f} m/s{' relative' if track.relative else ''}"
    return f"{caption(detection)}\n{speed}"


def markers(scene: Scene, header: Any, style: Style) -> Any:
    """Edges, a caption and a second's travel for each object. The first clears the last frame's."""
    marker = functools.partial(
        maker("visualization_msgs/Marker"), header=header, pose=Pose(Point(0, 0, 0), _UNTURNED)
    )
    lifetime = maker("builtin_interfaces/Duration")(sec=LIFETIME)
    drawn = [marker(action=DELETEALL)]
    placed = [(d, box) for d in (*scene.detections, *scene.hidden) if (box := d.tracked_box3d())]
    all_corners = corners([box for _, box in placed]).tolist()
    for index, (detection, box) in enumerate(placed):
        blue, green, red = (value / 255 for value in style.colour(detection))
        faint = style.plays_down(detection) or detection in scene.hidden
        colour = maker("std_msgs/ColorRGBA")(r=red, g=green, b=blue, a=FAINT if faint else 1)
        its = functools.partial(marker, id=index, color=colour, lifetime=lifetime)
        points = [Point(*corner) for corner in all_corners[index]]
        ends = [points[corner] for edge in BOX_EDGES for corner in edge]
        x, y, z = box.center
        drawn += [
            its(ns="boxes", type=LINE_LIST, points=ends, scale=Vector3(0.06, 0, 0)),
            its(
                ns="captions",
                type=TEXT_VIEW_FACING,
                text=_text(detection),
                pose=Pose(Point(x, y - box.height / 2 - 0.8, z), _UNTURNED),
                scale=Vector3(0, 0, 0.7),
            ),
        ]
        velocity = detection.track and detection.track.velocity
        if velocity and math.hypot(*velocity) > SLOWEST:
            ends = [Point(x, y, z), Point(*np.add(box.center, velocity).tolist())]
            drawn.append(
                its(ns="velocities", type=ARROW, points=ends, scale=Vector3(0.15, 0.4, 0.4))
            )
    return maker("visualization_msgs/MarkerArray")(markers=drawn)
