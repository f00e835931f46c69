from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from darcnn_ros.cli import detect, options


def run(
    path: Annotated[
        Path | None, Argument(metavar="[INPUT]", help="As for detect. Default: a rendered drive.")
    ] = None,
    out: Annotated[
        Path, Option(metavar="DIR", help="Each run gets a numbered folder in here.")
    ] = Path("out"),
    calib: options.Calib = None,
    fov: options.Fov = None,
    topic: options.Topic = None,
) -> None:
    """Run detect on your input, or on a synthetic drive."""
    import itertools

    from darcnn_ros.synthetic.drive import write_drive

    folder = next(f for f in (out / f"demo-{n}" for n in itertools.count(1)) if not f.exists())
    if path is None:
        path = write_drive(folder / "synthetic")
        print(f"No input given, so this is a synthetic drive, rendered into {path}", flush=True)
        print("It shows what comes out, and says nothing of accuracy on real roads.", flush=True)
    detect.run(path, folder / "results", calib, fov, topic=topic)
    print("Look at", *(folder / "results").glob("overlay*"))
