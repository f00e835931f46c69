"""The little of CUDA that an engine needs: memory, a stream and a graph."""

import ctypes
import importlib
import weakref
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np

from darcnn_ros.arrays import Array
from darcnn_ros.errors import EngineError


def runtime() -> Any:
    return importlib.import_module("cuda.bindings.runtime")


def call(function: str, *arguments: Any) -> Any:
    """Call CUDA's runtime, and return what it gives besides its status."""
    status, *results = getattr(runtime(), function)(*arguments)
    if int(status):
        raise EngineError(f"{function}: {status.name}")
    return results[0] if results else None


def use_gpu(index: int) -> str:
    """Make it this thread's GPU. Returns its name and driver: an engine is valid for no other."""
    if not 0 <= index < (count := call("cudaGetDeviceCount")):
        raise EngineError(f"there is no GPU {index}; this machine has {count}")
    call("cudaSetDevice", index)
    gpu = call("cudaGetDeviceProperties", index)
    name = gpu.name.rstrip(b"\0").decode()
    return f"{name} (sm {gpu.major}.{gpu.minor}, driver {call('cudaDriverGetVersion')})"


class Stream:
    """A CUDA stream with the buffers and graph that it runs. All are freed with it."""

    def __init__(self) -> None:
        self._owned = ExitStack()
        weakref.finalize(self, self._owned.close)
        self.handle = self._own(
            "cudaStreamDestroy", call("cudaStreamCreateWithFlags", runtime().cudaStreamNonBlocking)
        )

    def _own(self, release: str, resource: Any) -> Any:
        self._owned.callback(getattr(runtime(), release), resource)
        return resource

    def allocate(self, shape: Sequence[int], dtype: Any) -> tuple[Array, int]:
        """A pinned host array, and the address of as much device memory."""
        size = int(np.prod(shape)) * np.dtype(dtype).itemsize
        host = self._own("cudaFreeHost", call("cudaMallocHost", size))
        array = np.frombuffer((ctypes.c_byte * size).from_address(int(host)), dtype).reshape(shape)
        return array, int(self._own("cudaFree", call("cudaMalloc", size)))

    def upload(self, host: Array, device: int) -> None:
        kind = runtime().cudaMemcpyKind.cudaMemcpyHostToDevice
        call("cudaMemcpyAsync", device, host.ctypes.data, host.nbytes, kind, self.handle)

    def download(self, host: Array, device: int) -> None:
        kind = runtime().cudaMemcpyKind.cudaMemcpyDeviceToHost
        call("cudaMemcpyAsync", host.ctypes.data, device, host.nbytes, kind, self.handle)

    def capture(self, enqueue: Callable[[], None]) -> Any:
        """What `enqueue` puts on this stream, as a graph for `launch`."""
        mode = runtime().cudaStreamCaptureMode.cudaStreamCaptureModeThreadLocal
        call("cudaStreamBeginCapture", self.handle, mode)
        try:
            enqueue()
        finally:
            graph = self._own("cudaGraphDestroy", call("cudaStreamEndCapture", self.handle))
        return self._own("cudaGraphExecDestroy", call("cudaGraphInstantiate", graph, 0))

    def launch(self, graph: Any) -> None:
        call("cudaGraphLaunch", graph, self.handle)

    def wait(self) -> None:
        call("cudaStreamSynchronize", self.handle)
