"""Forecasts what each `Change` would do to a state's cost, from how it changes gravity's torques."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations

import numpy as np

from mujoco_sim_node.scene.legs import limb_ends
from servotwin_core.units import Floats
from servotwin_identify.diagnosis.changes import COST, Change, State
from servotwin_identify.diagnosis.explanation import Hypotheses, charge
from servotwin_identify.diagnosis.forecast import Forecast
from servotwin_identify.diagnosis.joint_search import FELT_RAD
from servotwin_identify.engine import table
from servotwin_identify.engine.loads import gravity_torques
from servotwin_identify.engine.problem import Values
from servotwin_identify.engine.surrogate import Surrogate, records

_ZEROS_RAD = np.radians([-180, -135, -90, -68, -50, -35, -24, -15, 15, 24, 35, 50, 68, 90, 135]).tolist()
_MASS_RATIOS = (0.4, 0.55, 0.72, 1.35, 1.7, 2.2)
_PAYLOADS = (0.01, 0.02, 0.04, 0.08, 0.16)
"""Shares of the whole robot's mass."""
_TOLD_ZERO_RAD = 0.3
"""A zero counts as known if the log rules out this much each way."""
_RULED_OUT = 4.5
"""The cost of three standard deviations."""
_TRAVEL_MARGIN_RAD = 0.2
_TIMING = {("delay",), ("max_speed",), ("max_acceleration",)}
"""The hypotheses that no load can look like."""
_TABLE_DOUBT_M = 0.02
"""A table's height trades against the stiffness of the arm, which the encoders do not see."""
_ROWS = 300
"""At which gravity's torques are worked out."""


