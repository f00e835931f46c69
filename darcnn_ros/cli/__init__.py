"""The `darcnn` command. Each command imports what it needs when it runs, so `--help` is quick."""

import logging
import os
import signal
import sys

import typer

from darcnn_ros.cli import (
    adapt,
    bag,
    bench,
    compile,
    demo,
    densify,
    detect,
    eval,
    export,
    play,
    teach,
    train,
)
from darcnn_ros.errors import describe, first_line
from darcnn_ros.io.allocator import reuse_freed_memory

# We report a damaged file ourselves, in one line. OpenCV reads these when it loads.
os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")
os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")

INTERRUPTED = 130  # The status with which Typer ends on Ctrl-C.
app = typer.Typer(
    help="Road users, their 3D boxes and metric depth from one camera.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for _module in (
    detect, eval, adapt, demo, bag, play, compile, bench, train, export, densify, teach
):  # fmt: skip
    app.command(_module.__name__.rpartition(".")[2])(_module.run)


class _Stderr(logging.Handler):
    """Looks stderr up each time, since a progress bar stands in for it while it shows."""

    def emit(self, record: logging.LogRecord) -> None:
        print(record.getMessage(), file=sys.stderr)


def _interrupt(*_: object) -> None:
    raise KeyboardInterrupt


def _with_home(argument: str) -> str:
    """A shell leaves `~` alone in quotes, and after `--option=`."""
    option, equals, value = argument.partition("=") if argument[:2] == "--" else ("", "", argument)
    return option + equals + (os.path.expanduser(value) if value.startswith("~/") else value)


def main(arguments: list[str] | None = None) -> None:
    reuse_freed_memory()
    log = logging.getLogger("darcnn")
    log.handlers = [_Stderr()]
    log.setLevel(logging.INFO)
    signal.signal(signal.SIGTERM, _interrupt)  # So that files are closed or cleared away.
    try:
        app(list(map(_with_home, sys.argv[1:] if arguments is None else arguments)), "darcnn")
    except SystemExit as ending:
        if ending.code == INTERRUPTED:
            log.error("darcnn: stopped before the end")
        raise
    except OSError as error:
        sys.exit(f"darcnn: {f'{error.filename}: ' if error.filename else ''}{first_line(error)}")
    except Exception as error:
        if os.environ.get("DARCNN_TRACEBACK"):
            raise
        sys.exit(f"darcnn: {describe(error)}")
