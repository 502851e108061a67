"""A fast stand-in for the plant: each joint alone, loaded as the measured motion of the others loads it.

It serves searches. It knows no contact but a table, and a score to report comes from the plant.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from operator import itemgetter
from typing import Self

import numpy as np
from numpy.typing import NDArray

from mujoco_sim_node.servo import law
from servotwin_core.units import Floats
from servotwin_identify.engine.parameters import NEUTRAL
from servotwin_identify.engine.rollout import GIVEN, LOOK_BACK_S, rollout

Indices = NDArray[np.int64]

_UNSET = dict.fromkeys(GIVEN.names or (), 0.0) | NEUTRAL
_in_order = itemgetter(*_UNSET)


@dataclass(frozen=True)
class Surrogate:
    """One joint through all logs, end to end. Arrays have an entry for each reading."""

    name: str
    measured: Floats
    """NaN where a reading is missing or false."""
    log: Indices
    """Which log each reading is from."""
    samples: law.Records
    """Records of `rollout.SAMPLE`, whose fields are as in `Loads`."""
    velocity: Floats
    tilt: dict[str, Floats]
    """How much the load rises for each radian that another joint is turned."""
    lift: dict[str, Floats]
    """The same for the height of what can touch a table, where that was worked out."""
    runs: law.Records
    sent: Floats
    goals: Floats
    step: float

    def simulate(self, *values: Mapping[str, float]) -> Floats:
        """A row of readings for each set of parameters, running free, neither noisy nor rounded."""
        return self.simulate_records(records(values))

    def simulate_records(self, servos: law.Records, added: Floats | None = None) -> Floats:
        """The same for what `records` gives. `added` is as in `rollout`."""
        return rollout(servos, self.runs, self.samples, self.sent, self.goals, self.step, added)

    def turned(self, turns: Mapping[str, Floats]) -> Floats:
        """What is `added` if, for each record, other joints are these radians from their measured angles."""
        slopes = np.array(
            [[own[other] for other in turns] for own in (self.tilt, self.lift) if own], np.float32
        )
        return np.asarray(slopes.swapaxes(1, 2) @ np.array(list(turns.values()), np.float32))

    def coarser(self, step: float, servo: Mapping[str, float]) -> Self:
        """With steps of at least `step` seconds, which is quicker to simulate.

        A longer step runs early by half of what is added, and by all of it more under an acceleration limit.
        The targets are sent that much later.
        """
        more = max(step - self.step, 0.0)
        ramped = min(servo["max_acceleration"], self.runs["max_acceleration"].min()) < np.inf
        return replace(self, step=self.step + more, sent=self.sent + more * (0.5 + ramped))

    def windows(self, spans: Sequence[tuple[int, int]]) -> Self:
        """Only these ranges of readings, each within one log. They start from the measured state."""
        firsts, stops = np.array(spans).T
        runs = self.runs[np.searchsorted(self.runs["first"], firsts, side="right") - 1]
        for run, first in zip(runs, firsts, strict=True):
            if first > run["first"]:
                sample, commands = self.samples[first], self.sent[run["first_command"] : run["stop_command"]]
                run["start"] += sample["angle"] - self.samples[run["first"]]["angle"]
                run["start_velocity"], run["midway"] = self.velocity[first], 1
                run["first_command"] += max(np.searchsorted(commands, sample["time"] - LOOK_BACK_S) - 1, 0)
        runs["stop"] = np.cumsum(stops - firsts)
        runs["first"] = runs["stop"] - (stops - firsts)
        rows = np.concatenate([np.arange(*span) for span in spans])
        kept = {name: getattr(self, name)[rows] for name in ("measured", "log", "samples", "velocity")}
        tilt, lift = (
            {name: each[rows] for name, each in slopes.items()} for slopes in (self.tilt, self.lift)
        )
        return replace(self, runs=runs, tilt=tilt, lift=lift, **kept)


def records(values: Sequence[Mapping[str, float]]) -> law.Records:
    """Sets of parameters as the compiled rollout takes them."""
    return np.array([_in_order({**_UNSET, **each}) for each in values], GIVEN)
