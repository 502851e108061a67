"""What the twin has heard from the robot and not yet simulated, and how much of that is complete."""

import math
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from servotwin_core.units import Floats

_PATIENCE_S = 0.25
"""How long a state waits for an earlier target that may still be on its way."""
_BACKLOG_S = 30.0
"""The same while the robot moves on after a stream of targets broke off: DDS resends each topic apart."""
_AT_REST_RAD, _AT_REST_S = 0.02, 0.5
_ARRIVAL_S = 2.0
"""A robot that moves later than this after its last target has had another."""
_CLOCK_JUMP_S = 1.0
"""A stamp further back than this is on a new clock, or the one before it was false."""
_MOST = 8192
"""Messages of one topic: the backlog at 200 Hz, and more than DDS itself keeps."""


class Message(NamedTuple):
    time: float
    values: Floats
    after_loss: bool = False
    """Whether the message before it is missing."""


class _Queue:
    """One topic's messages, with rising stamps. When it is full, the oldest is lost."""

    def __init__(self) -> None:
        self.waiting: deque[Message] = deque()
        self.newest = -math.inf

    def add(self, message: Message) -> None:
        if message.time < self.newest - _CLOCK_JUMP_S:
            while self.waiting and self.waiting[-1].time >= message.time:
                self.waiting.pop()
        elif message.time <= self.newest:
            return
        self.newest = message.time
        self.waiting.append(message)
        if len(self.waiting) > _MOST:
            self.waiting.popleft()
            self.waiting[0] = self.waiting[0]._replace(after_loss=True)

    def until(self, time: float) -> Iterator[Message]:
        while self.waiting and self.waiting[0].time <= time:
            yield self.waiting.popleft()


class Heard:
    """Targets and states come on two topics, in any order.

    A state is therefore due only once a later target, or a much later state, shows that no earlier target
    is missing.
    """

    def __init__(self, joints: int) -> None:
        self.states, self.targets, self.switches = _Queue(), _Queue(), _Queue()
        self._streaming = False
        self._rest = Message(-math.inf, np.full(joints, np.nan))
        """Where the robot has been, and since when."""

    def target(self, message: Message) -> None:
        self._streaming = message.after_loss or message.time - self.targets.newest < _PATIENCE_S
        self.targets.add(message)

    def switch(self, message: Message) -> None:
        self._streaming &= not np.any(message.values == 0)
        self.switches.add(message)

    def state(self, message: Message) -> None:
        self.states.add(message)
        moved = np.any(np.abs(message.values - self._rest.values) > _AT_REST_RAD)
        if moved or np.any(np.isfinite(message.values) > np.isfinite(self._rest.values)):
            self._rest = message

    @property
    def complete_until(self) -> float:
        now = self.states.newest
        arrived = self._rest.time < min(now - _AT_REST_S, self.targets.newest + _ARRIVAL_S)
        driven = self._streaming and not arrived
        return max(self.targets.newest, now - (_BACKLOG_S if driven else _PATIENCE_S))

    def first_pose(self, finish: bool) -> Floats | None:
        """Each joint's first reading among the next few states; None while more of those may come."""
        end = self.states.waiting[0].time + _PATIENCE_S
        pose = self.states.waiting[0].values
        for state in self.states.waiting:
            if state.time > end or np.isfinite(pose := filled(pose, state.values)).all():
                return pose
        return pose if finish else None


def filled(values: Floats, otherwise: Floats) -> Floats:
    return np.where(np.isfinite(values), values, otherwise)
