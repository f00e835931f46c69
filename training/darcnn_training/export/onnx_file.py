"""`darcnn export`: a trained network as a model file."""

import logging
import warnings
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxscript.optimizer
import torch
from onnx import helper, numpy_helper

from darcnn_ros.camera.view import RAY_STRIDE, SIDE_MULTIPLE
from darcnn_ros.engine import model_file
from darcnn_ros.engine.precision import KEEP_FLOAT32
from darcnn_ros.errors import InputError
from darcnn_ros.io.files import read_json
from darcnn_training.network.model import DepthAwareRCNN
from darcnn_training.recipes.schema import DEPTH, OBJECTS, NetworkRecipe, Recipe
from darcnn_training.weights.history import History, counted_crops, public_recipe

OPSET = 18
IR_VERSION = 9  # The newest that TensorRT 10.3's parser and Jetson's ONNX Runtime both know.


def _trace(network: DepthAwareRCNN, recipe: NetworkRecipe) -> onnx.ModelProto:
    rows, columns = (torch.export.Dim(name, min=4, max=512) for name in ("rows", "columns"))
    cells = SIDE_MULTIPLE // RAY_STRIDE
    shapes = (
        {1: SIDE_MULTIPLE * rows, 2: SIDE_MULTIPLE * columns},
        {2: cells * rows, 3: cells * columns},
        {1: SIDE_MULTIPLE * rows, 2: SIDE_MULTIPLE * columns},
    )
    names = ["image", "rays", "measured_depth"][: 2 + recipe.takes_depth]
    width, height = recipe.input_size or (352, 224)
    example = (
        torch.zeros(1, height, width, 3, dtype=torch.uint8),
        torch.ones(1, 3, height // RAY_STRIDE, width // RAY_STRIDE),
        torch.ones(1, height, width),
    )
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        program = torch.onnx.export(
            network.eval(),
            example[: len(names)],
            input_names=names,
            output_names=[name for name in (OBJECTS, DEPTH) if name in recipe.tasks],
            dynamic_shapes=None if recipe.input_size else shapes[: len(names)],
            opset_version=OPSET,
            optimize=False,  # It would fold BatchNorm, and rename weights.
            verbose=False,
        )
    assert program is not None
    weights = network.state_dict().keys()

    def spare_weights(node: onnxscript.ir.Node) -> bool | None:
        return (
            False
            if any(value is not None and value.name in weights for value in node.inputs)
            else None
        )

    onnxscript.optimizer.fold_constants(
        program.model, onnx_shape_inference=True, should_fold=spare_weights
    )
    onnxscript.optimizer.remove_unused_nodes(program.model)
    return program.model_proto


def _name_sides(graph: onnx.GraphProto) -> None:
    """The engine fixes the inputs' by these names."""
    prefixes = {"rays": "ray_", "depth": "depth_"}
    for value in (*graph.input, *graph.output):
        sides = [dim for dim in value.type.tensor_type.shape.dim if dim.dim_param]
        for dim, name in zip(sides, ("height", "width"), strict=False):
            dim.dim_param = prefixes.get(value.name, "") + name


def _add_idle_weights(graph: onnx.GraphProto, weights: Mapping[str, torch.Tensor]) -> None:
    """Those that no output depends on. Training that goes on from the file expects them."""
    stored = {tensor.name for tensor in graph.initializer}
    graph.initializer.extend(
        numpy_helper.from_array(values.cpu().numpy(), name)
        for name, values in weights.items()
        if name not in stored and values.is_floating_point()
    )


def store_in_half(graph: onnx.GraphProto, weights: Collection[str]) -> None:
    """Each weight keeps its name in FP16, and a Cast hands it to its users."""
    casts = []
    renamed = {}
    for tensor in graph.initializer:
        if tensor.name in weights and tensor.data_type == onnx.TensorProto.FLOAT:
            name = tensor.name
            values = numpy_helper.to_array(tensor)
            if not (np.abs(values) <= np.finfo(np.float16).max).all():
                raise InputError(f"{name} does not fit in FP16: this run has diverged")
            tensor.CopyFrom(numpy_helper.from_array(values.astype(np.float16), name))
            renamed[name] = f"{name}:cast"
            casts.append(
                helper.make_node("Cast", [name], [renamed[name]], to=onnx.TensorProto.FLOAT)
            )
    nodes = list(graph.node)
    for node in nodes:
        node.input[:] = [renamed.get(name, name) for name in node.input]
    del graph.node[:]
    graph.node.extend(casts + nodes)


def _mark_last_layers(graph: onnx.GraphProto) -> None:
    """Name the nodes that use a `Float32` layer's weights, so that engines keep them in FP32."""
    weights = {tensor.name for tensor in graph.initializer if ".float32." in tensor.name}
    for node in graph.node:
        if weights.intersection(node.input):
            node.name = KEEP_FLOAT32 + node.name
            if weights.issuperset(node.input):  # A transposed weight is still one.
                weights.update(node.output)


def read_accuracy(reports: Iterable[Path]) -> dict[str, Any]:
    """Reports of `darcnn eval --json` by their files' stems, less the curves."""

    def without_curves(table: dict[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in table.items() if key != "curve"}

    return {path.stem: read_json(path, object_hook=without_curves) for path in reports}


def export(
    network: DepthAwareRCNN,
    recipe: Recipe,
    history: History,
    accuracy: Mapping[str, Any] | None = None,
) -> bytes:
    model = _trace(network, recipe.network)
    graph = model.graph
    # The exporter's notes hold stack traces, and so paths on the machine that ran it.
    parts: list[Any] = [model, graph, *graph.node, *graph.initializer, *graph.input, *graph.output]
    for part in parts:
        part.ClearField("metadata_props")
        part.ClearField("doc_string")
    graph.ClearField("value_info")
    if not recipe.network.input_size:
        _name_sides(graph)
    _mark_last_layers(graph)
    _add_idle_weights(graph, network.state_dict())
    store_in_half(graph, network.state_dict())
    metadata = {
        "format": model_file.FORMAT,
        "flat_classes": recipe.flat_classes,
        "classes": recipe.classes,
        "pixel_budget": recipe.network.pixel_budget,
        "input_size": recipe.network.input_size,
        "score_threshold": recipe.score_threshold,
        "training_data": recipe.training_data,
        "licence": recipe.licence,
        "accuracy": accuracy or {},
        "recipe": public_recipe(recipe),
        "crops": counted_crops(history),
        "history": history,
    }
    model_file.set_metadata(model, metadata)
    model.ir_version = IR_VERSION
    onnx.checker.check_model(model)
    return model.SerializeToString()
