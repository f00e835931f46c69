from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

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
            metavar="PATH",
            help="A bag or drive with a LiDAR, a folder with label_2 or depth_2, COCO or YOLO.",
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
    renames: Annotated[
        list[str] | None,
        Option("--map", metavar="THEIRS=OURS", help="Take one class for another. Repeatable."),
    ] = None,
    topic: options.Topic = None,
    lidar: options.Lidar = None,
) -> None:
    """Score results: AP, recall, distance error, and errors in the depth and its obstacles."""
    import json
    import logging

    from darcnn_ros.engine.model_file import ModelFile
    from darcnn_ros.errors import InputError
    from darcnn_ros.evaluation.against_lidar import evaluate_recording
    from darcnn_ros.evaluation.evaluate import evaluate
    from darcnn_ros.evaluation.page import write_page
    from darcnn_ros.evaluation.report import lidar_tables, plot_curves, print_tables
    from darcnn_ros.io.files import UNFINISHED
    from darcnn_ros.io.progress import Skipped
    from darcnn_ros.sources.lidar import find_recordings

    log = logging.getLogger("darcnn")
    score = ModelFile().score_threshold if score is None else score
    class_map = {theirs: ours for theirs, _, ours in (r.rpartition("=") for r in renames or ())}
    if "" in class_map:
        raise InputError("--map looks like vehicle=Car")
    if (results / UNFINISHED).exists():
        log.warning("%s: the run that wrote this has not finished", results)
    skipped = Skipped()
    if find_recordings(truth, lidar=lidar):
        if split:
            raise InputError(f"{truth}: a recording is scored whole, so --split does not apply")
        figures, pictures = evaluate_recording(results, truth, score, topic, lidar, skipped)
        title = f"{results.resolve().name} against the LiDAR of {truth.resolve().name}"
        page = write_page(results, title, lidar_tables(figures["lidar"]), pictures)
        log.info("With the worst frames: %s%s", page, skipped)
    else:
        figures = evaluate(results, truth, split, score, crop, classes or (), class_map)
    if as_json:
        print(json.dumps(figures))
    else:
        print_tables(figures)
    if plot and "objects" in figures:
        plot_curves(figures["objects"]["classes"], results / "plots")
    if skipped.count:
        raise Exit(1)
