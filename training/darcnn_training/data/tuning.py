"""The tuning set: training frames that are kept out, to choose thresholds and watch a run on."""

import functools
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from darcnn_ros.datasets.kitti.layout import read_drives
from darcnn_ros.scene.labels import DONT_CARE
from darcnn_training.data.frames import TrainingFrame
from darcnn_training.data.source import Source
from darcnn_training.recipes.schema import DataRecipe

MOST_OF_A_SOURCE = 0.1  # Of its frames, or of a class's labels.
MOST_IN_DRIVES = 150  # Frames. Each drive costs individuals, of which KITTI has few.
Drives = Mapping[str, list[TrainingFrame]]


def _counts(frames: Sequence[TrainingFrame]) -> Counter[str]:
    names = (name for frame in frames if frame.labels for name in frame.labels.names.tolist())
    return Counter(name for name in names if name != DONT_CARE)


def _whole_drives(drives: Drives, most_frames: int, labels_wanted: int) -> list[str]:
    """The smallest that mostly show the commonest class, and then some for the rare classes."""
    counts = {drive: _counts(frames) for drive, frames in drives.items()}
    overall = sum(counts.values(), Counter[str]())
    commonest = max(overall, key=overall.__getitem__, default="")
    by_size = sorted(drives, key=lambda drive: (len(drives[drive]), drive))
    chosen: list[str] = []
    for drive in by_size:
        fits = sum(len(drives[name]) for name in [*chosen, drive]) <= most_frames
        if fits and counts[drive][commonest] > 0.6 * counts[drive].total():
            chosen.append(drive)
    for drive in [drive for drive in by_size if drive not in chosen]:
        held = sum((counts[name] for name in chosen), Counter[str]())
        helps = any(held[name] < labels_wanted for name in counts[drive])
        then = held + counts[drive]
        cheap = all(then[name] <= MOST_OF_A_SOURCE * overall[name] for name in counts[drive])
        if helps and cheap and len(drives[drive]) <= most_frames // 10:
            chosen.append(drive)
    return chosen


def _last_frames(frames: Sequence[TrainingFrame], recipe: DataRecipe) -> list[TrainingFrame]:
    """One stretch, since neighbours by name tend to show one place; longer if a class needs it."""
    most = int(MOST_OF_A_SOURCE * len(frames))
    count = min(recipe.tuning_frames, most)
    lacking = Counter(dict.fromkeys(_counts(frames), recipe.tuning_labels))
    lacking -= _counts(frames[len(frames) - count :])
    while lacking and count < min(2 * recipe.tuning_frames, most):
        count += 1
        lacking -= _counts([frames[-count]])
    return list(frames[len(frames) - count :])


def _shows(frame: TrainingFrame, drives: Sequence[str], stems: set[str]) -> bool:
    """Whether a depth frame is named after one of these drives, or after one of their frames."""
    if frame.files.drive:
        return frame.files.drive in drives
    numbers = re.findall(r"drive_?(\d{4})", frame.files.stem)
    named_frame = frame.files.stem.removeprefix("object_")
    return named_frame in stems or any(f"drive_{n}" in drive for n in numbers for drive in drives)


def tuning_frames(frames: Sequence[TrainingFrame], recipe: DataRecipe) -> list[TrainingFrame]:
    drives_in = functools.cache(read_drives)
    drives: dict[str, list[TrainingFrame]] = defaultdict(list)
    others: dict[Source, list[TrainingFrame]] = defaultdict(list)
    for frame in frames:
        root = frame.files.image.absolute().parent.parent
        drive = frame.labels and drives_in(root).get(frame.files.stem)
        (drives[drive] if drive else others[frame.source]).append(frame)
    in_drives = sum(map(len, drives.values()))
    most = min(recipe.tuning_frames, int(MOST_OF_A_SOURCE * in_drives))
    most = min(most, MOST_IN_DRIVES) if recipe.tuning_labels else most
    names = _whole_drives(drives, most, recipe.tuning_labels) if most else []
    chosen = [frame for name in names for frame in drives[name]]
    stems = {frame.files.stem for frame in chosen}
    for members in others.values():
        leaks = [frame for frame in members if not frame.labels and _shows(frame, names, stems)]
        chosen += leaks or (_last_frames(members, recipe) if recipe.tuning_labels else [])
    return chosen
