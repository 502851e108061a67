"""Chooses how to train, trains until the policy walks or the time is up, and keeps the best checkpoint."""

import copy
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import count, islice, takewhile
from pathlib import Path

import numpy as np
import torch

from servotwin_core.units import Twist
from servotwin_train import distillation, reinforcement, reshaping
from servotwin_train.environment.conditions import Conditions
from servotwin_train.environment.walkers import Walkers
from servotwin_train.network import Network
from servotwin_train.trial import Act, Marks, Trial

Progress = Callable[[str, int, int], None]
"""Told the step's name, how much of it is done, and of how much."""

_USUAL_CPU_S = 780.0
"""Without a time budget: the closing test then ends within 15 minutes of CPU."""
_DISTILLATION_ROUNDS = 36
_CHECK_EVERY = 36
"""Rounds."""
_AVERAGING = 0.3
"""The share of each round's weights in their running mean, which is steadier, and is what is judged."""
_TEACHER_DELAYS_S = (0.02, 0.0)
"""That a teacher may keep. Most policies are trained with some delay, and walk best with it."""
_SEARCH_UNTIL = 0.85
"""Of the time budget. What a search has found needs the rest, to be taught to the network."""
_GOALS = (0.4, 0.85)
"""The least and the most of a command that reshaping aims for."""


@dataclass(frozen=True)
class Checkpoint:
    """Weights, and how they did on the fitted robot and on robots drawn round it."""

    network: Network
    methods: tuple[str, ...]
    exact: Marks
    varied: Marks

    @property
    def score(self) -> float:
        """The higher, the better."""
        return self.exact.score + self.varied.score / 2


