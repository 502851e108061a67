"""The network's input. The terms are laid out once as tables, so a step does not loop over them."""

import math
from typing import NamedTuple

import numpy as np

from policy_node._contract import Contract, indices
from policy_node._signals import Signals
from servotwin_core.errors import InputError
from servotwin_core.policy_spec import IMU_TERMS, TermSpec
from servotwin_core.robot import Robot

_MAX_INPUTS = 100_000
_PARTS = {
    **dict.fromkeys(IMU_TERMS, ("x", "y", "z")),
    "command": ("vx", "vy", "wz"),
    "head_command": ("neck_pitch", "head_pitch", "head_yaw", "head_roll"),
    "body_command": ("x", "y", "z", "roll", "pitch", "yaw"),
    "phase": ("cos", "sin"),
}


class _Input(NamedTuple):
    """One number of the observation: `clip(signal + offset, low, high) * scale`."""

    label: str
    source: int
    offset: float
    low: float
    high: float
    scale: float


class Observation:
    """The terms, end to end in `vector`."""

    def __init__(self, robot: Robot, contract: Contract, signals: Signals) -> None:
        inputs: list[_Input] = []
        self.layout: list[tuple[str, int]] = []
        """Each term's name and size."""
        for term in contract.observation:
            own = _inputs(term, robot, contract, signals)
            self.layout.append((term.term, len(own)))
            inputs += own
            if len(inputs) > _MAX_INPUTS:
                raise InputError(f"{contract.path}: the observation has over {_MAX_INPUTS} inputs")
        labels, sources, *tables = zip(*inputs, strict=True)
        self.labels = _distinct(labels)
        self._sources = np.array(sources)
        self._offset, self._low, self._high, self._scale = np.array(tables)
        self._clipped = any(term.clip for term in contract.observation)
        self._scaled = any(term.scale for term in contract.observation)
        self._signals = signals.rows.reshape(-1)
        self.vector = np.zeros(len(inputs), np.float32)
        self.update()

    def update(self) -> None:
        values = self._signals[self._sources]
        values += self._offset
        if self._clipped:
            np.minimum(np.maximum(values, self._low, out=values), self._high, out=values)
        if self._scaled:
            values *= self._scale
        self.vector[...] = values


def _inputs(term: TermSpec, robot: Robot, contract: Contract, signals: Signals) -> list[_Input]:
    parts = _parts(term, robot, contract)
    for key in ("offset", "scale", "values"):
        if (given := getattr(term, key)) and len(given) not in (1, len(parts)):
            raise InputError(
                f"{contract.path}: {term.term} has {len(parts)} numbers, but its `{key}` has {len(given)}. "
                f"Give one, or one for each, in policy.observation of {robot.source}"
            )
    offsets = np.zeros(len(parts)) + term.offset + (term.values or 0.0)
    if term.term == "joint_pos" if term.relative is None else term.relative:
        offsets -= contract.default_pose[list(parts.values())]
    scales = np.ones(len(parts)) * (term.scale or 1.0)
    low, high = term.clip or (-math.inf, math.inf)
    ages = range(term.delay_steps, term.delay_steps + (term.history or 1))
    start, width = signals.start_of(term), signals.rows.shape[1]
    return [
        _Input(
            f"{term.term}.{name}{f'[-{age}]' if age else ''}",
            age * width + start + column,
            offset,
            low,
            high,
            scale,
        )
        for age in (ages if term.order == "newest_first" else reversed(ages))
        for (name, column), offset, scale in zip(parts.items(), offsets, scales, strict=True)
    ]


def _parts(term: TermSpec, robot: Robot, contract: Contract) -> dict[str, int]:
    """The name of each of a term's numbers, and its column within the term's signal."""
    if term.term == "constant":
        return {str(index): 0 for index in range(len(term.values or ()))}
    if term.term in ("head_command", "body_command"):
        return dict.fromkeys(_PARTS[term.term], 0)
    if term.term in _PARTS or term.term == "contacts":
        return {name: column for column, name in enumerate(_PARTS.get(term.term, robot.feet))}
    origin = f"{robot.source}: policy.observation: {term.term}"
    joints = indices(robot, term.joints, origin) if term.joints else contract.joints.tolist()
    return {robot.names[joint]: joint for joint in joints}


def _distinct(labels: tuple[str, ...]) -> tuple[str, ...]:
    """A label that comes again is numbered: `constant.0`, `constant.0#2`."""
    counts: dict[str, int] = {}
    numbered = []
    for label in labels:
        counts[label] = count = counts.get(label, 0) + 1
        numbered.append(label if count == 1 else f"{label}#{count}")
    return tuple(numbered)
