from dataclasses import replace

import numpy as np
import pytest

from darcnn_ros import Camera, InputError
from darcnn_ros.camera.calibration import CalibrationFile, is_rectified
from darcnn_ros.camera.intrinsics import Intrinsics
from darcnn_ros.camera.kitti import Calibration
from darcnn_ros.camera.view import View
from samples import SAVED_AS, camera_yaml, kitti_calibration, save

LENS = Camera(
    width=640, height=480, fx=440, fy=437, cx=305, cy=243, distortion=(-0.36, 0.11, 0, 0, 0)
)
KITTI = Camera(width=1242, height=375, fx=721.5377, fy=721.5377, cx=609.5593, cy=172.854)
P2 = "721.5377 0 609.5593 44.85728 0 721.5377 172.854 0.2163791 0 0 1 0.002745884"
KALIBR = "".join(
    f"cam{n}:\n  camera_model: pinhole\n  intrinsics: [{440 + n}, 437, 305, 243]\n"
    "  distortion_model: radtan\n  distortion_coeffs: [-0.36, 0.11, 0, 0]\n"
    f"  resolution: [640, 480]\n  rostopic: /cam{n}/image\n"
    for n in range(2)
)
K = [440, 0, 305, 0, 437, 243, 0, 0, 1]
D = list(LENS.distortion)


def storage(**matrices):
    """As cv2.FileStorage writes them."""
    return "%YAML:1.0\n---\n" + "".join(
        f"{name}: !!opencv-matrix\n   rows: {len(data) // 3 if len(data) == 9 else 1}\n"
        f"   cols: {3 if len(data) == 9 else len(data)}\n   dt: d\n   data: {data}\n"
        for name, data in matrices.items()
    )


def rows(numbers, length):
    return "\n".join(" ".join(map(str, row)) for row in np.reshape(numbers, (-1, length)))


OST = (
    "# oST version 5.0 parameters\n[image]\nwidth\n640\nheight\n480\n[narrow_stereo]\n"
    f"camera matrix\n{rows(K, 3)}\ndistortion\n{rows(D, 5)}\nrectification\n{rows(np.eye(3), 3)}\n"
    "projection\n400 0 320 0\n0 400 240 0\n0 0 1 0\n"
)
ECHO = (
    "header:\n  frame_id: front\nheight: 480\nwidth: 640\ndistortion_model: plumb_bob\n"
    f"d: {D}\nk: {K}\nbinning_x: 0\nbinning_y: 0\nroi:\n  x_offset: 0\n  width: 0\n---\n"
)
EUROC = (
    "sensor_type: camera\nresolution: [640, 480]\ncamera_model: pinhole\n"
    "intrinsics: [440, 437, 305, 243] #fu, fv, cu, cv\ndistortion_model: radial-tangential\n"
    f"distortion_coefficients: {D}\n"
)
FISHEYE = replace(LENS, lens="equidistant", distortion=(-0.02, 0.01, 0, 0))
FILES = {
    "opencv.yml": (
        storage(camera_matrix=K, distortion_coefficients=D)
        + "image_width: 640\nimage_height: 480\n",
        LENS,
    ),
    "autoware.yaml": (storage(CameraMat=K, DistCoeff=D) + "ImageSize: [ 640, 480 ]\n", LENS),
    "ost.txt": (OST, LENS),
    "camera.ini": (OST, LENS),
    "ros2-echo.txt": (ECHO * 2, LENS),
    "ros1-echo.yaml": (ECHO.replace("\nd:", "\nD:").replace("\nk:", "\nK:"), LENS),
    "sensor.yaml": (EUROC, LENS),
    "old-fisheye.yaml": (
        camera_yaml(FISHEYE, distortion_model=None, camera_model="fisheye"),
        FISHEYE,
    ),
    "fisheye.yaml": (camera_yaml(FISHEYE, distortion_model="fisheye"), FISHEYE),
    "realsense.yaml": (
        camera_yaml(replace(LENS, distortion=()), distortion_model="Inverse Brown Conrady"),
        replace(LENS, distortion=()),
    ),
    "object.txt": (f"P0: {P2}\nP2: {P2}\n", KITTI),
    "tracking.txt": (f"P2 {P2}\nR_rect 1 0 0 0 1 0 0 0 1\n", KITTI),
    "raw.txt": (
        f"calib_time: 09-Jan-2012 13:57:47\nS_rect_02: 1.242e+03 3.75e+02\nP_rect_02: {P2}\n",
        KITTI,
    ),
    "ros.YAML": (camera_yaml(LENS), LENS),
    "kalibr.yml": (KALIBR, replace(LENS, distortion=LENS.distortion[:4])),
}


@pytest.mark.parametrize("form", SAVED_AS)
@pytest.mark.parametrize("name", FILES)
def test_every_format_as_people_save_it(tmp_path, name, form):
    text, expected = FILES[name]
    assert Camera.from_file(save(tmp_path / name, SAVED_AS[form](text))) == expected


def test_the_offset_from_camera_0_is_solved_not_approximated(tmp_path):
    offset = Calibration(save(tmp_path / "c.txt", f"P2: {P2}")).offset()
    np.testing.assert_allclose(offset, (0.0598, -0.0004, 0.0027), atol=1e-4)


def test_a_kalibr_camera_is_chosen_by_name_or_by_topic(tmp_path):
    path = save(tmp_path / "chain.yaml", KALIBR)
    assert Camera.from_file(f"{path}#cam1").fx == 441
    assert CalibrationFile(path, "cam1/image/compressed").camera().fx == 441


