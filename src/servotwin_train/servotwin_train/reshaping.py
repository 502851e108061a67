"""Searches, for one command at a time, a few numbers that reshape a network's outputs so that it walks.

They are a gain and an offset for each joint, a gain for all, and a filter. An evolution strategy finds those
in a minute, where PPO on every weight takes millions of steps. `distil` then puts them into the network.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from replay_compare.sweep.figures import AS_SPEED
from servotwin_core.units import Floats, Twist
from servotwin_train.environment.walkers import Walkers
from servotwin_train.network import Network

ROBOTS = 32
_GENERATIONS, _SECONDS = 36, 3.6
_FIRST_STEP, _SHRINKING = 0.2, 0.98
_FALLEN = -2.0
"""The score of a run that falls at once. A later fall scores up to 1 more, and standing still about 0."""
_SETTLED = 2
"""Generations in a row in which the goal is met. The search then ends."""


@dataclass
class Reshaper:
    """The network with a shape for each command that was searched. Other commands blend them."""

    network: Network
    centre: Floats
    spread: Floats
    """The mean and the standard deviation of each output."""
    shapes: dict[Twist, Floats] = field(default_factory=dict)

    def act(self, observations: np.ndarray, walkers: Walkers) -> Floats:
        """The outputs for what `walkers` are now asked."""
        commands = np.array(list(self.shapes)) * AS_SPEED
        sizes = (commands**2).sum(axis=1)
        shares = np.clip((walkers.asked * AS_SPEED) @ commands.T / np.maximum(sizes, 1e-9), 0, 1)
        shares /= np.maximum(shares.sum(axis=1, keepdims=True), 1)
        shares[:, sizes == 0] = 1 - shares.sum(axis=1, keepdims=True)
        return self._shaped(observations, walkers, shares @ np.array(list(self.shapes.values())))

    def search(
        self, command: Twist, goal: float, walkers: Walkers, random: np.random.Generator
    ) -> Iterator[int]:
        """Find the steadiest shape that makes `goal`, as a share of `command`.

        Yields the periods that each generation took, over all robots.
        """
        count, size = len(walkers), 2 * len(self.spread) + 2
        walkers.script = np.tile(command, (count, 1))
        starts = np.array([np.zeros(size), *self.shapes.values()])
        tried = np.arange(count) % len(starts)
        scores, _, steps = self._scores(starts[tried], goal, walkers, random)
        mean, settled = starts[np.argmax(np.bincount(tried, scores) / np.bincount(tried))], 0
        weights = np.log(count // 2 + 0.5) - np.log(np.arange(1, count // 2 + 1))
        for generation in range(_GENERATIONS):
            yield steps
            moves = _FIRST_STEP * _SHRINKING**generation * random.standard_normal((count // 2, size))
            shapes = mean + np.vstack([moves, -moves])
            scores, met, steps = self._scores(shapes, goal, walkers, random)
            self.shapes[command] = mean = np.average(shapes[np.argsort(-scores)[: len(weights)]], 0, weights)
            if (settled := (settled + 1) * met) == _SETTLED:
                return

    def _shaped(self, observations: np.ndarray, walkers: Walkers, shapes: Floats) -> Floats:
        count, outputs = len(self.spread), self.network.act(observations)
        gains = np.exp(shapes[:, :count] + shapes[:, -2:-1])
        outputs = self.centre + gains * (outputs - self.centre) + shapes[:, count:-2] * self.spread
        if (last := walkers.contract.last_outputs()) is None:
            return np.asarray(outputs)
        return np.asarray(outputs + np.clip(shapes[:, -1:] / 2, -0.5, 0.8) * (last - outputs))

    def _scores(
        self, shapes: Floats, goal: float, walkers: Walkers, random: np.random.Generator
    ) -> tuple[Floats, bool, int]:
        """Each shape's score on one drawn robot, whether none fell and most made `goal`, and the periods.

        Progress beyond `goal` earns nothing, and the steepest lean costs: falls are too rare to steer by.
        """
        observations, length = (
            walkers.reset(int(random.integers(2**32))),
            round(_SECONDS * walkers.robot.rate_hz),
        )
        (progress, others, lean, lasted), up = np.zeros((4, len(shapes))), np.ones(len(shapes), bool)
        asked = 0
        for count in range(length):
            if count == length // 2:
                walkers.push(np.arange(len(shapes)), random.uniform(-1, 1, 2))
            moving = bool(walkers.asked[up].any()) or not np.any(walkers.script)
            step = walkers.step(self._shaped(observations, walkers, shapes))
            up &= ~step.fell
            observations, lasted, asked = step.observations, lasted + up, asked + moving
            progress, others = (
                progress + moving * step.terms["progress"],
                others + step.rewards - step.terms["progress"],
            )
            lean = np.maximum(lean, np.hypot(*walkers.up[:, :2].T))
            if not up.any():
                break
        progress /= max(asked, 1)
        # Until it gets going, standing still would be the steadiest of all.
        care = np.clip(np.median(progress) / goal, 0, 1) ** 2 if goal else 1
        scores = np.where(
            up, np.minimum(progress, goal) + care * (others / length - lean), _FALLEN + lasted / length
        )
        return scores, bool(up.all() and np.median(progress) > 0.9 * goal), (count + 1) * len(shapes)
