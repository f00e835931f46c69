from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from darcnn_ros import Box2D, Box3D, Detection, InputError, Scene, Tracker
from darcnn_ros.datasets.kitti.labels import read_labels
from darcnn_ros.synthetic.drive import CAMERA

STEP = 10**8


def seen(centre, *, metric=True, label="Car", score=0.9):
    box = Box3D(
        center=tuple(centre), length=4, width=1.7, height=1.5, yaw=1.57, z_sigma=0.04 * centre[2]
    )
    pixels = CAMERA.project(box.corners())
    flat = Box2D(*pixels.min(axis=0), *pixels.max(axis=0))
    return Detection(label=label, score=score, box=flat, box3d=box if metric else None)


def follow(frames, *, camera=CAMERA, poses=None, stamps=None):
    """Each frame's tracks, for frames that are lists of detections."""
    tracker, result = Tracker(), []
    for index, found in enumerate(frames):
        stamp, pose = stamps[index] if stamps else (index + 1) * STEP, poses and poses[index]
        scene = tracker.update(Scene(tuple(found), None), stamp, camera, pose)
        result.append([detection.track for detection in scene.detections])
    return result


def turning_drive(count):
    """Poses of a camera at 8 m/s on a bend."""
    poses, step = [np.eye(4)], np.eye(4)
    step[:3, :3], step[2, 3] = Rotation.from_rotvec([0, 0.01, 0]).as_matrix(), 0.8
    for _ in range(count - 1):
        poses.append(poses[-1] @ step)
    return poses


def from_camera(pose, point):
    return (np.linalg.inv(pose) @ [*point, 1])[:3]


@pytest.mark.parametrize("seed", range(3))
def test_ids_hold_and_velocity_is_over_the_ground(seed):
    rng, poses = np.random.default_rng(seed), turning_drive(30)
    starts, speeds = np.array([[6, 1, 45.0], [0, 1, 15.0]]), np.array([[0, 0, 0], [1, 0, 9.0]])
    true = np.array(
        [[from_camera(p, c) for c in starts + speeds * i / 10] for i, p in enumerate(poses)]
    )
    noisy = true * rng.normal(1, 0.03, (30, 2, 1))
    tracks = follow([[seen(centre) for centre in frame] for frame in noisy], poses=poses)
    assert {tuple(track.id for track in frame) for frame in tracks} == {(1, 2)}
    assert [frame[0].velocity is None for frame in tracks[:3]] == [True, True, False]
    for track, speed in zip(tracks[-1], speeds, strict=True):
        assert not track.relative
        assert poses[-1][:3, :3] @ track.velocity == pytest.approx(speed, abs=1.5)
    filtered = np.array([[track.center for track in frame] for frame in tracks])
    jitter = [np.abs(np.diff((found - true)[..., 2], axis=0)).mean() for found in (filtered, noisy)]
    assert jitter[0] < 0.6 * jitter[1]


def test_losing_the_pose_keeps_ids_and_never_mixes_the_two_velocities():
    poses = [np.eye(4) + np.outer([0, 0, i, 0], [0, 0, 0, 1]) for i in range(24)]
    frames = [[seen(from_camera(pose, (3, 1, 40)))] for pose in poses]
    tracks = [track for (track,) in follow(frames, poses=poses[:12] + [None] * 12)]
    assert {track.id for track in tracks} == {1}
    assert (tracks[11].relative, tracks[11].velocity) == (False, pytest.approx((0, 0, 0), abs=0.1))
    assert (tracks[12].relative, tracks[12].velocity) == (True, None)
    assert tracks[-1].velocity == pytest.approx((0, 0, -10), abs=0.5)


@pytest.mark.parametrize("camera", [CAMERA, None])
@pytest.mark.parametrize(("hidden", "last_id"), [(4, 1), (12, 2)])
def test_a_hidden_object_is_waited_for_but_not_for_long(camera, hidden, last_id):
    frames = [[seen((-6 + 0.4 * i, 1, 25), metric=bool(camera))] for i in range(8 + hidden)]
    frames[7:-1] = [[]] * hidden
    assert follow(frames, camera=camera)[-1][0].id == last_id


def test_cars_that_cross_in_the_picture_keep_their_ids():
    frames = [
        [seen((-5 + i / 2, 1, 20)), seen((7 - 0.7 * i, 1, 28))][:: (-1) ** i] for i in range(21)
    ]
    assert [track.id for track in follow(frames)[-1]] == [1, 2]


def test_classes_with_and_without_3d_boxes_are_tracked_side_by_side():
    frames = [
        [seen((i / 4, 1, 20), metric=False, label="Cone"), seen((-4, 1, 15))] for i in range(5)
    ]
    cone, car = follow(frames)[-1]
    assert (cone.id, cone.center, cone.velocity) == (2, None, None)
    assert (car.id, car.velocity) == (1, pytest.approx((0, 0, 0)))


def test_time_that_goes_back_starts_new_tracks_and_no_time_gives_no_velocity():
    frames = [[seen((0, 1, 20))]] * 5
    looped = follow(frames, stamps=[STEP, 2 * STEP, 3 * STEP, STEP, 2 * STEP])
    assert [track.id for (track,) in looped] == [1, 1, 1, 2, 2]
    assert {(t.id, t.velocity) for (t,) in follow(frames, stamps=[0] * 5)} == {(1, None)}


