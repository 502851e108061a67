"""The steps of a fit: sort the logs by how the robot was supported, fit each kind, and score them all."""

import math
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from threading import Event
from typing import Any

import numpy as np

from mujoco_sim_node.params import Params, load_params
from mujoco_sim_node.servo.friction import MODELS
from servotwin_core.cores import cores
from servotwin_core.errors import InputError
from servotwin_core.log import Log
from servotwin_core.robot import Robot
from servotwin_core.samples.target_timing import target_doubt
from servotwin_core.sections.simulation import Base
from servotwin_core.support import overall
from servotwin_core.units import Bools, Floats
from servotwin_identify.engine import blocks
from servotwin_identify.engine.parameters import GROUND_PARAMETERS, friction_model
from servotwin_identify.engine.problem import Rules
from servotwin_identify.engine.stage import stage
from servotwin_identify.fit import warnings
from servotwin_identify.fit.estimates import widened
from servotwin_identify.fit.hanging import HangingFit, Progress
from servotwin_identify.fit.on_ground import fit_stances
from servotwin_identify.fit.result import Fit, Part
from servotwin_identify.fit.rules import resolve, with_one_table
from servotwin_identify.fit.scores import scores
from servotwin_identify.ground.support import Footing, find_footing

_LEAST_READINGS, _LEAST_ON_ITS_FEET = 2 * blocks.BLOCKS, 25
_MOST_READINGS = 2_000_000
"""Times joints, which bounds the memory."""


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
    base: Base | None = None,
    seed: int = 0,
    jobs: int | None = None,
    progress: Progress | None = None,
) -> Fit:
    """Identify the servos of `robot` from `logs`. `base` settles whether it hung or stood in them.

    `model` is `auto`, `pace` or `m1` to `m6`. `share`, `fix`, `free` and `bounds` name parameters as `NAME`
    or `JOINT.NAME`; a fixed one keeps its value in `start`. `validate` is only scored. The result does not
    depend on `jobs`. Ctrl-C ends the search, and the best so far is scored and returned as `interrupted`.
    """
    rules = resolve(robot, model, share, fix, free, bounds or {})
    _check(logs, robot, hold_out)
    settings = {
        "model": model,
        "share": list(share),
        "fix": list(fix),
        "free": list(free),
        "bounds": {
            key: [end if math.isfinite(end) else None for end in ends] for key, ends in (bounds or {}).items()
        },
        "hold_out": hold_out,
        "recorded_settings": recorded_settings,
        "seed": seed,
    }
    start, stop = with_one_table(robot, start or load_params(robot), fix), Event()
    with ThreadPoolExecutor(jobs or cores()) as pool, ThreadPoolExecutor(1) as leader:
        work = _Work(
            robot, start, rules, settings, base, pool, progress or (lambda step, done, total: None), stop
        )
        result = leader.submit(work.fit, logs, validate)  # So that Ctrl-C can only land in the wait below.
        try:
            return result.result()
        except KeyboardInterrupt:
            stop.set()
            return result.result()


