import gc
import importlib.util
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from darcnn_ros import Camera, Perceiver
from darcnn_ros.engine import cuda, tensorrt
from darcnn_ros.errors import EngineError
from darcnn_ros.synthetic.render import sample_image

CAMERA = Camera(width=512, height=256, fx=700, fy=700, cx=256, cy=100)


@pytest.fixture
def fake(monkeypatch, tmp_path):
    pytest.importorskip("tensorrt_rtx")
    from fake_gpu import FakeCuda, FakeTensorRT

    trt, build = FakeTensorRT(FakeCuda()), tensorrt.build_plan
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setitem(sys.modules, "tensorrt", trt)
    monkeypatch.setattr(cuda, "runtime", lambda: trt.cuda)
    monkeypatch.setattr(
        tensorrt, "build_plan", lambda module, graph: trt.remember(build(module, graph), graph)
    )
    return trt


@pytest.fixture(params=["fake", pytest.param("real", marks=pytest.mark.gpu)])
def gpu(request):
    if request.param == "fake":
        request.getfixturevalue("fake")
    elif Perceiver().backend.name != "tensorrt":
        pytest.skip("no GPU with TensorRT")


def test_auto_takes_the_gpu_and_it_agrees_with_the_cpu(gpu, perceiver):
    on_gpu, image = Perceiver(), sample_image(CAMERA)
    assert on_gpu.backend.name == "tensorrt"
    scenes = [on_gpu.perceive(frame, CAMERA) for frame in (image, image[:, ::-1])]
    for scene, frame in zip(scenes, (image, image[:, ::-1]), strict=True):
        expected = perceiver.perceive(frame, CAMERA)
        np.testing.assert_allclose(scene.detections[0].box, expected.detections[0].box, atol=0.5)
        np.testing.assert_allclose(
            scene.detections[0].box3d.center, expected.detections[0].box3d.center, atol=0.2
        )
        assert np.isclose(scene.depth, expected.depth, rtol=0.01).mean() > 0.99


def test_a_frame_is_one_launch_and_memory_is_given_back(fake):
    on_gpu = Perceiver()
    on_gpu.prepare(CAMERA)
    before = (fake.cuda.launches, set(fake.cuda.memory))
    on_gpu.perceive(sample_image(CAMERA), CAMERA)
    assert (fake.cuda.launches - 1, set(fake.cuda.memory)) == before
    del on_gpu
    gc.collect()
    assert not fake.cuda.memory


def test_an_engine_is_rebuilt_only_when_it_must_be(fake, tmp_path):
    def builds():
        before = len(fake.built)
        Perceiver().prepare(CAMERA)
        return fake.built[before:]

    assert (builds(), builds()) == (["FP16"], [])
    (cached,) = tmp_path.glob("darcnn/*.tensorrt")
    cached.write_bytes(cached.read_bytes()[:-9])
    assert builds() == ["FP16"]
    fake.graphs.clear()  # Whole, but it no longer loads.
    assert builds() == ["FP16"]
    fake.cuda.gpu_name = b"Another GPU"
    assert (builds(), builds()) == (["FP16"], [])


def test_two_at_once_build_one_engine_and_each_runs_on_its_own_gpu(fake):
    pair, image = [Perceiver(gpu=index) for index in (0, 1)], sample_image(CAMERA)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda one: one.prepare(CAMERA), pair))
    assert fake.built == ["FP16"]
    for index in (1, 0):
        assert pair[index].perceive(image, CAMERA).detections
        assert fake.cuda.thread.device == index
    with pytest.raises(EngineError, match="no GPU 2; this machine has 2"):
        Perceiver(backend="tensorrt", gpu=2)


def test_a_wrong_engine_is_never_used_or_cached(fake, tmp_path):
    fake.wrong_in = {"FP16", "FP32"}
    with pytest.raises(EngineError, match="depth is off"):
        Perceiver().prepare(CAMERA)
    assert not list(tmp_path.glob("darcnn/*.tensorrt"))
    fake.wrong_in, fake.built = {"FP16"}, []
    Perceiver().prepare(CAMERA)
    assert fake.built == ["FP16", "FP32"]


@pytest.mark.skipif(
    importlib.util.find_spec("tensorrt") is not None, reason="TensorRT is installed"
)
def test_without_tensorrt_auto_says_why_and_asking_for_it_fails(darcnn, drive, tmp_path):
    assert str(Perceiver().backend) == "cpu (TensorRT cannot run here: No module named 'tensorrt')"
    assert darcnn("detect", drive, "--out", tmp_path, "--backend", "tensorrt").fails_with(
        "TensorRT cannot run"
    )


@pytest.mark.parametrize("major", [10, 11])
def test_what_the_fake_stands_in_for_exists_in_the_real_runtime(major):
    folder = Path(sys.prefix, f"tensorrt-{major}")
    if not folder.is_dir():
        pytest.skip("`make test` installs NVIDIA's lean runtimes")
    from fake_gpu import FakeEngine

    methods = [name for name in vars(FakeEngine) if not name.startswith("_")]
    script = f"""import tensorrt_lean as trt
assert trt.__version__.startswith("{major}.")
assert trt.Runtime.deserialize_cuda_engine and trt.nptype(trt.uint8)
assert trt.Logger(trt.Logger.ERROR)
assert set({methods}) <= {{*dir(trt.ICudaEngine), *dir(trt.IExecutionContext)}}"""
    subprocess.run([sys.executable, "-c", script], check=True, cwd=folder)
