"""Spreads the making of items over processes."""

import signal
from typing import Any

import cv2
from torch.utils.data import DataLoader


def _start_worker(worker: int) -> None:
    # The other cores have workers of their own. 1 would wait for threads that a fork leaves behind.
    cv2.setNumThreads(0)
    # It must outlive the steps that a run takes until it has saved.
    signal.signal(signal.SIGINT, signal.SIG_IGN)


def loader(items: Any, workers: int, **options: Any) -> DataLoader[Any]:
    """`items` is a data set or a list. With no `workers`, this process does the work."""
    return DataLoader(
        items, batch_size=None, num_workers=workers, worker_init_fn=_start_worker, **options
    )
