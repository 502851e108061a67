"""A fit of one joint under some hypotheses."""

import math
from collections.abc import Collection, Iterable, Sequence
from copy import copy
from functools import cached_property
from threading import Event

import numpy as np

from servotwin_core.units import Floats
from servotwin_identify.engine import loss
from servotwin_identify.engine.faults import (
    FAULT_OF,
    FAULTS,
    FREE_SPREAD,
    HEALTHY_SPREAD,
    Fault,
    Hypothesis,
)
from servotwin_identify.engine.intervals import half_widths, predicts_better, unseen_losses
from servotwin_identify.engine.optimiser import DIFFERENCE, descend
from servotwin_identify.engine.parameters import PARAMETERS
from servotwin_identify.engine.problem import Problem, Subject, Values, Variable

Hypotheses = frozenset[Hypothesis]

TOLERANCE = 0.4
"""A fit ends when a step lowers its cost by less."""
_EDGE_COST = 3.0
"""What the end of a 95 % interval adds to a cost is 2. This leaves room for a curve that is no parabola."""
_UNBENT = 3.0
"""With a smaller `bend`, a fresh start would end in the same place."""
FAR_BENT = 20.0
"""A `bend` at which the healthy differences probably stand in for a fault."""
_MOST_STEPS = 10
_RESOLUTION = 1.5 * DIFFERENCE
"""Of a parameter's axis. The search does not see finer, so no interval is narrower."""
NOISE_ALONE = 2.0
"""The `Subject.whiteness` from which little but noise is left."""
_NEVER = Event()


class Explanation:
    """The best fit of one joint with the `free` hypotheses, and all else near its healthy value."""

    def __init__(
        self,
        subject: Subject,
        free: Iterable[Hypothesis],
        starts: Sequence[Values],
        pinned: Collection[str] = (),
        tolerance: float = TOLERANCE,
    ) -> None:
        """The fit goes on from the best of `starts`. The `pinned` parameters stay as simulated."""
        self.subject, self.free = subject, frozenset(free)
        self._problem = problem = problem_of(subject, self.free, pinned)
        self._minimum = descend(
            problem, points_of(problem, starts), tolerance / subject.independent, _MOST_STEPS, _NEVER
        )
        self._intervals: dict[Fault, tuple[float, float]] = {}
        self.values = problem.values(self._minimum.point)[subject.name]
        self.cost = subject.independent * self._minimum.objective + charge(self.free)
        """Minus the logarithm of how likely it is, so the lower is the better."""

    @property
    def leaves_only_noise(self) -> bool:
        """Whether the model can leave little but noise, as of a simulated joint and few real ones."""
        return self.subject.whiteness > NOISE_ALONE

    @property
    def misfit(self) -> float:
        """The cost by the log alone, however likely its hypotheses were beforehand."""
        return self.cost - charge(self.free)

    @property
    def bend(self) -> float:
        """The healthy differences, as the sum of their squares in standard deviations of sound servos."""
        away = (self._minimum.point - self._problem.centre) / self._problem.spreads
        return float(away @ away) * self.subject.unevenness**2

    @property
    def mean_loss(self) -> float:
        """Radians, on the blocks that were fitted."""
        data = self.subject.data
        return float(self._minimum.losses[0, ~data.held_out].sum() / data.training.sum())

    @property
    def room(self) -> float:
        """The most that any other explanation could save, since none can remove the encoder's rounding."""
        below = max(math.log(loss.ROUNDING_LOSS / self.mean_loss), 0.0)
        perfect = math.log(loss.ROUNDING_LOSS * self.subject.data.training.sum()) - below
        return self.cost - self.subject.independent * perfect

    @property
    def left(self) -> float:
        """The most that a closer fit could save."""
        return self.room - charge(self.free)

    def distances(self) -> dict[Fault, float]:
        """How far from healthy each of its faults is, as `Fault.distance`."""
        faults = (FAULT_OF[each] for each in self.free)
        return {each: each.distance(each.size(self.values, self.subject), self.subject) for each in faults}

    def tied_with(self, other: "Explanation") -> "Explanation":
        """With a cost that differs from `other`'s only by what is evidence.

        A loss below the encoder's rounding is none: a joint that mostly rests has few rounding errors, and a
        fit can follow them. Nor does either fit better if the two motions differ far less than both are off.
        """
        readings = self.subject.data.track.simulate(self.values, other.values)
        apart = loss.of_errors(readings[0] - readings[1])[self.subject.data.training].mean()
        # Following the rounding also bends the healthy values, which is not to be held against it.
        plain = self._alone() if self.mean_loss < loss.ROUNDING_LOSS else self
        worse = min(self.left, plain.left) - other.left
        if apart < (other.mean_loss - loss.ROUNDING_LOSS) / 3 and self.bend < other.bend + FAR_BENT:
            worse = 0.0
        tied = copy(self)
        tied.cost = other.misfit + worse + charge(self.free)
        return tied

    @cached_property
    def _unseen(self) -> Floats:
        return unseen_losses(self._problem, self._minimum)

    def predicts_better(self, other: "Explanation") -> bool:
        """On the parts of the log that each was not fitted to."""
        return predicts_better(self._unseen, other._unseen, len(self.subject.data.block))

    def on(self, subject: Subject, tolerance: float = TOLERANCE) -> "Explanation":
        """The same hypotheses, fitted to other readings or loads."""
        return Explanation(subject, self.free, [self.values], tolerance=tolerance)

    def without(self, hypotheses: Iterable[Hypothesis], pinned: Collection[str] = ()) -> "Explanation":
        """Fitted again with these no longer free."""
        dropped = frozenset(hypotheses)
        starts = [self.values, reset(self.subject, self.values, dropped)]
        return Explanation(self.subject, self.free - dropped, starts, pinned)

    def afresh(self) -> "Explanation":
        """The same hypotheses, fitted alone before the healthy differences join them.

        A gain trades almost exactly against load, inertia and friction together. A fit that began with those
        bent would stay there.
        """
        if self.bend < _UNBENT * self.subject.unevenness**2:
            return self
        start = self._alone().values if self.free else self.subject.values
        return min(self, Explanation(self.subject, self.free, [start]), key=lambda each: each.cost)

    def _alone(self) -> "Explanation":
        """Its hypotheses, fitted with all else as simulated."""
        freed = {name: self.values[name] for each in self.free for name in each}
        pinned = HEALTHY_SPREAD.keys() - freed.keys()
        return Explanation(self.subject, self.free, [self.subject.values | freed], pinned)

    def is_at_a_bound(self, fault: Fault) -> bool:
        """Whether a parameter of the fault ran into an end of the search's range."""
        return any(
            0 < end < math.inf and math.isclose(self.values[name], end, rel_tol=0.05)
            for name in fault.parameters
            for end in (self.subject.axes[name].low, self.subject.axes[name].high)
        )

    def dead_time(self) -> tuple[float, tuple[float, float]]:
        """The seconds from a target to its reading, with the delay set free, and their interval."""
        fault, start = FAULTS["delay"], self.subject.start
        free = self.free | set(fault.hypotheses)
        found = self if free == self.free else Explanation(self.subject, free, [self.values])
        low, high = (start.delay + start.sensor_delay + each for each in found.interval(fault))
        return found.values["delay"] + start.sensor_delay, (low, high)

    def interval(self, fault: Fault) -> tuple[float, float]:
        """The 95 % interval of the size of a fault whose hypothesis is free."""
        if fault not in self._intervals:
            self._intervals[fault] = self._interval(fault)
        return self._intervals[fault]

    def _interval(self, fault: Fault) -> tuple[float, float]:
        problem, point = self._problem, self._minimum.point

        def size(at: Floats) -> float:
            return fault.size(problem.values(at)[self.subject.name], self.subject)

        steps = np.where(point + DIFFERENCE <= problem.upper, DIFFERENCE, -DIFFERENCE)
        own = np.flatnonzero([each.name in fault.parameters for each in problem.variables])
        slope, here = np.zeros(len(point)), size(point)
        slope[own] = [(size(point + np.diag(steps)[index]) - here) / steps[index] for index in own]
        if not (np.isfinite(slope).all() and slope.any()):  # An open limit, of which the log says nothing.
            return PARAMETERS[fault.parameters[0]].low, math.inf
        every = np.ones(len(point), bool)
        slopes = problem.summed(problem.two_sided_by_joint(point, DIFFERENCE, every))
        (half,) = half_widths(problem, slopes, every, slope[None])
        away = abs(float(slope @ (point - problem.centre)))
        if half > away / 3 and abs(fault.distance(here, self.subject)) > 1:
            # Sticking and rattling can spoil the slopes. What the fault's absence costs bounds it as well.
            absence = self.without(fault.hypotheses).misfit - self.misfit
            half = min(half, away * math.sqrt(_EDGE_COST / max(absence, 1e-9)))
        half = math.hypot(half, _RESOLUTION * float(np.linalg.norm(slope)))
        low, high = (
            size(np.clip(point + way * half * slope / (slope @ slope), problem.lower, problem.upper))
            for way in (-1, 1)
        )
        # Friction that nothing overcomes, or play that is never taken up, could be any amount larger.
        if fault.cause in ("friction", "backlash") and here > 0:
            further = np.minimum([point, point + np.sign(slope)], problem.upper)
            now, there = problem.losses(further)[0].sum(axis=1)
            no_worse = self.subject.independent * math.log(there / now) < 1
            high = math.inf if no_worse or self.is_at_a_bound(fault) else high
        return low, high


