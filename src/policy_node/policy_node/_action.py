"""From the network's output to targets: clip, scale, low-pass, rate limit."""

import math
from collections.abc import Mapping

import numpy as np

from policy_node._contract import Contract, indices
from policy_node._network import Singles
from policy_node._signals import Signals
from servotwin_core.policy_spec import EVERY_JOINT
from servotwin_core.robot import Robot
from servotwin_core.units import Floats


class Action:
    """Keeps `signals.action` and `signals.targets`. The targets are also the filter's state."""

    def __init__(self, robot: Robot, contract: Contract, signals: Signals) -> None:
        self._spec = spec = robot.policy.action
        self._joints, self._default = contract.joints, contract.default_pose
        self._action, self._targets = signals.action, signals.targets
        self._scale = np.zeros(len(robot.joints))
        self._scale[contract.joints] = contract.action_scale
        self._undriven = np.setdiff1d(np.arange(len(robot.joints)), contract.joints)
        self._lag = 1 - _by_joint(robot, "low_pass", spec.low_pass, 1.0)
        self._stride = _by_joint(robot, "rate_limit", spec.rate_limit, math.inf) * robot.period
        self.reset()

    def reset(self) -> None:
        self._started = False
        self._voltage = self._spec.voltage_scaling.nominal if self._spec.voltage_scaling else math.nan

    def take_over(self, previous: "Action") -> None:
        self._started, self._voltage = previous._started, previous._voltage
        self._action[self._undriven] = 0

    def resume(self, targets: Floats) -> None:
        self._targets[...], self._started = targets, True

    def apply(self, output: Singles, voltage: float) -> Floats:
        spec, previous = self._spec, self._targets
        self._action.put(self._joints, output.clip(*spec.clip) if spec.clip else output)
        targets: Floats = self._action * self._scale
        if scaling := spec.voltage_scaling:
            if 0 < voltage < math.inf:
                self._voltage = min(max(voltage, scaling.range[0]), scaling.range[1])
            targets *= scaling.nominal / self._voltage
        targets += self._default
        if spec.low_pass and self._started:
            targets += self._lag * (previous - targets)
        if spec.rate_limit:
            targets = np.minimum(np.maximum(targets, previous - self._stride), previous + self._stride)
        previous[...] = targets
        self._started = True
        return targets


def _by_joint(robot: Robot, key: str, given: Mapping[str, float], otherwise: float) -> Floats:
    values = np.full(len(robot.joints), given.get(EVERY_JOINT, otherwise))
    named = {name: value for name, value in given.items() if name != EVERY_JOINT}
    values[indices(robot, named, f"{robot.source}: policy.action.{key}")] = list(named.values())
    return values
