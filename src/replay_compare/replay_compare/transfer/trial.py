"""The transfer gap: a policy's score in the simulator and on the robot, and what makes the difference."""

import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from mujoco_sim_node.live_plant import DivergedError
from mujoco_sim_node.plant import Plant
from policy_node.onnx_policy import OnnxPolicy
from replay_compare.closed_loop import (
    SETTLE_S,
    Tick,
    as_log,
    check_command,
    has_fallen,
    imu_series,
    start_episode,
    without_ramp,
)
from replay_compare.transfer.factors import Factors
from replay_compare.transfer.misled import Misled
from replay_compare.transfer.score import WEIGHTS, Scorer
from replay_compare.transfer.shapley import Coalition, shapley
from servotwin_core.errors import InputError
from servotwin_core.log import Log
from servotwin_core.samples.series import held_at
from servotwin_core.support import Support
from servotwin_core.units import Floats, Twist
from servotwin_identify.diagnosis import Falls, Finding, Term, Transfer
from servotwin_identify.engine.stage import stage
from servotwin_logs.cleaning.angles import require_radians

_LONGEST_S = 20.0
_AFTER_A_FALL_S = 10.0
"""If the robot fell sooner, the simulator is still given this long."""
_WALKS = 5
"""Runs of each condition, from slightly different poses. With a fixed base, one is enough."""
_LEAST_GAP = 0.005
_HANGING = Support("hanging")
_HALVINGS = 4
"""Of the search for how much of a fault the policy walks with."""


