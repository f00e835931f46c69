"""The CPU back end: ONNX Runtime in FP32, or in INT8 where the file is."""

import os

import cv2

from darcnn_ros.arrays import Array
from darcnn_ros.engine.cache import CacheEntry
from darcnn_ros.engine.int8_cpu import suit_cpu
from darcnn_ros.engine.model_file import ModelFile
from darcnn_ros.engine.runtime import onnx_runtime
from darcnn_ros.engine.specialise import session_options, specialise

_VNNI = (23, 28)  # OpenCV's numbers for AVX512VNNI and AVX_VNNI, which have no names in Python.
MAX_THREADS = 4  # By default. The layers are too small to use more, and a car has other work.


class CpuEngine:
    def __init__(self, graph: bytes, threads: int | None = None) -> None:
        options = session_options()
        options.intra_op_num_threads = threads or min(MAX_THREADS, os.cpu_count() or 1)
        options.enable_mem_pattern = False  # It holds a second copy of the working memory.
        # Idle threads would otherwise spin between frames, on the cores that read and publish them.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        options.add_session_config_entry("session.intra_op.spin_duration_us", "100")
        # Without VNNI, the fast INT8 sums would overflow on x86.
        if not any(map(cv2.checkHardwareSupport, _VNNI)):
            options.add_session_config_entry("session.x64quantprecision", "1")
        self.session = onnx_runtime().InferenceSession(graph, options, ["CPUExecutionProvider"])
        self._names = [tensor.name for tensor in self.session.get_inputs()]

    def run(self, *inputs: Array) -> list[Array]:
        feed = {name: values[None] for name, values in zip(self._names, inputs, strict=True)}
        return [output[0] for output in self.session.run(None, feed)]


def cpu_engine(model: ModelFile, width: int, height: int, threads: int | None = None) -> CpuEngine:
    entry = CacheEntry("cpu", model.digest, width, height, onnx_runtime().__version__)
    with entry.turn():
        if (graph := entry.read()) is None:
            graph = suit_cpu(specialise(model, width, height))
            entry.write(graph)
    return CpuEngine(graph, threads)
