"""Choosing a back end, and saying why."""

from dataclasses import dataclass
from typing import Protocol

from darcnn_ros.arrays import Array
from darcnn_ros.engine import cuda
from darcnn_ros.engine.cpu import cpu_engine
from darcnn_ros.engine.model_file import ModelFile
from darcnn_ros.engine.runtime import onnx_runtime
from darcnn_ros.engine.tensorrt import load_tensorrt, tensorrt_engine
from darcnn_ros.errors import EngineError, InputError, first_line

BACKENDS = ("auto", "tensorrt", "cpu")
OLD_DRIVER = ". A driver before 580 needs pip install 'cuda-bindings<13' tensorrt-cu12"


class Engine(Protocol):
    def run(self, *inputs: Array) -> list[Array]:
        """One frame's inputs to its outputs, in the model file's order and with no batch axis."""


@dataclass(frozen=True)
class Backend:
    name: str  # "cpu" or "tensorrt"
    reason: str
    gpu: int = 0

    def __str__(self) -> str:
        return f"{self.name} ({self.reason})"

    def engine(self, model: ModelFile, width: int, height: int, threads: int | None) -> Engine:
        if self.name == "tensorrt":
            return tensorrt_engine(model, width, height, self.gpu)
        return cpu_engine(model, width, height, threads)


def choose_backend(wanted: str, gpu: int = 0) -> Backend:
    if wanted not in BACKENDS:
        raise InputError(f"unknown back end '{wanted}'; choose auto, tensorrt or cpu")
    onnx_runtime()
    if wanted == "cpu":
        return Backend("cpu", "as asked")
    try:
        return Backend(
            "tensorrt", f"TensorRT {load_tensorrt().__version__} on {cuda.use_gpu(gpu)}", gpu
        )
    except (ImportError, OSError, RuntimeError) as error:
        reason = f"TensorRT cannot run here: {first_line(error)}"
        if "InsufficientDriver" in reason:
            reason += OLD_DRIVER
        if wanted == "tensorrt":
            raise EngineError(reason) from error
        return Backend("cpu", reason)
