"""Depth-layer proposals: selective search on each layer of a depth map, and on the whole picture.

It needs scikit-learn, and OpenCV with its contrib modules. docs/paper.md has the commands.
"""

from pathlib import Path
from typing import Annotated

import cv2
import numpy as np
import typer
from matplotlib.figure import Figure
from sklearn.mixture import GaussianMixture

from darcnn_ros import InputError, Perceiver
from darcnn_ros.arrays import Array
from darcnn_ros.camera.kitti import Calibration
from darcnn_ros.datasets.kitti.layout import require_layout
from darcnn_ros.evaluation.kitti_ap import LEVELS, RULES, counted_labels
from darcnn_ros.io.files import atomic, require_new
from darcnn_ros.io.images import read_image
from darcnn_ros.io.progress import track
from darcnn_ros.scene.boxes import box_iou

EDGES = np.arange(5, 50.01, 0.3)  # The paper's bins, in metres.
LAYERS = 3
COLOURS = ("lime", "deepskyblue", "red")
BUDGETS = (30, 200, 1000, 10**9)
DRAWN = 30


def cut_layers(depth: Array) -> tuple[list[Array], Array]:
    """A mask for each layer, nearest first, and the histogram. What is out of range is in none."""
    counts, _ = np.histogram(depth, EDGES)
    middles = (EDGES[1:] + EDGES[:-1]) / 2
    samples = np.repeat(middles, counts // 20 + 1)[:, None]
    mixture = GaussianMixture(LAYERS, random_state=0).fit(samples)
    layer_of_bin = np.argsort(np.argsort(mixture.means_[:, 0]))[mixture.predict(middles[:, None])]
    layer = np.array([-1, *layer_of_bin, -1])[np.digitize(depth, EDGES)]
    return [layer == number for number in range(LAYERS)], counts


def selective_search(image: Array) -> Array:
    """(N, 4) boxes, best first."""
    search = cv2.ximgproc.segmentation.createSelectiveSearchSegmentation()
    search.setBaseImage(image)
    search.switchToSelectiveSearchFast()
    corner, size = np.split(np.reshape(search.process(), (-1, 4)), 2, axis=1)
    return np.hstack([corner, corner + size]) - 0.5


def in_turn(lists: list[Array]) -> Array:
    """The first of each list, then the second of each, and so on."""
    ranks = np.concatenate([np.arange(len(boxes)) for boxes in lists])
    return np.concatenate(lists)[np.argsort(ranks, kind="stable")]


def draw(path: Path, image: Array, counts: Array, layers: list[Array], found: list[Array]) -> None:
    figure = Figure(figsize=(15, 6), layout="constrained")
    axes = figure.subplot_mosaic("012;ppH;ppH")
    axes["p"].imshow(image[..., ::-1])
    for number, (layer, boxes, colour) in enumerate(zip(layers, found, COLOURS, strict=True)):
        axes[str(number)].imshow(layer[..., ::-1])
        axes[str(number)].set_title(f"Layer {number + 1} ({colour})")
        for left, top, right, bottom in boxes[: DRAWN // LAYERS]:
            axes["p"].plot(
                [left, right, right, left, left], [top, top, bottom, bottom, top], colour
            )
    axes["p"].set_title(f"The first {DRAWN} proposals")
    for name in "012p":
        axes[name].axis("off")
    axes["H"].stairs(counts, EDGES, fill=True)
    axes["H"].set(xlabel="Metres", ylabel="Pixels")
    with atomic(path) as partial:
        figure.savefig(partial)


def main(
    kitti: Annotated[Path, typer.Argument(help="A KITTI object folder, with labels.")],
    out: Annotated[Path, typer.Option(help="A new folder for the pictures.")],
    split: Annotated[Path | None, typer.Option(help="A file of stems.")] = None,
    frames: Annotated[int, typer.Option(min=1, help="So many of the first.")] = 20,
) -> None:
    require_new(out)
    layout = require_layout(kitti)
    perceiver = Perceiver()
    chosen = [f for f in (layout.choose(split) if split else layout.frames) if f.labels][:frames]
    totals = {"whole": [], "layers": []}
    first_hits = {"whole": [], "layers": []}
    for frame in track(chosen, "Searching"):
        image = read_image(frame.image)
        labels = frame.read_labels()
        camera = Calibration(frame.calibration).camera(*image.shape[1::-1])
        masks, counts = cut_layers(perceiver.perceive(image, camera).depth)
        layers = [image * mask[..., None] for mask in masks]
        found = [selective_search(layer) for layer in layers]
        draw(out / f"{frame.stem}.png", image, counts, layers, found)
        counted = np.any(
            [counted_labels(labels, name, LEVELS["moderate"]) for name in RULES], axis=0
        )
        for way, boxes in (("whole", selective_search(image)), ("layers", in_turn(found))):
            hits = box_iou(labels.boxes[counted], boxes) >= 0.5
            first_hits[way] += np.where(hits.any(axis=1), hits.argmax(axis=1), np.inf).tolist()
            totals[way].append(len(boxes))
    if not first_hits["whole"]:
        raise InputError(f"{kitti}: these frames have no moderate labels")
    print(
        f"Recall at IoU 0.5 of {len(first_hits['whole'])} moderate labels in {len(chosen)} frames"
    )
    print("        Proposals", *(f"{f'in {n}':>8}" for n in BUDGETS[:-1]), "  in all")
    for way, ranks in first_hits.items():
        recalls = (f"{np.mean(np.array(ranks) < n):8.1%}" for n in BUDGETS)
        print(f"{way:8}{np.mean(totals[way]):9.0f}", *recalls)


if __name__ == "__main__":
    try:
        typer.run(main)
    except InputError as error:
        raise SystemExit(f"darcnn: {error}") from error
