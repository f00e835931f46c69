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
from darcnn_training.data.frames import TrainingFrame


def hold_in_memory(frames: Sequence[TrainingFrame], processes: int = 1) -> None:
    """Decode frames once, for loader processes to share, in up to a third of the free memory."""
    limit = Path("/sys/fs/cgroup/memory.max")  # A container's, which the free memory ignores.
    allowed = read_text(limit).strip() if limit.is_file() else ""
    bytes_left = psutil.virtual_memory().available
    bytes_left = min(bytes_left, int(allowed) if allowed.isdigit() else bytes_left)
    bytes_left //= 3 * processes

    def hold(frame: TrainingFrame) -> None:
        nonlocal bytes_left
        if bytes_left > 0:
            with contextlib.suppress(InputError):  # It is reported when training meets it.
                frame.held = example = frame.load()
                arrays = (example.image, example.depth, example.surfaces)
                bytes_left -= sum(array.nbytes for array in arrays if array is not None)

    # Measured depth takes longest to load, so it gets the room first.
    frames = sorted(frames, key=lambda frame: not (frame.files.depth or frame.files.lidar))
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(track(pool.map(hold, frames), "Decoding", len(frames)))
