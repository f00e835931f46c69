"""AP of a run's network in PyTorch, beside that of its model file, through the same `Perceiver`."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

import torch
import typer

from darcnn_ros import Perceiver
from darcnn_ros.arrays import Array
from darcnn_ros.engine.backends import Backend
from darcnn_ros.evaluation.evaluate import evaluate
from darcnn_ros.offline.detect import write_results
from darcnn_ros.sources import SourceOptions, open_source
from darcnn_training.weights.load import trained_network


@dataclass(frozen=True, kw_only=True)
class InPyTorch(Backend):
    network: torch.nn.Module

    def engine(self, *_: object, **__: object) -> "InPyTorch":
        return self

    @torch.no_grad()
    def run(self, *inputs: Array) -> list[Array]:
        outputs = self.network(*(torch.from_numpy(x)[None] for x in inputs))
        return [out[0].numpy() for out in outputs.values()]


def main(run: Path, model: Path, objects: Path, split: Path) -> None:
    scores = []
    for backend in (
        InPyTorch(
            "pytorch", "FP32", network=trained_network(run)[0].to(memory_format=torch.channels_last)
        ),
        "auto",
    ):
        with tempfile.TemporaryDirectory() as folder:
            write_results(
                Perceiver(model, backend, score=0.05),
                open_source(objects, SourceOptions(split=split)),
                Path(folder),
                overlay=False,
            )
            classes = evaluate(Path(folder), objects, split, 0.05)["objects"]["classes"]
        scores.append(
            {
                f"{name} {measure}": ap["R40"]["moderate"]
                for name in classes
                for measure, ap in classes[name]["ap"].items()
            }
        )
    for key, before in scores[0].items():
        after = scores[1][key]
        print(f"{key:28} PyTorch {before:6.2f}   model file {after:6.2f}   {after - before:+.2f}")


if __name__ == "__main__":
    typer.run(main)
