"""The fit of a robot that hangs: measure the loads, choose each joint's model, refine, and score."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from threading import Event
from typing import Any

import numpy as np

from mujoco_sim_node.params import Params
from servotwin_core.errors import InputError
from servotwin_core.log import Log
from servotwin_core.robot import Robot
from servotwin_core.samples.target_timing import target_doubt
from servotwin_core.units import Floats
from servotwin_identify.engine import blocks
from servotwin_identify.engine import table as surface
from servotwin_identify.engine.loads import Loads, measure_again, measure_loads
from servotwin_identify.engine.parameters import TABLE, friction_model
from servotwin_identify.engine.problem import Rules, Subject
from servotwin_identify.engine.stage import Stage, stage
from servotwin_identify.engine.tracks import join_tracks
from servotwin_identify.fit import acceleration_limits, placement, warnings
from servotwin_identify.fit.estimates import unknown, widened
from servotwin_identify.fit.first_look import Circumstances, look
from servotwin_identify.fit.refinement import Refined, refine
from servotwin_identify.fit.result import Estimate, Fit, Part, Score
from servotwin_identify.fit.scores import scores
from servotwin_identify.fit.selection import select

Progress = Callable[[str, int, int], None]
"""Told the step's name, how much of it is done, and of how much. It is called from another thread."""

_LONG_S = 200.0
"""Of longer logs, even the last fit takes the search's steps. The plant still corrects what that changes."""


