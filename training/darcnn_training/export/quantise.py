"""Writes INT8 into a model file's trunk: symmetric Q/DQ pairs and float biases, for TensorRT.

ONNX Runtime's quantiser, made symmetric, either parts each convolution from its ReLU or leaves the
decoder's outputs in float. Half of the layers then fail to fuse.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper

from darcnn_ros.arrays import Array
from darcnn_ros.engine.cpu import CpuEngine
from darcnn_ros.engine.int8_cpu import rounded_filters
from darcnn_ros.engine.model_file import ModelFile, set_metadata
from darcnn_ros.engine.precision import KEEP_FLOAT32
from darcnn_ros.engine.specialise import fold
from darcnn_training.export.onnx_file import store_in_half

CLIPPED = 1e-5  # The share of a layer's values that may lie past its range.
EQUALISED = 0.6  # At 1 the channels would be even, but the filters that read them most uneven.
_BETWEEN = ("Add", "Concat", "Relu", "Resize")  # What joins one convolution to the next.


class Range(NamedTuple):
    reach: float
    means: Array  # By channel.
    peaks: Array  # Likewise.


def _folded(model: ModelFile) -> onnx.ModelProto:
    """Still for any size of input."""
    proto = model.graph()
    nodes = proto.graph.node
    normalised = {n.input[0]: n.output[0] for n in nodes if n.op_type == "BatchNormalization"}
    for node in nodes:
        # Between a convolution and its BatchNorm, it stops their fusion.
        if node.op_type == "Shape":
            node.input[0] = normalised.get(node.input[0], node.input[0])
    return onnx.load_model_from_string(fold(proto.SerializeToString(), {}))


def _trunk(graph: onnx.GraphProto) -> list[onnx.NodeProto]:
    """The nodes to quantise.

    The last layers and the one that reads rays need more than 8 bits. The first is slower in them.
    """
    nodes = []
    features = set[str]()
    of_image = {"image"}
    for node in graph.node:
        if node.op_type != "Shape" and of_image.intersection(node.input):
            of_image.update(node.output)
            joins = node.op_type in _BETWEEN and node.input[0] in features
            if joins or (node.op_type == "Conv" and not node.name.startswith(KEEP_FLOAT32)):
                nodes += [node] if features else []
                features.update(node.output)
    return nodes


def _values_read(node: onnx.NodeProto) -> list[str]:
    return list(node.input if node.op_type in ("Add", "Concat") else node.input[:1])


def _ranges(
    proto: onnx.ModelProto, names: list[str], inputs: Sequence[tuple[Array, Array]]
) -> dict[str, Range]:
    probe = onnx.load_model_from_string(proto.SerializeToString())
    probe.graph.ClearField("output")
    probe.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    engine = CpuEngine(probe.SerializeToString())
    reaches = []
    channels = []
    for frame in inputs:
        outputs = engine.run(*frame)
        reaches.append([np.quantile(np.abs(v.ravel()[::7]), 1 - CLIPPED) for v in outputs])
        channels.append([(v.mean(axis=(1, 2)), np.abs(v).max(axis=(1, 2))) for v in outputs])
    return {
        name: Range(max(float(reach), 1e-6), *np.mean(seen, axis=0))
        for name, reach, seen in zip(
            names, np.quantile(reaches, 0.9, axis=0), zip(*channels, strict=True), strict=True
        )
    }


def _channels(graph: onnx.GraphProto) -> tuple[dict[str, Array], set[int]]:
    """Numbers for each feature map's channels, shared by those that must be scaled together.

    Also the numbers of those that cannot be, since something other than a convolution reads them.
    """
    widths = {tensor.name: tensor.dims[:1] for tensor in graph.initializer}
    numbers: dict[str, Array] = {}
    fixed = []
    count = 0
    for node in graph.node:
        parts = [numbers[name] for name in node.input if name in numbers]
        if node.op_type == "Conv":
            (width,) = widths[node.input[1]]
            numbers[node.output[0]] = count + np.arange(width)
            count = count + width
        elif node.op_type in _BETWEEN and len(parts) == len(_values_read(node)):
            numbers[node.output[0]] = np.concatenate(
                parts if node.op_type == "Concat" else parts[:1]
            )
            if node.op_type == "Add":
                merged = np.arange(count)
                merged[parts[1]] = parts[0]
                numbers = {name: merged[values] for name, values in numbers.items()}
        elif node.op_type != "Shape":
            fixed += [name for name in node.input if name in numbers]
    return numbers, {number for name in fixed for number in numbers[name].tolist()}


def _divide_channels(graph: onnx.GraphProto, numbers: Mapping[str, Array], sizes: Array) -> None:
    """Each by its number's size. The filters that read it make up for that."""
    tensors = {t.name: t for t in graph.initializer}
    for node in graph.node:
        for place, name in enumerate(node.input[1:] if node.op_type == "Conv" else ()):
            values = (numpy_helper.to_array(tensors[name]).T / sizes[numbers[node.output[0]]]).T
            if place == 0 and node.input[0] in numbers:
                values = values * _by_filter(sizes[numbers[node.input[0]]], values)[..., None, None]
            tensors[name].CopyFrom(numpy_helper.from_array(values, name))


