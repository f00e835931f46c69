"""How many kernels a frame launches on a GPU, as TensorRT-RTX's builder plans it with no GPU.

Needs the test extra, and what peers.py needs.
"""

import re
from collections import Counter

import tensorrt_rtx as trt
import typer
from peers import PEERS, peer_graph

from darcnn_ros.engine.model_file import ModelFile
from darcnn_ros.engine.precision import to_half
from darcnn_ros.engine.specialise import specialise

SIZE = (1248, 384)
NO_KERNELS = ("wait", "signal")


class Log(trt.ILogger):
    def __init__(self) -> None:
        super().__init__()
        self.lines: list[str] = []

    def log(self, severity: object, message: str) -> None:
        self.lines.append(message)


def kernels(graph: bytes, log: Log) -> Counter[str]:
    """By TensorRT's type of layer, for an Ada GPU."""
    builder = trt.Builder(log)
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = trt.OnnxParser(network, log)
    assert parser.parse(to_half(graph))
    settings = builder.create_builder_config()
    settings.profiling_verbosity = trt.ProfilingVerbosity.DETAILED
    settings.num_compute_capabilities = 1
    settings.set_compute_capability(trt.ComputeCapability.SM89, 0)
    log.lines.clear()
    assert builder.build_serialized_network(network, settings)
    kinds = re.findall(r"LayerType: (\w+)", "\n".join(log.lines))
    return Counter(kind for kind in kinds if kind not in NO_KERNELS)


def main(model: list[str] = ["realtime", "realtime-int8"]) -> None:  # noqa: B006
    graphs = {name: specialise(ModelFile(name), *SIZE) for name in model}
    graphs |= {name: peer_graph(definition, *SIZE) for name, definition in PEERS.items()}
    log = Log()
    for name, graph in graphs.items():
        counts = kernels(graph, log)
        print(f"{name:16}{counts.total():4} kernels: {dict(counts)}")


if __name__ == "__main__":
    typer.run(main)
