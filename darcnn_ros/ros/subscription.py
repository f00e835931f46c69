"""Subscribing in whatever way a topic's publishers need."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.subscription import Subscription

from darcnn_ros.errors import InputError
from darcnn_ros.messages.store import deserialise

TELLS_NUMBERS = hasattr(Subscription, "CallbackType")  # Of each message; Humble's does not.


class _Terms(NamedTuple):
    kind: str
    reliable: bool = False
    latched: bool = False

    @property
    def qos(self) -> QoSProfile:
        reliability = ReliabilityPolicy.RELIABLE if self.reliable else ReliabilityPolicy.BEST_EFFORT
        durability = DurabilityPolicy.TRANSIENT_LOCAL if self.latched else DurabilityPolicy.VOLATILE
        return QoSProfile(depth=5, reliability=reliability, durability=durability)


class Follower:
    """A subscription that takes its publishers' type and QoS.

    No fixed choice works: a reliable subscriber never hears a best-effort camera, and with Fast
    DDS's defaults a best-effort one loses half of a reliable camera's images. `on_lost` is told how
    many messages were sent and never came.

    Messages are taken as bytes and read in place: rclpy's own objects would copy each image again.
    """

    def __init__(
        self,
        node: Node,
        topic: str,
        kinds: Sequence[type],
        callback: Callable[[Any], None],
        on_lost: Callable[[int], None] = lambda count: None,
    ) -> None:
        self.topic = topic
        self._node = node
        self._callback = callback
        self._on_lost = on_lost
        self._kinds = {f"sensor_msgs/msg/{kind.__name__}": kind for kind in kinds}
        self._terms: _Terms | None = None
        self._subscription: Any = None
        self._publishers = 0
        self._damage = ""  # Of the latest message.
        self._last_number: int | None = None

    def leave(self) -> None:
        if self._subscription is not None:
            self._node.destroy_subscription(self._subscription)
        self._subscription = self._terms = self._last_number = None

    def _on_bytes(self, content: bytes) -> None:
        assert self._terms is not None
        try:
            message = deserialise(content, self._terms.kind)
        except InputError as error:
            self._damage = f"{self.topic}: {error}"
            self._on_lost(1)
        else:
            self._damage = ""
            self._callback(message)

    def _on_numbered(self, content: bytes, about: Mapping[str, Any]) -> None:
        number, before = about.get("publication_sequence_number"), self._last_number
        self._last_number = number if self._publishers == 1 else None
        if number and before and number > before + 1:
            self._on_lost(number - before - 1)
        self._on_bytes(content)

    def _subscribe(self, terms: _Terms) -> None:
        if terms != self._terms:
            self.leave()
            callback = self._on_numbered if TELLS_NUMBERS else self._on_bytes
            kind = self._kinds[terms.kind]
            self._subscription = self._node.create_subscription(
                kind, self.topic, callback, terms.qos, raw=True
            )
            self._terms = terms

    def follow(self) -> None:
        """Call this often. Raises `InputError` while it sees no publisher that it can use."""
        publishers = self._node.get_publishers_info_by_topic(self.topic)
        offers = [offer for offer in publishers if offer.topic_type in self._kinds]
        self._publishers = len(offers)
        if offers:
            profiles = [offer.qos_profile for offer in offers]
            reliable = all(qos.reliability == ReliabilityPolicy.RELIABLE for qos in profiles)
            latched = all(qos.durability == DurabilityPolicy.TRANSIENT_LOCAL for qos in profiles)
            self._subscribe(_Terms(offers[0].topic_type, reliable, latched))
            if self._damage:
                raise InputError(self._damage)
        elif publishers:
            wanted = " or ".join(self._kinds)
            raise InputError(f"{self.topic} is {publishers[0].topic_type}, not {wanted}")
        else:
            # A Discovery Server shows publishers only to those who already subscribe.
            guess = list(self._kinds)[-1 if self.topic.endswith("compressed") else 0]
            self._subscribe(self._terms or _Terms(guess))
            raise InputError(f"{self.topic} has no publisher")
