"""Subscriptions that are read when their owner chooses, which spares a control loop the executor's time."""

from typing import Any

from rclpy.callback_groups import CallbackGroup
from rclpy.impl.implementation_singleton import rclpy_implementation


class _NeverExecuted(CallbackGroup):  # type: ignore[misc]
    def can_execute(self, entity: Any) -> bool:
        return False


class Inbox:
    """Give it a profile of depth 1, so that `take` gives the newest message."""

    def __init__(self, node: Any, kind: Any, topic: str, profile: Any) -> None:
        subscription = node.create_subscription(
            kind, topic, lambda _: None, profile, callback_group=_NeverExecuted()
        )
        self.topic: str = subscription.topic_name
        self._kind, self._handle = kind, subscription.handle
        self._waiter = rclpy_implementation.WaitSet(1, 0, 0, 0, 0, 0, node.context.handle)

    def take(self, patience_s: float = 0.0) -> Any:
        """A message that has come, or comes within `patience_s`; otherwise None."""
        if patience_s > 0:
            self._waiter.clear_entities()
            self._waiter.add_subscription(self._handle)
            self._waiter.wait(int(patience_s * 1e9))
        taken = self._handle.take_message(self._kind, False)
        return taken[0] if taken else None
