import json
import os

import numpy as np
import onnx
import pytest

from darcnn_ros import InputError, Perceiver
from darcnn_ros.engine.cache import MOST_ENGINES, CacheEntry
from darcnn_ros.engine.model_file import METADATA_KEY, ModelFile, set_metadata
from darcnn_ros.engine.runtime import check_cores
from darcnn_ros.errors import EngineError
from darcnn_ros.synthetic.drive import CAMERA
from darcnn_ros.synthetic.render import sample_image
from graph_checks import assert_deployable
from samples import save


def with_metadata(path, **changes):
    model = ModelFile()
    graph = model.graph()
    onnx.helper.set_model_props(graph, {METADATA_KEY: json.dumps(model.metadata | changes)})
    onnx.save(graph, path)
    return path


@pytest.mark.parametrize("size", [(1248, 384), (896, 512)])
def test_the_shipped_model_passes_nvidias_builder(size):
    assert_deployable(ModelFile(), *size)


def test_the_shipped_file_says_what_it_is_and_nothing_of_where_it_was_made():
    model = ModelFile()
    assert model.classes == ("Car", "Van", "Truck", "Bus", "Motorcycle", "Pedestrian", "Cyclist")
    assert all(model.metadata[key] for key in ("recipe", "training_data", "licence", "accuracy"))
    assert model.weights()["trunk.backbone.bn1.running_var"].dtype == np.float16
    assert b"site-packages" not in model.content


def test_class_names_come_from_the_file(tmp_path):
    renamed = Perceiver(
        with_metadata(tmp_path / "m.onnx", classes=["voiture", *ModelFile().classes[1:]]), "cpu"
    )
    assert renamed.perceive(sample_image(CAMERA)).detections[0].label == "voiture"


def test_files_that_are_not_ours_or_too_new_are_refused(tmp_path):
    with pytest.raises(InputError, match="format 99 needs a newer"):
        ModelFile(with_metadata(tmp_path / "new.onnx", format=99))
    (tmp_path / "cut.onnx").write_bytes(ModelFile().content[:1_000_000])
    with pytest.raises(InputError, match=r"cut\.onnx: not a model file"):
        ModelFile(tmp_path / "cut.onnx")


def test_a_damaged_or_unwritable_cache_changes_nothing(tmp_path, monkeypatch, perceiver):
    image = sample_image(CAMERA)
    expected = perceiver.perceive(image, CAMERA).detections
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    Perceiver(backend="cpu").prepare(CAMERA)
    (cached,) = tmp_path.glob("darcnn/*.cpu")
    content = cached.read_bytes()
    cached.write_bytes(content[:5_000_000] + bytes(100_000) + content[5_100_000:])
    assert Perceiver(backend="cpu").perceive(image, CAMERA).detections == expected
    monkeypatch.setenv("XDG_CACHE_HOME", str(cached))  # A file, so nothing can be made in it.
    assert Perceiver(backend="cpu").perceive(image, CAMERA).detections == expected


def test_zeroed_weights_fail_the_checksum(tmp_path):
    graph = ModelFile().graph()
    set_metadata(graph, ModelFile().metadata)
    content = graph.SerializeToString()
    at = content.index(max((tensor.raw_data for tensor in graph.graph.initializer), key=len))
    (tmp_path / "m.onnx").write_bytes(content[:at] + bytes(4096) + content[at + 4096 :])
    with pytest.raises(InputError, match=r"m\.onnx: damaged: .*checksum"):
        ModelFile(tmp_path / "m.onnx")


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"classes": ["Car"]}, "classes must list"),
        ({"score_threshold": 20}, "score_threshold"),
        ({"score_threshold": "low"}, "not a model file"),
        ({"pixel_budget": 0}, "pixel_budget"),
        ({"input_size": [100, 100]}, "input_size"),
    ],
)
def test_edited_metadata_is_checked(tmp_path, changes, cause):
    with pytest.raises(InputError, match=cause):
        ModelFile(with_metadata(tmp_path / "m.onnx", **changes))


def test_the_cache_keeps_only_the_engines_used_last(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    entries = [CacheEntry("cpu", number) for number in range(MOST_ENGINES + 5)]
    for age, entry in enumerate(entries):
        entry.write(b"engine")
        os.utime(entry.path, (age, age))
        assert entries[0].read() == b"engine"
    assert len(list(tmp_path.glob("darcnn/*.cpu"))) == MOST_ENGINES
    assert entries[1].read() is None


def test_with_no_home_there_is_no_cache(tmp_path, monkeypatch):
    monkeypatch.delenv("XDG_CACHE_HOME")
    monkeypatch.setattr(os.path, "expanduser", lambda path: path)
    monkeypatch.chdir(tmp_path)
    entry = CacheEntry("cpu", 1)
    with entry.turn():
        entry.write(b"engine")
    assert entry.read() is None
    assert not list(tmp_path.iterdir())


def test_a_runtime_that_would_abort_on_a_jetson_is_not_loaded(tmp_path):
    save(tmp_path / "present", "0-11\n")
    save(tmp_path / "online", "0-7\n")
    with pytest.raises(EngineError, match=r"only 0-7 of 0-11.*nvpmodel"):
        check_cores("1.23.2", "aarch64", tmp_path)
    check_cores("1.32.0", "aarch64", tmp_path)
    check_cores("1.23.2", "x86_64", tmp_path)
    save(tmp_path / "online", "0-11\n")
    check_cores("1.23.2", "aarch64", tmp_path)
