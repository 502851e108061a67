"""A sign, zero or id that is wrong in the robot file. The joint tracks well, but sags as it should not."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from replay_compare.diagnosis._checks._evidence import Evidence, Source
from replay_compare.diagnosis._checks._following import reading_offset
from replay_compare.diagnosis._checks._setup import Setup

_SUPPORT = 14.0
"""Cost that a mistake must save."""
_SUPPORT_IN_NOISE = 50.0
"""The same, where the balance fits poorly, as when a busy computer jitters the log."""
_BEYOND_TRAVEL = 9.0
"""Cost of a mistake that would have taken a joint past its limits. A hip can otherwise pass for its knee."""
_TRAVEL_MARGIN_RAD = 0.15
_RULED_OUT = 9.0
"""Cost that a mistake must add for the log to rule it out: three standard deviations."""
_SUSPECT = 8.0
"""Misfit from which a joint's load is doubted."""
_SEARCHED = 8.0
"""Cost of a hypothesis that was the best of many: a pair of joints, or an offset's size."""
_READING_SEARCHED = 5.0
_MOST_SCATTER = 0.09
"""Of the drive. Where the balance fits worse than this, something other than the load is amiss."""
_LEAST_READING_OFFSET_RAD = 0.04
_SCATTERS = 2.0
"""Times the scatter, by which a reading's offset must exceed that least one."""
_LEAST_ZERO_RAD = 0.15
_TOLD_ZERO_RAD = 0.3
_ZEROS_RAD = np.radians([-180, -135, -90, -65, -45, -30, -20, -12, 12, 20, 30, 45, 65, 90, 135])
_CALIBRATE = "or run `servotwin calibrate`"


@dataclass(frozen=True)
class _Hypothesis:
    support: float
    undone: Setup


def check_geometry(evidence: Evidence) -> Setup:
    """Undo the one mistake that explains most, if any explains enough."""
    doubted = [i for i, misfit in evidence.misfits.items() if misfit > _SUSPECT]
    hypotheses = [_Hypothesis(0.0, evidence.setup), *_reading_offsets(evidence, doubted)]
    if suspects := [i for i in doubted if _all_fit(evidence, [i])]:
        hypotheses += [*_signs(evidence), *_zeros(evidence, suspects), *_swaps(evidence, suspects)]
    elif doubted:
        hypotheses += [each for each in _signs(evidence) if each.support > _SUPPORT_IN_NOISE]
        # A zero that is far off spoils the fit by itself, so it counts if undoing it mends that.
        zero = max(_zeros(evidence, doubted), key=lambda each: each.support, default=None)
        if zero and zero.support > _SUPPORT_IN_NOISE and _all_fit(evidence.of(zero.undone), doubted):
            hypotheses.append(zero)
    best = max(hypotheses, key=lambda each: each.support)
    return best.undone if best.support > _SUPPORT else evidence.setup


def undecided(evidence: Evidence) -> tuple[list[str], list[str]]:
    """The joints whose other sign would fit the loads about as well, and those whose other zero would."""
    signs, zeros = [], []
    for index, (name, joint) in enumerate(evidence.setup.robot.joints.items()):
        logged = name in evidence.setup.columns

        def fits(sign: float, shift: float, index: int = index) -> bool:
            return evidence.support(evidence.loads_if({index: (index, sign, shift)})) > -_RULED_OUT

        if not logged or fits(-1, 2 * joint.offset):
            signs.append(name)
        if not logged or fits(1, _TOLD_ZERO_RAD) or fits(1, -_TOLD_ZERO_RAD):
            zeros.append(name)
    return signs, zeros


def inverted(setup: Setup, name: str, clue: str) -> Setup:
    joint = setup.robot.joints[name]
    advice = f"{clue}: set its `sign` to {-joint.sign} in the robot file, {_CALIBRATE}."
    setup = setup.with_angles(name, -1, 2 * joint.offset).with_joint(name, sign=-joint.sign)
    return setup.found(name, "inverted", None, "", advice)


def _all_fit(evidence: Evidence, joints: list[int]) -> bool:
    return all(evidence.loose[index].relative_scatter < _MOST_SCATTER for index in joints)


