"""Subscribing in whatever way a topic's publishers need."""

from collections.abc import Callable, Sequence
from typing import Any

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

from darcnn_ros.errors import InputError


class Follower:
    """A subscription that takes its publishers' type and QoS.

    No fixed choice works: a reliable subscriber never hears a best-effort camera, and with Fast
    DDS's defaults a best-effort one loses half of a reliable camera's images.
    """

    def __init__(
        self, node: Node, topic: str, kinds: Sequence[type], callback: Callable[[Any], None]
    ) -> None:
        self.topic = topic
        self._node = node
        self._callback = callback
        self._kinds = {f"sensor_msgs/msg/{kind.__name__}": kind for kind in kinds}
        self._terms: tuple[str, bool, bool] | None = None
        self._subscription: Any = None

    def leave(self) -> None:
        if self._subscription is not None:
            self._node.destroy_subscription(self._subscription)
        self._subscription = self._terms = None

    def follow(self) -> None:
        """Call this often. Raises `InputError` while there is nothing to subscribe to."""
        publishers = self._node.get_publishers_info_by_topic(self.topic)
        offers = [offer for offer in publishers if offer.topic_type in self._kinds]
        if not offers:
            cause = (
                f"is {publishers[0].topic_type}, not {' or '.join(self._kinds)}"
                if publishers
                else "has no publisher"
            )
            raise InputError(f"{self.topic} {cause}")
        reliable = all(
            offer.qos_profile.reliability == ReliabilityPolicy.RELIABLE for offer in offers
        )
        latched = all(
            offer.qos_profile.durability == DurabilityPolicy.TRANSIENT_LOCAL for offer in offers
        )
        terms = (offers[0].topic_type, reliable, latched)
        if terms != self._terms:
            self.leave()
            qos = QoSProfile(
                depth=5,
                reliability=ReliabilityPolicy.RELIABLE
                if reliable
                else ReliabilityPolicy.BEST_EFFORT,
                durability=DurabilityPolicy.TRANSIENT_LOCAL
                if latched
                else DurabilityPolicy.VOLATILE,
            )
            self._subscription = self._node.create_subscription(
                self._kinds[terms[0]], self.topic, self._callback, qos
            )
            self._terms = terms
