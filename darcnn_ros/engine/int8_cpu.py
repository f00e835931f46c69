"""Rewrites an INT8 graph, which is stored as TensorRT takes it, for ONNX Runtime's fast kernels."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

from darcnn_ros.arrays import Array

_QUANTISERS = ("QuantizeLinear", "DequantizeLinear")
_OPENING = ["Cast", "Transpose", "Sub", "Conv", "Relu", "QuantizeLinear"]
GROUP = 4  # Pixels of a row that are read as one. The kernels need channels in fours.
STRIDE = 2  # Of the first layer.


def rounded_filters(filters: Array) -> tuple[Array, Array]:
    """As whole steps from -127 to 127, with the size of each filter's step."""
    scales = np.abs(filters).max(axis=(1, 2, 3)).clip(min=1e-7) / 127
    return np.rint(filters / scales[:, None, None, None]), scales


def _to_unsigned(graph: onnx.GraphProto) -> None:
    """Between its layers. What a ReLU gives gains a bit of precision."""
    weights = {tensor.name: tensor for tensor in graph.initializer}
    positive: set[str] = set()
    for node in graph.node:
        read = node.input if node.op_type == "Concat" else node.input[:1]
        passes_on = node.op_type in (*_QUANTISERS, "Concat", "Resize") and positive.issuperset(read)
        if passes_on or node.op_type == "Relu":
            positive.update(node.output)
        if node.op_type in _QUANTISERS and node.input[0] not in weights:
            scale = numpy_helper.to_array(weights[node.input[1]])
            steps = (scale * np.float32(127 / 255), 0) if passes_on else (scale, 128)
            for place, value in ((1, steps[0]), (2, np.uint8(steps[1]))):
                name = node.input[place] = f"{node.input[place]}:from {steps[1]}"
                if name not in weights:
                    weights[name] = numpy_helper.from_array(np.asarray(value), name)
                    graph.initializer.append(weights[name])


def _opening(graph: onnx.GraphProto) -> list[onnx.NodeProto]:
    """The nodes from the image to its first quantised map, if they are those of `_OPENING`."""
    nodes = []
    name = "image"
    for kind in _OPENING:
        readers = [node for node in graph.node if name in node.input]
        if [node.op_type for node in readers] != [kind]:
            return []
        nodes += readers
        name = readers[0].output[0]
    return nodes


def _grouped_filters(filters: Array, padding: int) -> tuple[Array, int, int]:
    """For `GROUP` pixels in and half as many out, with the groups to pad on the left and right."""
    outputs, colours, rows, columns = filters.shape
    left = -(-padding // GROUP)
    right = (STRIDE + columns - padding - 1) // GROUP
    groups = left + 1 + right
    wide = np.zeros((GROUP // STRIDE, outputs, colours, rows, groups * GROUP), filters.dtype)
    for pixel, its_filters in enumerate(wide):
        start = left * GROUP + pixel * STRIDE - padding
        its_filters[..., start : start + columns] = filters
    wide = wide.reshape(-1, colours, rows, groups, GROUP).transpose(0, 4, 1, 2, 3)
    return wide.reshape(-1, GROUP * colours, rows, groups), left, right


def _quantise_first_layer(graph: onnx.GraphProto) -> None:
    """It then reads the image's own bytes. In float it takes a quarter of the engine's time."""
    if not (opening := _opening(graph)):
        return
    *_, centring, conv, _, rounding = opening
    stated = {entry.name: helper.get_attribute_value(entry) for entry in conv.attribute}
    if stated["strides"] != [STRIDE, STRIDE]:
        return
    stored = {tensor.name: tensor for tensor in graph.initializer}
    names = (centring.input[1], *conv.input[1:])
    means, filters, bias = (numpy_helper.to_array(stored[name]) for name in names)
    steps, scales = rounded_filters(filters)
    grey = np.rint(means.mean())  # The zero point, and so the padding.
    bias = bias + (steps * (grey - means)).sum(axis=(1, 2, 3)) * scales
    above, padding, below, _ = stated["pads"]
    grouped, left, right = _grouped_filters(steps.astype(np.int8), padding)
    _, height, width, colours = (d.dim_value for d in graph.input[0].type.tensor_type.shape.dim)
    repeats = GROUP // STRIDE
    constants = {
        "grouped shape": np.array([1, height, width // GROUP, GROUP * colours]),
        "one": np.array(1, np.float32),
        "grey": np.array(grey, np.uint8),
        "filters": grouped,
        "scales": np.tile(scales, repeats).astype(np.float32),
        "zeros": np.zeros(len(grouped), np.int8),
        "bias": np.tile(np.rint(bias / scales), repeats).clip(-(2**30), 2**30).astype(np.int32),
        "plain shape": np.array([1, height // STRIDE, width // STRIDE, len(filters)]),
    }
    graph.initializer.extend(numpy_helper.from_array(v, name) for name, v in constants.items())
    # ONNX Runtime keeps such a layer's channels last, so the transposes cancel. Its unsigned
    # output stands in for the ReLU.
    read = [
        "grouped first",
        "one",
        "grey",
        "filters",
        "scales",
        "zeros",
        *rounding.input[1:],
        "bias",
    ]
    pads = [above, left, below, right]
    nodes = [
        helper.make_node("Reshape", ["image", "grouped shape"], ["grouped"]),
        helper.make_node("Transpose", ["grouped"], ["grouped first"], perm=[0, 3, 1, 2]),
        helper.make_node("QLinearConv", read, ["paired first"], strides=[STRIDE, 1], pads=pads),
        helper.make_node("Transpose", ["paired first"], ["paired"], perm=[0, 2, 3, 1]),
        helper.make_node("Reshape", ["paired", "plain shape"], ["plain"]),
        helper.make_node("Transpose", ["plain"], rounding.output, perm=[0, 3, 1, 2]),
    ]
    nodes += [node for node in graph.node if node not in opening]
    graph.ClearField("node")
    graph.node.extend(nodes)


def suit_cpu(specialised: bytes) -> bytes:
    """A graph that is not INT8 stays as it is."""
    model = onnx.load_model_from_string(specialised)
    _to_unsigned(model.graph)
    _quantise_first_layer(model.graph)
    model.graph.ClearField("value_info")
    return model.SerializeToString()
