"""The bridge's side of controller_manager's services. Upstream's spawner would end, and with it the run."""

import time
from collections.abc import Callable, Sequence
from typing import Any

from controller_manager_msgs.srv import ConfigureController, LoadController, SwitchController
from rclpy.duration import Duration

from servotwin.bridge import names
from servotwin_core.errors import InputError, ServotwinError
from servotwin_core.ros.host import Host

_POLL_S = 0.02
_PATIENCE_S = 60.0


class Stopping(Exception):
    """The run ended during a wait."""


class Manager:
    """Another thread must be spinning the host."""

    def __init__(self, host: Host) -> None:
        self._host = host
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

    def wait(self, what: str, happened: Callable[[], object], patience_s: float = _PATIENCE_S) -> None:
        deadline = time.monotonic() + patience_s
        while not happened():
            if self._host.stopping:
                raise Stopping
            if time.monotonic() > deadline:
                raise ServotwinError(f"waited {patience_s:g} s for {what}")
            time.sleep(_POLL_S)

    def _call(self, client: Any, purpose: str, **request: Any) -> None:
        self.wait(client.srv_name, client.service_is_ready)
        answer = client.call_async(client.srv_type.Request(**request))
        self.wait(f"an answer from {client.srv_name}", answer.done)
        if not (answer.result().ok or self._host.stopping):
            raise InputError(f"{names.MANAGER} could not {purpose}")
