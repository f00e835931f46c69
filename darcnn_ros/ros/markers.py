"""A `Scene` as what stock RViz draws."""

import math

import numpy as np
from builtin_interfaces.msg import Duration
from geometry_msgs.msg import Pose, Vector3
from std_msgs.msg import ColorRGBA, Header
from visualization_msgs.msg import Marker, MarkerArray

from darcnn_ros.ros.messages import point
from darcnn_ros.scene.draw import caption, class_colour
from darcnn_ros.scene.types import BOX_EDGES, Detection, Scene

LIFETIME = Duration(sec=2)  # So that a camera that dies leaves no boxes standing.
SLOWEST = 0.5  # m/s. Below it there is no arrow.
FAINT = 0.3  # The opacity of an object whose track is not yet confirmed.


def _text(detection: Detection) -> str:
    track = detection.track
    if track is None or track.velocity is None:
        return caption(detection)
    speed = f"{math.hypot(*track.velocity):.1f} m/s{' relative' if track.relative else ''}"
    return f"{caption(detection)}\n{speed}"


def markers(scene: Scene, header: Header) -> MarkerArray:
    """Edges, a caption and a second's travel for each object. The first clears the last frame's."""
    drawn = [Marker(header=header, action=Marker.DELETEALL)]
    for index, (detection, box) in enumerate(scene.with_3d_boxes()):
        blue, green, red = (value / 255 for value in class_colour(detection.label))
        colour = ColorRGBA(r=red, g=green, b=blue, a=FAINT if detection.doubtful else 1.0)
        shared = {"header": header, "id": index, "color": colour, "lifetime": LIFETIME}
        corners = [point(corner) for corner in box.corners().tolist()]
        ends = [corners[corner] for edge in BOX_EDGES for corner in edge]
        x, y, z = box.center
        drawn += [
            Marker(ns="boxes", type=Marker.LINE_LIST, points=ends, scale=Vector3(x=0.06), **shared),
            Marker(
                ns="captions",
                type=Marker.TEXT_VIEW_FACING,
                text=_text(detection),
                pose=Pose(position=point((x, y - box.height / 2 - 0.8, z))),
                scale=Vector3(z=0.7),
                **shared,
            ),
        ]
        velocity = detection.track and detection.track.velocity
        if velocity and math.hypot(*velocity) > SLOWEST:
            ends = [point(box.center), point(np.add(box.center, velocity).tolist())]
            size = Vector3(x=0.15, y=0.4, z=0.4)
            drawn.append(
                Marker(ns="velocities", type=Marker.ARROW, points=ends, scale=size, **shared)
            )
    return MarkerArray(markers=drawn)
