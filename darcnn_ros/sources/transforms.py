"""A bag's /tf and /tf_static, looked up as tf2 would, with only the last seconds in memory."""

import bisect
import contextlib
from collections import defaultdict
from typing import Any

import numpy as np

from darcnn_ros.arrays import Array
from darcnn_ros.camera.messages import stamp_ns
from darcnn_ros.errors import InputError
from darcnn_ros.scene.mounting import FIXED_FRAMES
from darcnn_ros.scene.rotations import transform_matrix, transform_numbers
from darcnn_ros.sources.bag_reader import TF_KINDS, Bag, Follower

SECOND = 10**9
KEPT = 10 * SECOND
BEYOND = SECOND // 8  # Past a link's first or last stamp, its nearest transform still holds.
LONGEST_GAP = SECOND  # That is interpolated across.
LONGEST_CHAIN = 100  # Links. More is a loop.


def _at(history: list[tuple[int, tuple[float, ...]]], stamp: int) -> tuple[float, ...] | None:
    after = bisect.bisect_left(history, (stamp,))
    (early, first), (late, last) = history[max(after - 1, 0)], history[min(after, len(history) - 1)]
    if 0 < late - early <= LONGEST_GAP:
        one, other = np.array(first), np.array(last)
        other[3:] *= -1 if one[3:] @ other[3:] < 0 else 1  # The same turn, by the short way.
        return tuple(one + (other - one) * ((stamp - early) / (late - early)))
    gap, nearest = min((abs(stamp - early), first), (abs(stamp - late), last))
    return nearest if gap <= BEYOND else None


class Transforms:
    """Call `reach` as the bag is read."""

    def __init__(self, bag: Bag) -> None:
        topics = list(bag.counts(*TF_KINDS))
        static = [topic for topic in topics if topic.endswith("tf_static")]
        self._parents: dict[str, str] = {}
        self._fixed: dict[str, tuple[float, ...]] = {}
        self._moving: dict[str, list[tuple[int, tuple[float, ...]]]] = defaultdict(list)
        self._coming = Follower(bag, *(topic for topic in topics if topic.endswith("/tf")))
        for message in Follower(bag, *static).until(None):
            for link in message.transforms:
                self._fixed[self._child(link)] = transform_numbers(link.transform)

    def _child(self, link: Any) -> str:
        child = str(link.child_frame_id).lstrip("/")
        self._parents[child] = link.header.frame_id.lstrip("/")
        return child

    def reach(self, recorded: int) -> None:
        """Take in all that was recorded up to a second after this."""
        for message in self._coming.until(recorded + SECOND):
            for link in message.transforms:
                history = self._moving[self._child(link)]
                bisect.insort(history, (stamp_ns(link), transform_numbers(link.transform)))
                if history[-1][0] - history[0][0] > 2 * KEPT:
                    del history[: bisect.bisect_left(history, (history[-1][0] - KEPT,))]

    def _chain(self, frame: str) -> list[str]:
        chain = [frame.lstrip("/")]
        while chain[-1] in self._parents and len(chain) < LONGEST_CHAIN:
            chain.append(self._parents[chain[-1]])
        return chain

    def _along(self, frames: list[str], stamp: int) -> Array:
        matrix = np.eye(4)
        for frame in frames:
            numbers = self._fixed.get(frame) or _at(self._moving[frame], stamp)
            if numbers is None:
                raise InputError(f"no transform of '{frame}' at that time")
            matrix = transform_matrix(numbers) @ matrix
        return matrix

    def lookup(self, target: str, source: str, stamp: int) -> Array:
        """The (4, 4) from the frame `source` to `target`."""
        up, down = self._chain(source), self._chain(target)
        shared = next((frame for frame in up if frame in down), None)
        if shared is None:
            raise InputError(f"no transform from '{source}' to '{target}' in /tf or /tf_static")
        to_shared, from_target = (self._along(c[: c.index(shared)], stamp) for c in (up, down))
        return np.asarray(np.linalg.inv(from_target) @ to_shared)

    def lookup_across(
        self, target: str, target_stamp: int, source: str, source_stamp: int
    ) -> Array:
        """Between two moments. Where there is odometry, the vehicle's motion is taken out."""
        for fixed in FIXED_FRAMES:
            with contextlib.suppress(InputError):
                to_fixed = self.lookup(fixed, source, source_stamp)
                return np.asarray(self.lookup(target, fixed, target_stamp) @ to_fixed)
        return self.lookup(target, source, target_stamp)
