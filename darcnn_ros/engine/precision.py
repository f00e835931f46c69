"""Writes each engine's precision into a graph: TensorRT 11 takes it from nowhere else.

A value turns to FP16 on entering a layer with weights, and stays so until a layer whose name
starts with `KEEP_FLOAT32`. Those are the heads' last layers, so scores, boxes, 3D geometry and the
depth's exponential are all FP32: FP16 holds pixel coordinates above 1024 only to a whole pixel.
"""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

KEEP_FLOAT32 = "float32/"
_LAYERS = ("Conv", "ConvTranspose", "Gemm", "MatMul")
_FIRST_INPUT_ONLY = ("Resize",)  # Its scales must stay FP32.


def to_half(specialised: bytes) -> bytes:
    """A specialised FP32 graph with its body in FP16. Inputs and outputs keep their types."""
    model = onnx.shape_inference.infer_shapes(specialised, strict_mode=True)
    graph = model.graph
    weights = {tensor.name: tensor for tensor in graph.initializer}
    types = {
        v.name: v.type.tensor_type.elem_type
        for v in (*graph.input, *graph.value_info, *graph.output)
    }
    types |= {name: tensor.data_type for name, tensor in weights.items()}
    nodes: list[onnx.NodeProto] = []

    def as_type(name: str, wanted: int) -> str:
        if types.get(name) not in (TensorProto.FLOAT, TensorProto.FLOAT16) or types[name] == wanted:
            return name
        converted = f"{name}:{TensorProto.DataType.Name(wanted)}"
        if converted not in types and name in weights:
            weights[converted] = numpy_helper.from_array(
                numpy_helper.to_array(weights[name]).astype(np.float16), converted
            )
        elif converted not in types:
            nodes.append(helper.make_node("Cast", [name], [converted], to=wanted))
        types[converted] = wanted
        return converted

    for node in graph.node:
        has_weights = node.op_type in _LAYERS and node.input[1] in weights
        fed_half = any(types.get(name) == TensorProto.FLOAT16 for name in node.input)
        half = (
            (has_weights or fed_half)
            and not node.name.startswith(KEEP_FLOAT32)
            and node.op_type not in ("Cast", "QuantizeLinear")
        )
        wanted = TensorProto.FLOAT16 if half else TensorProto.FLOAT
        for index in range(1 if node.op_type in _FIRST_INPUT_ONLY else len(node.input)):
            node.input[index] = as_type(node.input[index], wanted)
        types |= {name: wanted for name in node.output if types.get(name) == TensorProto.FLOAT}
        nodes.append(node)

    for output in graph.output:
        if types[output.name] == TensorProto.FLOAT16:
            inner = f"{output.name}:half"
            for names in (names for node in nodes for names in (node.input, node.output)):
                names[:] = [inner if name == output.name else name for name in names]
            nodes.append(helper.make_node("Cast", [inner], [output.name], to=TensorProto.FLOAT))
    used = {name for node in nodes for name in node.input}
    kept = [tensor for name, tensor in weights.items() if name in used]
    halved = helper.make_graph(nodes, graph.name, graph.input, graph.output, kept)
    return helper.make_model(
        halved, ir_version=model.ir_version, opset_imports=model.opset_import
    ).SerializeToString()
