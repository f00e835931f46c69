"""`darcnn detect`: a source's frames through a `Perceiver`, with reading and writing beside it."""

import logging
import time
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from darcnn_ros.errors import InputError, naming
from darcnn_ros.io.files import unfinished_folder
from darcnn_ros.io.progress import Skipped, track
from darcnn_ros.offline.result_files import ResultFiles
from darcnn_ros.perceiver import Perceiver
from darcnn_ros.scene.types import Scene
from darcnn_ros.sources import Frame, Source

log = logging.getLogger("darcnn")
IN_FLIGHT = 3  # Frames: one being read, one perceived and one written.


class _Job:
    def __init__(self, perceiver: Perceiver, source: Source) -> None:
        self.skipped = Skipped()
        self._perceiver = perceiver
        self._source = source
        self._pending: deque[tuple[Future[Scene], Future[None], Future[None]]] = deque()
        self._done = 0
        self._objects = 0
        self._began = 0.0

    def _perceive(self, frame: Frame) -> Scene:
        with naming(frame.origin or f"{self._source.name}, frame {frame.stem}"):
            return self._perceiver.perceive(frame.image, frame.camera, depth=frame.depth)

    def _finish(self, leaving: int) -> None:
        while len(self._pending) > leaving:
            seen, *written = self._pending.popleft()
            if isinstance(fault := seen.exception(), InputError):  # Of this frame alone.
                self.skipped.add(fault)
                continue
            for writing in written:
                writing.result()
            self._began = self._began or time.perf_counter()  # The first frame loads the engine.
            self._done += 1
            self._objects += len(seen.result().detections)

    def run(self, files: ResultFiles) -> None:
        with (
            ThreadPoolExecutor(1) as engine,
            ThreadPoolExecutor(2) as any_order,
            ThreadPoolExecutor(1) as in_order,
        ):
            for frame in track(self._source.frames, "Detecting", self._source.count):
                if isinstance(frame, InputError):
                    self.skipped.add(frame)
                    continue
                if frame.camera is None:
                    advice = "so 2D boxes only: metres need --calib or --fov"
                    self.skipped.note(f"{frame.uncalibrated}, {advice}")
                seen = engine.submit(self._perceive, frame)
                alone = any_order.submit(files.write_frame, frame, seen)
                in_turn = in_order.submit(files.write_sequence, frame, seen)
                self._pending.append((seen, alone, in_turn))
                self._finish(IN_FLIGHT - 1 if self._done else 0)  # A bad engine fails once.
            self._finish(0)

    def report(self, out: Path) -> None:
        if self._done:
            per_second = (self._done - 1) / (time.perf_counter() - self._began)
            rate = f" ({per_second:.1f} a second)" if self._done > 1 else ""
            counts = f"{self._objects} objects in {self._done} frames{rate}{self.skipped}"
            log.info("%s; results in %s", counts, out)


def write_results(perceiver: Perceiver, source: Source, out: Path, *, overlay: bool = True) -> int:
    """Returns how many frames had to be skipped. Each cause has been logged."""
    job = _Job(perceiver, source)
    files = ResultFiles(out, source, perceiver, overlay=overlay)
    with unfinished_folder(out), closing(files):
        job.run(files)
    job.report(out)
    return job.skipped.count
