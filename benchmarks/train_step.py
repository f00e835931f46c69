"""Where a training step's time goes, on the CPU. It takes `darcnn train`'s data and overrides."""

import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import typer

from darcnn_training.data import stream
from darcnn_training.recipes.load import load_recipe
from darcnn_training.trainer.step import Training
from darcnn_training.trainer.train import train

WARM_UP = 20
STAGES = {
    "data": [(stream.BatchStream, "_crop"), (stream, "make_batch")],
    "forward, with the losses": [(Training, "training_step")],
}


def main(data: list[Path], steps: int = 100, change: list[str] = []) -> None:  # noqa: B006
    seconds = Counter()
    ends = []
    advance = Training.advance

    def timed(stage: str, function: Callable[..., Any]) -> Callable[..., Any]:
        def run(*arguments: Any) -> Any:
            began = time.perf_counter()
            result = function(*arguments)
            seconds[stage] += (time.perf_counter() - began) * (len(ends) >= WARM_UP)
            return result

        return run

    for stage, places in STAGES.items():
        for owner, name in places:
            setattr(owner, name, timed(stage, getattr(owner, name)))
    Training.advance = lambda training: (ends.append(time.perf_counter()), advance(training))
    with tempfile.TemporaryDirectory() as run:
        train(load_recipe("realtime", [f"train.steps={WARM_UP + steps}", *change]), data, Path(run))
    whole = ends[-1] - ends[WARM_UP - 1]
    print(f"{1000 * whole / steps:.0f} ms a step")
    for stage, spent in seconds.items():
        print(f"{stage}: {1000 * spent / steps:.1f} ms, {spent / whole:.1%}")


if __name__ == "__main__":
    typer.run(main)
