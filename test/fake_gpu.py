"""Stands in for the GPU alone: its memory, stream and launch.

Parsing and building are NVIDIA's real ones. A plan then runs as the graph that it was built from,
in ONNX Runtime, on "device" memory that only queued copies reach.
"""

import ctypes
import inspect
import threading
from types import SimpleNamespace

import numpy as np
import onnx
import tensorrt_rtx
from cuda.bindings import runtime as real

from darcnn_ros.engine.cpu import CpuEngine

OK = real.cudaError_t.cudaSuccess


class FakeCuda:
    def __init__(self):
        self.memory, self.queue, self.capturing, self.launches = {}, [], None, 0
        self.gpu_name, self.thread = b"Fake GPU", threading.local()

    def enqueue(self, work):
        (self.queue if self.capturing is None else self.capturing).append(work)

    def __getattr__(self, name):
        """Only what the real runtime has, called as its signatures allow."""
        genuine = getattr(real, name)
        if not inspect.isroutine(genuine):
            return genuine

        def call(*arguments):
            inspect.signature(genuine).bind(*arguments)
            result = getattr(type(self), f"_{name}")(self, *arguments)
            return (OK,) if result is None else (OK, result)

        return call

    def _allocate(self, size, kind):
        block = ctypes.create_string_buffer(b"\xff" * size, size)
        self.memory[ctypes.addressof(block)] = (kind, block)
        return ctypes.addressof(block)

    def _cudaMalloc(self, size):
        return self._allocate(size, "Device")

    def _cudaMallocHost(self, size):
        return self._allocate(size, "Host")

    def _cudaFree(self, address):
        assert self.memory.pop(address)[0] == "Device"

    def _cudaFreeHost(self, address):
        assert self.memory.pop(address)[0] == "Host"

    def _cudaMemcpyAsync(self, target, source, size, kind, stream):
        assert kind.name == f"cudaMemcpy{self.memory[source][0]}To{self.memory[target][0]}"
        assert size == len(self.memory[source][1]) == len(self.memory[target][1])
        self.enqueue(lambda: ctypes.memmove(target, source, size))

    def _cudaStreamSynchronize(self, stream):
        assert self.capturing is None
        while self.queue:
            self.queue.pop(0)()

    def _cudaStreamBeginCapture(self, stream, mode):
        self.capturing = []

    def _cudaStreamEndCapture(self, stream):
        graph, self.capturing = self.capturing, None
        return graph

    def _cudaGraphInstantiate(self, graph, flags):
        return graph

    def _cudaGraphLaunch(self, graph, stream):
        assert stream == self._cudaGetDevice() + 1, "a stream belongs to the GPU it was made on"
        self.launches += 1
        self.queue += graph

    def _cudaGetDeviceProperties(self, device):
        return SimpleNamespace(name=self.gpu_name, major=8, minor=7)

    def _cudaGetDeviceCount(self):
        return 2

    def _cudaSetDevice(self, device):
        self.thread.device = device

    def _cudaGetDevice(self):
        return getattr(self.thread, "device", 0)

    def _cudaStreamCreateWithFlags(self, flags):
        return self._cudaGetDevice() + 1

    def _cudaDriverGetVersion(self):
        return 12060

    def _nothing(self, _):
        pass

    _cudaStreamDestroy = _cudaGraphDestroy = _cudaGraphExecDestroy = _nothing


class FakeEngine:
    """ICudaEngine and its IExecutionContext in one."""

    def __init__(self, graph, cuda, spoil):
        self._session, self._cuda, self._spoil, self._addresses = (
            CpuEngine(graph).session,
            cuda,
            spoil,
            {},
        )
        self._tensors = {
            t.name: t for t in self._session.get_inputs() + self._session.get_outputs()
        }

    def create_execution_context(self):
        return self

    def get_tensor_shape(self, name):
        return self._tensors[name].shape

    def get_tensor_dtype(self, name):
        return {"tensor(uint8)": tensorrt_rtx.uint8, "tensor(float)": tensorrt_rtx.float32}[
            self._tensors[name].type
        ]

    def set_tensor_address(self, name, memory):
        assert self._cuda.memory[memory][0] == "Device"
        self._addresses[name] = memory

    def _array(self, name):
        block = self._cuda.memory[self._addresses[name]][1]
        return np.frombuffer(block, tensorrt_rtx.nptype(self.get_tensor_dtype(name))).reshape(
            self.get_tensor_shape(name)
        )

    def _run(self):
        results = self._session.run(
            None, {t.name: self._array(t.name) for t in self._session.get_inputs()}
        )
        for tensor, values in zip(self._session.get_outputs(), results, strict=True):
            self._array(tensor.name)[...] = values * self._spoil

    def execute_async_v3(self, stream_handle):
        self._cuda.enqueue(self._run)
        return True


class FakeTensorRT:
    __version__ = "10.3.0"

    def __init__(self, cuda):
        self.cuda, self.built, self.graphs = cuda, [], {}
        self.wrong_in = set()  # The precisions in which this "GPU" miscomputes.

    def __getattr__(self, name):
        return getattr(tensorrt_rtx, name)

    def remember(self, plan, graph):
        types = {
            tensor.data_type for tensor in onnx.load_model_from_string(graph).graph.initializer
        }
        self.built.append("FP16" if onnx.TensorProto.FLOAT16 in types else "FP32")
        self.graphs[plan] = (graph, self.built[-1])
        return plan

    def Runtime(self, logger):
        return self

    def deserialize_cuda_engine(self, plan):
        if plan not in self.graphs:
            return None
        graph, precision = self.graphs[plan]
        return FakeEngine(graph, self.cuda, 1.1 if precision in self.wrong_in else 1)
