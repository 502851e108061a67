"""ROS 2's managed lifecycle, driven by plain methods that raise."""

from collections.abc import Callable
from typing import Any, Protocol

from rclpy.impl.implementation_singleton import rclpy_implementation
from rclpy.lifecycle import LifecycleNode, TransitionCallbackReturn

from servotwin_core.errors import ServotwinError


class _Managed(Protocol):
    """Does each transition's work, and raises to make it fail."""

    def configure(self) -> None: ...

    def activate(self) -> None: ...

    def deactivate(self) -> None: ...

    def cleanup(self) -> None: ...

    def shutdown(self) -> None: ...


class ManagedNode(LifecycleNode):  # type: ignore[misc]
    """A transition that raises fails, and the node stays in the state that it had."""

    managed: _Managed
    _errors: list[Exception] | None = None
    """Collects the causes while a transition is asked for from inside; otherwise they are logged."""

    def transition(self, name: str) -> None:
        """Make a transition from inside the process, and raise what made it fail."""
        errors: list[Exception] = []
        self._errors = errors
        try:
            getattr(self, f"trigger_{name}")()
        finally:
            self._errors = None
        if errors:
            raise errors[0]

    def _LifecycleNodeMixin__on_change_state(self, request: Any, response: Any) -> Any:
        """In rclpy, a request for a transition that the state does not allow ends the process."""
        try:
            return super()._LifecycleNodeMixin__on_change_state(request, response)
        except rclpy_implementation.RCLError:
            response.success = False
            return response

    def on_configure(self, _: Any) -> Any:
        return self._attempt(self.managed.configure)

    def on_activate(self, _: Any) -> Any:
        return self._attempt(self.managed.activate)

    def on_deactivate(self, _: Any) -> Any:
        return self._attempt(self.managed.deactivate)

    def on_cleanup(self, _: Any) -> Any:
        return self._attempt(self.managed.cleanup)

    def on_shutdown(self, _: Any) -> Any:
        return self._attempt(self.managed.shutdown)

    def _attempt(self, step: Callable[[], None]) -> Any:
        # rclpy would swallow the exception, and with it the cause.
        try:
            step()
        except Exception as error:
            if self._errors is not None:
                self._errors.append(error)
            else:
                self.get_logger().error(str(error) if isinstance(error, ServotwinError) else repr(error))
            return TransitionCallbackReturn.FAILURE
        return TransitionCallbackReturn.SUCCESS
