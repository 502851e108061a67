"""Finds which suspects account for the evidence. `fit` and `diagnose` differ in what they ask of one."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from threading import Event

import numpy as np

from servotwin_core.units import TICK_RAD, Bools, Floats
from servotwin_identify.engine.faults import FREE_SPREAD
from servotwin_identify.engine.intervals import half_widths
from servotwin_identify.engine.optimiser import FEW_TRIALS, descend
from servotwin_identify.engine.parameters import PARAMETERS
from servotwin_identify.engine.problem import Variable
from servotwin_identify.engine.stage import Sources, miswired
from servotwin_identify.ground.problem import WIDEST, Evidence, GroundProblem, Moves
from servotwin_identify.ground.suspects import Lineup, Suspect

RESOLUTION = 0.04
"""Of a parameter's axis. The search does not see finer."""
_FITTED = 5
"""How many of the suspects with the best forecasts are fitted in each round."""
_SINGLE = 8
"""How many faults of one joint are simulated, of those that the faults of all joints point to."""
_GROSS = 20.0
"""Of cost: by how much the fit of a gross fault may beat its forecast."""
_ODD = 2.5
_TOLERANCE = 0.5
"""A fit ends when a step lowers its cost by less."""
_MUCH_LEFT = 4 * TICK_RAD
"""A joint's mean error from which wrong wiring or a large wrong zero is worth a look."""


@dataclass(frozen=True, eq=False)
class Account:
    """The best fit with these suspects set free, and all else near its healthy value."""

    suspects: tuple[Suspect, ...]
    problem: GroundProblem
    point: Floats
    misfit: float
    """Minus the logarithm of how likely the evidence then is."""

    @property
    def cost(self) -> float:
        """With the odds against its suspects."""
        return self.misfit + sum(each.cost for each in self.suspects)

    @property
    def moves(self) -> dict[Variable, float]:
        """From the start."""
        return self.problem.moves(self.point)

    @property
    def joint_errors(self) -> dict[str, float]:
        """The mean radians that it leaves, by joint."""
        evidence, errors = self.problem.evidence, np.abs(self.problem.errors(self.point)).mean(axis=1)
        return {
            name: float(each)
            for name, each in zip(evidence.channels, errors, strict=True)
            if name in evidence.servos
        }

    def is_odd(self, joint: str) -> bool:
        """Whether it leaves this joint much further off than the usual one of the legs."""
        errors, legs = self.joint_errors, self.problem.evidence.stances[0].legs.joints
        usual = np.median([each for name, each in errors.items() if name in legs] or [0])
        return bool(errors.get(joint, 0) > _ODD * usual)

    def losses(self, blocks: Bools) -> Floats:
        """Each channel's, on those blocks."""
        return np.asarray(self.problem.losses(self.point[None])[:, 0, blocks].sum(axis=1))

    def half_widths(self, sums: Floats | None = None) -> Floats:
        """As the engine's `half_widths`."""
        slopes = self.problem.slopes(self.point, -1)
        return half_widths(self.problem, slopes, np.ones(len(self.point), bool), sums)


