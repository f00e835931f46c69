"""Telling the user how a job over many frames goes."""

import logging
import re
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

    def __init__(self, *, quiet: bool = False) -> None:
        self._quiet = quiet
        self.count = 0
        self._latest = ""
        self._noted = ""

    def add(self, error: InputError) -> None:
        self.count += 1
        cause = re.sub(r", (frame|image) \d+:", "", str(error))
        if cause != self._latest and not self._quiet:
            self._latest = cause
            logging.getLogger("darcnn").error("darcnn: %s", error)

    def note(self, warning: str) -> None:
        """Of frames that are used all the same."""
        if warning != self._noted and not self._quiet:
            self._noted = warning
            logging.getLogger("darcnn").warning("%s", warning)

    def __str__(self) -> str:
        return f", {self.count} skipped" if self.count else ""