def _support(evidence: Evidence, truth: dict[int, Source]) -> float:
    """For these joints' true angles, by the loads and by their travel."""
    joints, support = list(evidence.setup.robot.joints.values()), evidence.support(evidence.loads_if(truth))
    for index, (source, sign, shift) in truth.items():
        true = sign * evidence.motion.smooth[:, source] + shift
        if np.abs(true - np.clip(true, *joints[index].limits)).max() > _TRAVEL_MARGIN_RAD:
            return support - _BEYOND_TRAVEL
    return support


def _signs(evidence: Evidence) -> Iterator[_Hypothesis]:
    setup, supports = evidence.setup, {}
    for name in setup.columns:
        index, joint = setup.robot.index(name), setup.robot.joints[name]
        supports[name] = _support(evidence, {index: (index, -1, 2 * joint.offset)})
    for name, support in supports.items():
        rivals = [other for other, its in supports.items() if other != name and its > support - _RULED_OUT]
        doubt = f" (or, less likely, {' or '.join(rivals)})" if rivals else ""
        clue = f"The robot sags as if {name}{doubt} turned the other way"
        yield _Hypothesis(support, inverted(setup, name, clue))


def _reading_offsets(evidence: Evidence, suspects: list[int]) -> Iterator[_Hypothesis]:
    for index in suspects:
        balance = evidence.settled[index]
        bias = balance.solve(evidence.loads[:, index], any_bias=True).bias
        if abs(bias) < _LEAST_READING_OFFSET_RAD:
            continue
        # Moving the reading moves the load too, so a secant finds the shift that leaves no bias.
        moved = balance.solve(evidence.loads_if({index: (index, 1, bias)})[:, index], any_bias=True).bias
        shift = bias / max(2 - moved / bias, 0.5)
        shifted = balance.solve(evidence.loads_if({index: (index, 1, shift)})[:, index], any_bias=True)
        if abs(shift) > _LEAST_READING_OFFSET_RAD + _SCATTERS * shifted.scatter:
            undone = reading_offset(evidence.setup, evidence.setup.robot.names[index], -shift)
            yield _Hypothesis(evidence.solutions[index].cost - shifted.cost - _READING_SEARCHED, undone)


def _zeros(evidence: Evidence, suspects: list[int]) -> Iterator[_Hypothesis]:
    setup = evidence.setup
    for name in setup.columns:
        index = setup.robot.index(name)
        if not any(evidence.body.in_line(index, suspect) for suspect in suspects):
            continue

        def attempt(shift: float, index: int = index) -> tuple[float, float]:
            return _support(evidence, {index: (index, 1, shift)}), float(shift)

        support, shift = max(map(attempt, _ZEROS_RAD))
        for share in (0.15, 0.07, 0.03) if support > _SUPPORT else ():
            support, shift = max((support, shift), attempt(shift * (1 + share)), attempt(shift * (1 - share)))
        if abs(shift) > _LEAST_ZERO_RAD:
            offset = setup.robot.joints[name].offset + shift
            advice = (
                f"The robot sags as if {name} were {shift:+.2f} rad from its reading: set its `offset` to "
                f"about {offset:.2f} in the robot file, {_CALIBRATE}."
            )
            undone = setup.with_angles(name, 1, shift).with_joint(name, offset=offset)
            yield _Hypothesis(support - _SEARCHED, undone.found(name, "offset", shift, "rad", advice))


def _swaps(evidence: Evidence, suspects: list[int]) -> Iterator[_Hypothesis]:
    setup = evidence.setup
    for first, second in combinations(setup.columns, 2):
        a, b = setup.robot.index(first), setup.robot.index(second)
        one, other = setup.robot.joints[first], setup.robot.joints[second]
        if a not in suspects and b not in suspects:
            continue
        sign = one.sign * other.sign
        shifts = one.offset - sign * other.offset, other.offset - sign * one.offset
        support = _support(evidence, {a: (b, sign, shifts[0]), b: (a, sign, shifts[1])})
        advice = (
            f"{first} and {second} each carry the other's load: exchange their `id`s in the robot file, "
            f"{_CALIBRATE}."
        )
        undone = setup.with_exchanged(first, second, "targets", "positions", "velocities", "torque_enabled")
        undone = undone.with_angles(first, sign, shifts[0]).with_angles(second, sign, shifts[1])
        undone = undone.with_joint(first, id=other.id, gains=other.gains, limiters=other.limiters)
        undone = undone.with_joint(second, id=one.id, gains=one.gains, limiters=one.limiters)
        yield _Hypothesis(support - _SEARCHED, undone.found(first, "swapped", None, "", advice))
