from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option


def run(
    path: Annotated[
        Path,
        Argument(
            metavar="INPUT", help="A KITTI object folder, drive or sequence with right images."
        ),
    ],
    out: Annotated[Path, Option(metavar="DIR", help="The same command resumes in it.")],
) -> None:
    """Make dense depth labels from stereo, aligned with LiDAR where there is any."""
    from darcnn_ros.datasets import find_dataset
    from darcnn_ros.datasets.kitti.layout import require_layout
    from darcnn_ros.errors import InputError
    from darcnn_ros.io.files import claim_folder
    from darcnn_ros.io.images import write_depth
    from darcnn_ros.io.progress import Skipped, track
    from darcnn_ros.offline.densify import densify_frame

    frames = (find_dataset(path) or require_layout(path)).frames
    pairs = {out / "depth" / f"{frame.stem}.png": frame for frame in frames if frame.right_image}
    if not pairs:
        raise InputError(f"{path}: no right images (image_3 or image_03), which stereo needs")
    claim_folder(out, f"darcnn densify {path.resolve()}\n")
    skipped = Skipped()
    to_do = [target for target in pairs if not target.exists()]
    for target in track(to_do, "Matching"):
        try:
            write_depth(target, densify_frame(pairs[target]))
        except InputError as error:
            skipped.add(error)
    print(
        f"{len(to_do) - skipped.count} depth maps written to {out}{skipped}; "
        f"{len(pairs) - len(to_do)} were there, {len(frames) - len(pairs)} have no right image"
    )
    if skipped.count:
        raise Exit(1)
