"""A data set's frames: where each one's files lie, and which split it is in."""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path

import numpy as np

from darcnn_ros.arrays import Array
from darcnn_ros.datasets.kitti.labels import read_labels
from darcnn_ros.errors import InputError
from darcnn_ros.io.files import read_lines
from darcnn_ros.io.images import DEPTH_STEPS_PER_METRE, image_size, read_depth
from darcnn_ros.scene.labels import Labels

CHECKED_FRAMES = 30  # Whose pictures are opened, to see that the boxes are theirs.


@dataclass(frozen=True)
class FrameFiles:
    """A frame's files; None for each that is not there."""

    stem: str
    image: Path
    calibration: Path | None = None
    right_image: Path | None = None
    lidar: Path | None = None
    depth: Path | None = None
    labels: Path | None = None
    _: KW_ONLY
    label_reader: Callable[[], Labels] | None = None  # For labels in another format than KITTI's.
    spellings: tuple[str, ...] = ()  # Those labels' names, in their own letter case.
    labelled_size: tuple[int, int] | None = None  # The image's, as the labels state it.
    outlines: Path | None = None  # Cityscapes' polygons.
    depth_steps: int = DEPTH_STEPS_PER_METRE
    drive: str = ""  # The raw drive that it is from, in a set that mixes them.

    def read_labels(self) -> Labels:
        assert self.labels is not None
        return self.label_reader() if self.label_reader else read_labels(self.labels)

    def read_depth(self) -> Array:
        assert self.depth is not None
        return read_depth(self.depth, self.depth_steps)


@dataclass(frozen=True)
class Layout:
    frames: list[FrameFiles]
    is_sequence: bool
    timestamps: Path | None = None
    poses: Path | None = None  # A folder with a file a frame, or a file with a line a frame.
    name: str = ""  # Of the drive or sequence.
    splits: dict[str, list[str]] = field(default_factory=dict)  # A data set's own, by name.

    def stems(self, split: Path) -> list[str]:
        """Those of the split of this name, or else those that this file lists."""
        if self.splits and str(split) not in self.splits and not split.exists():
            raise InputError(f"{split}: neither a file nor a split ({', '.join(self.splits)})")
        return self.splits.get(str(split)) or read_split(split)

    def choose(self, split: Path) -> list[FrameFiles]:
        stems = self.stems(split)
        by_stem = {frame.stem: frame for frame in self.frames}
        if missing := [stem for stem in stems if stem not in by_stem]:
            raise InputError(
                f"{split}: {len(missing)} frames have no image, the first {missing[0]}"
            )
        return [by_stem[stem] for stem in stems]


def read_split(path: Path) -> list[str]:
    """The stems that a split file lists, each once."""
    stems = list(dict.fromkeys(line for _, line in read_lines(path)))
    if not stems:
        raise InputError(f"{path}: lists no frames")
    return stems


def check_boxes(frames: Sequence[FrameFiles]) -> None:
    """Refuse labels that are in other units than their pictures' pixels, judging by a sample."""
    labelled = [frame for frame in frames if frame.labels]
    boxes = [np.zeros((0, 4))]
    outside = 0
    for frame in labelled[:: max(1, len(labelled) // CHECKED_FRAMES)]:
        with contextlib.suppress(InputError):  # Whoever uses the frame will report it.
            size = image_size(frame.image)
            boxes.append(frame.read_labels().boxes)
            centres = boxes[-1].reshape(-1, 2, 2).mean(axis=1)
            outside += ((centres < 0) | (centres > size)).any(axis=1).sum()
    sample = np.concatenate(boxes)
    if len(sample) and np.abs(sample).max() <= 2:
        raise InputError(f"{labelled[0].labels}: its boxes run from 0 to 1; they must be in pixels")
    if 3 * outside > len(sample):
        raise InputError(
            f"{labelled[0].labels}: {outside} of {len(sample)} boxes looked at lie outside their "
            "pictures; were those resized after they were labelled?"
        )
