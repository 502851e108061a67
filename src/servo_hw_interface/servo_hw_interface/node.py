"""The real backend's node."""

import shlex
import sys
import time
from pathlib import Path

from servo_hw_interface.backend import HardwareBackend
from servotwin_core.errors import ServotwinError
from servotwin_core.ros.backend_node import BackendNode
from servotwin_core.ros.host import Host, run_node
from servotwin_core.ros.lifecycle import ManagedNode
from servotwin_core.settings import BackendSettings


class _HardwareSettings(BackendSettings):
    port: str
    """The serial port of the servo bus."""
    port_wait: float = 0.0
    """Seconds to wait for the port to appear."""


def _run(host: Host) -> None:
    settings = host.settings(_HardwareSettings)
    robot = settings.load()
    deadline = time.monotonic() + settings.port_wait
    while not Path(settings.port).exists() and time.monotonic() < deadline:
        if host.stopping:
            return
        time.sleep(0.02)
    backend = HardwareBackend(robot, settings.port)
    try:
        BackendNode(host, settings, robot, backend).run()
    except ServotwinError as error:
        if not backend.holding:
            raise
        command = shlex.join(["servotwin", "stop", "--robot", str(settings.robot), "--port", settings.port])
        raise type(error)(f"{error}\ntorque is still on. Support the robot, then run `{command}`") from None


def main() -> int:
    """Run the node, and return the process's exit status."""
    return run_node("hardware", _run, ManagedNode)


if __name__ == "__main__":
    sys.exit(main())
