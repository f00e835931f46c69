"""An active node's threads: one takes a frame as far as its tracks, and another sends the rest."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

from darcnn_ros.errors import naming
from darcnn_ros.messages.topics import Builders
from darcnn_ros.perceiver import Perceiver, uncalibrated
from darcnn_ros.ros.diagnostics import ERROR, WARN, Health
from darcnn_ros.ros.feed import Arrival, DecodedFrame, Feed
from darcnn_ros.ros.publishers import Outputs
from darcnn_ros.scene.observation import Observation

THREAD = "darcnn-perceive"
_PARTLY = "not all is published"
_BUILDING = (WARN, "An engine is being built. That happens once, and takes minutes on a Jetson")


class Pipeline:
    def __init__(
        self,
        feed: Feed,
        perceiver: Perceiver,
        outputs: Outputs,
        health: Health,
        score: Callable[[], float],
    ) -> None:
        self._feed = feed
        self._perceiver = perceiver
        self._outputs = outputs
        self._health = health
        self._score = score
        self._running = True
        self._sending_first = threading.Lock()
        self._sending_rest = threading.Lock()
        # The fault that the worker's task is if it lasts, and when it began.
        self._busy: tuple[tuple[bytes, str], float] | None = None
        self._worker = threading.Thread(target=self._work, name=THREAD, daemon=True)
        self._worker.start()

    def stop(self) -> None:
        """Nothing is published after this. An engine that is being built is not waited for."""
        with self._sending_first, self._sending_rest:
            self._running = False
        self._feed.stop()
        self._worker.join(self._health.timeout)

    def check(self) -> None:
        """Call this often, from the executor."""
        self._feed.follow()
        busy = self._busy
        if busy and time.monotonic() - busy[1] > self._health.timeout:
            self._health.fault("busy", *busy[0])
        else:
            self._health.clear("busy")

    def _work(self) -> None:
        sent: Future[None] | None = None
        with ThreadPoolExecutor(1) as sender:
            while self._running:
                if not (taken := self._feed.take(timeout=0.1)):
                    continue
                with self._health.watching("frame", "frame skipped", ERROR):
                    seen = self._perceive(taken)
                    if seen and (rest := self._send_first(*seen, taken.time)):
                        if sent:
                            sent.result()
                        sent = sender.submit(self._send_rest, rest, seen[0], taken.time)
                self._busy = None

    def _perceive(self, arrival: Arrival) -> tuple[DecodedFrame, Observation] | None:
        """None for a frame that went stale while its engine was built."""
        began = time.monotonic()
        frame = self._feed.decode(arrival)
        converted = time.monotonic()
        self._busy = (_BUILDING, converted)
        self._perceiver.prepare(frame.camera or uncalibrated(*frame.image.shape[1::-1]))
        if time.monotonic() - converted > self._health.timeout:
            self._health.count("dropped")
            return None
        hung = (ERROR, f"One frame has taken over {self._health.timeout:g} s")
        self._busy = (hung, time.monotonic())
        self._perceiver.score = self._score()
        with naming(self._feed.topic):
            observation = self._perceiver.observe(
                frame.image, frame.camera, depth=frame.depth, mounting=frame.mounting
            )
        self._health.time({"convert": 1000 * (converted - began), **self._perceiver.stage_ms})
        return frame, observation

    def _send_first(
        self, frame: DecodedFrame, observation: Observation, arrived: float
    ) -> Builders:
        rest = {}
        with self._sending_first, self._health.watching("tracks", _PARTLY, ERROR):
            if self._running:
                rest = self._outputs.publish_first(observation, frame)
                self._health.time({"tracks delay": 1000 * (time.monotonic() - arrived)})
        return rest

    def _send_rest(self, rest: Builders, frame: DecodedFrame, arrived: float) -> None:
        with self._sending_rest, self._health.watching("output", _PARTLY, ERROR):
            if self._running:
                began = time.monotonic()
                self._outputs.publish_rest(rest, frame)
                now = time.monotonic()
                self._health.time(
                    {"publish": 1000 * (now - began), "delay": 1000 * (now - arrived)}
                )
                self._health.count("output")
