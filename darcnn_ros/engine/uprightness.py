"""Notices a camera that is upside down or on its side, in which the network finds next to nothing.

Until it has seen a road user clearly, it now and then runs the network on the picture turned. If
that shows several where the picture as it came shows none, the camera is turned.
"""

from collections.abc import Callable, Sequence

import cv2

from darcnn_ros.arrays import Array
from darcnn_ros.errors import BlindCameraError

TURNS = {
    cv2.ROTATE_180: "upside down",
    cv2.ROTATE_90_CLOCKWISE: "on its side",
    cv2.ROTATE_90_COUNTERCLOCKWISE: "on its side",
}
CLEAR = 0.5  # The least score that counts as evidence.
UPRIGHT_SCORE = 0.75
LEAST_EVIDENCE, LEAST_RATIO = 1.4, 2.5  # Turned: the sum of such scores, and over the upright one.
FIRST_PAUSE, LONGEST_PAUSE = 5, 300  # Frames between tries, which each cost three inferences.


def _evidence(scores: Sequence[float]) -> float:
    return sum(score for score in scores if score >= CLEAR)


class Uprightness:
    """What is known of one camera."""

    def __init__(self) -> None:
        self._upright = False
        self._turned = ""
        self._pause = FIRST_PAUSE
        self._until_try = 0

    def check(
        self, image: Array, scores: Sequence[float], scores_of: Callable[[Array], Sequence[float]]
    ) -> None:
        """`scores` are those of `image`'s objects, and `scores_of` finds another picture's."""
        if self._upright:
            return
        own = _evidence(scores)
        if not self._turned and max(scores, default=0) >= UPRIGHT_SCORE:
            self._upright = True
            return
        self._until_try -= 1
        if self._until_try < 0 or (self._turned and own):
            self._until_try = self._pause
            self._pause = min(2 * self._pause, LONGEST_PAUSE)
            best, how = max((_evidence(scores_of(cv2.rotate(image, t))), TURNS[t]) for t in TURNS)
            if best >= max(LEAST_EVIDENCE, LEAST_RATIO * own):
                self._turned = how
            elif own > best:
                self._turned = ""
        if self._turned:
            raise BlindCameraError(f"the camera is {self._turned}; turn its pictures upright")
