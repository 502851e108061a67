"""The steps of a fit: measure the loads, choose each joint's model, refine them together, score."""

import os
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from threading import Event
from typing import Any

import numpy as np

from mujoco_sim_node.params import Params, ServoParams, load_params
from replay_compare.fit import _blocks, _intervals
from replay_compare.fit._choices import Rules, resolve
from replay_compare.fit._descent import DIFFERENCE, descend
from replay_compare.fit._problem import Problem, Subject, Variable
from replay_compare.fit._scores import scores
from replay_compare.fit._selection import Candidate, select
from replay_compare.fit.parameters import EXTRAS, PACE, PARAMETERS, friction_model
from replay_compare.fit.result import Estimate, Fit, Part, Score
from replay_compare.fit.surrogate import join_tracks, measure_loads
from replay_compare.replay import Stage, stage
from servotwin_core.errors import InputError
from servotwin_core.log import Log
from servotwin_core.robot import Robot
from servotwin_core.units import TICK_RAD, Floats

Progress = Callable[[str, int, int], None]
"""Told the step's name, how much of it is done, and of how much. It is called from other threads."""

_LEAST_READINGS = 2 * _blocks.BLOCKS
_MOST_READINGS = 5_000_000
"""Times joints, which bounds the memory."""
_LEAST_TRAVEL = 6 * TICK_RAD
_TOLERANCE = 0.002
_MOST_STEPS = 8
_MOST_CORRECTIONS = 3
_DEFECT = 0.5
"""The surrogate is corrected if it differs from the plant by more than this share of the plant's error."""


def fit(
    logs: Sequence[Log],
    robot: Robot,
    *,
    start: Params | None = None,
    validate: Sequence[Log] = (),
    model: str = "auto",
    share: Sequence[str] = (),
    fix: Sequence[str] = (),
    free: Sequence[str] = (),
    bounds: Mapping[str, tuple[float, float]] | None = None,
    hold_out: float = 0.2,
    recorded_settings: bool = False,
    seed: int = 0,
    jobs: int | None = None,
    progress: Progress | None = None,
) -> Fit:
    """Identify the servos of `robot`, with its base fixed, from the targets and positions in `logs`.

    `model` is `auto`, `pace` or `m1` to `m6`. `share`, `fix`, `free` and `bounds` name parameters as `NAME`
    or `JOINT.NAME`; a fixed one keeps its value in `start`. `validate` is only scored. The result does not
    depend on `jobs`. Ctrl-C ends the search, and the best so far is scored and returned as `interrupted`.
    """
    rules = resolve(robot, model, share, fix, free, bounds or {})
    _check(logs, robot, hold_out)
    settings = {"model": model, "share": list(share), "fix": list(fix), "free": list(free)}
    bounded = {key: [None if np.isinf(end) else end for end in ends] for key, ends in (bounds or {}).items()}
    rest = {"bounds": bounded, "hold_out": hold_out, "recorded_settings": recorded_settings, "seed": seed}
    with ThreadPoolExecutor(jobs or len(os.sched_getaffinity(0))) as pool, ThreadPoolExecutor(1) as leader:
        work = _Work(robot.with_base("fixed"), recorded_settings, seed, pool, progress)
        result = leader.submit(work.fit, logs, validate, start or load_params(robot), rules, hold_out)
        try:
            result.result()
        except KeyboardInterrupt:
            work.stop.set()
        return replace(result.result(), settings=settings | rest)


