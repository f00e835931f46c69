from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from darcnn_ros.cli import options


def run(
    paths: Annotated[
        list[Path],
        Argument(metavar="INPUT...", help="Data as for train's --data, whose frames are labelled."),
    ],
    fit: Annotated[
        list[Path],
        Option(metavar="DIR", help="Frames with measured depth or outlines, given likewise."),
    ],
    out: Annotated[Path, Option(metavar="DIR", help="The same command resumes in it.")],
    recipe: Annotated[
        str, Option(metavar="NAME_OR_FILE", help="The one that describes the named sources.")
    ] = "realtime",
    views: Annotated[int, Option(min=1, help="Crops that the teacher is fitted on.")] = 1400,
    epochs: Annotated[int, Option(min=1)] = 10,
    frames: Annotated[
        int | None, Option(min=1, help="The most that the teacher labels. Default: all.")
    ] = None,
    large: Annotated[
        bool, Option("--large", help="A larger teacher that sees more pixels. It wants a GPU.")
    ] = False,
) -> None:
    """Make model-labelled depth, sky, ground and own vehicle, for frames that have none."""
    from darcnn_ros.errors import InputError
    from darcnn_ros.io.files import claim_folder
    from darcnn_ros.sources import is_bag

    with options.extra("train"):
        from darcnn_training.data.folders import suited_frames
        from darcnn_training.data.source import Source
        from darcnn_training.data.tuning import tuning_frames
        from darcnn_training.labelling.bags import unpack_bags
        from darcnn_training.labelling.teach import teach
        from darcnn_training.labelling.teacher import LARGE, SMALL, Teacher
        from darcnn_training.recipes.load import load_recipe
        from darcnn_training.trainer.job import DERIVED

    inputs, fitted = (list(map(Source.parse, folders)) for folders in (paths, fit))
    if len({source.name for source in inputs}) < len(inputs):
        raise InputError("give each INPUT a name of its own, as NAME=DIR")
    settings = load_recipe(recipe)
    words = [str(source.argument) for source in inputs]
    words += [f"--fit {source.argument}" for source in fitted]
    words += ["--large"] * large
    job = f"darcnn teach {' '.join(words)} --views {views} --epochs {epochs}\n"
    if any(is_bag(source.path) for source in inputs + fitted):  # They are unpacked in there.
        claim_folder(out, job)
    to_label = suited_frames(unpack_bags(paths, out / DERIVED), settings)
    known = suited_frames(unpack_bags(fit, out / DERIVED), settings)
    kept_out = {frame.files.image for frame in tuning_frames(to_label + known, settings.data)}
    known = [frame for frame in known if frame.files.image not in kept_out]
    claim_folder(out, job)
    teacher = Teacher(LARGE if large else SMALL)
    skipped = teach(
        teacher, known, to_label, settings, out, views=views, epochs=epochs, most=frames
    )
    print(f"Model-labelled depth and surfaces in {out}{skipped}")
    if skipped.count:
        raise Exit(1)
