"""The node around either backend: the same topics, clock and safety gate for simulated and real servos."""

import json
import time
from collections.abc import Callable
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray
from sensor_msgs.msg import JointState
from std_msgs.msg import String

from servotwin_core import gate, topics
from servotwin_core.backend import Backend, Level, Reading, Status
from servotwin_core.errors import ServotwinError
from servotwin_core.robot import Robot
from servotwin_core.ros import qos
from servotwin_core.ros.host import Host
from servotwin_core.ros.messages import JointPublisher, diagnostics, floats
from servotwin_core.run_info import describe_run
from servotwin_core.settings import BackendSettings
from servotwin_core.units import Floats

_DIAGNOSTICS_S = 0.2


class BackendNode:
    """Publishes state each period, and applies a target as soon as it arrives.

    With `lockstep`, a period ends when a command arrives, and `lockstep` is told each new time.
    """

    def __init__(
        self,
        host: Host,
        settings: BackendSettings,
        robot: Robot,
        backend: Backend,
        lockstep: Callable[[float], None] | None = None,
    ) -> None:
        self._host, self._settings, self._robot, self._backend = host, settings, robot, backend
        self._lockstep = lockstep
        # Stamps look like the date, but do not jump when the date is set.
        self._epoch = 0.0 if lockstep else time.time() - time.monotonic()
        self._gate: gate.SafetyGate | None = None
        self._started = self._reported = 0.0
        self._states = JointPublisher(host.publisher(JointState, topics.STATES), robot.names)
        self._applied = JointPublisher(host.publisher(JointState, topics.APPLIED), robot.names)
        self._diagnostics = host.publisher(DiagnosticArray, topics.DIAGNOSTICS)
        self._run_info = host.publisher(String, topics.RUN_INFO, qos.LATCHED)
        host.node.create_subscription(JointState, topics.COMMANDS, self._on_command, qos.NEWEST)

    def run(self) -> None:
        try:
            self._host.require_sole_publisher(topics.APPLIED)
            self._backend.configure()
            readers, commander = self._settings.wait_for, self._settings.commander
            everyone = (*readers, commander) if commander else readers
            self._host.wait_for({topics.STATES: everyone, topics.APPLIED: readers})
            if not self._host.stopping:
                self._activate()
                self._host.spin()
        finally:
            try:
                self._backend.deactivate()
                faults = [row.message for row in self._backend.health() if row.level == Level.ERROR]
            finally:
                self._backend.close()
        if faults:
            raise ServotwinError("\n".join(faults))

    def _activate(self) -> None:
        settings = self._settings
        info = describe_run(
            self._robot,
            self._backend.origin,
            policy=settings.policy,
            motion=settings.motion,
            seed=settings.seed,
        )
        reading = self._backend.activate()
        self._run_info.publish(String(data=json.dumps(info | self._backend.describe())))
        self._gate = gate.SafetyGate(self._robot, reading.position)
        self._started = self._reported = reading.time
        if self._lockstep:
            self._publish(reading)
        else:
            self._host.every(self._robot.period, self._cycle)

    def _on_command(self, message: Any) -> None:
        if self._gate:
            self._send(self._gate.admit(message.name, floats(message.position), self._backend.now()))
            if self._lockstep:
                self._cycle()

    def _send(self, targets: Floats | None) -> None:
        if targets is not None:
            self._applied.publish(self._epoch + self._backend.write(targets), targets)

    def _cycle(self) -> None:
        assert self._gate
        reading = self._backend.read()
        self._publish(reading)
        self._send(self._gate.idle(self._backend.now()))
        if reading.time - self._reported >= _DIAGNOSTICS_S:
            self._reported = reading.time
            rows = [self._gate_status(self._gate), *self._backend.health()]
            self._diagnostics.publish(diagnostics(self._epoch + reading.time, self._robot.name, rows))
        if self._settings.duration and reading.time - self._started >= self._settings.duration:
            self._host.stop()

    def _publish(self, reading: Reading) -> None:
        if self._lockstep:
            self._lockstep(reading.time)
        self._states.publish(self._epoch + reading.time, reading.position, reading.velocity)

    @staticmethod
    def _gate_status(safety: gate.SafetyGate) -> Status:
        reasons = safety.reasons()
        message = next(iter(reasons.values()), "applying what is asked")
        expected = not reasons or message in (gate.WAITING, gate.RAMP)
        return Status("safety gate", Level.OK if expected else Level.WARN, message, reasons)
