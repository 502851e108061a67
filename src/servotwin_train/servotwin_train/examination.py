"""The closing test of a policy's file, as `sweep` runs it: through onnxruntime and the safety gate."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from replay_compare.sweep.episode import Episode, Experiment
from replay_compare.sweep.figures import Row, measure, summarise
from servotwin_core.robot import Robot
from servotwin_core.units import Twist
from servotwin_train.environment.conditions import Conditions

VARIED = "forward, varied"
LEAST_SPEED = 0.5
"""Of the first command. A policy that makes less does not count as walking."""
_RUNS, _OTHER_RUNS = 10, 3
"""Of the first command, and of each of the others."""
_VARIED_RUNS = 6
_DELAY_STEP_MS, _DELAY_STEPS, _DELAY_RUNS = 20, 6, 2


@dataclass(frozen=True)
class Examination:
    """How one file does on the fitted robot."""

    rows: dict[str, Row]
    """By command, and then the first command on robots that were drawn as for training."""
    most_delay_ms: float | None
    """The longest, in steps from the fitted one, with which it walked. None if there was none."""
    robot: Robot = field(repr=False, compare=False)
    first_run: Episode = field(repr=False, compare=False)
    """Of the first command, to be shown."""

    def to_json(self) -> dict[str, Any]:
        """Each row is as in a sweep."""
        return {
            "rows": {name: row.to_json() for name, row in self.rows.items()},
            "most_delay_ms": self.most_delay_ms,
        }


def examine(
    conditions: Conditions, policy: Path, commands: dict[str, Twist], height: float, seed: int
) -> Examination:
    """Runs of 10 s, from seeds that count up from `seed`. `height` is as for `Conditions.draw`."""
    first = Experiment(conditions.robot, policy, conditions.params, next(iter(commands.values())))
    rows: dict[str, Row] = {}
    for name, command in commands.items():
        own = replace(first, command=command) if rows else first
        runs = [
            measure(own.episode({}, seed + run), command) for run in range(_OTHER_RUNS if rows else _RUNS)
        ]
        rows[name] = summarise({}, runs)
    random = np.random.default_rng(seed)
    draws = (conditions.draw(random, height) for _ in range(_VARIED_RUNS))
    varied = (replace(first, robot=robot, params=params).episode({}, seed) for robot, params in draws)
    rows[VARIED] = summarise({}, [measure(each, first.command) for each in varied])
    most_delay = _most_delay(first, next(iter(rows.values())).good, seed)
    return Examination(rows, most_delay, conditions.robot, first.episode({}, seed))


def _most_delay(experiment: Experiment, walks: bool, seed: int) -> float | None:
    fitted = 1e3 * float(np.median([servo.delay for servo in experiment.params.values()]))
    least = LEAST_SPEED * float(np.hypot(*experiment.command[:2]))

    def bears(delay: float) -> bool:
        runs = (
            measure(experiment.episode({"delay_ms": delay}, seed + run), experiment.command)
            for run in range(_DELAY_RUNS)
        )
        return all(each.figures and each.figures.speed_m_s >= least for each in runs)

    steps = _DELAY_STEP_MS * np.arange(1, _DELAY_STEPS + 1)
    if not walks:
        return next(
            (
                float(each)
                for each in dict.fromkeys(np.maximum(fitted - steps, 0))
                if each < fitted and bears(each)
            ),
            None,
        )
    return next(
        (float(each - _DELAY_STEP_MS) for each in fitted + steps if not bears(each)),
        float(fitted + steps[-1]),
    )
