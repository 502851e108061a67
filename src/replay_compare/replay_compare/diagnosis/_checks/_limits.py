"""A speed, acceleration or torque limit that only the motion shows."""

from collections.abc import Iterator
from dataclasses import dataclass
from statistics import median, mode

import numpy as np

from replay_compare.diagnosis._alike import MOST
from replay_compare.diagnosis._checks._balance import Balance, Solution
from replay_compare.diagnosis._checks._evidence import Evidence
from replay_compare.diagnosis._checks._setup import Setup
from servotwin_core.units import Floats

_USUAL_ACCELERATION = 28.0
"""rad/s^2. The highest setting of an STS3215's register, which LeRobot writes, is 39: that is no mistake."""
_LEAST_DUTY = 0.08
_NOTABLE = 0.8
"""Of the robot file's limit."""
_SUPPORT = 45.0
"""Cost that a limit must save."""
_SUPPORT_SHARED = 9.0
"""The same, for one that another joint has shown: three standard deviations."""
_FEWEST_SHARING = 3
_TIGHTER = 0.55
"""Of the scatter without the limit."""
_TIGHTER_TORQUE = 0.7
"""The same, of the scatter relative to the drive: clipping the drive shrinks the scatter by itself."""
_PLATEAU = (0.75, 1.5)
"""Times a speed limit: where the joint's own top speed must lie."""
_TRIALS = 9
_WORDS = {"max_speed": "speed", "max_acceleration": "acceleration"}

_Limit = tuple[str, float]
"""A limiter and its value."""


@dataclass(frozen=True)
class _Trial:
    value: float
    balance: Balance
    solution: Solution


def check_limits(evidence: Evidence) -> Setup:
    setup, limits = evidence.setup, {}
    for index, balance in evidence.balances.items():
        plain = evidence.loose[index]
        found = _credible(balance.up_to(plain), plain, evidence.loads[:, index])
        if best := min(found, key=lambda each: each[0], default=None):
            _, key, value = best
            if key != "max_acceleration" or value < _USUAL_ACCELERATION:
                limits[index] = key, value
    for index, (key, value) in (_shared(evidence, limits) | limits).items():
        setup = setup.with_hidden(setup.robot.names[index], key, value)
    return setup


def _shared(evidence: Evidence, limits: dict[int, _Limit]) -> dict[int, _Limit]:
    """The other joints, if they have the same limit. One of a known size needs less support."""
    if not limits or len(evidence.balances) < _FEWEST_SHARING:
        return {}
    key = mode(key for key, _ in limits.values())
    sizes = [value for own, value in limits.values() if own == key]
    value, saved = median(sizes), {}
    for index in evidence.balances.keys() - limits.keys():
        plain = evidence.loose[index]
        balance = evidence.balances[index].up_to(plain)
        limit = {"error": value / balance.duty_per_rad} if key == "max_pwm" else {_WORDS[key]: value}
        trial = balance.with_limits(**limit).solve(evidence.loads[:, index], any_load=True)
        saved[index] = plain.cost - trial.cost
    supporting = len(sizes) + sum(each > _SUPPORT_SHARED for each in saved.values())
    if supporting < MOST * len(evidence.balances):
        return {}
    return {index: (key, value) for index, each in saved.items() if each > -_SUPPORT_SHARED}


def _credible(balance: Balance, plain: Solution, load: Floats) -> Iterator[tuple[float, str, float]]:
    """Each limit that the motion supports, with its cost."""
    limits, motion = balance.limits, balance.motion
    velocity = motion.velocity[motion.sliding[:, balance.index], balance.index]
    top = float(np.quantile(np.abs(velocity), 0.97))
    both_ways = (
        min(velocity.max(), -velocity.min()) > top / 2
    )  # A single lift may be slow for its load alone.

    def clear(trial: _Trial) -> bool:
        solution = trial.solution
        return plain.cost - solution.cost > _SUPPORT and solution.scatter < _TIGHTER * plain.scatter

    trial = _search(balance, load, "speed", top / _PLATEAU[1], top / _PLATEAU[0], 5)
    if (
        both_ways
        and clear(trial)
        and trial.value < _NOTABLE * limits.speed
        and _tight(trial, balance, plain, 1.5)
    ):
        yield trial.solution.cost, "max_speed", trial.value
    trial = _search(balance, load, "acceleration", 1.0, 60.0, _TRIALS + 3)
    if clear(trial) and trial.value < _NOTABLE * limits.acceleration and _tight(trial, balance, plain, 1.5):
        yield trial.solution.cost, "max_acceleration", trial.value
    least, most = _LEAST_DUTY / balance.duty_per_rad, float(np.abs(balance.drive[:, plain.delay]).max())
    if most > 1.5 * least:
        trial = _search(balance, load, "error", least, most, _TRIALS)
        usual = 1 / 1.6 < trial.solution.softness < 1.6
        lower = 1.1 * least < trial.value < _NOTABLE * limits.error * min(trial.solution.softness, 1)
        if clear(trial) and usual and lower and _tight(trial, balance, plain, _TIGHTER_TORQUE):
            yield trial.solution.cost, "max_pwm", trial.value * balance.duty_per_rad


def _tight(trial: _Trial, balance: Balance, plain: Solution, share: float) -> bool:
    def relative(balance: Balance, solution: Solution) -> float:
        return solution.scatter / float(np.abs(balance.drive[:, solution.delay]).mean())

    return relative(trial.balance, trial.solution) < share * relative(balance, plain)


def _search(balance: Balance, load: Floats, key: str, low: float, high: float, count: int) -> _Trial:
    """The best of a geometric grid, and then of ever closer neighbours."""

    def attempt(value: float) -> _Trial:
        limited = balance.with_limits(**{key: value})
        return _Trial(float(value), limited, limited.solve(load, any_load=True))

    def cost(trial: _Trial) -> float:
        if key != "error":
            return trial.solution.cost
        size = np.mean(trial.balance.drive[:, trial.solution.delay] ** 2)
        return float(trial.solution.cost - balance.independent * np.log(size))

    best = min(map(attempt, np.geomspace(low, high, count)), key=cost)
    step = (high / low) ** (1 / (count - 1))
    for _ in range(3):
        step **= 0.5
        best = min(best, attempt(best.value * step), attempt(best.value / step), key=cost)
    return best
