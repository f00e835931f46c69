from dataclasses import replace

import numpy as np
import pytest

from darcnn_ros import Box2D, Box3D, Detection, Scene, Tracker
from darcnn_ros.scene.draw import Style, class_colours, draw_boxes, draw_from_above
from darcnn_ros.synthetic.drive import CAMERA

BLACK = np.zeros((CAMERA.height, CAMERA.width, 3), np.uint8)
CAR = Detection(
    label="Car",
    score=0.9,
    box=Box2D(600, 180, 680, 240),
    box3d=Box3D(center=(1, 1, 20), length=4, width=1.7, height=1.5, yaw=1.57, z_sigma=1),
)


def above(*detections):
    return draw_from_above(Scene(detections, None), 300, 400)


def tracked(*sightings):
    tracker = Tracker()
    for step, found in enumerate(sightings, 1):
        scene = tracker.update(Scene((found,), None), step * 10**8, CAMERA)
    return scene


@pytest.mark.parametrize("camera", [CAMERA, None])
def test_a_passing_mistake_gets_only_an_outline(camera):
    scene = tracked(replace(CAR, score=0.3))
    assert draw_boxes(BLACK, scene, camera).any(axis=2).sum() == 2 * (80 + 60)
    assert (above(*scene.detections) == above()).all()


@pytest.mark.parametrize("scene", [Scene((CAR,), None), tracked(CAR, CAR)])
def test_untracked_and_confirmed_objects_are_drawn_whole(scene):
    picture = draw_boxes(BLACK, scene, CAMERA)
    assert picture[:175].any() and picture[185:235, 605:675].any()  # A caption, and 3D edges.
    assert (above(*scene.detections) != above()).any()


def test_the_view_from_above_shows_the_filtered_centre():
    jumped = replace(CAR, box3d=replace(CAR.box3d, center=(1.1, 1.1, 22)))
    (found,) = tracked(*[CAR] * 6, jumped).detections
    assert (above(found) == above(replace(CAR, box3d=found.tracked_box3d()))).all()
    assert (above(found) != above(jumped)).any()


def test_a_sequences_first_frames_show_their_labels():
    tracker, trusting = Tracker(), []
    for step in range(1, 6):
        scene = tracker.update(Scene((replace(CAR, score=0.3),), None), step * 10**8, CAMERA)
        picture = draw_boxes(BLACK, scene, CAMERA, Style(trusting=tracker.warming_up))
        trusting.append(bool(picture[:175].any()))
    assert trusting == [True] * 3 + [False] * 2


def test_every_class_has_a_colour_of_its_own():
    colours = np.array(list(class_colours(["Car", *(f"class {n}" for n in range(20))]).values()))
    gaps = np.linalg.norm(colours[:, None] - colours, axis=2) + 999 * np.eye(27)
    assert gaps.min() > 40
