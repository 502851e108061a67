"""A simulated twin that follows a robot's applied targets, on that robot's clock. See docs/twin.md."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from mujoco_sim_node._heard import Heard, Message, filled
from mujoco_sim_node.hand import Hand
from mujoco_sim_node.plant import Plant
from servotwin_core.backend import Reading
from servotwin_core.units import Floats

_GAP_S = 1.0
"""Without a state for longer than this, anything may have happened to the robot."""
_SETTLE_S = 1.0
"""For a twin that starts at rest to catch up with a moving robot: several of a servo's time constants."""


class Twin:
    """Has no clock of its own: it is sampled when the robot was, however late its messages are.

    Where it does not know what the robot was sent, its samples are NaN. It then starts again from the
    robot's pose. Arrays follow the robot's joints, and NaN in one changes nothing.
    """

    def __init__(self, plant: Plant) -> None:
        self._plant = plant
        self._hand = Hand(plant)
        joints = len(plant.robot.joints)
        self._heard = Heard(joints)
        self._unknown = np.full(joints, np.nan)
        self._goal = self._unknown
        self._torque = np.ones(joints, dtype=bool)
        self._start: float | None = None
        """The stamp of the plant's time 0. None when it has to be put at the robot's pose."""
        self._time = self._trusted_from = -math.inf
        self.measured = self._unknown
        """Each joint's latest reading at the twin's own time."""

    def target(self, time: float, targets: Floats, after_loss: bool = False) -> None:
        """`after_loss`: some targets between the last one and this never came."""
        self._heard.target(Message(time, targets, after_loss))

    def torque(self, time: float, enabled: Floats) -> None:
        """1 or 0 for each joint."""
        self._heard.switch(Message(time, enabled))

    def state(self, time: float, position: Floats) -> None:
        """The robot was sampled. Its pose is used only to start from."""
        self._heard.state(Message(time, position))

    def readings(self, finish: bool = False) -> Iterator[Reading]:
        """The twin's own samples that are due; with `finish`, all that are left."""
        states = self._heard.states.waiting
        while states and (finish or states[0].time <= self._heard.complete_until):
            time = states[0].time
            if self._astray(time):
                self._start, self._trusted_from = None, time + _SETTLE_S
            self._follow(time)
            if self._start is None:
                if (pose := self._heard.first_pose(finish)) is None:
                    return
                self._restart(time, pose)
            yield self._sample(states.popleft())

    def _astray(self, time: float) -> bool:
        """Whether states are missing before `time`, or the next target came too late or after a loss."""
        period, targets = self._plant.robot.period, self._heard.targets.waiting
        if self._time == -math.inf:
            return False
        if not 0 < time - self._time <= max(_GAP_S, 10 * period):
            return True
        return bool(targets) and (targets[0].after_loss or targets[0].time < self._time - period)

    def _follow(self, time: float) -> None:
        """Take the switches and targets up to `time`."""
        for switch in self._heard.switches.until(time):
            self._command_until(switch.time)
            enabled = filled(switch.values, self._torque.astype(float)) != 0
            if np.any(waking := enabled > self._torque):
                # The driver switches on where the robot is, and someone may have moved it.
                self._start, self._goal = None, np.where(waking, np.nan, self._goal)
            self._torque = enabled
            if self._start is not None:
                self._plant.advance_to(switch.time - self._start)
                self._plant.set_torque(enabled)
        self._command_until(time)

    def _command_until(self, time: float) -> None:
        for sent, targets, after_loss in self._heard.targets.until(time):
            if after_loss:
                self._start, self._trusted_from = None, time + _SETTLE_S
            self._goal = filled(targets, self._goal)
            if self._start is not None:
                self._plant.command(targets, at=max(sent - self._start, self._plant.time))
                self._hand.target_sent(sent)

    def _restart(self, time: float, pose: Floats) -> None:
        plant = self._plant
        self._start, self.measured = time, pose
        plant.reset(filled(pose, filled(self._goal, plant.robot.home)))
        plant.set_torque(self._torque)
        plant.command(self._goal)
        self._hand = Hand(plant)

    def _sample(self, state: Message) -> Reading:
        assert self._start is not None
        self._time = state.time
        self._plant.advance_to(state.time - self._start)
        if len(found := np.flatnonzero(np.isfinite(state.values) > np.isfinite(self.measured))):
            self._plant.place({int(index): float(state.values[index]) for index in found})
        self.measured = filled(state.values, self.measured)
        reading = replace(self._plant.sense(), time=state.time)
        if state.time < self._trusted_from:
            return replace(reading, position=self._unknown, velocity=self._unknown)
        return reading
