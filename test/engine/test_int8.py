import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from darcnn_ros import Perceiver
from darcnn_ros.engine.cpu import CpuEngine
from darcnn_ros.engine.int8_cpu import suit_cpu
from darcnn_ros.engine.model_file import ModelFile
from darcnn_ros.engine.parity import disagreement, fixed_input
from darcnn_ros.engine.precision import to_half
from darcnn_ros.engine.specialise import specialise
from darcnn_ros.scene.boxes import box_iou
from darcnn_ros.synthetic.drive import CAMERA
from darcnn_ros.synthetic.render import sample_image
from graph_checks import assert_deployable

STEP = 0.05


def first_layer(kernel, rng):
    filters = rng.normal(0, 0.01 / kernel, (16, 3, kernel, kernel))
    constants = {
        "means": np.float32([113.5, 114, 114.5]).reshape(3, 1, 1),
        "weights": filters.astype(np.float32),
        "biases": rng.normal(0, 1, 16).astype(np.float32),
        "step": np.float32(STEP),
        "zero": np.int8(0),
    }
    layout = {"strides": [2, 2], "pads": [kernel // 2] * 4}
    nodes = [
        helper.make_node("Cast", ["image"], ["a"], to=TensorProto.FLOAT),
        helper.make_node("Transpose", ["a"], ["b"], perm=[0, 3, 1, 2]),
        helper.make_node("Sub", ["b", "means"], ["c"]),
        helper.make_node("Conv", ["c", "weights", "biases"], ["d"], **layout),
        helper.make_node("Relu", ["d"], ["e"]),
        helper.make_node("QuantizeLinear", ["e", "step", "zero"], ["f"]),
        helper.make_node("DequantizeLinear", ["f", "step", "zero"], ["out"]),
    ]
    graph = helper.make_graph(
        nodes,
        "first layer",
        [helper.make_tensor_value_info("image", TensorProto.UINT8, [1, 32, 64, 3])],
        [helper.make_tensor_value_info("out", TensorProto.FLOAT, None)],
        [numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()],
    )
    opsets = [helper.make_opsetid("", 18)]
    return helper.make_model(graph, ir_version=9, opset_imports=opsets).SerializeToString()


@pytest.mark.parametrize("kernel", [3, 5, 7])
def test_the_first_layer_gives_from_bytes_what_it_does_in_float(kernel):
    rng = np.random.default_rng(kernel)
    stored = first_layer(kernel, rng)
    suited = suit_cpu(stored)
    assert "Conv" not in [node.op_type for node in onnx.load_model_from_string(suited).graph.node]
    image = rng.integers(256, size=(32, 64, 3), dtype=np.uint8)
    (expected,), (actual,) = (CpuEngine(graph).run(image) for graph in (stored, suited))
    assert expected.max() > 40 * STEP
    assert np.abs(actual - expected).max() <= 1.5 * STEP


def test_the_shipped_int8_file_is_of_the_shipped_weights_and_finds_what_they_do(perceiver):
    small = Perceiver("realtime-int8", "cpu")
    assert small.model.metadata["history"] == perceiver.model.metadata["history"]
    assert b"site-packages" not in small.model.content
    assert_deployable(small.model, 1248, 384)
    found, expected = (one.perceive(sample_image(CAMERA), CAMERA) for one in (small, perceiver))
    sure = [detection for detection in expected.detections if detection.score > 0.5]
    overlaps = box_iou(*(np.array([d.box for d in these]) for these in (sure, found.detections)))
    assert overlaps.max(axis=1).min() > 0.85
    assert np.isclose(found.depth, expected.depth, rtol=0.1).mean() > 0.95


def test_a_sound_int8_engine_passes_its_check_and_a_wrong_one_does_not():
    graph, sample = specialise(ModelFile("realtime-int8"), 1248, 384), fixed_input(1248, 384)
    expected = CpuEngine(graph).run(*sample)
    objects, depth = CpuEngine(to_half(graph)).run(*sample)
    assert disagreement(expected, [objects, depth], int8=True) is None
    assert "depth is off" in disagreement(expected, [objects, depth * 1.15], int8=True)
    assert "other objects" in disagreement(expected, [objects * 0, depth], int8=True)
