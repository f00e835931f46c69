from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from darcnn_ros.cli import options


def run(
    results: Annotated[
        Path,
        Argument(
            metavar="RESULTS", help="What `darcnn detect` wrote, or a folder of KITTI result files."
        ),
    ],
    truth: Annotated[
        Path,
        Option(
            metavar="DIR", help="A folder with label_2, depth_2 or both; COCO data; or a data set."
        ),
    ],
    split: options.Split = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON instead of tables.")] = False,
    score: Annotated[
        float | None,
        Option(min=0, max=1, help="The least score, for recall. Default: the shipped model's."),
    ] = None,
    crop: Annotated[
        bool | None, Option(help="Garg's crop for depth. Default: for images of KITTI's shape.")
    ] = None,
    classes: Annotated[
        list[str] | None,
        Option("--class", metavar="NAME", help="Score this class by plain rules. Repeatable."),
    ] = None,
    plot: Annotated[bool, Option(help="Draw precision over recall into RESULTS/plots.")] = True,
) -> None:
    """Score results: AP, recall, distance error, and errors in the depth and its obstacles."""
    import json

    from darcnn_ros.engine.model_file import ModelFile
    from darcnn_ros.evaluation.evaluate import evaluate
    from darcnn_ros.evaluation.report import plot_curves, print_tables

    score = ModelFile().score_threshold if score is None else score
    figures = evaluate(results, truth, split, score, crop, classes or ())
    if as_json:
        print(json.dumps(figures))
    else:
        print_tables(figures)
    if plot and "objects" in figures:
        plot_curves(figures["objects"]["classes"], results / "plots")
