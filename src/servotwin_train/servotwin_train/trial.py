"""A quick trial of a network on fixed seeds, by which to choose between checkpoints."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from replay_compare.closed_loop import SETTLE_S
from replay_compare.sweep.figures import AS_SPEED
from servotwin_core.units import Floats, Twist
from servotwin_train.environment.conditions import Conditions
from servotwin_train.environment.reward import Gait
from servotwin_train.environment.walkers import Walkers

Act = Callable[[np.ndarray], np.ndarray]

_SECONDS = 8.0
_AS_WELL = 0.9
_FALL_COSTS = 2.0
"""Times what a perfect run scores."""
_LEAST_REACH_RAD = 0.1


@dataclass(frozen=True)
class Marks:
    """How a network did."""

    falls: int
    runs: int
    tracking: dict[str, float]
    """By command: 1 less the error of the mean velocity, as a share of the command. 0 after a fall."""
    gait: Gait
    centre: Floats
    spread: Floats
    """The mean and the standard deviation of each output."""
    fallen: frozenset[str]
    """The commands under which it fell."""

    @property
    def score(self) -> float:
        """The higher, the better."""
        return float(np.mean(list(self.tracking.values())) - _FALL_COSTS * self.falls / self.runs)

    def shortfalls(self, other: "Marks") -> list[str]:
        """The commands under which it fell, or that it follows clearly worse than `other`.

        Few small bipeds step well sideways, so there it need only stay up.
        """
        worse = {name for name, own in self.tracking.items() if own < _AS_WELL * other.tracking[name] - 0.03}
        return [name for name in self.tracking if name in self.fallen | (worse - {"sideways"})]


class Trial:
    """Every command on several drawn robots, always the same ones."""

    def __init__(
        self,
        conditions: Conditions,
        policy: Path,
        commands: dict[str, Twist],
        each: int,
        seed: int,
        threads: int,
        randomise: bool = True,
    ) -> None:
        """There are `each` runs of a command, and twice as many of the first."""
        self._names, self._seed = np.repeat([next(iter(commands)), *commands], each), seed
        self._walkers = Walkers(
            conditions, policy, len(self._names), randomise=randomise, episode_s=_SECONDS + 1, threads=threads
        )
        self._walkers.script = self._asked = np.array([commands[name] for name in self._names])

    def run(self, act: Act) -> Marks:
        """It ends early once all have fallen."""
        walkers = self._walkers
        observations, fell = walkers.reset(self._seed), np.zeros(len(walkers), bool)
        speeds, angles, outputs = [], [], []
        for _ in range(round(_SECONDS * walkers.robot.rate_hz)):
            outputs.append(act(observations))
            step = walkers.step(outputs[-1])
            observations, fell = step.observations, fell | step.fell
            speeds.append(walkers.moved.copy())
            angles.append(np.where(fell[:, None], np.nan, walkers.readings.position))
            if fell.all():
                break
        settled = min(round(2.5 * SETTLE_S * walkers.robot.rate_hz), len(speeds) - 1)
        size, error = (
            np.linalg.norm(each * AS_SPEED, axis=1)
            for each in (self._asked, np.mean(speeds[settled:], axis=0) - self._asked)
        )
        tracking = np.where(fell, 0, np.maximum(1 - error / np.where(size > 0, size, walkers.easy), 0))
        by_command = {
            name: float(tracking[self._names == name].mean()) for name in dict.fromkeys(self._names.tolist())
        }
        low, high = (
            np.nanquantile(np.concatenate(angles), (0.01, 0.99), axis=0)
            if not fell.all()
            else (walkers.gait.centre - walkers.gait.reach, walkers.gait.centre + walkers.gait.reach)
        )
        stride = float(np.sqrt(np.mean((np.diff(outputs, axis=0) * walkers.contract.action_scale) ** 2)))
        gait = Gait((low + high) / 2, np.maximum((high - low) / 2, _LEAST_REACH_RAD), max(stride, 0.01))
        return Marks(
            int(fell.sum()),
            len(fell),
            by_command,
            gait,
            np.mean(outputs, axis=(0, 1)),
            np.std(outputs, axis=(0, 1)),
            frozenset(self._names[fell].tolist()),
        )
