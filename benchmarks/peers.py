"""Frame in to results out, beside YOLO26n plus YOLO26n-depth. docs/speed.md gives the method.

Needs the train extra and ultralytics (AGPL), which nothing else here uses.
"""

import os
import tempfile
import time
import warnings
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import onnx
import onnxruntime as ort
import torch
import typer

from darcnn_ros.arrays import Array
from darcnn_ros.camera.view import View
from darcnn_ros.cli import options
from darcnn_ros.engine.backends import Engine, choose_backend
from darcnn_ros.engine.cpu import CpuEngine
from darcnn_ros.engine.model_file import ModelFile
from darcnn_ros.engine.precision import to_half
from darcnn_ros.engine.specialise import fold, specialise
from darcnn_ros.engine.tensorrt import LoadedPlan, build_plan, load_tensorrt
from darcnn_ros.offline.bench import WARM_UP, sample_frame
from darcnn_ros.perceiver import Perceiver
from darcnn_ros.sources import Frame, SourceOptions

PEERS = {"YOLO26n": "yolo26n.yaml", "YOLO26n-depth": "yolo26n-depth.yaml"}
PAIR = "YOLO26n + YOLO26n-depth"


class _FromBytes(torch.nn.Module):
    """Gives a peer our input, so that its preprocessing too runs inside the engine."""

    def __init__(self, network: torch.nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, image: torch.Tensor) -> Any:
        return self.network(image.float().permute(0, 3, 1, 2) * (1 / 255))


def peer_network(definition: str) -> torch.nn.Module:
    """Built from its definition and fused as for export. Random weights time the same."""
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(YOLO_OFFLINE="true", YOLO_CONFIG_DIR=folder, YOLO_VERBOSE="false")
        from ultralytics import YOLO

        network = YOLO(definition).model.eval().requires_grad_(False)
        head = network.model[-1]
        if hasattr(head, "end2end"):  # The detector: its fastest form, which needs no suppression.
            head.end2end = True
            head.export = True
            head.format = "onnx"
        return _FromBytes(network.fuse(verbose=False)).eval()


def peer_graph(definition: str, width: int, height: int) -> bytes:
    network = peer_network(definition)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "peer.onnx")
        example = torch.zeros(1, height, width, 3, dtype=torch.uint8)
        names = {"input_names": ["image"], "output_names": ["out"]}
        warnings.simplefilter("ignore", DeprecationWarning)
        torch.onnx.export(network, (example,), path, opset_version=18, dynamo=False, **names)
        return fold(path.read_bytes(), {})


def peer_engine(graph: bytes, backend: str, threads: int | None) -> Engine:
    if backend == "cpu":
        return CpuEngine(graph, threads)
    trt = load_tensorrt()
    return LoadedPlan(trt, build_plan(trt, to_half(graph)), ["image"], ["out"])


def interleave(contenders: dict[str, Callable[[], object]], rounds: int) -> dict[str, Array]:
    """Milliseconds. Each round runs everyone once, so that all meet the same machine."""
    times = np.zeros((len(contenders), WARM_UP + rounds))
    for turn in range(times.shape[1]):
        for row, run in enumerate(contenders.values()):
            began = time.perf_counter()
            run()
            times[row, turn] = 1000 * (time.perf_counter() - began)
    return dict(zip(contenders, times[:, WARM_UP:], strict=True))


def main(
    path: Path | None = None,
    fov: options.Fov = None,
    model: list[str] = ["realtime", "realtime-int8"],  # noqa: B006
    backend: options.Backend = "auto",
    threads: list[int] = [1],  # noqa: B006
    rounds: int = 100,
) -> None:
    frame = sample_frame(path, SourceOptions(fov=fov))
    files = [ModelFile(name) for name in model]
    view = View(frame.camera, files[0].input_limit)
    size = view.pinhole.size
    peers = [peer_graph(definition, *size) for definition in PEERS.values()]
    graphs = [specialise(files[0], *size), *peers]
    for name, graph in zip((model[0], *PEERS), graphs, strict=True):
        kinds = Counter(node.op_type for node in onnx.load_model_from_string(graph).graph.node)
        print(f"{name:24} {kinds.total()} operators, {kinds['Conv']} of them convolutions")
    chosen = choose_backend(backend)
    for count in threads:
        cv2.setNumThreads(count)
        ours = {name: Perceiver(name, chosen, threads=count) for name in model}
        runtime = (
            f"ONNX Runtime {ort.__version__}, peers in FP32, threads: {count}"
            if chosen.name == "cpu"
            else f"{chosen}, FP16"
        )
        engines = [peer_engine(graph, chosen.name, count) for graph in peers]
        compare(ours, engines, runtime, frame, view, rounds)


def compare(
    ours: dict[str, Perceiver],
    peers: list[Engine],
    runtime: str,
    frame: Frame,
    view: View,
    rounds: int,
) -> None:
    detector, estimator = peers

    def boxes(fitted: Array) -> Array:
        (rows,) = detector.run(fitted)
        assert rows.shape[1] == 6, "expected YOLO26's boxes that need no suppression"
        return view.boxes_to_source(rows[rows[:, 4] > 0.25, :4])

    def pair() -> object:
        fitted = view.fit(frame.image)  # Once for both, as good glue would.
        return boxes(fitted), cv2.resize(estimator.run(fitted)[0][0], frame.camera.size)

    contenders = {
        **{name: partial(one.perceive, frame.image, frame.camera) for name, one in ours.items()},
        "YOLO26n alone": lambda: boxes(view.fit(frame.image)),
        PAIR: pair,
    }
    times = interleave(contenders, rounds)
    print(f"\n{view.pinhole.width}x{view.pinhole.height}, {runtime}, {rounds} rounds")
    for name, ms in times.items():
        median, slowest = np.quantile(ms, [0.5, 0.99])
        ratio = np.median(times[PAIR]) / median
        print(f"{name:24} median {median:7.2f} ms   99% {slowest:7.2f} ms   {ratio:.2f}x the pair")


if __name__ == "__main__":
    typer.run(main)
