"""Engines on disk, under $XDG_CACHE_HOME/darcnn. Deleting them costs only the time to rebuild."""

import hashlib
import logging
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from darcnn_ros.errors import first_line
from darcnn_ros.io.files import write_file

log = logging.getLogger("darcnn")
REVISION = 2  # Raise it when the same model and options would give another engine.
MOST_ENGINES = 12  # Of each kind. Those that were used longest ago go.
_DIGEST = 32


class CacheEntry:
    """The engine for one `key`: everything that it is valid for."""

    def __init__(self, kind: str, *key: object) -> None:
        home = os.path.expanduser("~")
        # With no home, as under `docker --user`, it is a folder that cannot be made: no cache.
        default = Path(os.devnull if home == "~" else home, ".cache")
        folder = Path(os.environ.get("XDG_CACHE_HOME") or default, "darcnn")
        name = hashlib.sha256(repr((REVISION, *key)).encode()).hexdigest()[:24]
        self.path = folder / f"{name}.{kind}"

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Processes that want this engine take turns, so that the first builds it for them all."""
        with ExitStack() as held:
            with suppress(OSError):  # `write` reports a folder that cannot be written to.
                held.enter_context(FileLock(self.path.with_name(f".{self.path.name}.lock")))
            yield

    def read(self) -> bytes | None:
        """None if it is absent or damaged: a runtime may load damaged weights without complaint."""
        with suppress(OSError), self.path.open("rb") as file:
            digest = file.read(_DIGEST)
            content = file.read()
            if hashlib.sha256(content).digest() == digest:
                with suppress(OSError):
                    self.path.touch()  # So that the ones in use are trimmed last.
                return content
            log.warning("%s is damaged; building it again", self.path)
        return None

    def write(self, content: bytes) -> None:
        try:
            write_file(self.path, hashlib.sha256(content).digest() + content)
            self._trim()
        except OSError as error:
            log.warning(
                "%s: %s; the engine will be built at every start", self.path, first_line(error)
            )

    def _trim(self) -> None:
        with suppress(FileNotFoundError):  # Another process is trimming too.
            engines = self.path.parent.glob(f"[!.]*{self.path.suffix}")
            for old in sorted(engines, key=os.path.getmtime)[:-MOST_ENGINES]:
                old.unlink()
                old.with_name(f".{old.name}.lock").unlink(missing_ok=True)