def _check(logs: Sequence[Log], robot: Robot, hold_out: float) -> None:
    if not 0 <= hold_out <= 0.5:
        raise InputError(f"the share to hold out must be from 0 to 0.5, got {hold_out:g}")
    readings = sum(len(log.positions) for log in logs)
    if readings < _LEAST_READINGS:
        raise InputError(f"a fit needs at least {_LEAST_READINGS} readings, and the logs have {readings}")
    if readings > (most := _MOST_READINGS // len(robot.joints)):
        raise InputError(f"the logs have {readings} readings, and a fit of {robot.name} takes {most} at most")


class _Work:
    def __init__(
        self,
        robot: Robot,
        recorded_settings: bool,
        seed: int,
        pool: ThreadPoolExecutor,
        progress: Progress | None,
    ) -> None:
        self._robot, self._recorded_settings, self._seed = robot, recorded_settings, seed
        self._pool, self._progress = pool, progress or (lambda step, done, total: None)
        self.stop = Event()

    def fit(
        self,
        logs: Sequence[Log],
        validate: Sequence[Log],
        start: Params,
        rules: dict[str, Rules],
        hold_out: float,
    ) -> Fit:
        names, everything = self._robot.names, [*logs, *validate]
        stages = [self._stage(log, start) for log in everything]
        loads = self._each("Measuring loads", measure_loads, stages[: len(logs)])
        blocks = _blocks.number_blocks([len(log.positions) for log in logs])
        held_out = _blocks.held_out_blocks(hold_out, self._seed)
        tracks = join_tracks(stages[: len(logs)], loads)
        subjects = [
            Subject(_blocks.cut(track, blocks, held_out), start[name], rules[name])
            for name, track in tracks.items()
            if np.ptp(track.samples["angle"]) >= _LEAST_TRAVEL and _moved(track)
        ]
        if not subjects:
            raise InputError("no joint moves in these logs, so there is nothing to fit")

        chosen = self._each("Choosing models", self._select, subjects)
        params, estimates, after = self._refine(subjects, chosen, logs, start)
        after += self._replay("Validating", [self._stage(log, params) for log in validate])
        before = self._replay("Scoring the start", stages)

        before, after = (
            [sim - s.positions.values for sim, s in zip(each, stages, strict=True)]
            for each in (before, after)
        )
        own = names, before[: len(logs)], after[: len(logs)]
        parts: dict[Part, dict[str, Score]] = {
            "train": scores(*own, [~held_out[each] for each in blocks]),
            "held_out": scores(*own, [held_out[each] for each in blocks]),
            "validate": scores(names, before[len(logs) :], after[len(logs) :]),
        }
        warnings = [warning for each in (*everything, *stages) for warning in each.warnings]
        for log, load in zip(logs, loads, strict=True):
            if count := int(load.false.sum()):
                warnings.append(
                    f"{log.source}: {count} false readings were left out of the fit, but not of its scores"
                )
        if still := [name for name in names if name not in estimates]:
            warnings.append(f"no log moves {', '.join(still)}, so the parameters there stay as they were")
        for name in still:
            estimates[name] = _unknown(start[name])
        if self.stop.is_set():
            warnings.append(
                "the search was interrupted: this is its best so far, and the intervals may be off"
            )
        return Fit(
            robot=self._robot.name,
            params=params,
            start=start,
            estimates={name: estimates[name] for name in names},
            model={name: friction_model(params[name]) for name in names},
            scores={part: found for part, found in parts.items() if found},
            warnings=tuple(dict.fromkeys(warnings)),
            sources={"train": [log.source for log in logs], "validate": [log.source for log in validate]},
            interrupted=self.stop.is_set(),
        )

    def _select(self, subject: Subject) -> Candidate:
        random = np.random.default_rng([self._seed, self._robot.index(subject.name)])
        return select(replace(subject, data=subject.data.for_search(random)), self.stop)

    def _refine(
        self, subjects: list[Subject], chosen: list[Candidate], logs: Sequence[Log], start: Params
    ) -> tuple[Params, dict[str, dict[str, Estimate]], list[Floats]]:
        """Fit all joints together on the whole logs. Also returns the plant's replays of the result."""
        values = {subject.name: each.values for subject, each in zip(subjects, chosen, strict=True)}
        variables = _variables(subjects, [each.names for each in chosen])
        corrected, best = subjects, None
        for _ in range(_MOST_CORRECTIONS + 1):
            self._progress("Refining", 0, 1)
            problem = Problem(corrected, values, variables, self._pool.map)
            point = descend(
                problem, problem.point[None], _TOLERANCE * len(subjects), _MOST_STEPS, self.stop
            ).point
            values = problem.values(point)
            params = start | {joint: ServoParams(**own) for joint, own in values.items()}
            replays = self._replay("Scoring", [self._stage(log, params) for log in logs])
            plant = [self._of_joint(subject, replays) for subject in subjects]
            errors = np.array(
                [_training_error(s, p - s.data.track.measured) for s, p in zip(subjects, plant, strict=True)]
            )
            if best and np.log(errors).sum() >= best[0]:
                break
            best = np.log(errors).sum(), params, values, replays, corrected
            defects = [p - problem.simulate(s, point[None])[0] for s, p in zip(subjects, plant, strict=True)]
            sizes = np.array(
                [_training_error(s, defect) for s, defect in zip(subjects, defects, strict=True)]
            )
            if self.stop.is_set() or np.all(sizes < _DEFECT * errors):
                break
            corrected = [_less(s, defect) for s, defect in zip(subjects, defects, strict=True)]
        assert best
        _, params, values, replays, corrected = best

        self._progress("Finding intervals", 0, 1)
        extras = {name for group in EXTRAS for name in group}
        unfitted = [
            set() if s.rules.model == "pace" else extras - s.rules.fixed - c.names
            for s, c in zip(subjects, chosen, strict=True)
        ]
        problem = Problem(corrected, values, variables + _variables(subjects, unfitted), self._pool.map)
        fitted = np.arange(len(problem.point)) < len(variables)
        slopes = problem.slopes(problem.point, DIFFERENCE)
        return params, _intervals.estimates(problem, problem.point, slopes, fitted), replays

    def _of_joint(self, subject: Subject, replays: list[Floats]) -> Floats:
        place = self._robot.index(subject.name)
        return np.concatenate([replays[log][:, place] for log in np.unique(subject.data.track.log)])

    def _stage(self, log: Log, params: Params) -> Stage:
        return stage(log, self._robot, params, self._seed, self._recorded_settings)

    def _replay(self, step: str, stages: list[Stage]) -> list[Floats]:
        return self._each(step, lambda staged: staged.run()[0], stages)

    def _each(self, step: str, function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        results: list[Any] = []
        if items:
            self._progress(step, 0, len(items))
        for result in self._pool.map(function, items):
            results.append(result)
            self._progress(step, len(results), len(items))
        return results


def _moved(track: Any) -> bool:
    return any(
        np.ptp(track.samples["angle"][run["first"] : run["stop"]]) >= _LEAST_TRAVEL for run in track.runs
    )


def _variables(subjects: list[Subject], names: Sequence[Any]) -> list[Variable]:
    variables = []
    for name in PARAMETERS:
        having = [subject for subject, own in zip(subjects, names, strict=True) if name in own]
        variables += [Variable(name, (each.name,)) for each in having if name not in each.rules.shared]
        if sharing := tuple(each.name for each in having if name in each.rules.shared):
            variables.append(Variable(name, sharing))
    return variables


def _training_error(subject: Subject, errors: Floats) -> float:
    data = subject.data
    return float(np.abs(errors[(data.block >= 0) & ~data.held_out[data.block]]).mean()) + TICK_RAD / 100


def _less(subject: Subject, defect: Floats) -> Subject:
    track = replace(subject.data.track, measured=subject.data.track.measured - defect)
    return replace(subject, data=replace(subject.data, track=track))


def _unknown(servo: ServoParams) -> dict[str, Estimate]:
    return {
        name: Estimate(getattr(servo, name), each.low, each.high, False, each.motion, fitted=False)
        for name, each in PARAMETERS.items()
        if name in PACE
    }
