"""The GPU back end: TensorRT 10.3 or later, in FP16."""

import functools
import importlib
import logging
from collections.abc import Sequence
from typing import Any

import numpy as np

from darcnn_ros.arrays import Array
from darcnn_ros.engine import cuda
from darcnn_ros.engine.cache import CacheEntry
from darcnn_ros.engine.cpu import CpuEngine
from darcnn_ros.engine.model_file import ModelFile
from darcnn_ros.engine.parity import disagreement, fixed_input
from darcnn_ros.engine.precision import to_half
from darcnn_ros.engine.specialise import specialise
from darcnn_ros.errors import EngineError

log = logging.getLogger("darcnn")
OLDEST = (10, 3)


def load_tensorrt() -> Any:
    trt = importlib.import_module("tensorrt")
    if tuple(map(int, trt.__version__.split(".")[:2])) < OLDEST:
        raise EngineError(f"TensorRT {trt.__version__} is older than 10.3")
    return trt


@functools.cache
def _logger(trt: Any) -> Any:
    """TensorRT keeps the first logger that it is given, for the life of the process."""
    return trt.Logger(trt.Logger.ERROR)


def build_plan(trt: Any, graph: bytes) -> bytes:
    """Compile a specialised graph, in the precision that it states."""
    builder = trt.Builder(_logger(trt))
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = trt.OnnxParser(network, _logger(trt))
    if not parser.parse(graph):
        raise EngineError(f"TensorRT cannot parse the model: {parser.get_error(0).desc()}")
    plan = builder.build_serialized_network(network, builder.create_builder_config())
    if plan is None:
        raise EngineError("TensorRT could not build the engine; its own message is above")
    return bytes(plan)


class LoadedPlan:
    """A plan on the GPU. A frame is one launch: copies and network are a single CUDA graph."""

    def __init__(
        self, trt: Any, plan: bytes, inputs: Sequence[str], outputs: Sequence[str]
    ) -> None:
        self._inputs = inputs
        self._outputs = outputs
        self._gpu = cuda.call("cudaGetDevice")
        self._runtime = trt.Runtime(_logger(trt))
        self._engine = self._runtime.deserialize_cuda_engine(plan)
        self._context = None if self._engine is None else self._engine.create_execution_context()
        if self._context is None:
            raise EngineError("TensorRT cannot load the engine")
        self._stream = cuda.Stream()
        self._buffers = {}
        for name in (*inputs, *outputs):
            dtype = trt.nptype(self._engine.get_tensor_dtype(name))
            self._buffers[name] = self._stream.allocate(
                tuple(self._engine.get_tensor_shape(name)), dtype
            )
            self._context.set_tensor_address(name, self._buffers[name][1])
        self._graph = None

    def _enqueue(self) -> None:
        assert self._context is not None
        for name in self._inputs:
            self._stream.upload(*self._buffers[name])
        if not self._context.execute_async_v3(int(self._stream.handle)):
            raise EngineError("TensorRT could not run the engine")
        for name in self._outputs:
            self._stream.download(*self._buffers[name])

    def run(self, *inputs: Array) -> list[Array]:
        cuda.call("cudaSetDevice", self._gpu)  # Each thread has its own.
        for name, values in zip(self._inputs, inputs, strict=True):
            np.copyto(self._buffers[name][0][0], values)
        if self._graph is None:
            self._enqueue()  # TensorRT sets itself up in its first run, which cannot be captured.
            self._stream.wait()
            self._graph = self._stream.capture(self._enqueue)
        self._stream.launch(self._graph)
        self._stream.wait()
        return [self._buffers[name][0][0].copy() for name in self._outputs]


def tensorrt_engine(model: ModelFile, width: int, height: int, gpu: int) -> LoadedPlan:
    """The cached engine, or a new one that has been seen to agree with the CPU."""
    trt = load_tensorrt()
    entry = CacheEntry("tensorrt", model.digest, width, height, trt.__version__, cuda.use_gpu(gpu))
    with entry.turn():
        return _load(trt, entry, model) or _build(trt, entry, model, width, height)


def _load(trt: Any, entry: CacheEntry, model: ModelFile) -> LoadedPlan | None:
    if (plan := entry.read()) is not None:
        try:
            return LoadedPlan(trt, plan, model.inputs, model.outputs)
        except EngineError as error:
            log.warning("%s: %s; building it again", entry.path, error)
    return None


def _build(trt: Any, entry: CacheEntry, model: ModelFile, width: int, height: int) -> LoadedPlan:
    log.info(
        "Building a TensorRT engine for %dx%d. This happens once, and takes minutes on a Jetson.",
        width,
        height,
    )
    graph = specialise(model, width, height)
    sample = fixed_input(width, height, depth=model.needs_depth)
    expected = CpuEngine(graph).run(*sample)
    for precision, content in (("FP16", to_half(graph)), ("FP32", graph)):
        try:
            plan = build_plan(trt, content)
            engine = LoadedPlan(trt, plan, model.inputs, model.outputs)
            if fault := disagreement(expected, engine.run(*sample), int8=model.is_int8):
                raise EngineError(fault)
        except EngineError as error:
            cause = str(error)  # The error itself would keep the bad engine's memory alive.
            log.warning("The %s engine is not usable: %s", precision, cause)
        else:
            entry.write(plan)
            log.info("The %s engine agrees with the CPU; cached as %s", precision, entry.path)
            return engine
    raise EngineError(f"{model.path}: no usable TensorRT engine ({cause}); try the cpu back end")
