import json

import numpy as np
import onnx
import pytest

from darcnn_ros import InputError, Perceiver
from darcnn_ros.engine.model_file import METADATA_KEY, ModelFile
from darcnn_ros.synthetic.drive import CAMERA
from darcnn_ros.synthetic.render import sample_image
from graph_checks import assert_deployable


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
    assert model.classes == ("Car", "Van", "Truck", "Pedestrian", "Cyclist")
    assert all(model.metadata[key] for key in ("recipe", "training_data", "licence", "accuracy"))
    assert model.weights()["trunk.backbone.bn1.running_var"].dtype == np.float16
    assert b"site-packages" not in model.content


def test_class_names_come_from_the_file(tmp_path):
    renamed = Perceiver(
        with_metadata(tmp_path / "m.onnx", classes=["voiture", "b", "c", "d", "e"]), "cpu"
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
