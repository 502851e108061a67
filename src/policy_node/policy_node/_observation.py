"""The network's input: the last good value of every signal, and the terms that are made of them."""

import math
from collections.abc import Callable
from itertools import accumulate

import numpy as np

from policy_node._contract import Contract
from servotwin_core.backend import Reading
from servotwin_core.policy_spec import TermName, TermSpec
from servotwin_core.units import Floats

_Term = Callable[[], Floats | tuple[float, ...]]


class Signals:
    """What terms read. The arrays are updated in place, and are always finite."""

    def __init__(self, contract: Contract) -> None:
        count = len(contract.default_pose)
        self._good = np.concatenate([contract.default_pose, np.zeros(count + 3)])
        self._fresh = np.empty_like(self._good)
        self.position, self.velocity, self.twist = np.split(self._good, [count, 2 * count])
        self.action = np.zeros(len(contract.joints))
        """The network's last output, unscaled."""
        self.time = 0.0

    def update(self, t: float, reading: Reading, twist: Floats) -> None:
        np.concatenate((reading.position, reading.velocity, twist), out=self._fresh)
        np.copyto(self._good, self._fresh, where=np.isfinite(self._fresh))
        self.time = t


class Observation:
    """The terms, end to end in `vector`."""

    def __init__(self, contract: Contract, signals: Signals) -> None:
        terms = [_TERMS[spec.term](spec, contract, signals) for spec in contract.observation]
        sizes = [len(term()) for term in terms]
        self.layout = tuple(zip((spec.term for spec in contract.observation), sizes, strict=True))
        """Each term's name and size."""
        self.vector = np.zeros(sum(sizes), np.float32)
        self._slots = list(zip(terms, np.split(self.vector, list(accumulate(sizes[:-1]))), strict=True))
        self.update()

    def update(self) -> None:
        for term, slot in self._slots:
            slot[...] = term()


def _joint_pos(spec: TermSpec, contract: Contract, signals: Signals) -> _Term:
    default = contract.default_pose[contract.joints]
    return lambda: signals.position[contract.joints] - default


def _joint_vel(spec: TermSpec, contract: Contract, signals: Signals) -> _Term:
    return lambda: signals.velocity[contract.joints]


def _actions(spec: TermSpec, contract: Contract, signals: Signals) -> _Term:
    return lambda: signals.action


def _command(spec: TermSpec, contract: Contract, signals: Signals) -> _Term:
    return lambda: signals.twist


def _phase(spec: TermSpec, contract: Contract, signals: Signals) -> _Term:
    assert spec.period_s
    rate = math.tau / spec.period_s
    return lambda: (math.cos(rate * signals.time), math.sin(rate * signals.time))


def _constant(spec: TermSpec, contract: Contract, signals: Signals) -> _Term:
    values = np.array(spec.values)
    return lambda: values


_TERMS: dict[TermName, Callable[[TermSpec, Contract, Signals], _Term]] = {
    "joint_pos": _joint_pos,
    "joint_vel": _joint_vel,
    "actions": _actions,
    "command": _command,
    "phase": _phase,
    "constant": _constant,
}
