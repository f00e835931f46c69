"""From the model file, which serves any camera, to a static FP32 graph for one input size."""

import tempfile
from collections.abc import Mapping
from pathlib import Path

import onnx
import onnxruntime as ort

from darcnn_ros.camera.view import RAY_STRIDE
from darcnn_ros.engine.model_file import ModelFile
from darcnn_ros.errors import InputError, first_line

ort.disable_telemetry_events()  # For a program that loaded ONNX Runtime before this package.
_UNWANTED = [
    "MatMulAddFusion",  # It would lose the names that `precision` goes by.
    "WeightBiasQuantization",  # TensorRT takes biases in float.
    "QDQPropagationTransformer",
]


def session_options() -> ort.SessionOptions:
    options = ort.SessionOptions()
    options.log_severity_level = 4  # Errors arrive as exceptions.
    return options


def fold(content: bytes, dimensions: Mapping[str, int]) -> bytes:
    """Fix named dimensions and fold constants, BatchNorm among them, into standard operators."""
    options = session_options()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    for name, size in dimensions.items():
        options.add_free_dimension_override_by_name(name, size)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "static.onnx")
        options.optimized_model_filepath = str(path)
        ort.InferenceSession(
            content, options, ["CPUExecutionProvider"], disabled_optimizers=_UNWANTED
        )
        graph = onnx.load(path)
    standard = [opset for opset in graph.opset_import if not opset.domain]
    graph.ClearField("opset_import")
    graph.opset_import.extend(standard)
    return graph.SerializeToString()


def specialise(model: ModelFile, width: int, height: int) -> bytes:
    rays = {"ray_width": width // RAY_STRIDE, "ray_height": height // RAY_STRIDE}
    try:
        return fold(model.content, {"width": width, "height": height, **rays})
    except OSError:
        raise
    except Exception as error:  # ONNX Runtime's errors share no narrower base.
        raise InputError(f"{model.path}: a damaged model: {first_line(error)}") from error
