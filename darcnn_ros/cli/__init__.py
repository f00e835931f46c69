"""The `darcnn` command. Each command imports what it needs when it runs, so `--help` is quick."""

import logging
import os
import sys

import typer

from darcnn_ros.cli import (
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
from darcnn_ros.errors import EngineError, InputError, first_line
from darcnn_ros.io.allocator import reuse_freed_memory

# We report a damaged file ourselves, in one line. OpenCV reads these when it loads.
os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")
os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")

app = typer.Typer(
    help="Road users, their 3D boxes and metric depth from one camera.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for _module in (detect, eval, demo, bag, play, compile, bench, train, export, densify, teach):
    app.command(_module.__name__.rpartition(".")[2])(_module.run)


class _Stderr(logging.Handler):
    """Looks stderr up each time, since a progress bar stands in for it while it shows."""

    def emit(self, record: logging.LogRecord) -> None:
        print(record.getMessage(), file=sys.stderr)


def main(arguments: list[str] | None = None) -> None:
    reuse_freed_memory()
    log = logging.getLogger("darcnn")
    log.handlers = [_Stderr()]
    log.setLevel(logging.INFO)
    try:
        app(arguments, prog_name="darcnn")
    except (InputError, EngineError) as error:
        sys.exit(f"darcnn: {error}")
    except OSError as error:
        sys.exit(f"darcnn: {f'{error.filename}: ' if error.filename else ''}{first_line(error)}")
