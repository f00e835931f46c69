"""Keeps decoded frames in memory."""

import contextlib
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil

from darcnn_ros.errors import InputError
from darcnn_ros.io.files import read_text
from darcnn_ros.io.progress import track
from darcnn_training.data.frames import TrainingFrame


def hold_in_memory(frames: Sequence[TrainingFrame], processes: int = 1) -> None:
    """Decode frames once, for loader processes to share, in up to a third of the free memory."""
    limit = Path("/sys/fs/cgroup/memory.max")  # A container's, which the free memory ignores.
    allowed = read_text(limit).strip() if limit.is_file() else ""
    bytes_left = psutil.virtual_memory().available
    bytes_left = min(bytes_left, int(allowed) if allowed.isdigit() else bytes_left)
    bytes_left //= 3 * processes

    def hold(part: Callable[[], int]) -> None:
        nonlocal bytes_left
        if bytes_left > 0:
            with contextlib.suppress(InputError):  # It is reported when training meets it.
                taken = part()
                bytes_left -= taken

    # What takes longest to load for its size gets the room first: measured depth, other labels,
    # and only then images.
    frames = sorted(frames, key=lambda frame: not (frame.files.depth or frame.files.lidar))
    parts = [frame.hold_labels for frame in frames] + [frame.hold_image for frame in frames]
    with ThreadPoolExecutor(max(1, (os.cpu_count() or 1) // processes)) as pool:
        list(track(pool.map(hold, parts), "Decoding", len(parts)))