class Training:
    """`best` is always the best that has been judged, so training can be broken off at any moment."""

    def __init__(
        self,
        conditions: Conditions,
        policy: Path,
        network: Network,
        commands: dict[str, Twist],
        own: Marks,
        seed: int,
        threads: int,
    ) -> None:
        """`own` is how the policy does in the robot file's own simulator."""
        self._conditions, self._policy, self._commands, self._own = conditions, policy, commands, own
        self._seed, self._threads = seed, threads
        self._exact = Trial(conditions, policy, commands, 3, seed + 1, threads, randomise=False)
        self._varied = Trial(conditions, policy, commands, 3, seed + 1, threads)
        self._spread = np.maximum(own.spread, own.spread.mean() / 2)
        self.best = self._judge(network, ())
        self._unjudged: tuple[Network, tuple[str, ...]] | None = None
        self._spent = 0.0
        """Of the time budget."""
        self.steps = 0

    @property
    def walks(self) -> bool:
        """Whether the best does about as well on the fitted robot as the policy did in its own simulator."""
        return not self.best.exact.shortfalls(self._own)

    def run(self, minutes: float | None, progress: Progress) -> None:
        """Cure delay, then reshape the outputs, and then try PPO.

        Without `minutes` it ends once the policy walks, or no method helps. With them, it goes on until no
        drawn robot falls either.
        """
        clock, budget = (
            (time.process_time, _USUAL_CPU_S) if minutes is None else (time.monotonic, 60 * minutes)
        )
        began = clock()
        for method, steps in self._rounds(sturdy=minutes is not None):
            self.steps += steps
            falls = f"the best so far falls in {self.best.exact.falls} of {self.best.exact.runs} runs"
            progress(f"Training by {method}; {falls}", int(clock() - began), int(budget))
            self._spent = (clock() - began) / budget
            if self._spent >= 1:
                break

    def finish(self) -> None:
        """Judge the weights that were being trained when the time ran out, or at Ctrl-C."""
        if self._unjudged:
            self.best = max(self.best, self._judge(*self._unjudged), key=lambda each: each.score)
            self._unjudged = None

    def _rounds(self, sturdy: bool) -> Iterator[tuple[str, int]]:
        """Yields a method's name and the periods of each of its rounds, until nothing is left to mend."""

        def weak() -> list[str]:
            fallen = self.best.varied.fallen if sturdy else ()
            return [
                name for name in self._commands if name in (*self.best.exact.shortfalls(self._own), *fallen)
            ]

        if weak() and (taught := self._with_less_delay()):
            taught.practice = np.array([self._commands["forward"], *self._commands.values()])
            yield from self._distil("distillation", self.best.network.act, taught)
        for attempt in count():
            if not (names := weak()):
                return
            before = self.best
            yield from self._reshape(names, attempt)
            if self.best is before:
                break
        walkers = self._walkers(self._conditions, reinforcement.ROBOTS)
        walkers.practice = np.array([self._commands[name] for name in weak()])
        rounds = self._train(
            "ppo", lambda network: reinforcement.reinforce(network, walkers, self._spread, self._seed)
        )
        while weak():
            before = self.best
            yield from islice(rounds, _CHECK_EVERY)
            if self.best is before and not sturdy:
                return

    def _reshape(self, names: list[str], attempt: int) -> Iterator[tuple[str, int]]:
        goals = {self._commands[name]: float(np.clip(self._own.tracking[name], *_GOALS)) for name in names}
        goals = {command: goal * any(command) for command, goal in goals.items()}
        goals |= {(vx, -vy, -wz): goal for (vx, vy, wz), goal in goals.items() if wz}
        reshaper = reshaping.Reshaper(self.best.network, self._own.centre, self._spread)
        alike = self._walkers(self._conditions, reshaping.ROBOTS, alike=True)
        random = np.random.default_rng([self._seed, attempt])
        for command, goal in goals.items():
            search = takewhile(
                lambda _: self._spent < _SEARCH_UNTIL, reshaper.search(command, goal, alike, random)
            )
            yield from (("reshaping", steps) for steps in (search if self._spent < _SEARCH_UNTIL else ()))
        if not reshaper.shapes:
            return
        walkers = self._walkers(self._conditions, distillation.ROBOTS)
        walkers.practice = np.array(list(reshaper.shapes))
        yield from self._distil(
            "reshaping", lambda observations: reshaper.act(observations, walkers), walkers
        )

    def _distil(self, method: str, teacher: Act, walkers: Walkers) -> Iterator[tuple[str, int]]:
        rounds = self._train(
            method, lambda pupil: distillation.distil(pupil, teacher, walkers, self._spread, self._seed)
        )
        yield from islice(rounds, _DISTILLATION_ROUNDS)
        self.finish()

    def _train(self, method: str, trainer: Callable[[Network], Iterator[int]]) -> Iterator[tuple[str, int]]:
        """Trains a copy of the best, and judges the running mean of its weights now and then."""
        methods = tuple(dict.fromkeys((*self.best.methods, method)))
        network, mean = copy.deepcopy(self.best.network), copy.deepcopy(self.best.network)
        for done, steps in enumerate(trainer(network), 1):
            with torch.no_grad():
                for averaged, latest in zip(mean.parameters(), network.parameters(), strict=True):
                    averaged.lerp_(latest, _AVERAGING)
            self._unjudged = mean, methods
            if done % _CHECK_EVERY == 0:
                self.finish()
            yield method, steps

    def _judge(self, network: Network, methods: tuple[str, ...]) -> Checkpoint:
        return Checkpoint(
            copy.deepcopy(network), methods, self._exact.run(network.act), self._varied.run(network.act)
        )

    def _walkers(self, conditions: Conditions, count: int, lag: int = 0, alike: bool = False) -> Walkers:
        walkers = Walkers(conditions, self._policy, count, lag=lag, alike=alike, threads=self._threads)
        walkers.gait = self._own.gait
        return walkers

    def _with_less_delay(self) -> Walkers | None:
        """The robots on which the policy teaches best, if it does better with less delay."""
        conditions, period = self._conditions, self._conditions.robot.period
        shortest = min(servo.delay for servo in conditions.params.values())
        best, to_beat = None, self.best.exact.score
        for lag in dict.fromkeys(round((shortest - kept) / period - 0.1) for kept in _TEACHER_DELAYS_S):
            if lag > 0:
                sooner = {
                    name: each.model_copy(update={"delay": max(each.delay - lag * period, 0.0)})
                    for name, each in conditions.params.items()
                }
                taught = replace(conditions, params=sooner)
                marks = Trial(taught, self._policy, self._commands, 1, self._seed + 1, self._threads).run(
                    self.best.network.act
                )
                if marks.score > to_beat:
                    best, to_beat = (taught, lag), marks.score
                if not marks.shortfalls(self._own):
                    break
        return best and self._walkers(best[0], distillation.ROBOTS, best[1])
