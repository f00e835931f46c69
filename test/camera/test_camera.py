import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from darcnn_ros import Camera, InputError
from darcnn_ros.camera.view import View

BUDGET = 1248 * 384
LENSES = [
    ("plumb_bob", ()),
    ("plumb_bob", (-0.3, 0.1, 0.001, -0.001, -0.01)),
    ("plumb_bob", (0.1, 0.02, 0, 0, 0)),
    ("rational_polynomial", (0.5, -0.1, 0.001, 0, 0.01, 0.8, 0.02, 0.01)),
    ("equidistant", (-0.04, -0.004, 0.004, -0.002)),
]
seeded = settings(max_examples=25, derandomize=True, deadline=None, database=None)


@st.composite
def cameras(draw):
    width, height = draw(st.integers(320, 3840)), draw(st.integers(240, 2160))
    focal, (lens, distortion) = draw(st.floats(300, 4000)), draw(st.sampled_from(LENSES))
    stretch, across, down = (
        draw(st.floats(0.85, 1.15)),
        draw(st.floats(0.3, 0.7)),
        draw(st.floats(0.3, 0.7)),
    )
    return Camera(
        width=width,
        height=height,
        fx=focal,
        fy=focal * stretch,
        cx=width * across,
        cy=height * down,
        lens=lens,
        distortion=distortion,
    )


def visible_rays(camera):
    reach = np.minimum(0.25 * np.array(camera.size) / (camera.fx, camera.fy), 0.6)
    return np.column_stack([np.random.default_rng(0).uniform(-reach, reach, (20, 2)), np.ones(20)])


@seeded
@given(cameras())
def test_pixels_and_rays_round_trip(camera):
    rays = visible_rays(camera)
    np.testing.assert_allclose(camera.rays(camera.project(rays * 7)), rays, atol=1e-4)


@seeded
@given(cameras())
def test_the_view_has_square_pixels_whole_cells_and_fits_the_budget(camera):
    view = View(camera, BUDGET).pinhole
    assert view.fx == view.fy
    assert view.width % 32 == view.height % 32 == 0
    assert 256 * 64 <= view.width * view.height <= BUDGET


@seeded
@given(cameras())
def test_a_spot_lands_where_geometry_says_and_its_box_comes_back(camera):
    view, ray = View(camera, BUDGET), visible_rays(camera)[0]
    spot = np.rint(camera.project(ray))
    image, radius = (
        np.zeros((camera.height, camera.width, 3), np.uint8),
        6 + round(4 * camera.fx / view.pinhole.fx),
    )
    cv2.circle(image, spot.astype(int).tolist(), radius, (255, 0, 0), cv2.FILLED)
    fitted = view.fit(image).astype(np.float32)
    moments = cv2.moments(fitted[..., 0] - fitted[..., 1])
    landed = np.array([moments["m10"], moments["m01"]]) / moments["m00"]
    np.testing.assert_allclose(landed, view.pinhole.project(camera.rays(spot)), atol=0.35)
    box = view.boxes_to_source(np.concatenate([landed - 2, landed + 2])[None])[0]
    np.testing.assert_allclose(
        (box[:2] + box[2:]) / 2, spot, atol=0.5 * max(1, camera.fx / view.pinhole.fx)
    )


@settings(seeded, max_examples=10)
@given(cameras())
def test_a_plane_keeps_its_depth_on_the_way_back(camera):
    view = View(camera, BUDGET)
    plane = np.array([0.01, 0.02, 0.1])
    depth = view.depth_to_source(
        (1 / (view.pinhole.rays(view.pinhole.pixel_grid(4)) @ plane)).astype(np.float32)
    )
    assert depth.shape == (camera.height, camera.width)
    assert depth.dtype == np.float32
    pixels = np.rint(camera.project(visible_rays(camera))).astype(int)
    np.testing.assert_allclose(
        depth[pixels[:, 1], pixels[:, 0]], 1 / (camera.rays(pixels) @ plane), rtol=2e-3
    )


def test_the_fisheye_model_is_opencvs():
    camera = Camera(
        width=720,
        height=540,
        fx=347,
        fy=346,
        cx=342,
        cy=271,
        lens="equidistant",
        distortion=LENSES[-1][1],
    )
    rays, zero = visible_rays(camera) * (3, 3, 1), np.zeros(3)
    expected = cv2.fisheye.projectPoints(
        rays[None], zero, zero, camera.matrix, np.array(camera.distortion)
    )[0]
    np.testing.assert_allclose(camera.project(rays), expected.reshape(-1, 2), atol=1e-6)


def test_kitti_is_only_padded_and_a_wide_screen_fills_its_view():
    kitti = Camera(width=1242, height=375, fx=721.5, fy=721.5, cx=609.5, cy=172.9)
    image = np.random.default_rng(0).integers(0, 256, (375, 1242, 3), np.uint8)
    fitted = View(kitti, BUDGET).fit(image)
    assert fitted.shape == (384, 1248, 3)
    np.testing.assert_array_equal(fitted[:375, :1242], image)
    wide = View(Camera.from_fov(1920, 1080, 70), BUDGET).fit(np.zeros((1080, 1920, 3), np.uint8))
    assert (wide == 0).all(axis=2).sum() > 0.93 * BUDGET


@pytest.mark.parametrize(("lens", "distortion"), [LENSES[0], LENSES[-1]])
def test_no_depth_hangs_between_an_object_its_background_and_the_sky(lens, distortion):
    view = View(
        Camera(
            width=1280, height=720, fx=560, fy=560, cx=640, cy=360, lens=lens, distortion=distortion
        ),
        BUDGET,
    )
    coarse = np.full((view.pinhole.height // 4, view.pinhole.width // 4), 40, np.float32)
    coarse[:50], coarse[40:80, 90:130] = np.inf, 8
    depth = view.depth_to_source(coarse)
    assert set(np.round(depth[~np.isnan(depth)], 2)) == {8, 40, np.inf}
    assert np.isnan(depth[0, 0]) == (lens == "equidistant")  # Outside the network's view.


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"fx": 0}, "not calibrated"),
        ({"cy": float("nan")}, "NaN"),
        ({"lens": "omni"}, "omni"),
        ({"distortion": (0.1, 0.1)}, "2 distortion"),
        ({"width": 9000}, "8192"),
    ],
)
def test_bad_cameras_are_refused(change, cause):
    with pytest.raises(InputError, match=cause):
        Camera(**{"width": 640, "height": 480, "fx": 500, "fy": 500, "cx": 320, "cy": 240} | change)
