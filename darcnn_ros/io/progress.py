"""Telling the user how a job over many frames goes."""

import logging
from collections.abc import Iterable
from typing import TypeVar

from rich import progress
from rich.console import Console

from darcnn_ros.errors import InputError

T = TypeVar("T")


def track(items: Iterable[T], description: str, total: int | None = None) -> Iterable[T]:
    console = Console(stderr=True, soft_wrap=True)
    return progress.track(
        items, description, total, console=console, transient=True, disable=not console.is_terminal
    )


class Skipped:
    """Counts bad frames and logs why. A cause that frame after frame shares is logged once."""

    def __init__(self) -> None:
        self.count = 0
        self._latest = ""

    def add(self, error: InputError) -> None:
        self.count += 1
        if str(error) != self._latest:
            self._latest = str(error)
            logging.getLogger("darcnn").error("darcnn: %s", error)

    def __str__(self) -> str:
        return f", {self.count} skipped" if self.count else ""
