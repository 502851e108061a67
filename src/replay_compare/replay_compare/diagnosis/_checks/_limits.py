"""A speed, acceleration or torque limit that only the motion shows."""

from collections.abc import Iterator
from statistics import median, mode

import numpy as np

from replay_compare.diagnosis._alike import MOST
from replay_compare.diagnosis._checks._balance import Balance, Solution
from replay_compare.diagnosis._checks._evidence import Evidence
from replay_compare.diagnosis._checks._gain import saturating_gain
from replay_compare.diagnosis._checks._grid import Attempt, cheapest
from replay_compare.diagnosis._checks._setup import GAIN, Setup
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
_LOOSEST_RATE = 1.5
"""The same for a limit on speed or acceleration, which takes most of the drive away."""
_PLATEAU = (0.75, 1.5)
"""Times a speed limit: where the joint's own top speed must lie."""
_WORDS = {"max_speed": "speed", "max_acceleration": "acceleration"}

_Limit = tuple[str, float]
"""A limiter and its value."""


def check_limits(evidence: Evidence) -> Setup:
    """Another P gain saturates the drive at another error, which looks like a limit: the likelier counts."""
    setup, limits = evidence.setup, {}
    for index, balance in evidence.balances.items():
        plain, load = evidence.loose[index], evidence.loads[:, index]
        found = dict(_credible(balance.up_to(plain), plain, load))
        key = min(found, key=lambda each: found[each].solution.cost, default="")
        rival = found[key].solution.cost - balance.size_cost(found[key].solution) if key else np.inf
        if (gain := saturating_gain(balance, plain, load)) and gain.cost < rival:
            setup = setup.with_hidden(setup.robot.names[index], GAIN, gain.value)
        elif key and (key != "max_acceleration" or found[key].value < _USUAL_ACCELERATION):
            limits[index] = key, found[key].value * (balance.duty_per_rad if key == "max_pwm" else 1)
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


def _credible(balance: Balance, plain: Solution, load: Floats) -> Iterator[tuple[str, Attempt]]:
    """Each limiter that the motion supports. That of the duty is given as the error which reaches it."""
    limits, motion = balance.limits, balance.motion
    velocity = motion.velocity[motion.sliding[:, balance.index], balance.index]
    top = float(np.quantile(np.abs(velocity), 0.97))
    # A single lift may be slow for its load alone.
    both_ways = min(velocity.max(), -velocity.min()) > top / 2

    def clear(solution: Solution, relative: float) -> bool:
        return (
            plain.cost - solution.cost > _SUPPORT
            and solution.scatter < _TIGHTER * plain.scatter
            and solution.relative_scatter < relative * plain.relative_scatter
        )

    trial = _search(balance, load, "speed", top / _PLATEAU[1], top / _PLATEAU[0], 5)
    if both_ways and clear(trial.solution, _LOOSEST_RATE) and trial.value < _NOTABLE * limits.speed:
        yield "max_speed", trial
    trial = _search(balance, load, "acceleration", 1.0, 60.0, 12)
    if clear(trial.solution, _LOOSEST_RATE) and trial.value < _NOTABLE * limits.acceleration:
        yield "max_acceleration", trial
    least, most = _LEAST_DUTY / balance.duty_per_rad, float(np.abs(plain.drive).max())
    if most > 1.5 * least:
        trial = _search(balance, load, "error", least, most, 16)  # The right one is a narrow dip.
        usual = 1 / 1.6 < trial.solution.softness < 1.6
        lower = 1.1 * least < trial.value < _NOTABLE * limits.error * min(trial.solution.softness, 1)
        # A reading with an offset keeps the error beyond any low limit, and the bias alone then fits it.
        centred = abs(trial.solution.bias) < trial.value / 2
        if clear(trial.solution, _TIGHTER_TORQUE) and usual and lower and centred:
            yield "max_pwm", trial


def _search(balance: Balance, load: Floats, key: str, low: float, high: float, count: int) -> Attempt:
    def attempt(value: float) -> Attempt:
        solution = balance.with_limits(**{key: value}).solve(load, any_load=True)
        return Attempt(
            value, solution.cost - (balance.size_cost(solution) if key == "error" else 0), solution
        )

    return cheapest(attempt, low, high, count)
