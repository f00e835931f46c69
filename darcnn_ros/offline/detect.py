"""`darcnn detect`: a source's frames through a `Perceiver`, with reading and writing beside it."""

import logging
import time
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING

from darcnn_ros.errors import InputError, naming
from darcnn_ros.io.files import unfinished_folder
from darcnn_ros.io.progress import Skipped, track
from darcnn_ros.offline.result_files import ResultFiles
from darcnn_ros.perceiver import Perceiver
from darcnn_ros.scene.draw import Style, class_colours
from darcnn_ros.scene.mounting import with_height
from darcnn_ros.scene.observation import Observation
from darcnn_ros.scene.tracking import Tracker
from darcnn_ros.sources import Frame, Source

if TYPE_CHECKING:
    from darcnn_ros.offline.result_bag import ResultBag

log = logging.getLogger("darcnn")
IN_FLIGHT = 3  # Frames: one being read, one perceived and one written.


class _Job:
    def __init__(self, perceiver: Perceiver, source: Source, height: float | None) -> None:
        self.skipped = Skipped()
        self.files: ResultFiles | None = None
        self.bag: ResultBag | None = None
        self._perceiver = perceiver
        self._source = source
        self._height = height
        self._tracker = Tracker()
        self._colours = class_colours(perceiver.model.classes)
        self._pending: deque[tuple[Future[Observation], Future[None], Future[None]]] = deque()
        self._done = 0
        self._objects = 0
        self._began = 0.0

    def _observe(self, frame: Frame) -> Observation:
        mounting = with_height(frame.mounting, self._height)
        with naming(frame.origin or f"{self._source.name}, frame {frame.stem}"):
            return self._perceiver.observe(
                frame.image, frame.camera, depth=frame.depth, mounting=mounting
            )

    def _write_alone(self, frame: Frame, seen: Future[Observation]) -> None:
        if self.files:
            self.files.write_frame(frame, seen.result().completed(compact=True))

    def _write_in_turn(self, frame: Frame, seen: Future[Observation], alone: Future[None]) -> None:
        observation = seen.result()
        scene = observation.scene
        if self._source.rate is not None:
            scene = self._tracker.update(scene, frame.stamp, frame.camera, frame.pose)
        style = Style(self._colours, self._tracker.warming_up)
        alone.result()  # It has made the depth and the scan.
        if self.files:
            self.files.write_sequence(frame, observation.completed(scene, compact=True), style)
        if self.bag:
            self.bag.write(frame, observation, scene, style)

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
            self._objects += len(seen.result().scene.detections)

    def run(self) -> None:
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
                seen = engine.submit(self._observe, frame)
                alone = any_order.submit(self._write_alone, frame, seen)
                in_turn = in_order.submit(self._write_in_turn, frame, seen, alone)
                self._pending.append((seen, alone, in_turn))
                self._finish(IN_FLIGHT - 1 if self._done else 0)  # A bad engine fails once.
            self._finish(0)

    def report(self, *places: Path | None) -> None:
        if self._done:
            per_second = (self._done - 1) / (time.perf_counter() - self._began)
            rate = f" ({per_second:.1f} a second)" if self._done > 1 else ""
            counts = f"{self._objects} objects in {self._done} frames{rate}{self.skipped}"
            log.info("%s; results in %s", counts, " and ".join(str(p) for p in places if p))


def write_results(
    perceiver: Perceiver,
    source: Source,
    out: Path | None,
    *,
    bag: Path | None = None,
    overlay: bool = True,
    height: float | None = None,
) -> int:
    """Returns how many frames had to be skipped. Each cause has been logged."""
    job = _Job(perceiver, source, height)
    with ExitStack() as outputs:
        if out:
            outputs.enter_context(unfinished_folder(out))
            files = ResultFiles(out, source, perceiver, overlay=overlay)
            job.files = outputs.enter_context(closing(files))
        if bag:
            from darcnn_ros.offline.result_bag import ResultBag  # Slow to import.

            results = ResultBag(bag, perceiver.model, overlay=overlay)
            job.bag = outputs.enter_context(closing(results))
        job.run()
        if job.bag:
            job.bag.finished = True
    job.report(out, bag)
    return job.skipped.count
