"""The comparison of peers.py on a GPU that has PyTorch but no TensorRT."""

import sys
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import peers
import torch
import typer
from torch import Tensor, nn

from darcnn_ros.arrays import Array
from darcnn_ros.camera.view import View
from darcnn_ros.cli import options
from darcnn_ros.engine.backends import Backend
from darcnn_ros.engine.model_file import ModelFile
from darcnn_ros.offline.bench import sample_frame
from darcnn_ros.perceiver import Perceiver
from darcnn_ros.sources import SourceOptions
from darcnn_training.network import layers
from darcnn_training.weights.load import trained_network

GPU = torch.device("cuda")
_CONSTANTS: dict[tuple[float, ...], Tensor] = {}


def _constant(values: Sequence[float], device: torch.device) -> Tensor:
    """In place of `on_device`, whose copy from the host cannot be captured."""
    key = tuple(values)
    if key not in _CONSTANTS:
        _CONSTANTS[key] = torch.tensor(values, device=device)
    return _CONSTANTS[key]


def _halved(network: nn.Module) -> nn.Module:
    """FP16 where `to_half` has it: in all layers with filters but the heads' last."""
    for name, layer in network.to(GPU, memory_format=torch.channels_last).named_modules():
        if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d | nn.Linear) and "float32" not in name:
            layer.half()
    return network


class Replay:
    """An engine whose copies and network are one CUDA graph, as `LoadedPlan`'s are."""

    def __init__(self, network: nn.Module, *, compiled: bool) -> None:
        self._network = _halved(network)
        self._compiled = compiled
        self._graph: torch.cuda.CUDAGraph | None = None

    @torch.no_grad()
    def _forward(self, network: Callable[..., Any]) -> list[Tensor]:
        inputs = [values.to(GPU, non_blocking=True) for values in self._inputs]
        with torch.autocast(GPU.type, torch.float16, cache_enabled=False):
            outputs = network(*inputs)
        return [x.float() for x in (outputs.values() if isinstance(outputs, dict) else [outputs])]

    def _capture(self, inputs: Sequence[Array]) -> torch.cuda.CUDAGraph:
        self._inputs = [torch.tensor(values)[None].pin_memory() for values in inputs]
        self._outputs = [torch.empty(x.shape).pin_memory() for x in self._forward(self._network)]
        network = torch.compile(self._network, dynamic=False) if self._compiled else self._network
        for _ in range(3):
            self._forward(network)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            for held, values in zip(self._outputs, self._forward(network), strict=True):
                held.copy_(values, non_blocking=True)
        return graph

    def run(self, *inputs: Array) -> list[Array]:
        self._graph = self._graph or self._capture(inputs)
        for held, values in zip(self._inputs, inputs, strict=True):
            np.copyto(held.numpy()[0], values)
        self._graph.replay()
        torch.cuda.synchronize()
        return [held.numpy()[0].copy() for held in self._outputs]


class TorchBackend(Backend):
    """Its name is "compiled" for torch.compile, which fuses small arithmetic as TensorRT does."""

    @cache  # noqa: B019
    def engine(self, model: ModelFile, width: int, height: int, threads: int | None) -> Replay:
        network = trained_network(model.path).network
        for name, module in list(sys.modules.items()):
            if name.startswith(layers.__package__ or "") and hasattr(module, "on_device"):
                module.on_device = _constant
        return Replay(network, compiled=self.name == "compiled")


def main(
    path: Path | None = None,
    fov: options.Fov = None,
    model: str = "realtime",
    compiled: bool = True,
    rounds: int = 500,
) -> None:
    torch.backends.cudnn.benchmark = True
    frame = sample_frame(path, SourceOptions(fov=fov))
    runtime = f"PyTorch {torch.__version__} on {torch.cuda.get_device_name()}, FP16"
    backend = TorchBackend("compiled" if compiled else "eager", runtime)
    ours = Perceiver(model, backend)
    view = View(frame.camera, ours.model.input_limit)
    engines = [Replay(peers.peer_network(name), compiled=compiled) for name in peers.PEERS.values()]
    peers.compare({model: ours}, engines, str(backend), frame, view, rounds)

    fitted = view.fit(frame.image)
    engine = backend.engine(ours.model, *view.pinhole.size, threads=None)
    alone = {model: partial(engine.run, fitted, view.rays)}
    alone |= {name: partial(e.run, fitted) for name, e in zip(peers.PEERS, engines, strict=True)}
    print("\nThe engines alone, with their copies")
    for name, ms in peers.interleave(alone, rounds).items():
        print(f"{name:24} median {np.median(ms):7.2f} ms   99% {np.quantile(ms, 0.99):7.2f} ms")


if __name__ == "__main__":
    typer.run(main)
