"""Which of controller_manager's cycles are commands. It writes in every one, whether or not anyone asked."""

import math

import numpy as np

from servotwin_core.robot import Robot
from servotwin_core.units import Floats


class Valve:
    """Where it passes nothing the safety gate times out, holds the pose, and later ramps again.

    With `heartbeat`, a repeated target passes once for each time that it was asked for. Without, a
    controller is the commander, and passes for as long as it has readings to go by.
    """

    def __init__(self, robot: Robot, heartbeat: bool) -> None:
        self._names, self._heartbeat = robot.names, heartbeat
        self._timeout = max(robot.safety.command_timeout_s, 2 * robot.period)
        self._written = np.full(len(robot.names), math.nan)
        self._commanded = np.zeros(len(robot.names), bool)
        self._measured = np.full(len(robot.names), -math.inf)
        self._unanswered: Floats | None = None

    def measured(self, position: Floats, now: float) -> None:
        # A policy sees a missing reading for itself. A controller is shown the one before it.
        self._measured[np.isfinite(position) | self._heartbeat] = now

    def asked(self, targets: Floats) -> None:
        """The heartbeat: someone has sent these to the forward controller."""
        self._unanswered = targets.copy()

    def written(self, targets: Floats, now: float) -> tuple[list[str], Floats] | None:
        """The joints and targets to pass on, if any. A joint's target is NaN until its first command."""
        changed = not np.array_equal(targets, self._written, equal_nan=True)
        answers = self._unanswered is not None and np.array_equal(targets, self._unanswered)
        self._written = targets.copy()
        self._commanded |= np.isfinite(targets)
        if answers:
            self._unanswered = None
        blind = now - self._measured.min() > self._timeout
        if blind or not self._commanded.any() or (self._heartbeat and not (changed or answers)):
            return None
        return [self._names[i] for i in np.flatnonzero(self._commanded)], targets[self._commanded]
