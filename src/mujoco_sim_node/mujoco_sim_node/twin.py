"""A simulated twin that follows a robot's applied targets, on that robot's clock."""

from collections import deque
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from mujoco_sim_node.hand import Hand
from mujoco_sim_node.plant import Plant
from servotwin_core.backend import Reading
from servotwin_core.units import Floats

_PATIENCE_S = 0.25
"""How long a state waits for an earlier target that may still be on its way."""


class Twin:
    """Has no clock of its own: it is sampled when the robot was, however late its messages are.

    Targets and states come on two topics, in any order. A state is therefore answered only once a later
    target, or a much later state, shows that no earlier target is missing.
    """

    def __init__(self, plant: Plant) -> None:
        self._plant = plant
        self._hand = Hand(plant)
        self._start: float | None = None
        self._targets: deque[tuple[float, Floats]] = deque()
        self._samples: deque[float] = deque()
        self._complete_until = -np.inf

    def target(self, time: float, targets: Floats) -> None:
        self._targets.append((time, targets))
        self._complete_until = max(self._complete_until, time)

    def state(self, time: float, position: Floats) -> None:
        """The robot was sampled. Only its first complete pose is looked at."""
        if self._start is None:
            if not np.isfinite(position).all():
                return
            self._start = time
            self._plant.reset(position)
            self._hand = Hand(self._plant)
        self._samples.append(time)
        self._complete_until = max(self._complete_until, time - _PATIENCE_S)

    def readings(self, finish: bool = False) -> Iterator[Reading]:
        """The twin's own samples that are due; with `finish`, all that are left."""
        while (
            self._start is not None and self._samples and (finish or self._samples[0] <= self._complete_until)
        ):
            time = self._samples.popleft()
            while self._targets and self._targets[0][0] <= time:
                sent, targets = self._targets.popleft()
                self._plant.command(targets, at=max(sent - self._start, self._plant.time))
                self._hand.target_sent(sent)
            self._plant.advance_to(time - self._start)
            yield replace(self._plant.sense(), time=time)