def test_a_doubtful_object_is_confirmed_by_being_seen_again():
    tracks = follow([[seen((0, 1, 20), score=0.6)]] * 5)
    assert (tracks[0][0].confirmed, tracks[-1][0].confirmed) == (False, True)


def test_a_tracks_class_outlasts_a_slip_but_not_the_evidence():
    labels = ["Car"] * 3 + ["Van"] * 5
    tracks = [track for (track,) in follow([[seen((0, 1, 20), label=name)] for name in labels])]
    assert {track.id for track in tracks} == {1}
    assert (tracks[3].label, tracks[-1].label) == ("Car", "Van")


def test_detect_writes_kitti_tracks_for_a_sequence(darcnn, drive, tmp_path):
    assert darcnn("detect", drive, "--out", tmp_path / "out").code == 0
    rows = [
        line.split()
        for line in (tmp_path / f"out/tracks/{drive.name}.txt").read_text().splitlines()
    ]
    assert {len(row) for row in rows} == {18}
    assert {int(row[0]) for row in rows} == {1, 2, 3}  # One sighting confirms nothing.
    assert [row[0] for row in rows if row[1] == "1"] == ["1", "2", "3"]
    second = read_labels(sorted((tmp_path / "out/labels").iterdir())[1])
    assert list(map(float, rows[0][6:10])) in second.boxes.tolist()


@pytest.mark.parametrize("step", [0.1, 100, 100_000], ids=["seconds", "ms", "microseconds"])
def test_stamps_in_other_units_are_refused(step):
    with pytest.raises(InputError, match="nanoseconds"):
        follow([[seen((0, 1, 20))]] * 2, stamps=[17 * step, 18 * step])


def test_stamps_that_keep_running_backwards_keep_the_ids_and_give_no_velocity(caplog):
    tracks = follow([[seen((0, 1, 20))]] * 14, stamps=[(99 - i) * STEP for i in range(14)])
    assert len({track.id for (track,) in tracks}) <= 2
    assert all(track.velocity is None for (track,) in tracks)
    assert "run backwards" in caplog.text


def straight_drive(count, speed=10):
    return [np.eye(4) + np.outer([0, 0, speed * i / 10, 0], [0, 0, 0, 1]) for i in range(count)]


@pytest.mark.parametrize("seed", range(3))
def test_a_parked_car_stands_still_and_an_error_that_comes_and_goes_is_corrected(seed):
    rng, poses = np.random.default_rng(seed), straight_drive(25)
    true = np.array([from_camera(pose, (6, 1, 35)) for pose in poses])
    sightings = true * rng.normal(1, 0.02, (25, 1))
    sightings[14:19] *= 0.94  # While something half hides it.
    tracks = [track for (track,) in follow([[seen(centre)] for centre in sightings], poses=poses)]
    assert all(track.stationary and np.hypot(*track.velocity[::2]) < 0.3 for track in tracks[8:])
    filtered = np.array([track.center for track in tracks])
    errors = [np.abs(found - true)[12:, 2].mean() for found in (filtered, sightings)]
    assert errors[0] < 0.8 * errors[1]


def test_a_car_that_sets_off_stops_being_stationary():
    along = [20 + max(0, i - 15) ** 2 / 100 for i in range(50)]  # At 2 m/s².
    tracks = follow([[seen((0, 1, z))] for z in along], poses=straight_drive(50, 0))
    assert (tracks[14][0].stationary, tracks[32][0].stationary) == (True, False)
    assert tracks[-1][0].velocity[2] == pytest.approx(6.8, abs=2)


def test_a_confirmed_heading_never_flips_and_an_early_slip_is_mended():
    def facing(yaw, score):
        found = seen((0, 1, 20), score=score)
        return [replace(found, box3d=replace(found.box3d, yaw=yaw))]

    frames = [
        facing(-1.5, 0.3),
        facing(1.6, 0.6),
        *[facing(1.6, 0.9)] * 2,
        *[facing(-1.5, 0.9)] * 9,
    ]
    yaws = [track.yaw for (track,) in follow(frames) if track.confirmed]
    assert yaws == pytest.approx([1.6] * len(yaws), abs=0.1)
    assert len(yaws) >= 10


def test_a_confirmed_object_is_held_through_a_short_occlusion():
    tracker, scenes = Tracker(), []
    for i in range(22):
        found = (seen((-4 + 0.3 * i, 1, 20)),) * (i < 10) + (seen((9, 1, 30), score=0.3),) * (
            i == 9
        )
        scenes.append(tracker.update(Scene(found, None), (i + 1) * STEP, CAMERA, np.eye(4)))
    (held,) = scenes[14].hidden
    assert (held.track.id, held.box3d.center[0]) == (1, pytest.approx(0.2, abs=0.3))
    assert held.track.existence < scenes[10].hidden[0].track.existence < 1
    assert not scenes[9].hidden and not scenes[-1].hidden


def test_a_far_oncoming_car_is_not_called_stationary():
    def far(z):
        found = seen((-3, 1, z))
        return [replace(found, box3d=replace(found.box3d, z_sigma=0.08 * z))]

    tracks = follow([far(55 - 1.8 * i) for i in range(20)], poses=straight_drive(20, 11))
    assert not any(track.stationary for (track,) in tracks[4:])
    assert tracks[-1][0].velocity[2] == pytest.approx(-7, abs=2.5)
