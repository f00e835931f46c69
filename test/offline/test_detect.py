import json
import shutil
import struct
import zlib

import cv2
import numpy as np
import pytest

from darcnn_ros import Camera
from darcnn_ros.datasets.kitti.labels import read_labels
from darcnn_ros.engine.model_file import ModelFile
from darcnn_ros.io.images import read_depth, read_image, write_image
from darcnn_ros.scene.mounting import Mounting
from darcnn_ros.sources import open_source
from darcnn_ros.synthetic.drive import CAMERA, HEIGHT, OFFSET
from darcnn_ros.synthetic.render import sample_image
from samples import SAVED_AS, camera_yaml, empty_scene, kitti_calibration, save


@pytest.fixture
def picture(drive):
    return drive / "image_02/data/0000000000.png"


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def test_a_drive_from_end_to_end(darcnn, drive, truth, picture, perceiver, tmp_path):
    result = darcnn("detect", drive, "--out", tmp_path)
    assert result.code == 0
    assert "Back end: " in result.err
    assert names(tmp_path) == ["depth", "frames.jsonl", "labels", "overlay.mp4", "scan", "tracks"]
    assert cv2.VideoCapture(str(tmp_path / "overlay.mp4")).get(cv2.CAP_PROP_FRAME_COUNT) == 4
    figures = json.loads(darcnn("eval", tmp_path, "--truth", truth, "--json", "--no-plot").out)
    cars = figures["objects"]["classes"]["Car"]
    assert cars["recall"] > 75
    assert cars["distance_error"] < 10
    assert figures["depth"]["abs_rel"] < 0.2

    level = Mounting(HEIGHT, np.array([0, -1, 0]))
    scene, written = (
        perceiver.observe(read_image(picture), CAMERA, mounting=level).completed(),
        read_labels(tmp_path / "labels/0000000000.txt"),
    )
    np.testing.assert_allclose(
        written.centres + OFFSET, [d.box3d.center for d in scene.detections], atol=0.002
    )
    assert np.isinf(scene.depth).any()
    storable = np.where(scene.depth < 255.99, scene.depth, 0)
    np.testing.assert_allclose(
        read_depth(tmp_path / "depth/0000000000.png"), storable, atol=1 / 256
    )


@pytest.mark.parametrize("size", [(1920, 1080), (2561, 1443)])
def test_a_large_image_s_depth_file_is_the_perceiver_s_depth(darcnn, perceiver, tmp_path, size):
    camera = Camera.from_fov(*size, 70)
    image = cv2.resize(sample_image(Camera.from_fov(640, 360, 70)), size)
    write_image(tmp_path / "large.bmp", image)
    assert (
        darcnn("detect", tmp_path / "large.bmp", "--fov", 70, "--out", tmp_path / "out").code == 0
    )
    depth = perceiver.perceive(image, camera).depth
    storable = np.where(depth < 255.998, depth, 0)
    np.testing.assert_allclose(read_depth(tmp_path / "out/depth/large.png"), storable, atol=1 / 256)
    assert len(read_image(tmp_path / "out/overlay/large.jpg")) == 1080


def test_metres_are_never_guessed(darcnn, picture, tmp_path):
    alone = shutil.copy(picture, tmp_path)
    assert "2D boxes only" in darcnn("detect", alone, "--out", tmp_path / "flat").err
    assert names(tmp_path / "flat") == ["labels", "overlay"]
    labels = read_labels(tmp_path / "flat/labels/0000000000.txt")
    assert len(labels.names)
    assert not labels.has_3d.any()
    for name, arguments in {
        "found": [picture],
        "fov": [alone, "--fov", 81.5],
        "yaml": [alone, "--calib", save(tmp_path / "c.yaml", camera_yaml(CAMERA))],
    }.items():
        assert darcnn("detect", *arguments, "--out", tmp_path / name).code == 0
        assert read_labels(tmp_path / name / "labels/0000000000.txt").has_3d.all()


def test_a_folder_as_people_keep_one(darcnn, picture, tmp_path):
    folder = tmp_path / "my [b]photos"
    for name in ("a.png", "a.jpg", "été 2.JPG", "v1.2.WebP"):
        write_image(folder / name, read_image(picture))
    write_image(folder / "blank.png", empty_scene(1242, 375)[..., 0])
    for name in ("notes.txt", "Thumbs.db", "metadata.yaml", "._a.png"):
        save(folder / name, "stray")
    (folder / "cut.png").write_bytes(picture.read_bytes()[:5000])
    assert darcnn("detect", folder, "--out", tmp_path / "out", "--fov", 80).fails_with(
        "[b]photos/cut.png", "damaged"
    )
    assert names(tmp_path / "out/labels") == [
        "a.jpg.txt",
        "a.png.txt",
        "blank.txt",
        "v1.2.txt",
        "été 2.txt",
    ]
    assert (tmp_path / "out/labels/blank.txt").read_text() == ""


def test_an_object_folder_with_one_calibration_lost(darcnn, picture, tmp_path):
    for stem in ("000000", "000001"):
        write_image(tmp_path / f"training/image_2/{stem}.png", read_image(picture))
    save(tmp_path / "training/calib/000001.txt", kitti_calibration(CAMERA))
    assert darcnn("detect", tmp_path, "--out", tmp_path / "all").fails_with("calib/000000.txt")
    assert names(tmp_path / "all/depth") == ["000001.png"]
    assert (
        darcnn(
            "detect",
            tmp_path,
            "--out",
            tmp_path / "one",
            "--split",
            save(tmp_path / "s.txt", "000001"),
        ).code
        == 0
    )


