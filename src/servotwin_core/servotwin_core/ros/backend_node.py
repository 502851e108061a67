"""The node around either backend: the same topics, clock and safety gate for simulated and real servos."""

import math
import time
from collections.abc import Callable
from typing import Any
from uuid import uuid4

from sensor_msgs.msg import JointState
from std_srvs.srv import Trigger

from servotwin_core import gate, topics
from servotwin_core.backend import Backend, Level, Reading, Status
from servotwin_core.errors import ServotwinError
from servotwin_core.robot import Robot
from servotwin_core.ros import qos
from servotwin_core.ros._backend_topics import BackendTopics
from servotwin_core.ros.host import Host, waiting
from servotwin_core.ros.messages import floats
from servotwin_core.run_info import describe_run
from servotwin_core.settings import BackendSettings
from servotwin_core.units import Floats

_DIAGNOSTICS_S = 0.2
_EMERGENCY = "the emergency stop was called"


class BackendNode:
    """Publishes state each period, and applies a target as soon as it arrives. Its host is a `ManagedNode`.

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
        self._topics = BackendTopics(host, robot, epoch=0.0 if lockstep else time.time() - time.monotonic())
        self._gate: gate.SafetyGate | None = None
        """There is one while the node is active."""
        self._started: float | None = None
        self._timer: Any = None
        self._reported = 0.0
        self._ramp_end = math.inf
        self._relaxed = False
        self._run_id = uuid4().hex
        self._info: dict[str, Any] = {}
        self._faults: list[str] = []
        host.node.managed = self
        recent = qos.RECENT if settings.commander or lockstep else qos.ANYONES_RECENT
        self._commands = host.node.create_subscription(JointState, topics.COMMANDS, self._on_command, recent)
        host.node.create_service(Trigger, topics.EMERGENCY_STOP, self._on_emergency)

    def run(self) -> None:
        """Until the host stops. Raises if the run had a lasting fault."""
        try:
            self._host.require_sole_publisher(topics.APPLIED)
            if self._settings.autostart:
                self._start()
            self._host.spin()
        except ServotwinError as error:
            if self._started is None:
                raise
            self._faults.append(str(error))
        except Exception as error:
            self._faults.append(f"the backend failed: {error!r}")
            raise
        finally:
            self.shutdown()
        if self._started is not None and self._ramp_end == math.inf:
            self._host.node.get_logger().warning(f"no valid command came on {self._commands.topic_name}")
        if self._faults:
            raise ServotwinError("\n".join(self._faults))

    def configure(self) -> None:
        """Get the backend ready, and move nothing."""
        self._backend.configure()

    def activate(self) -> None:
        """Switch torque on, publish `run_info`, and let commands through a fresh safety gate."""
        settings = self._settings
        info = describe_run(
            self._robot,
            self._backend.origin,
            policy=settings.policy,
            motion=settings.motion,
            seed=settings.seed,
        )
        try:
            reading = self._backend.activate()
        except ServotwinError:
            self._backend.deactivate()
            raise
        self._info = info | self._backend.describe() | {"run_id": self._run_id}
        self._topics.run_info(self._info, self._faults)
        self._gate = gate.SafetyGate(self._robot, reading.position)
        self._note_torque(relaxed=False)
        if self._started is None:
            self._started = self._reported = reading.time
            if self._lockstep:
                self._publish(reading)
        if not (self._lockstep or self._timer):
            self._timer = self._host.every(self._robot.period, self._cycle)

    def deactivate(self) -> None:
        """Hold or relax, as `safety.on_stop` says. States are still published."""
        if self._gate:
            self._stop_driving(relax=self._robot.safety.on_stop == "relax")

    def cleanup(self) -> None:
        """Stop publishing, and close the backend."""
        if self._timer:
            self._host.node.destroy_timer(self._timer)
        self._timer = None
        self._backend.close()

    def shutdown(self) -> None:
        """Safe in any state, and more than once."""
        self._host.stop()
        try:
            self.deactivate()
            for row in self._backend.health():
                if row.level == Level.ERROR and not any(row.message in fault for fault in self._faults):
                    self._faults.append(f"{row.name}: {row.message}")
            self._report_faults()
            if self._info:
                self._topics.run_info(self._info, self._faults, ended=True)
        finally:
            self.cleanup()

    def _start(self) -> None:
        self._host.node.transition("configure")
        readers, commander = self._settings.wait_for, self._settings.commander
        everyone = (*readers, commander) if commander else readers
        self._host.wait_for({topics.STATES: everyone, topics.APPLIED: readers}, serving=True)
        if not (self._host.stopping or self._faults or self._gate):
            self._host.node.transition("activate")

    def _stop_driving(self, relax: bool) -> None:
        self._gate = None
        self._backend.deactivate(relax)
        self._note_torque(relaxed=relax or self._relaxed)

    def _on_emergency(self, _: Any, response: Any) -> Any:
        was_active = self._gate is not None
        self._stop_driving(relax=self._robot.safety.on_emergency == "relax")
        if was_active:
            self._host.node.transition("deactivate")
        if _EMERGENCY not in self._faults:
            self._faults.append(_EMERGENCY)
        self._report_faults()
        errors = [row.message for row in self._backend.health() if row.level == Level.ERROR]
        response.success = not errors
        response.message = "\n".join(errors) or ("torque is off" if self._relaxed else "holding the pose")
        return response

    def _on_command(self, message: Any) -> None:
        """Commands that queued up are merged, since each may name other joints, and sent once."""
        if self._gate:
            now, targets = self._backend.now(), None
            for each in (message, *waiting(self._commands)):
                admitted = self._gate.admit(each.name, floats(each.position), now)
                targets = targets if admitted is None else admitted
            self._send(targets)
        if self._lockstep and self._started is not None:
            self._cycle()

    def _send(self, targets: Floats | None) -> None:
        if targets is not None:
            sent = self._backend.write(targets)
            self._topics.applied(sent, targets)
            self._ramp_end = min(self._ramp_end, sent + self._robot.safety.ramp_s)

    def _cycle(self) -> None:
        reading = self._backend.read()
        self._publish(reading)
        if self._gate:
            self._send(self._gate.idle(self._backend.now()))
        if reading.time - self._reported >= _DIAGNOSTICS_S:
            self._reported = reading.time
            self._report()
        if self._settings.duration and reading.time - self._ramp_end >= self._settings.duration:
            self._host.stop()

    def _publish(self, reading: Reading) -> None:
        if self._lockstep:
            self._lockstep(reading.time)
        self._topics.reading(reading)

    def _note_torque(self, relaxed: bool) -> None:
        if relaxed != self._relaxed and self._started is not None:
            self._relaxed = relaxed
            self._topics.torque(self._backend.now(), enabled=not relaxed)

    def _report_faults(self) -> None:
        if self._faults and self._info:
            self._topics.run_info(self._info, self._faults)
            self._report()

    def _report(self) -> None:
        rows = [self._gate_status(), *self._backend.health()]
        rows += [Status("run", Level.ERROR, "; ".join(self._faults))] if self._faults else []
        self._topics.diagnostics(self._backend.now(), rows)

    def _gate_status(self) -> Status:
        if self._gate is None:
            reasons = dict.fromkeys(self._robot.names, gate.INACTIVE)
        else:
            reasons = self._gate.reasons()
        message = next(iter(reasons.values()), "applying what is asked")
        expected = not reasons or message in (gate.WAITING, gate.RAMP)
        return Status(gate.NAME, Level.OK if expected else Level.WARN, message, reasons)