def _count(numbers: Mapping[str, Array]) -> int:
    return 1 + max(int(values.max()) for values in numbers.values())


def _equalise(graph: onnx.GraphProto, ranges: Mapping[str, Range]) -> None:
    """Even out the channels that will share a scale. The graph computes what it did."""
    numbers, fixed = _channels(graph)
    sizes = np.zeros(_count(numbers), np.float32)
    for name in ranges.keys() & numbers.keys():
        peaks = ranges[name].peaks
        np.maximum.at(sizes, numbers[name], peaks.clip(min=0.2 * peaks.mean()))
    sizes[sizes == 0] = sizes[list(fixed)] = 1
    _divide_channels(graph, numbers, sizes**EQUALISED)


def _joins(graph: onnx.GraphProto) -> list[onnx.NodeProto]:
    """Where a map of the decoder's meets one of the backbone's."""
    return [node for node in _trunk(graph) if node.op_type == "Concat"]


def _match_joined(graph: onnx.GraphProto, ranges: Mapping[str, Range]) -> None:
    """Give both maps one range, so that joining them is a plain copy."""
    numbers, _ = _channels(graph)
    sizes = np.ones(_count(numbers), np.float32)
    for decoded, skipped in (node.input for node in _joins(graph)):
        sizes[numbers[decoded]] = ranges[decoded].reach / ranges[skipped].reach
    _divide_channels(graph, numbers, sizes)


def _scale_owners(graph: onnx.GraphProto) -> dict[str, str]:
    """For each map that takes another's scale, that other."""
    owners = {}
    for node in _joins(graph):
        owners[node.input[0]] = owners[node.output[0]] = node.input[1]
    for node in _trunk(graph):
        if node.op_type == "Resize":
            before, after = node.input[0], node.output[0]
            owners[before] = owners[after] = owners.get(after, before)
    return owners


def _by_filter(by_channel: Array, filters: Array) -> Array:
    """(outputs, inputs of each): the values of the channels that each filter reads."""
    groups = by_channel.reshape(-1, filters.shape[1])
    return np.repeat(groups, len(filters) // len(groups), axis=0)


def _quantise_filters(
    node: onnx.NodeProto, constants: dict[str, Array], means: Array
) -> onnx.NodeProto:
    """Returns the node that hands them to `node`. Its bias takes up their mean rounding error."""
    name = node.output[0]
    filters = constants[node.input[1]]
    steps, scales = rounded_filters(filters)
    lost = (filters - steps * scales[:, None, None, None]).sum(axis=(2, 3))
    seen = _by_filter(means, filters)
    bias = constants[node.input[2]] if node.input[2:] else 0
    parts = {
        f"{name}:filters": steps.astype(np.int8),
        f"{name}:scales": scales,
        f"{name}:zeros": np.zeros(len(steps), np.int8),
    }
    constants |= parts | {f"{name}:bias": (bias + (lost * seen).sum(axis=1)).astype(np.float32)}
    node.input[1:] = [f"{name}:weights", f"{name}:bias"]
    return helper.make_node("DequantizeLinear", list(parts), [node.input[1]], axis=0)


def _insert(graph: onnx.GraphProto, ranges: Mapping[str, Range]) -> None:
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    constants["zero"] = np.zeros((), np.int8)
    trunk = {node.output[0] for node in _trunk(graph)}
    nodes = []
    owners = _scale_owners(graph)
    for node in graph.node:
        first = node.input[0] if node.input else ""
        if node.op_type == "Conv" and node.output[0] in trunk:
            nodes.append(_quantise_filters(node, constants, ranges[first].means))
        if node.op_type != "Shape":
            node.input[:] = [f"{name}:rounded" if name in ranges else name for name in node.input]
        nodes.append(node)
        if (name := node.output[0]) in ranges:
            constants[f"{name}:scale"] = np.array(ranges[name].reach / 127, np.float32)
            steps = (f"{owners.get(name, name)}:scale", "zero")
            nodes += [
                helper.make_node("QuantizeLinear", [name, *steps], [f"{name}:int8"]),
                helper.make_node("DequantizeLinear", [f"{name}:int8", *steps], [f"{name}:rounded"]),
            ]
    used = {name for node in nodes for name in node.input}
    kept = [numpy_helper.from_array(v, name) for name, v in constants.items() if name in used]
    graph.CopyFrom(helper.make_graph(nodes, graph.name, graph.input, graph.output, kept))


def quantise(model: ModelFile, inputs: Sequence[tuple[Array, Array]]) -> bytes:
    """`inputs` are images and rays to measure each layer's range on."""
    proto = _folded(model)
    trunk = _trunk(proto.graph)
    touched = {name for node in trunk for name in (*_values_read(node), node.output[0])}
    fused = {node.input[0] for node in trunk if node.op_type == "Relu"}
    names = sorted(touched - fused)
    _equalise(proto.graph, _ranges(proto, names, inputs))
    _match_joined(proto.graph, _ranges(proto, names, inputs))
    _insert(proto.graph, _ranges(proto, names, inputs))
    store_in_half(proto.graph, {t.name for t in proto.graph.initializer if len(t.dims) == 2})
    set_metadata(proto, model.metadata | {"int8": True})
    return proto.SerializeToString()
