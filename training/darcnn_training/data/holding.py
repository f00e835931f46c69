"""Keeps decoded frames in memory."""

import contextlib
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil

from darcnn_ros.errors import InputError
from darcnn_ros.io.files import read_text
from darcnn_ros.io.progress import track
from darcnn_training.data.frames import Known, TrainingFrame
from darcnn_training.data.loading import loader


def _known(frame: TrainingFrame) -> Known | None:
    with contextlib.suppress(InputError):  # It is reported when training meets it.
        return frame.known()
    return None


def hold_in_memory(frames: Sequence[TrainingFrame], processes: int = 1, workers: int = 0) -> None:
    """Decode frames once, for loader processes to share, in up to a third of the free memory."""
    limit = Path("/sys/fs/cgroup/memory.max")  # A container's, which the free memory ignores.
    allowed = read_text(limit).strip() if limit.is_file() else ""
    bytes_left = psutil.virtual_memory().available
    bytes_left = min(bytes_left, int(allowed) if allowed.isdigit() else bytes_left)
    bytes_left //= 3 * processes

    # What takes longest to load for its size gets the room first: measured depth, other labels,
    # and only then images. Labels are mostly Python's work, which threads would not share.
    frames = sorted(frames, key=lambda frame: not (frame.files.depth or frame.files.lidar))
    described = track(loader(frames, workers, collate_fn=_known), "Reading labels", len(frames))
    for frame, known in zip(frames, described, strict=True):
        if bytes_left <= 0:
            return
        if known:
            bytes_left -= frame.hold_labels(known)

    def hold_image(frame: TrainingFrame) -> None:
        nonlocal bytes_left
        if bytes_left > 0:
            with contextlib.suppress(InputError):
                taken = frame.hold_image()
                bytes_left -= taken

    with ThreadPoolExecutor(max(1, (os.cpu_count() or 1) // processes)) as pool:
        list(track(pool.map(hold_image, frames), "Decoding", len(frames)))
