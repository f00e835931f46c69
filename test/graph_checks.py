"""What every model file must satisfy."""

import onnx
import pytest

from darcnn_ros.engine.precision import to_half
from darcnn_ros.engine.specialise import specialise
from darcnn_ros.engine.tensorrt import build_plan

# All in TensorRT 10.3's operator list. None needs a plugin, a host sync or a data-dependent shape.
ALLOWED = {
    "Abs", "Add", "And", "AveragePool", "Cast", "Clip", "Concat", "Conv", "Div", "Exp",
    "Expand", "Floor",
    "Gather", "GatherElements", "Gemm", "GlobalAveragePool", "Greater", "GreaterOrEqual",
    "HardSigmoid", "HardSwish", "LayerNormalization", "Log", "MatMul", "Max", "MaxPool", "Min",
    "Mul", "ReduceMean", "ReduceSum", "Relu", "Reshape", "Resize", "Sigmoid", "Slice", "Softmax",
    "Split", "Squeeze", "Sub", "Tanh", "TopK", "Transpose", "Unsqueeze", "Where",
    "ConvTranspose", "BatchNormalization", "LeakyRelu",
    "ReduceProd", "QuantizeLinear", "DequantizeLinear",
}  # fmt: skip


def assert_deployable(model, width, height):
    half = to_half(specialise(model, width, height))
    onnx.checker.check_model(half, full_check=True)
    graph = onnx.shape_inference.infer_shapes(half, strict_mode=True).graph
    assert not {node.op_type for node in graph.node} - ALLOWED, "operators that 10.3 may lack"
    network = model.metadata["recipe"]["network"]
    readers = ["Cast"] if "rgb" in network.get("streams", ["rgb"]) else []
    assert [node.op_type for node in graph.node if "image" in node.input] == readers
    tensors = {value.name: value.type.tensor_type for value in (*graph.value_info, *graph.output)}
    assert all(dim.dim_value for tensor in tensors.values() for dim in tensor.shape.dim)

    def types(*operators):
        return [
            tensors[node.output[0]].elem_type for node in graph.node if node.op_type in operators
        ]

    assert set(types("Exp", "Log", "TopK", "Softmax", "Floor")) == {onnx.TensorProto.FLOAT}
    if model.is_int8:
        weights = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
        zeros = [weights[node.input[2]] for node in graph.node if node.op_type.endswith("Linear")]
        assert len(zeros) > 100
        assert all(zero.dtype == "int8" and not zero.any() for zero in zeros)
    else:  # The depth's last layer, and the proposals' on each level that it reads.
        proposing = len(network["levels"]) if network.get("anchors") else 1
        last = sum({"objects": proposing, "depth": 1}[name] for name in model.outputs)
        assert types("Conv").count(onnx.TensorProto.FLOAT) == last
    assert len(build_plan(pytest.importorskip("tensorrt_rtx"), half)) > 1000