def charge(free: Iterable[Hypothesis]) -> float:
    """What the hypotheses add to a cost."""
    return sum(FAULT_OF[each].cost for each in free)


def reset(subject: Subject, values: Values, hypotheses: Iterable[Hypothesis]) -> Values:
    """`values`, with the hypotheses' parameters as simulated."""
    simulated = subject.values
    return values | {name: simulated[name] for each in hypotheses for name in each}


def prior_spreads(subject: Subject, free: Iterable[Hypothesis]) -> dict[str, float]:
    """The standard deviation of each parameter that is fitted under these hypotheses."""
    spreads = {name: subject.unevenness * spread for name, spread in HEALTHY_SPREAD.items()}
    if not subject.start.friction_stribeck:  # It would double the time of every fit.
        del spreads["friction_stribeck"]
    return spreads | {name: FREE_SPREAD / min(PARAMETERS[name].width, 1) for each in free for name in each}


def problem_of(subject: Subject, free: Iterable[Hypothesis], pinned: Collection[str] = ()) -> Problem:
    """The fit under these hypotheses."""
    spreads = prior_spreads(subject, free)
    names = [name for name in PARAMETERS if name in spreads and name not in pinned]
    variables = [Variable(name, (subject.name,)) for name in names]
    return Problem([subject], {subject.name: subject.values}, variables, spreads=[spreads[n] for n in names])


def points_of(problem: Problem, values: Sequence[Values]) -> Floats:
    """The problem's point for each of `values`."""
    pairs = list(zip(problem.variables, problem.axes, strict=True))
    return np.array([[axis.position(each[variable.name]) for variable, axis in pairs] for each in values])