class Trial:
    """A real run of a policy, and the same run in the simulator. Bad input is refused before any work."""

    def __init__(self, log: Log, nominal: Factors, policy: Path, command: Twist | None) -> None:
        require_radians(log)
        if log.pendulum:
            raise InputError(f"{log.source}: a BAM log is not a run of a policy, so leave out --policy")
        robot = nominal.robot
        self._nominal, self._policy, self._command = nominal, OnnxPolicy(policy, robot), command
        self._plant = Plant(robot, nominal.params, drawn=False)
        self._scorer, self._free = Scorer(self._plant), robot.simulation.base == "free"
        self._warnings = [*log.warnings, *self._policy.warnings]
        recorded = log.run_info.get("policy")
        if log.run_info.get("motion") or (
            isinstance(recorded, dict) and recorded.get("sha256") != self._policy.sha256
        ):
            self._warnings.append(f"{log.source}: was not recorded with this {policy.name}")
        if log.twist and command:
            self._warnings.append(f"{log.source}: has its own twist, so --command is not used")
        takes_one = any(each.startswith("command") for each in self._policy.observation_labels)
        if takes_one and not log.twist and command is None:
            raise InputError(f"{log.source}: does not say what velocity was asked; give --command VX,VY,WZ")
        check_command(command or (0, 0, 0))
        staged = stage(log, robot, nominal.params)
        self._log = replace(log, targets=staged.targets, positions=staged.positions)
        self._runs: list[tuple[Factors, int, Log, float | None]] = []
        if not self._free:
            self._set_times(_HANGING)

    def transfer(self, found: Factors, support: Support = _HANGING, first: Finding | None = None) -> Transfer:
        """The gap, and each factor's share of it. `first` is the finding whose margin is wanted."""
        begin = self._set_times(support)
        fell = None if support.fell_at_s is None else support.fell_at_s + self._log.start_time - begin
        real_terms = self._terms(self._log, begin)
        weights = np.array([WEIGHTS[name] for name in real_terms])
        weights /= weights.sum()

        def terms(causes: Coalition) -> Floats:
            runs = [self._terms(log, 0.0) for log, _ in self._walks(self._nominal.taking(found, causes))]
            return np.array([[each.get(name, 0.0) for name in real_terms] for each in runs])

        def scores(sets: list[Coalition]) -> Floats:
            return np.array([[(terms(each) @ weights).mean()] for each in sets])

        causes, nominal = self._nominal.causes(found), terms(frozenset())
        sim, modelled = scores([frozenset(), frozenset(causes)])[:, 0].tolist()
        result = Transfer(
            sim_score=sim,
            real_score=(real := float(weights @ list(real_terms.values()))),
            modelled_score=modelled,
            noise=max(_LEAST_GAP, float(np.ptp(nominal @ weights))),
            terms={
                name: Term(sim=float(each), real=real_terms[name])
                for name, each in zip(real_terms, nominal.mean(axis=0), strict=True)
            },
            shares={},
            warnings=(),
            falls=self._falls(self._nominal.taking(found, causes), fell, first) if support.guide else None,
        )
        effects = {} if result.is_noise or sim == real else shapley(causes, scores, depth=1)
        shares = {cause: float(effect[0]) / (real - sim) for cause, effect in effects.items()}
        if not causes and not result.is_noise:
            self._warnings.append("no factor to try: give --params FIT, or a second log with --hanging")
        ranked = dict(sorted(shares.items(), key=lambda item: -item[1]))
        return replace(result, shares=ranked, warnings=tuple(dict.fromkeys(self._warnings)))

    def is_long_enough(self, support: Support) -> bool:
        """Whether `transfer` can score the run."""
        return self._span(support)[1] >= SETTLE_S + 1

    def _set_times(self, support: Support) -> float:
        """Lay out the periods to simulate and their twists. Returns the log's time of the first."""
        log, robot = self._log, self._nominal.robot
        begin, span = self._span(support)
        if span < SETTLE_S + 1:
            raise InputError(f"{log.source}: a score needs {SETTLE_S + 1:g} s of the policy, after the ramp")
        if span > _LONGEST_S + SETTLE_S:
            self._warnings.append(f"{log.source}: only the policy's first {_LONGEST_S:g} s are scored")
        self._time = np.arange(int(min(span, _LONGEST_S + SETTLE_S) * robot.rate_hz)) * robot.period
        self._twists = np.tile(np.array(self._command or (0, 0, 0), dtype=float), (len(self._time), 1))
        if log.twist:  # What was asked after a fall, such as to stop, is no part of the task.
            last = math.inf if not support.guide else log.start_time + support.guide.end_s
            self._twists = np.nan_to_num(
                held_at(log.twist, np.minimum(begin + self._time + robot.period / 2, last))
            )
        return begin

    def _span(self, support: Support) -> tuple[float, float]:
        """When the policy began, on the log's clock, and for how many seconds it is to be scored."""
        log, robot = self._log, self._nominal.robot
        begin = log.twist.time[0] if log.twist else log.targets.time[0] + robot.safety.ramp_s
        if support.guide:
            begin = max(log.start_time + support.guide.start_s, begin if log.twist else -math.inf)
        span = min(log.targets.time[-1], log.positions.time[-1]) - begin
        if support.fell_at_s is not None:
            span = max(log.start_time + support.fell_at_s - begin + SETTLE_S, _AFTER_A_FALL_S)
        return float(begin), float(span)

    def _falls(self, found: Factors, fell: float | None, first: Finding | None) -> Falls:
        def count(factors: Factors) -> tuple[int, float]:
            ends = [end for _, end in self._walks(factors)]
            falls = sum(each is not None for each in ends)
            return falls, 60 * falls / sum(
                self._time[-1] if each is None else max(each, 0.1) for each in ends
            )

        (sim_falls, sim_rate), (modelled_falls, modelled_rate) = count(self._nominal), count(found)
        falls = Falls(
            real_per_min=0.0 if fell is None else 60 / max(fell, 0.1),
            sim_per_min=sim_rate,
            modelled_per_min=modelled_rate,
            runs=_WALKS,
            sim_falls=sim_falls,
            modelled_falls=modelled_falls,
        )
        return replace(falls, margin=self._margin(found, first)) if falls.confirmed and first else falls

    def _margin(self, found: Factors, first: Finding) -> str | None:
        """How much of the finding no run falls with, all else as found. None if it has no such size."""
        without = found.taking(self._nominal, [first.cause])
        if first.mistake or not first.size or without.params == found.params or not self._stays_up(without):
            return None
        walks, falls = 0.0, 1.0
        for _ in range(_HALVINGS):
            share = (walks + falls) / 2
            walks, falls = (share, falls) if self._stays_up(without.towards(found, share)) else (walks, share)
        if not walks:
            return None
        if first.unit == "ratio":
            return f"{'up' if first.size > 1 else 'down'} to {1 + walks * (first.size - 1):.2f} times"
        if first.cause in ("rate_limit", "torque_limit") or not first.unit:
            joint = first.joint or found.robot.names[0]
            servo, usual = without.towards(found, walks).params[joint], without.params[joint]
            limit = next(value for name, value in servo if value != getattr(usual, name))
            return f"down to {limit:.2g} {first.unit}".strip()
        size = abs(walks * first.size)
        return (
            f"up to {1e3 * size:.0f} m{first.unit}"
            if first.unit in ("s", "m", "rad")
            else f"up to {size:.2g} {first.unit}"
        )

    def _stays_up(self, factors: Factors) -> bool:
        return all(end is None for _, end in self._walks(factors))

    def _terms(self, log: Log, begin: float) -> dict[str, float]:
        scored = self._time >= SETTLE_S
        return self._scorer.terms(log, begin + self._time[scored], self._twists[scored])

    def _walks(self, factors: Factors) -> Iterator[tuple[Log, float | None]]:
        """Each run, and when it fell if it did."""
        for seed in range(_WALKS if self._free else 1):
            if not any(each[:2] == (factors, seed) for each in self._runs):
                self._runs.append((factors, seed, *self._run(factors, seed)))
            yield next(each[2:] for each in self._runs if each[:2] == (factors, seed))

    def _run(self, factors: Factors, seed: int) -> tuple[Log, float | None]:
        self._plant.set_params(factors.params, robot=without_ramp(factors.robot), seed=seed)
        ticks, fell = list[Tick](), None
        policy = Misled(self._policy, factors.robot, factors.mistakes)
        try:
            for tick in start_episode(self._plant, policy, self._twists, seed):
                ticks.append(tick)
                if self._free and has_fallen(self._plant):
                    fell = tick.reading.time
                    break
        except DivergedError:
            self._warnings.append("a simulated run diverged, and scores 0 from there")
        log = as_log(factors.robot, ticks, "simulated")
        return replace(log, imu=imu_series(log.positions.time, ticks)), fell
