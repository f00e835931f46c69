"""The fusion paper's comparison, at a size for two cores. docs/fusion.md has method and results.

Each command works in its folder WORK, and goes on from what is already there.
"""

import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import typer

from darcnn_ros.datasets.kitti.labels import format_labels
from darcnn_ros.io.files import write_file
from darcnn_ros.io.images import write_depth, write_image
from darcnn_ros.synthetic.drive import CAMERA, HEIGHT, STEP
from darcnn_ros.synthetic.render import render
from darcnn_ros.synthetic.street import make_street

STREETS = {"train": range(2000, 2200), "test": range(100, 160)}  # Seeds.
SHOTS = 4  # Of each street.
ARMS = {
    "RGB only": ["fusion-rgb"],
    "Concatenation": ["fusion-concat"],
    "Layer-Only": ["fusion-layer-only"],
    "2DACCAR-1": ["fusion-2daccar-1"],
    "2DACCAR-2": ["fusion-2daccar-2"],
    "2DACCAR-1, literal": ["fusion-2daccar-1", "network.keep_places=false"],
}
app = typer.Typer(add_completion=False)


def darcnn(*arguments: object) -> str:
    command = [sys.executable, "-m", "darcnn_ros", *map(str, arguments)]
    one_thread = os.environ | {"OMP_NUM_THREADS": "1"}
    return subprocess.run(
        command, check=True, env=one_thread, stdout=subprocess.PIPE
    ).stdout.decode()


def write_streets(folder: Path, seeds: range) -> None:
    calibration = f"P2: {' '.join(map(str, (CAMERA.matrix @ np.eye(3, 4)).ravel()))}\n"
    for seed in seeds:
        street = make_street(seed)
        shifts = np.random.default_rng(seed).uniform(-0.7, 0.7, SHOTS)
        for number, shift in enumerate(shifts):
            stem = f"{seed}_{number}"
            if not (labels := folder / "label_2" / f"{stem}.txt").exists():
                place = np.array([shift, -HEIGHT, number * 9 * STEP])
                rendering = render(street, CAMERA, place)
                write_image(folder / "image_2" / f"{stem}.jpg", rendering.image)
                write_depth(folder / "depth_2" / f"{stem}.png", rendering.depth)
                write_file(folder / "calib" / f"{stem}.txt", calibration)
                write_file(labels, format_labels(rendering.labels, np.zeros(3)))


def trained(run: Path, data: Path, recipe: str, *changes: str) -> Path:
    if not (model := run.with_name(f"{run.name}.onnx")).exists():
        darcnn("train", recipe, "--data", data, "--out", run, *changes)
        darcnn("export", run, "--out", model)
    return model


def detected(out: Path, data: Path, *options: object) -> Path:
    if not out.exists():
        with tempfile.TemporaryDirectory(dir=out.parent) as folder:
            partial = Path(folder, "results")
            darcnn("detect", data, "--out", partial, "--no-overlay", "--threads", 1, *options)
            partial.rename(out)
    return out


def scored(results: Path, truth: Path, *options: object) -> dict[str, Any]:
    return json.loads(darcnn("eval", results, "--truth", truth, "--json", "--no-plot", *options))


def row(*cells: object) -> str:
    return "".join(f"| {c:.1f} " if isinstance(c, float) else f"| {c} " for c in cells) + "|"


@app.command()
def rendered(work: Path, alone: int = 500, steps: int = 900, jobs: int = 2) -> None:
    """Train on exact depth; test on exact and on predicted depth."""
    for name, seeds in STREETS.items():
        write_streets(work / name, seeds)
    train = work / "train"
    test = work / "test"
    as_paper = "data.holed_share=0"
    depths = {"exact": test, "predicted": detected(work / "predicted", test)}

    def pretrain(stream: str) -> Path:
        return trained(work / stream, train, f"fusion-{stream}", as_paper, f"train.steps={alone}")

    def arm(name: str) -> str:
        starts = f"train.start_from={rgb}", f"train.depth_stream_from={depth}"
        run = work / name.replace(",", "").replace(" ", "-").lower()
        model = trained(run, train, *ARMS[name], *starts, as_paper, f"train.steps={steps}")
        cells = []
        for kind, folder in depths.items():
            given = [] if name == "RGB only" else ["--depth", folder]
            out = work / f"{run.name}-{kind if given else 'results'}"
            detected(out, test, "--model", model, "--score", 0.05, *given)
            boxes = scored(out, test, "--class", "Car")["boxes"]["mean"]
            car = scored(out, test)["objects"]["classes"]["Car"]
            cells += [
                *(boxes[key] for key in ("ap50", "recall", "iou", "ap")),
                car["distance_error"],
            ]
        return row(name, *cells)

    with ThreadPoolExecutor(jobs) as pool:
        rgb, depth = pool.map(pretrain, ("rgb", "depth"))
        rows = list(pool.map(arm, ARMS))
    print(
        f"The predicted depth's AbsRel: {scored(depths['predicted'], test)['depth']['abs_rel']:.3f}"
    )
    print(
        "mAP, mRecall, mIoU, AP at 0.5 to 0.95 and distance error; on exact, then predicted depth",
        *rows,
        sep="\n",
    )


@app.command()
def real(
    work: Path, train: Path, test: Path, split: Path, recipe: str, steps: int = 1200, jobs: int = 2
) -> None:
    """RECIPE beside RGB only, on KITTI frames with the shipped model's predicted depth."""
    work.mkdir(parents=True, exist_ok=True)
    predicted = detected(work / "predicted", test, "--split", split)

    def arm(name: str) -> None:
        model = trained(work / name, train, name, f"train.steps={steps}", "data.own_depth=false")
        given = [] if name == "fusion-rgb" else ["--depth", predicted]
        options = ("--split", split, "--model", model, "--score", 0.05, *given)
        print(f"{name}: {detected(work / f'{name}-results', test, *options)}")

    with ThreadPoolExecutor(jobs) as pool:
        list(pool.map(arm, (recipe, "fusion-rgb")))


if __name__ == "__main__":
    app()