@pytest.mark.parametrize("form", SAVED_AS)
def test_timestamps_as_people_save_them(drive, tmp_path, form):
    copy = shutil.copytree(drive.parent, tmp_path / "day") / drive.name
    (copy / "image_02/data/0000000001.png").unlink()
    save(
        copy / "image_02/timestamps.txt",
        SAVED_AS[form]((drive / "image_02/timestamps.txt").read_text()),
    )
    assert [frame.stamp - 946728000 * 10**9 for frame in open_source(copy).frames] == [
        0,
        2 * 10**8,
        3 * 10**8,
    ]


def test_a_video(darcnn, picture, tmp_path):
    path = tmp_path / "clip.AVI"
    video = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), 2, (1242, 374))
    for _ in range(8):
        video.write(read_image(picture)[:374])
    video.release()
    assert [frame.stamp for frame in open_source(path).frames][:2] == [10**9, 15 * 10**8]
    calibration = save(tmp_path / "c.yaml", camera_yaml(CAMERA.resized(640, 480)))
    assert darcnn("detect", path, "--out", tmp_path / "out", "--calib", calibration).fails_with(
        "c.yaml", "640x480", "1242x374"
    )
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 3])
    assert darcnn("detect", path, "--out", tmp_path / "out", "--fov", 80).fails_with(
        "clip.AVI", "cut short"
    )
    assert read_labels(tmp_path / "out/labels/000001.txt").has_3d.any()


@pytest.mark.parametrize(
    "content", [None, b"", b"\x89nonsense" * 50], ids=["missing", "empty", "corrupt"]
)
@pytest.mark.parametrize(
    "name", ["a.png", "a.mp4", "a.bag", "a.mcap", "a.db3", "a.onnx", "a.yaml", "a.txt"]
)
def test_a_bad_file_gets_one_line_and_leaves_nothing(darcnn, picture, tmp_path, name, content):
    path = tmp_path / name
    if content is not None:
        path.write_bytes(content)
    flag = {".onnx": "--model", ".yaml": "--calib", ".txt": "--calib"}.get(path.suffix)
    result = darcnn("detect", *([picture, flag] if flag else []), path, "--out", tmp_path / "out")
    assert result.fails_with(path)
    assert [
        line for line in result.err.splitlines() if not line.startswith("Back end")
    ] == result.complaints
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("side", [8193, 60000])
def test_a_huge_image_is_refused_from_its_header(darcnn, picture, tmp_path, side):
    content = picture.read_bytes()
    header = b"IHDR" + struct.pack(">II", side, side) + content[24:29]
    (tmp_path / "huge.png").write_bytes(
        content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:]
    )
    assert darcnn("detect", tmp_path / "huge.png", "--out", tmp_path / "out").fails_with(
        "huge.png", 8192
    )


def test_nothing_is_overwritten(darcnn, drive, tmp_path):
    kept = save(tmp_path / "old.txt", "mine")
    for command in ("detect", "bag", "densify"):
        assert darcnn(command, drive, "--out", tmp_path).fails_with(tmp_path, "already exists")
    assert darcnn("export", tmp_path, "--out", kept).fails_with(kept, "already exists")
    assert (names(tmp_path), kept.read_text()) == (["old.txt"], "mine")


def test_the_demo_numbers_its_runs(darcnn, picture, tmp_path):
    for _ in range(2):
        assert "Look at" in darcnn("demo", picture, "--out", tmp_path).out
    assert names(tmp_path) == ["demo-1", "demo-2"]


def test_bench_and_compile(darcnn, tmp_path):
    table = darcnn("bench", "--frames", 2, "--backend", "cpu").out
    assert all(f"| {stage}" in table for stage in ("fit", "engine", "decode", "depth", "total"))
    calibration = save(tmp_path / "c.yaml", camera_yaml(CAMERA))
    assert (
        "ready"
        in darcnn(
            "compile", "--calib", calibration, "--backend", "cpu", "--model", ModelFile().path
        ).out
    )


def test_the_real_drive_and_dash_cam(darcnn, real_data, tmp_path):
    drive = real_data / "kitti/raw/2011_09_26/2011_09_26_drive_0009_sync"
    assert darcnn("detect", drive, "--out", tmp_path, "--no-overlay").code == 0
    assert all("car" in read_labels(path).names for path in (tmp_path / "labels").iterdir())
    for path, count in (("formats/dashcam.mp4", 38), ("kitti/tracking/training/image_02/0001", 51)):
        frames = list(open_source(real_data / path).frames)
        assert len(frames) == count
        assert all((frame.camera is not None) == ("kitti" in path) for frame in frames)


@pytest.mark.parametrize("suffix", [".jpg", ".webp", ".bmp", ".tif"])
def test_half_an_image_is_not_passed_off_as_a_whole_one(darcnn, picture, tmp_path, suffix):
    content, path = cv2.imencode(suffix, read_image(picture))[1].tobytes(), tmp_path / f"a{suffix}"
    path.write_bytes(content[: len(content) // 2])
    assert darcnn("detect", path, "--out", tmp_path / "out").fails_with(path, "damaged")