class Search:
    """Every simulation is of the whole robot, so most suspects are judged by a forecast from a few."""

    def __init__(
        self, evidence: Evidence, healthy: Mapping[Variable, float] | None = None, stop: Event | None = None
    ) -> None:
        """`healthy` stands in for `Lineup.healthy`."""
        self.evidence, self.lineup, self._stop = evidence, Lineup(evidence), stop or Event()
        self._healthy = self.lineup.healthy if healthy is None else healthy

    def problem(
        self, suspects: Sequence[Suspect], fresh: Sequence[Variable] = (), pinned: Collection[Variable] = ()
    ) -> GroundProblem:
        """The fit with these set free, and the `pinned` variables as simulated."""
        healthy = {each: spread for each, spread in self._healthy.items() if each not in pinned}
        free = {
            each: FREE_SPREAD / min(PARAMETERS[each.name].width, 1)
            for own in suspects
            for each in own.variables
        }
        return GroundProblem(self.evidence, healthy | free, self.sources(suspects), fresh)

    def strains(self, account: Account) -> dict[Suspect, float]:
        """The standard deviations from healthy of each fault of all joints that a healthy fit could reach."""
        moves = account.moves
        away = {each: abs(moves[each]) / spread for each, spread in self._healthy.items()}
        found = {
            each: max(away.get(variable, math.inf) for variable in each.variables)
            for each, _ in self.lineup.of_all()
        }
        return {each: far for each, far in found.items() if round(far, 6) <= WIDEST}

    def sources(self, suspects: Sequence[Suspect]) -> Sources:
        """The wiring that they stand for."""
        wrong = (miswired(self.evidence.robot, each.joints) for each in suspects if not each.fault)
        return {joint: source for each in wrong for joint, source in each.items()}

    def fit(
        self,
        suspects: Sequence[Suspect],
        starts: Sequence[Moves],
        steps: int = 3,
        anew: bool = False,
        pinned: Collection[Variable] = (),
    ) -> Account:
        """From the best of `starts`. The healthy variables' slopes are simulated only if `anew`."""
        problem = self.problem(suspects, [each for own in suspects[-1:] for each in own.variables], pinned)
        points = np.array([problem.point(each) for each in starts])
        if anew:
            problem.refresh(points[0])
        found = descend(problem, points, _TOLERANCE / problem.independent, steps, self._stop, FEW_TRIALS)
        return Account(tuple(suspects), problem, found.point, problem.independent * found.objective)

    def with_one_more(
        self,
        suspects: Sequence[Suspect],
        moves: Moves,
        to_beat: float,
        mistakes: bool,
        bent: Moves | None = None,
    ) -> list[Account]:
        """Fits with each of the likeliest further suspects, the best first.

        They start from `moves`. Those whose forecast is no better than the cost `to_beat` are left out, as
        are set-up mistakes unless `mistakes`. A fault that the healthy fit has tried to reach also starts
        from that fit's moves, `bent`.
        """
        expected: dict[Suspect, tuple[float, list[Moves]]] = {}

        def forecast(suspect: Suspect, start: Moves) -> None:
            problem = self.problem([*suspects, suspect])
            held = [each for each in suspect.variables if each not in self._healthy]
            objective, point = problem.forecast(problem.point(start), held)
            cost = problem.independent * objective + sum(each.cost for each in (*suspects, suspect))
            if suspect not in expected or cost < expected[suspect][0]:
                expected[suspect] = cost, [start, problem.moves(point)]

        def also_from(suspect: Suspect) -> list[Moves]:
            return [bent] if bent and set(suspect.variables) <= self._healthy.keys() else []

        def best_fits(count: int) -> list[Account]:
            likely = sorted(
                (each for each in expected if expected[each][0] < to_beat), key=lambda each: expected[each][0]
            )
            return [
                self.fit([*suspects, each], [*expected[each][1], *also_from(each)])
                for each in likely[:count]
                if not self._stop.is_set()
            ]

        for suspect, start in self._trials(suspects, moves, mistakes):
            for each in (start, *also_from(suspect)):
                forecast(suspect, each)
        leader = min(expected, key=lambda each: expected[each][0], default=None)
        led = leader and len(leader.joints) == 1 and expected[leader][0] < to_beat - _GROSS / 2
        for joint in dict.fromkeys(
            [*(leader.joints if leader and led else ()), *self._odd_joint(suspects, bent or moves)]
        ):
            for suspect, start in self._trials_on(joint, suspects, moves, mistakes):
                forecast(suspect, start)
        found = sorted(best_fits(_FITTED), key=lambda each: each.cost)
        if mistakes and not suspects and (not found or max(found[0].joint_errors.values()) > _MUCH_LEFT):
            expected.clear()
            for suspect in self.lineup.wirings():
                forecast(suspect, moves)
            for zero, tries in self.lineup.zeros():
                for each in tries[2:]:
                    forecast(zero, each)
            to_beat = min([to_beat, *(each.cost + _GROSS for each in found[:1])])
            found += best_fits(3)
        return sorted(found, key=lambda each: each.cost)

    def _trials(
        self, suspects: Sequence[Suspect], moves: Moves, mistakes: bool
    ) -> Iterator[tuple[Suspect, Moves]]:
        """The faults of all joints at each size to try, and then the likeliest faults of one joint.

        A fault mostly moves its own joint. So one simulation with it on all shows on which one it would help.
        """
        evidence, sources = self.evidence, self.sources(suspects)
        before = evidence.losses(evidence.errors(moves, sources)).sum(axis=1)
        helps: dict[Suspect, tuple[float, Moves]] = {}
        for shared, tries in self.lineup.of_all():
            assert shared.fault
            unwanted = (shared.fault.mistake and not mistakes) or shared in suspects
            for change in () if unwanted or self._stop.is_set() else tries:
                if not shared.fault.mistake:
                    yield shared, {**moves, **change}
                after = evidence.losses(evidence.errors({**moves, **change}, sources)).sum(axis=1)
                for channel, ratio in zip(evidence.channels, (after / before).tolist(), strict=True):
                    one = self.lineup.of_one(shared, channel) if channel in evidence.servos else None
                    if one and one not in suspects and ratio < helps.get(one, (0.95,))[0]:
                        helps[one] = ratio, _on_one_joint(one, shared, change, moves)
        for one in sorted(helps, key=lambda each: helps[each][0])[:_SINGLE]:
            yield one, helps[one][1]
        for zero, tries in self.lineup.zeros() if mistakes else ():
            if zero not in suspects:  # Later on, the slopes of the healthy zeros have to do.
                yield from ((zero, {**moves, **each}) for each in ([{}] if suspects else tries[:2]))

    def _trials_on(
        self, joint: str, suspects: Sequence[Suspect], moves: Moves, mistakes: bool
    ) -> Iterator[tuple[Suspect, Moves]]:
        """Every fault of one joint, at each size to try."""
        for shared, tries in self.lineup.of_all():
            one = self.lineup.of_one(shared, joint)
            if (
                one
                and one.fault
                and (mistakes or not one.fault.mistake)
                and not {one, shared} & set(suspects)
            ):
                for change in () if self._stop.is_set() else tries:
                    yield one, _on_one_joint(one, shared, change, moves)

    def _odd_joint(self, suspects: Sequence[Suspect], moves: Moves) -> list[str]:
        """The joint that is furthest off, if it is much further than the usual one of the legs."""
        problem = self.problem(suspects)
        account = Account(tuple(suspects), problem, problem.point(moves), 0.0)
        errors = account.joint_errors
        return [each for each in [max(errors, key=errors.__getitem__)] if account.is_odd(each)]


def _on_one_joint(one: Suspect, shared: Suspect, change: Moves, moves: Moves) -> Moves:
    """`moves`, with the joint of `one` alone where `change` would put all those of `shared`."""
    of_all = shared.variables[0]
    return {**moves, one.variables[0]: change[of_all] - moves.get(of_all, 0.0)}
