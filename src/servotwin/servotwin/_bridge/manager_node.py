"""The bridge's side of controller_manager's services. Upstream's spawner would end, and with it the run."""

import math
import time
from collections.abc import Callable, Sequence
from typing import Any

from controller_manager_msgs.msg import ControllerManagerActivity
from controller_manager_msgs.srv import ConfigureController, LoadController, SwitchController
from lifecycle_msgs.msg import State
from rclpy.duration import Duration

from servotwin._bridge import names
from servotwin_core.errors import InputError, ServotwinError
from servotwin_core.ros import qos
from servotwin_core.ros.host import Host

_POLL_S = 0.02
_PATIENCE_S = 60.0
_GRACE_S = 2.0
"""controller_manager also deactivates its controllers at an ordinary end, perhaps just before ours."""


class Stopping(Exception):
    """The run ended during a wait."""


class Manager:
    """Another thread must be spinning the host."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._active: set[str] = set()
        self._load, self._configure, self._switch = (
            host.node.create_client(kind, f"{names.MANAGER}/{verb}_controller")
            for kind, verb in (
                (LoadController, "load"),
                (ConfigureController, "configure"),
                (SwitchController, "switch"),
            )
        )

    def prepare(self, controllers: Sequence[str]) -> None:
        for name in controllers:
            self._call(self._load, f"load {name}; check its type, and that it is installed", name=name)
            self._call(self._configure, f"configure {name}; check its parameters", name=name)

    def activate(self, controllers: Sequence[str]) -> None:
        self._call(
            self._switch,
            f"activate {', '.join(controllers)}; each joint takes one controller, of its position",
            activate_controllers=list(controllers),
            strictness=SwitchController.Request.STRICT,
            timeout=Duration(seconds=_PATIENCE_S / 2).to_msg(),
        )

    def watch(self, controllers: Sequence[str]) -> None:
        """Until the run ends. Raises once nothing commands the joints, as after a controller's error."""
        self._active = set(controllers)
        self._host.node.create_subscription(
            ControllerManagerActivity, names.ACTIVITY, self._on_activity, qos.LATCHED
        )

        def commanding() -> bool:
            return names.FORWARD in self._active if names.FORWARD in controllers else bool(self._active)

        while True:
            self.wait("the end", lambda: not commanding(), math.inf)
            try:
                self.wait("a controller", commanding, _GRACE_S)
            except ServotwinError:
                raise ServotwinError(
                    f"{', '.join(controllers)}: no longer active, so commands would be ignored. "
                    f"{names.MANAGER} deactivates a controller after an error, such as an array that does "
                    "not have one target for each of its joints."
                ) from None

    def wait(self, what: str, happened: Callable[[], object], patience_s: float = _PATIENCE_S) -> None:
        deadline = time.monotonic() + patience_s
        while not happened():
            if self._host.stopping:
                raise Stopping
            if time.monotonic() > deadline:
                raise ServotwinError(f"waited {patience_s:g} s for {what}")
            time.sleep(_POLL_S)

    def _on_activity(self, message: Any) -> None:
        active = {each.name for each in message.controllers if each.state.id == State.PRIMARY_STATE_ACTIVE}
        if (lost := self._active - active) and not self._host.stopping:
            self._host.node.get_logger().warning(f"deactivated: {', '.join(sorted(lost))}")
        self._active = active - {names.BROADCASTER}

    def _call(self, client: Any, purpose: str, **request: Any) -> None:
        self.wait(client.srv_name, client.service_is_ready)
        answer = client.call_async(client.srv_type.Request(**request))
        self.wait(f"an answer from {client.srv_name}", answer.done)
        if not (answer.result().ok or self._host.stopping):
            raise InputError(f"{names.MANAGER} could not {purpose}")
