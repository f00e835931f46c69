"""The detector: a lifecycle node whose executor only receives, and reports."""

import gc
import logging
import os
import sys
import threading
from contextlib import ExitStack
from typing import Any

from lifecycle_msgs.srv import ChangeState
from rclpy.clock import Clock, ClockType
from rclpy.exceptions import ParameterException
from rclpy.executors import SingleThreadedExecutor
from rclpy.lifecycle import LifecycleNode, LifecycleState, TransitionCallbackReturn

from darcnn_ros.errors import InputError, describe
from darcnn_ros.io.allocator import reuse_freed_memory
from darcnn_ros.perceiver import Perceiver
from darcnn_ros.ros import parameters
from darcnn_ros.ros.diagnostics import ERROR, WARN, Health, log_to
from darcnn_ros.ros.feed import Feed
from darcnn_ros.ros.pipeline import THREAD, Pipeline
from darcnn_ros.ros.process import ros_running
from darcnn_ros.ros.publishers import Outputs
from darcnn_ros.ros.transforms import Lookup, tf_lookup

SUCCESS, FAILURE = TransitionCallbackReturn.SUCCESS, TransitionCallbackReturn.FAILURE


class Detector(LifecycleNode):
    def __init__(self, lookup: Lookup | None = None, **options: Any) -> None:
        super().__init__("darcnn", **options)
        log_to(self, logging.getLogger("darcnn"))
        self._parts: tuple[Feed, Perceiver, Outputs] | None = None  # While configured.
        self._pipeline: Pipeline | None = None  # While active.
        self._failure = ""  # Why the last attempt to configure failed.
        parameters.declare(self, configured=lambda: self._parts is not None)
        self._health = Health(self)
        self._lookup = lookup or tf_lookup(self)
        self._refuse_impossible_transitions()
        steady = Clock(clock_type=ClockType.STEADY_TIME)  # Simulated time may never start.
        self.create_timer(0.1, self._check, clock=steady)
        self.create_timer(1.0, self._report, clock=steady)
        if self.get_parameter("autostart").value:
            if self.trigger_configure() != SUCCESS:
                raise InputError(self._failure)
            self.trigger_activate()

    def _refuse_impossible_transitions(self) -> None:
        """rclpy lets a request for one by its id, such as a second `activate`, end the process.

        It has no public way to its service or its state, hence the private names here.
        """
        service = self._service_change_state
        change = service.callback

        def guarded(request: ChangeState.Request, reply: ChangeState.Response) -> Any:
            possible = [transition[0] for transition in self._state_machine.available_transitions]
            allowed = request.transition.label or request.transition.id in possible
            return change(request, reply) if allowed else reply

        service.callback = guarded

    def on_configure(self, state: LifecycleState) -> TransitionCallbackReturn:
        given = parameters.current(self)
        try:
            options = {name: given[name] for name in ("model", "backend", "mask", "threads", "gpu")}
            perceiver = Perceiver(**options)
            slop = given["depth_slop"] if perceiver.model.needs_depth else None
            feed = Feed(
                self, self._health, self._lookup, given["calibration"], given["image_kind"], slop
            )
        except Exception as error:  # rclpy would swallow it without a word.
            self._failure = describe(error)
            return FAILURE
        self._parts = (feed, perceiver, Outputs(self, self._health, self._lookup, perceiver.model))
        self._failure = ""
        return SUCCESS

    def on_activate(self, state: LifecycleState) -> TransitionCallbackReturn:
        assert self._parts is not None
        feed, perceiver, _ = self._parts

        def score() -> float:
            wanted = self.get_parameter("score").value
            return wanted if wanted >= 0 else perceiver.model.score_threshold

        self._health.reset()
        if perceiver.backend.name == "cpu" and self.get_parameter("backend").value != "cpu":
            cause = f"{perceiver.backend.reason}. Set backend to cpu if that is meant"
            self._health.fault("back end", WARN, f"Fell back to the CPU: {cause}")
        if lines := parameters.misspelt(self):
            self._health.fault("parameters", WARN, " ".join(lines))
        self._pipeline = Pipeline(*self._parts, self._health, score)
        self.get_logger().info(f"Waiting for images on {feed.topic}")
        return SUCCESS

    def on_deactivate(self, state: LifecycleState | None = None) -> TransitionCallbackReturn:
        if self._pipeline:
            self._pipeline.stop()
        self._pipeline = None
        return SUCCESS

    def on_cleanup(self, state: LifecycleState | None = None) -> TransitionCallbackReturn:
        self.on_deactivate()
        if self._parts:
            self._parts[2].close()
        self._parts = None
        return SUCCESS

    on_shutdown = on_error = on_cleanup

    def destroy_node(self) -> None:
        self.on_cleanup()
        super().destroy_node()

    def _check(self) -> None:
        if self._pipeline:
            self._pipeline.check()
        if self._health.urgent and self._pipeline:
            self._report()

    def _report(self) -> None:
        state = self._state_machine.current_state[1]
        facts = {"state": state, "image topic": self.resolve_topic_name("image")}
        if self._pipeline is None:
            self._health.reset()
            if self._failure:
                self._health.fault("state", ERROR, f"Cannot configure: {self._failure}")
            else:
                self._health.fault("state", WARN, f"Not detecting: the node is {state}")
        if self._parts:
            _, perceiver, outputs = self._parts
            facts |= {"back end": str(perceiver.backend), "velocities": outputs.velocities}
        self._health.publish(facts)


def main() -> None:
    reuse_freed_memory()
    with ExitStack() as running:
        try:
            stop = running.enter_context(ros_running())
            node = Detector()
        except (InputError, ParameterException) as error:
            sys.exit(f"darcnn: {error}")
        gc.freeze()  # Otherwise each full collection walks every module, and a frame waits.
        # A busy executor would hold up the other threads 5 ms a time.
        sys.setswitchinterval(0.0002)
        executor = SingleThreadedExecutor()
        executor.add_node(node)
        while not stop.is_set():
            executor.spin_once(timeout_sec=0.1)
        node.destroy_node()
    if any(thread.name == THREAD for thread in threading.enumerate()):
        os._exit(0)  # It is inside the runtime, which would crash as Python is torn down round it.
