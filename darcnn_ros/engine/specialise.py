"""From the model file, which serves any camera, to a static FP32 graph for one input size."""

import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import onnx

from darcnn_ros.camera.view import RAY_STRIDE
from darcnn_ros.engine.model_file import ModelFile
from darcnn_ros.engine.runtime import onnx_runtime
from darcnn_ros.errors import EngineError, InputError, first_line

_UNWANTED = [
    "MatMulAddFusion",  # It would lose the names that `precision` goes by.
    "WeightBiasQuantization",  # TensorRT takes biases in float.
    "QDQPropagationTransformer",
]


def session_options() -> Any:
    options = onnx_runtime().SessionOptions()
    options.log_severity_level = 4  # Errors arrive as exceptions.
    return options


def fold(content: bytes, dimensions: Mapping[str, int]) -> bytes:
    """Fix named dimensions and fold constants, BatchNorm among them, into standard operators."""
    options = session_options()
    options.graph_optimization_level = onnx_runtime().GraphOptimizationLevel.ORT_ENABLE_BASIC
    for name, size in dimensions.items():
        options.add_free_dimension_override_by_name(name, size)

    def optimise(saved_as: str) -> None:
        options.optimized_model_filepath = saved_as
        providers = ["CPUExecutionProvider"]
        onnx_runtime().InferenceSession(content, options, providers, disabled_optimizers=_UNWANTED)

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "static.onnx")
        try:
            optimise(str(path))
            graph = onnx.load(path)
        except Exception as error:  # ONNX Runtime's errors share no narrower base.
            optimise("")  # If the model is at fault, this fails too.
            cause = "the engine cannot be built in this temporary folder: is it full? Set TMPDIR"
            raise EngineError(f"{tempfile.gettempdir()}: {cause}") from error
    standard = [opset for opset in graph.opset_import if not opset.domain]
    graph.ClearField("opset_import")
    graph.opset_import.extend(standard)
    return graph.SerializeToString()


def specialise(model: ModelFile, width: int, height: int) -> bytes:
    rays = {"ray_width": width // RAY_STRIDE, "ray_height": height // RAY_STRIDE}
    try:
        return fold(model.content, {"width": width, "height": height, **rays})
    except (OSError, EngineError):
        raise
    except Exception as error:  # ONNX Runtime's errors share no narrower base.
        raise InputError(f"{model.path}: a damaged model: {first_line(error)}") from error