def test_rectified_images_take_p_and_raw_ones_k(tmp_path):
    projection = {"data": [400, 0, 320, 0, 0, 400, 240, 0, 0, 0, 1, 0]}
    path = save(tmp_path / "c.yaml", camera_yaml(LENS, projection_matrix=projection))
    assert Camera.from_file(path) == LENS
    assert Camera.from_file(path, rectified=True) == Camera(
        width=640, height=480, fx=400, fy=400, cx=320, cy=240
    )
    assert is_rectified("/left/image_rect_color")
    assert not is_rectified("/direct/image_raw")


def test_kitti2bags_camera_info_does_not_warp_twice():
    k, p = (959.8, 0, 696, 0, 956.9, 224.2, 0, 0, 1), tuple(map(float, P2.split()))
    info = Intrinsics(
        width=1242, height=375, k=k, d=(-0.37, 0.2, 0, 0, -0.07), lens="plumb_bob", p=p
    )
    assert info.camera((1242, 375)) == KITTI


def test_the_region_applies_before_binning(tmp_path):
    roi = {"x_offset": 20, "y_offset": 40, "width": 600, "height": 400}
    camera = Camera.from_file(
        save(tmp_path / "c.yaml", camera_yaml(LENS, roi=roi, binning_x=0, binning_y=2))
    )
    assert camera == replace(LENS, width=600, height=200, fy=218.5, cx=285, cy=101.5)


@pytest.mark.parametrize("name", FILES)
def test_another_size_is_scaled_only_if_it_has_the_same_shape(tmp_path, name):
    text, full = FILES[name]
    path = save(tmp_path / name, text)
    double = Camera.from_file(path, size=(2 * full.width, 2 * full.height))
    assert (double.fx, double.cx) == pytest.approx((2 * full.fx, 2 * full.cx + 0.5))
    with pytest.raises(InputError, match=f"{name}.*{full.width}x{full.height}.*1280x720"):
        Camera.from_file(path, size=(1280, 720))


def test_a_file_that_states_no_size_is_checked_against_the_image(tmp_path):
    path = save(tmp_path / "c.txt", kitti_calibration(Camera.from_fov(1920, 1080, 60)))
    assert Camera.from_file(path, size=(1920, 1080)).cx == 959.5
    with pytest.raises(InputError, match="larger images than 640x360"):
        Camera.from_file(path, size=(640, 360))
    with pytest.raises(InputError, match="states no image size"):
        Camera.from_file(path)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("empty.txt", "", "no P2"),
        ("short.txt", "P2: 1 2 3", "P2 must be 12 numbers"),
        ("nan.txt", f"P2: {P2.replace('721.5377', 'nan')}", "P2 must be 12 numbers"),
        ("zero.txt", "P2:" + " 0" * 12, "not calibrated"),
        ("empty.yaml", "", "found none"),
        ("date.yaml", "made: 2024-02-30", "not valid YAML"),
        ("orbslam.yaml", "Camera.fx: 440", "These formats are read: ROS"),
        ("broken.yaml", "a: [1", "not valid YAML"),
        ("lacking.yaml", camera_yaml(LENS, camera_matrix=None), "no camera_matrix"),
        ("words.yaml", camera_yaml(LENS, image_width="wide"), "image_width must be numbers"),
        ("lens.yaml", camera_yaml(LENS, distortion_model="double_sphere"), "double_sphere"),
        ("omni.yaml", KALIBR.replace("pinhole", "omni"), "omni"),
    ],
)
def test_a_bad_file_is_named_with_the_cause(tmp_path, name, text, cause):
    with pytest.raises(InputError, match=f"{name}: .*{cause}"):
        Camera.from_file(save(tmp_path / name, text))


@pytest.mark.parametrize(
    ("name", "size", "fx", "lens"),
    [
        ("equidistant", (720, 540), 347.548, "equidistant"),
        ("image_common", (600, 200), 1168.68, "plumb_bob"),
        ("kalibr", (1280, 1024), 470.338, "equidistant"),
        ("plumb_bob", (640, 480), 438.783, "plumb_bob"),
    ],
)
def test_real_calibrations(real_data, perceiver, name, size, fx, lens):
    camera = Camera.from_file(real_data / "formats/calibration" / f"{name}.yaml")
    assert (camera.size, round(camera.fx, 3), camera.lens) == (size, fx, lens)
    depth = View(camera, perceiver.model.input_limit).depth_to_source(np.ones((96, 128), "f4"))
    ahead = (np.abs(camera.rays(camera.pixel_grid())[..., :2]) < (1.1, 0.6)).all(axis=-1)
    assert ahead.mean() > 0.2
    assert not np.isnan(depth[ahead]).any()  # Only a wide lens's rim may be out of view.


def test_only_a_frames_own_kitti_file_fits_a_crop(tmp_path):
    file = CalibrationFile(save(tmp_path / "000007.txt", f"P2: {P2}"))
    assert file.camera((667, 375), "000007") == replace(KITTI, width=667)
    with pytest.raises(InputError, match=r"1242x375.*667x375"):
        file.camera((667, 375), "another")
    lower = KITTI.cropped(0, 75, 1242, 300)
    assert (
        Camera.from_file(save(tmp_path / "c.txt", kitti_calibration(lower)), size=lower.size)
        == lower
    )


def test_a_huge_file_is_refused_unread(tmp_path):
    with (tmp_path / "c.yaml").open("wb") as file:
        file.truncate(3 << 30)
    with pytest.raises(InputError, match=r"c\.yaml: too large"):
        Camera.from_file(tmp_path / "c.yaml")