class Screen:
    """A forecast is what the change would add to the cost, before its own charge."""

    def __init__(self, state: State) -> None:
        self._state, self._case = state, state.case
        self._names, self._model = state.case.robot.names, state.case.whole.plant.model
        angles = np.concatenate([each.position for each in state.case.loads])
        self._rows = np.unique(np.linspace(0, len(angles) - 1, _ROWS).round().astype(int))
        self._angles = angles[self._rows]
        self._gravity = self._torques(self._angles)
        self._forecasts: dict[str, list[tuple[Forecast, Hypotheses]]] = {}
        self._cache: dict[object, Floats] = {}

    def candidates(self) -> list[tuple[float, Change]]:
        """Each kind of change to each joint, at its best size, with its forecast. The best come first."""
        if self._state.room < COST["masses"]:
            return []
        made = {(each.kind, each.joints) for each in self._state.changes}
        changes = [
            each for each in self._changes() if (each.kind, each.joints) not in made and self._fits(each)
        ]
        found = [*zip(self.forecast(changes).tolist(), changes, strict=True), *self._tables()]
        best: dict[object, tuple[float, Change]] = {}
        for each in sorted(found, key=lambda each: each[0]):
            best.setdefault((each[1].kind, each[1].joints), each)
        return list(best.values())

    def undecided(self) -> tuple[list[str], list[str]]:
        """The joints whose other sign would fit the loads about as well, and those whose other zero would."""
        kinds = ("inverted", 0.0), ("offset", -_TOLD_ZERO_RAD), ("offset", _TOLD_ZERO_RAD)
        changes = [Change(kind, (name,), size) for name in self._names for kind, size in kinds]
        signs, zeros = [], []
        for name, costs in zip(self._names, self.forecast(changes).reshape(-1, len(kinds)), strict=True):
            signs += [name] * bool(costs[0] < _RULED_OUT)
            zeros += [name] * bool(costs[1:].min() < _RULED_OUT)
        return signs, zeros

    def forecast(self, changes: Sequence[Change]) -> Floats:
        """For each of `changes`."""
        costs, rows = np.zeros(len(changes)), np.arange(len(self._case.time))
        added = np.array([self._added_load(each) for each in changes]).reshape(-1, *self._gravity.shape)
        ratios = np.exp([each.size * (each.kind == "masses") for each in changes])
        for name, found in self._state.explanations.items():
            own, subject = added[:, :, self._names.index(name)], found.subject
            felt = (np.abs(own).mean(axis=1) > FELT_RAD * subject.stiffness) | (ratios != 1)
            if felt.any():
                loads = np.array([np.interp(rows, self._rows, each) for each in own[felt]])
                costs[felt] += self._costs(name, partial(_loaded, subject.data.track, loads, ratios[felt]))
        return costs

    def _changes(self) -> Iterator[Change]:
        model, explanations = self._model, self._state.explanations
        yield from (Change("masses", self._names, math.log(ratio)) for ratio in _MASS_RATIOS)
        for name in limb_ends(model, self._names) if len(self._names) > 1 else ():
            own = max(self._case.link_mass(name) / model.body_mass.sum(), 1e-4)
            yield from (Change("payload", (name,), math.log1p(share / own)) for share in _PAYLOADS)
        for name in explanations:
            yield Change("inverted", (name,))
            yield from (Change("offset", (name,), zero) for zero in _ZEROS_RAD)
        for pair in combinations(explanations, 2):
            if any(explanations[name].room > COST["masses"] / 2 for name in pair):
                yield Change("swapped", pair)

    def _tables(self) -> Iterator[tuple[float, Change]]:
        """If the robot is bolted down, and much is left to explain."""
        case = self._case
        if case.table or len(self._names) < 2 or case.walks or self._state.room < 3 * COST["contact"]:
            return
        lowered = replace(case, table={"table_height": table.FAR_BELOW_M})
        if lowered.loads[0].height is None:
            return
        surfaces = table.candidates(list(lowered.subjects.values()))[1:]
        costs = sum(
            self._costs(name, partial(_on_tables, subject.data.track, surfaces))
            for name, subject in lowered.subjects.items()
        )
        for cost, surface in zip(np.asarray(costs).tolist(), surfaces, strict=True):
            yield cost, Change("contact", (), surface=surface, half_width=_TABLE_DOUBT_M)

    def _costs(self, name: str, simulate: Callable[[Values], Floats]) -> Floats:
        """What one joint's cost would gain under each change. `simulate` gives a row of readings for each.

        The joint's hypotheses may only stand in for the change, so it is also tried without those that can.
        """
        if name not in self._forecasts:
            found = self._state.explanations[name]
            self._forecasts[name] = [(Forecast(found.subject, found.values), found.free)]
            if found.room - charge(timing := found.free & _TIMING) > COST["masses"]:
                kept = {key: found.values[key] for each in timing for key in each}
                self._forecasts[name].append((Forecast(found.subject, found.subject.values | kept), timing))
        (first, free), *_ = forecasts = self._forecasts[name]
        costs = [each.costs(own, simulate(each.values)) for each, own in forecasts]
        return np.asarray(np.min(costs, axis=0) - first.costs(free, first.readings[None])[0])

    def _fits(self, change: Change) -> bool:
        """Whether it keeps the joints within their travel."""
        for name, (logged, sign, shift) in change.sources(self._case).items():
            true, hinge = sign * self._angles[:, self._names.index(logged)] + shift, self._model.joint(name)
            if hinge.limited and np.abs(true - np.clip(true, *hinge.range)).max() > _TRAVEL_MARGIN_RAD:
                return False
        return True

    def _added_load(self, change: Change) -> Floats:
        """N m on each joint as it is logged, at the screen's rows."""
        if change.kind == "masses":  # The surrogate has a factor for that.
            return np.zeros_like(self._gravity)
        if change.kind == "payload":
            if change.joints not in self._cache:
                doubled = replace(change, size=math.log(2)).applied_to(self._case).masses
                self._cache[change.joints] = self._torques(self._angles, doubled) - self._gravity
            return math.expm1(change.size) * self._cache[change.joints]
        sources, angles = change.sources(self._case), self._angles.copy()
        places = {name: self._names.index(name) for name in sources}
        for name, (logged, sign, shift) in sources.items():
            angles[:, places[name]] = sign * self._angles[:, places[logged]] + shift
        if len(sources) > 1:
            true = self._torques(angles)
        else:  # Gravity's torques are exactly a sinusoid of any one angle.
            (place,) = places.values()
            turn, (quarter, half) = angles[:, [place]] - self._angles[:, [place]], self._turned(place)
            mean = (self._gravity + half) / 2
            true = mean + (self._gravity - mean) * np.cos(turn) + (quarter - mean) * np.sin(turn)
        felt = true.copy()
        for name, (logged, sign, _) in sources.items():
            felt[:, places[logged]] = sign * true[:, places[name]]
        return felt - self._gravity

    def _turned(self, place: int) -> Floats:
        """Gravity's torques with one joint a quarter and a half of a turn further."""
        if place not in self._cache:
            own = np.eye(len(self._names))[place]
            self._cache[place] = np.array(
                [self._torques(self._angles + own * each) for each in (np.pi / 2, np.pi)]
            )
        return self._cache[place]

    def _torques(self, angles: Floats, masses: Mapping[str, float] | None = None) -> Floats:
        return gravity_torques(
            self._case.whole.plant, angles, self._case.masses if masses is None else masses
        )


def _loaded(surrogate: Surrogate, loads: Floats, ratios: Floats, values: Values) -> Floats:
    servos = records([values]).repeat(len(loads))
    servos["load_ratio"] *= ratios
    return surrogate.simulate_records(servos, loads.T[None] * values["load_ratio"])


def _on_tables(surrogate: Surrogate, surfaces: Sequence[Values], values: Values) -> Floats:
    return surrogate.simulate(*(values | each for each in surfaces))