class HangingFit:
    """One fit of logs in which the robot hung, or was bolted down."""

    def __init__(
        self,
        logs: Sequence[Log],
        robot: Robot,
        start: Params,
        settings: dict[str, Any],
        pool: ThreadPoolExecutor,
        progress: Progress,
        stop: Event,
    ) -> None:
        self._logs, self._robot, self._start, self._settings = logs, robot, start, settings
        self._pool, self._progress = pool, progress
        self._blocks = blocks.number_blocks([len(log.positions) for log in logs])
        self._held_out = blocks.held_out_blocks(settings["hold_out"], settings["seed"])
        self._links = surface.links(robot, start)
        self._table = surface.given(robot, start)
        self._seek_table = False
        self._replays: list[tuple[Params, list[Floats]]] = []
        self._warnings: list[str] = []
        self.stop = stop

    def fit(self, rules: dict[str, Rules], validate: Sequence[Log]) -> Fit:
        names, everything = self._robot.names, [*self._logs, *validate]
        stages = self._stage(everything, self._start)
        for log, staged in zip(everything, stages, strict=True):
            self._warnings += log.warnings + staged.warnings
        subjects, refined = self._search(stages[: len(self._logs)], rules)
        params = self._for_plant(refined.params)
        found = self._scores(stages, params, validate)
        estimates = {name: self._estimates(name, refined.estimates) for name in names}
        pace = self._settings["model"] == "pace"
        self._warnings += warnings.poorly_explained(subjects, found["train"])
        self._warnings += [] if validate else warnings.barely_identified(estimates)
        self._warnings += warnings.beyond_pace(params) if pace else []
        self._warnings += [warnings.INTERRUPTED] if self.stop.is_set() else []
        return Fit(
            robot=self._robot.name,
            params=params,
            start=self._start,
            estimates=estimates,
            model={name: "pace" if pace else friction_model(params[name]) for name in names},
            scores=found,
            warnings=tuple(dict.fromkeys(self._warnings)),
            sources={
                "train": [log.source for log in self._logs],
                "validate": [log.source for log in validate],
            },
            settings=self._settings,
            interrupted=self.stop.is_set(),
        )

    def _search(self, stages: list[Stage], rules: dict[str, Rules]) -> tuple[list[Subject], Refined]:
        loads = self._loads(stages, rules)
        plain = self._subjects(stages, loads, self._start, rules)
        seen = self._look(plain)
        if seen.table and self._settings["model"] != "pace":
            placed = placement.place(
                self._robot, self._start, seen.applied_to(plain), loads, seen.sketches, self.stop
            )
            zeroed = (
                self._with_zeros(placed.applied_to(self._start), loads, rules) if placed.biases else plain
            )
            refined = self._identify(subjects := replace(seen, table=placed.table).applied_to(zeroed))
            if not (self._seek_table and refined.needless_table):
                self._warnings += (
                    [surface.describe(refined.params[plain[0].name])] if self._seek_table else []
                )
                self._warnings += warnings.wrong_zeros(placed.biases, self._start, refined.params)
                return subjects, replace(refined, estimates=placed.widened(refined.estimates))
            seen = replace(seen, table=None)
        subjects = seen.applied_to(plain)
        return subjects, self._identify(subjects)

    def _loads(self, stages: list[Stage], rules: dict[str, Rules]) -> list[Loads]:
        """With heights, if there is a table or may be one."""
        loads: list[Loads] = self._each("Measuring loads", measure_loads, stages)
        for log, load in zip(self._logs, loads, strict=True):
            if count := int(load.false.sum()):
                self._warnings.append(f"{log.source}: {count} false readings are not fitted, though scored")
        free = all(each.model != "pace" and "table_height" not in each.fixed for each in rules.values())
        wanted = self._table or (free and len(self._robot.joints) > 1)
        if wanted and (raised := surface.with_heights(self._robot, self._start, loads)):
            loads, self._seek_table = raised, not self._table
        return loads

    def _with_zeros(self, start: Params, loads: list[Loads], rules: dict[str, Rules]) -> list[Subject]:
        """The subjects, under the loads that they have with the zeros of `start`."""
        stages = self._stage(self._logs, start)
        loads = list(self._pool.map(measure_again, stages, loads))
        return self._subjects(stages, surface.with_heights(self._robot, start, loads) or loads, start, rules)

    def _subjects(
        self, stages: list[Stage], loads: list[Loads], start: Params, rules: dict[str, Rules]
    ) -> list[Subject]:
        cut = (blocks.cut(each, self._blocks, self._held_out) for each in join_tracks(stages, loads).values())
        moving = {data.track.name: data for data in cut if data.moves}
        if not moving:
            raise InputError("no joint moves in these logs, so there is nothing to fit")
        if still := [name for name in self._robot.names if name not in moving]:
            self._warnings.append(
                f"no log moves {', '.join(still)}, so the parameters there stay as they were"
            )
        subjects = [Subject(data, start[name], rules[name]) for name, data in moving.items()]
        return [
            each.coarser(blocks.SEARCH_STEP_S) if each.data.seconds > _LONG_S else each for each in subjects
        ]

    def _brief(self, subjects: list[Subject], step: float) -> list[Subject]:
        random = np.random.default_rng(self._settings["seed"])
        return [
            replace(subject, data=subject.data.for_search(random, step, len(subjects)))
            for subject in subjects
        ]

    def _look(self, subjects: list[Subject]) -> Circumstances:
        brief = self._brief(subjects, blocks.SEARCH_STEP_S)
        whole = [subject.coarser(blocks.SEARCH_STEP_S) for subject in subjects]
        each = partial(self._each, "Looking the logs over")
        comparable = 0 if self._logs[0].pendulum else len(self._logs)  # BAM's recorder sets no such limit.
        found = look(brief, whole, comparable, self._table, self._seek_table, each, self.stop)
        for log, limit in found.odd_logs.items():
            self._warnings.append(acceleration_limits.describe(self._logs[log].source, limit))
        return found

    def _identify(self, subjects: list[Subject]) -> Refined:
        def attempt(brief: list[Subject]) -> Refined:
            chosen = self._each("Choosing models", partial(select, stop=self.stop), brief)
            self._progress("Refining", 0, 1)
            return refine(subjects, chosen, partial(self._along, subjects), self._pool.map, self.stop)

        first = attempt(self._brief(subjects, blocks.SEARCH_STEP_S))
        if not first.exact or self._settings["model"] == "pace" or self.stop.is_set():
            return first
        # Terms may have been chosen only to make up for the surrogate.
        second = attempt(self._brief(first.exact, 0))
        return first if self.stop.is_set() else second

    def _for_plant(self, fitted: Params) -> Params:
        return surface.on_links_only(fitted, self._start, self._links)

    def _estimates(self, joint: str, found: dict[str, dict[str, Estimate]]) -> dict[str, Estimate]:
        own = found.get(joint) or unknown(self._start[joint])
        if "delay" in own:
            own = own | {"delay": widened(own["delay"], max(map(target_doubt, self._logs)))}
        table = {name: each for name, each in next(iter(found.values())).items() if name in TABLE}
        return {name: each for name, each in own.items() if name not in TABLE} | (
            table if joint in self._links else {}
        )

    def _along(self, subjects: list[Subject], params: Params) -> dict[str, Floats]:
        replays = self._replay(self._for_plant(params))
        return {
            each.name: np.concatenate(
                [replays[log][:, self._robot.index(each.name)] for log in np.unique(each.data.track.log)]
            )
            for each in subjects
        }

    def _scores(
        self, stages: list[Stage], params: Params, validate: Sequence[Log]
    ) -> dict[Part, dict[str, Score]]:
        before = self._run("Scoring the start", stages)
        after = self._replay(params) + self._run("Validating", self._stage(validate, params))
        errors = [
            np.array(pair) - each.positions.values for *pair, each in zip(before, after, stages, strict=True)
        ]
        names, own = self._robot.names, errors[: len(self._logs)]
        parts: dict[Part, dict[str, Score]] = {
            "train": scores(names, own, [~self._held_out[each] for each in self._blocks]),
            "held_out": scores(names, own, [self._held_out[each] for each in self._blocks]),
            "validate": scores(names, errors[len(own) :]),
        }
        return {part: found for part, found in parts.items() if found}

    def _replay(self, params: Params) -> list[Floats]:
        """The logs to fit through the plant, once for each set of parameters."""
        if not any(known == params for known, _ in self._replays):
            self._replays.append((params, self._run("Scoring", self._stage(self._logs, params))))
        return next(replays for known, replays in self._replays if known == params)

    def _stage(self, logs: Sequence[Log], params: Params) -> list[Stage]:
        seed, recorded = self._settings["seed"], self._settings["recorded_settings"]
        return [stage(log, self._robot, params, seed, recorded) for log in logs]

    def _run(self, step: str, stages: list[Stage]) -> list[Floats]:
        return self._each(step, lambda staged: staged.run()[0], stages)

    def _each(self, step: str, function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        results: list[Any] = []
        if items:
            self._progress(step, 0, len(items))
        for result in self._pool.map(function, items):
            results.append(result)
            self._progress(step, len(results), len(items))
        return results