def _check(logs: Sequence[Log], robot: Robot, hold_out: float) -> None:
    if not 0 <= hold_out <= 0.5:
        raise InputError(f"the share to hold out must be from 0 to 0.5, got {hold_out:g}")
    readings = sum(len(log.positions) for log in logs)
    if readings > (most := _MOST_READINGS // len(robot.joints)):
        raise InputError(f"the logs have {readings} readings, and a fit of {robot.name} takes {most} at most")


@dataclass(frozen=True)
class _Work:
    robot: Robot
    start: Params
    rules: dict[str, Rules]
    settings: dict[str, Any]
    base: Base | None
    pool: ThreadPoolExecutor
    progress: Progress
    stop: Event

    def fit(self, logs: Sequence[Log], validate: Sequence[Log]) -> Fit:
        seed, recorded = self.settings["seed"], self.settings["recorded_settings"]
        footings = [
            find_footing(log, self.robot, self.start, self.base, seed, recorded) for log in (*logs, *validate)
        ]
        warned = [log.warned(*each.warnings) for log, each in zip((*logs, *validate), footings, strict=True)]
        train, count = list(zip(warned, footings, strict=True))[: len(logs)], len(logs)
        hung, stood = (
            [(log, each) for log, each in train if bool(each.stance) == kind] for kind in (False, True)
        )
        self._check_rules(bool(hung), bool(stood))
        if not any(each.stance for each in footings):
            return self._hanging(warned[:count], warned[count:])
        result = self._hanging([log for log, _ in hung], ()) if hung else self._unfitted()
        seen = dict(zip((id(log) for log, _ in hung), self._training([log for log, _ in hung]), strict=True))
        if stood:
            result, rows = self._on_ground(result, stood, bool(hung))
            seen |= {
                id(log): np.isin(np.arange(len(log.positions)), own)
                for (log, _), own in zip(stood, rows, strict=True)
            }
        self.progress("Scoring", 0, 1)
        errors = [
            np.array([self._errors(log, footing, each) for each in (self.start, result.params)])
            for log, footing in zip(warned, footings, strict=True)
        ]
        fitted = [seen[id(log)] for log in warned[:count]]
        parts: dict[Part, Any] = {
            "train": scores(self.robot.names, errors[:count], fitted),
            "held_out": scores(self.robot.names, errors[:count], [~each for each in fitted]),
            "validate": scores(self.robot.names, errors[count:]),
        }
        notes = [
            each
            for log, own in zip(warned, footings, strict=True)
            for each in (*log.warnings, *(own.stance.staged.warnings if own.stance else ()))
        ]
        notes += warnings.poorly_explained_on_ground(parts["train"]) if stood else []
        return replace(
            result,
            scores={part: found for part, found in parts.items() if found},
            sources={"train": [log.source for log in logs], "validate": [log.source for log in validate]},
            warnings=tuple(
                dict.fromkeys([*notes, *result.warnings, *[warnings.INTERRUPTED] * self.stop.is_set()])
            ),
            interrupted=self.stop.is_set(),
        )

    def _check_rules(self, hung: bool, stood: bool) -> None:
        asked = {name for each in self.rules.values() for name in each.free} & GROUND_PARAMETERS.keys()
        if asked and not stood:
            raise InputError(f"{min(asked)} can be fitted only to a log of the robot on its feet")
        if self.settings["model"] in MODELS and not hung:
            raise InputError(
                "a friction model can be chosen only with a log of the robot hanging; leave out --servo-model"
            )

    def _hanging(self, logs: Sequence[Log], validate: Sequence[Log]) -> Fit:
        if (readings := sum(len(log.positions) for log in logs)) < _LEAST_READINGS:
            raise InputError(f"a fit needs at least {_LEAST_READINGS} readings, and the logs have {readings}")
        rules = {
            name: replace(each, free=each.free - GROUND_PARAMETERS.keys())
            for name, each in self.rules.items()
        }
        held = self.robot.with_base("fixed")
        return HangingFit(logs, held, self.start, self.settings, self.pool, self.progress, self.stop).fit(
            rules, validate
        )

    def _training(self, hung: Sequence[Log]) -> list[Bools]:
        """For each hanging log, the readings that its fit saw."""
        held_out = blocks.held_out_blocks(self.settings["hold_out"], self.settings["seed"])
        return (
            [~held_out[each] for each in blocks.number_blocks([len(log.positions) for log in hung])]
            if hung
            else []
        )

    def _unfitted(self) -> Fit:
        pace = self.settings["model"] == "pace"
        return Fit(
            robot=self.robot.name,
            params=self.start,
            start=self.start,
            estimates={name: {} for name in self.start},
            model={name: "pace" if pace else friction_model(servo) for name, servo in self.start.items()},
            scores={},
            settings=self.settings,
        )

    def _on_ground(
        self, before: Fit, stood: Sequence[tuple[Log, Footing]], after_hanging: bool
    ) -> tuple[Fit, list[Any]]:
        """`before` with what the logs add, and the numbers of the readings of each that were fitted."""
        settings = self.settings
        stances = [
            own.stance.restaged(log, self.robot, before.params, settings["recorded_settings"])
            for log, own in stood
            if own.stance
        ]
        if (readings := sum(len(each.rows) for each in stances)) < _LEAST_ON_ITS_FEET:
            raise InputError(
                f"the robot is on its feet for only {readings} readings, and a fit needs "
                f"{_LEAST_ON_ITS_FEET}. "
                "Try `servotwin diagnose`, or record it hanging"
            )
        # What the user set free on a hanging robot has been fitted there.
        rules = {
            name: replace(each, free=each.free & GROUND_PARAMETERS.keys()) if after_hanging else each
            for name, each in self.rules.items()
        }
        found = fit_stances(
            stances, rules, settings["hold_out"], settings["seed"], after_hanging, self.progress, self.stop
        )
        doubt, estimates = max(target_doubt(log) for log, _ in stood), {}
        for joint, own in found.estimates.items():
            estimates[joint] = (
                before.estimates[joint]
                | own
                | ({"delay": widened(own["delay"], doubt)} if "delay" in own else {})
            )
        supports = [
            own.support(log, each.replay(found.params))
            for (log, own), each in zip(stood, stances, strict=True)
        ]
        result = replace(
            before,
            params=found.params,
            estimates=estimates,
            support=overall(supports),
            warnings=(*before.warnings, *map(warnings.disagreement, found.disagreements)),
        )
        return result, found.fitted

    def _errors(self, log: Log, footing: Footing, params: Params) -> Floats:
        """Of a replay, by reading and joint. NaN where the robot was off its feet."""
        seed, recorded = self.settings["seed"], self.settings["recorded_settings"]
        if not (stance := footing.stance):
            staged = stage(log, self.robot.with_base("fixed"), params, seed, recorded)
            return np.asarray(staged.run()[0] - staged.positions.values)
        measured = stance.staged.positions.values
        errors = np.full(measured.shape, np.nan)
        errors[stance.rows] = stance.replay(params).positions - measured[stance.rows]
        return errors
