"""Diagnoses one log: check the set-up, search for hypotheses, and confirm them in the plant."""

import math
from collections.abc import Collection
from dataclasses import replace
from itertools import pairwise

import numpy as np

from mujoco_sim_node.params import Params
from servotwin_core.errors import InputError
from servotwin_core.log import Log
from servotwin_core.robot import Robot
from servotwin_core.sections.simulation import Base
from servotwin_identify.diagnosis.case import Case
from servotwin_identify.diagnosis.changes import Change, State
from servotwin_identify.diagnosis.checks import Setup, check_setup, check_supply
from servotwin_identify.diagnosis.ground.one_log import diagnose_on_ground
from servotwin_identify.diagnosis.imu import Gyro, with_late_sensor
from servotwin_identify.diagnosis.merging import merged
from servotwin_identify.diagnosis.onsets import onsets
from servotwin_identify.diagnosis.result import Diagnosis, Finding
from servotwin_identify.diagnosis.search import search
from servotwin_identify.diagnosis.summary import summarise
from servotwin_identify.engine.stage import as_logged
from servotwin_identify.ground.support import Footing, find_footing, is_held

_LEAST_READINGS = 50
"""A second at the usual rate. Any of several causes explains fewer perfectly."""
_MUCH, _MUCH_IF_EXACT = 0.25, 0.02
"""What a passing fault must explain of its joints' gap. A real log always fits other values somewhere."""
_MARGIN_S = 0.5
"""Left out on each side of the time at which a fault starts or ends."""
_WITHOUT_LIMITER = 0.75
"""Of a joint's error with a limiter: the most that may be left without it, to show that there was none."""


def diagnose_log(log: Log, robot: Robot, params: Params, base: Base | None) -> Diagnosis:
    """The findings of `log` alone. `base` settles whether its robot hung or stood."""
    held = is_held(log, robot, base)
    given = Setup(log, as_logged(robot, log).with_base("fixed"), hanging=held)
    if not given.columns:
        raise InputError(f"{log.source}: no joint of {robot.name} has both targets and positions")
    count = np.isfinite(log.positions.values).sum(axis=0).max()
    too_short = InputError(f"{log.source}: a diagnosis needs {_LEAST_READINGS} readings, and it has {count}")
    if count < (_LEAST_READINGS if held else _LEAST_READINGS / 5):  # A robot can fall sooner.
        raise too_short
    setup = check_setup(given, params)
    footing = Footing() if held else find_footing(setup.log, setup.robot.with_base("free"), params, base)
    if footing.stance:
        return diagnose_on_ground(setup, footing, params)
    if count < _LEAST_READINGS:
        raise too_short
    setup = check_supply(replace(setup, hanging=True).warned(*footing.warnings), params)
    case = Case.of(setup.log, setup.robot, params)
    if absent := _absent_limiters(case, robot.simulation.unknown_limiters):
        params = {name: servo.model_copy(update=absent) for name, servo in params.items()}
        warning = f"its servos moved as if they had no {' or '.join(absent)}, so the simulator has none"
        setup, case = setup.warned(f"{log.source}: {warning}"), Case.of(setup.log, setup.robot, params)
    raw = Case.of(log, given.robot, params) if setup.findings else case

    if (gyro := Gyro.of(case, log)) and (turning := gyro.base_turning()):
        # The forces of a swinging or carried robot would be mistaken for faults of its servos.
        warning = (
            f"{log.source}: its IMU turns at {turning:.2f} rad/s RMS, so the robot did not hang "
            "still, and no "
            "servo is judged. Record it held firmly or, if it stood on the floor, give --base free"
        )
        result, _ = summarise(setup.warned(warning), raw, case, State(case, {}))
        return replace(result, hanging_free=False, negligible=False)
    whole, state = _diagnose(setup, raw, case)
    times, changing = onsets(state)
    spans = list(pairwise([-math.inf, *times, math.inf]))
    parts = [case.between(start + _MARGIN_S, end - _MARGIN_S) for start, end in spans]
    fewest = min(sum(each.stop - each.start for each in part.spans) for part in parts)
    if not times or fewest < _LEAST_READINGS:
        return whole
    first = log.start_time
    found, states = zip(*(_diagnose(setup, raw, part) for part in parts), strict=True)
    result = merged(found, [(start - first, end - first) for start, end in spans], changing)
    return _if_a_fault_passes(result, whole, exact=all(each.is_exact for each in states))


def _if_a_fault_passes(in_parts: Diagnosis, whole: Diagnosis, exact: bool) -> Diagnosis:
    """`in_parts` if it has a fault that starts or ends, and else `whole`.

    A short part of a real log also fits faults that are not there, so its other findings need `whole`'s word.
    """
    gaps = {name: each.mae_rad for name, each in in_parts.joints.items()}

    def explains_much(finding: Finding) -> bool:
        """With those of the same fault in other parts, where it may seem of another size."""
        total = sum(gaps.values())
        same = (
            each for each in in_parts.findings if (each.joint, each.cause) == (finding.joint, finding.cause)
        )
        saved = total * sum(each.share or 0 for each in same)
        return saved > (_MUCH_IF_EXACT if exact else _MUCH) * gaps.get(finding.joint or "", total)

    passing = [each for each in in_parts.findings if each.is_passing and explains_much(each)]
    if all(each.cause in ("contact", "stuck") for each in passing):
        return whole
    known = {(each.joint, each.cause) for each in whole.findings}
    kept = (
        each
        for each in in_parts.findings
        if each in passing or (each.joint, each.cause) in known or (exact and not each.is_passing)
    )
    return replace(in_parts, findings=tuple(kept))


def _diagnose(setup: Setup, raw: Case, case: Case) -> tuple[Diagnosis, State]:
    gyro = Gyro.of(case, setup.log)
    signs = gyro.signs() if gyro else {}
    wrong = [Change("inverted", (name,), certain=True) for name in signs if not signs[name]]
    result, state = summarise(setup, raw, case, search(case, wrong[:1]))
    undecided = tuple(name for name in result.undecided_signs if name not in signs)
    result = replace(result, undecided_signs=undecided)
    gyro = Gyro.of(state.case, setup.log) if state.changes else gyro
    return with_late_sensor(result, gyro) if gyro else result, state


def _absent_limiters(case: Case, assumed: Collection[str]) -> dict[str, float]:
    """The `assumed` limiters as open ones, if most joints follow the log much better without them."""
    opened, ratios = dict.fromkeys(assumed, math.inf), []
    for joint in case.subjects.values() if opened else ():
        readings = joint.data.track.simulate(joint.values, joint.values | opened)
        limited, without = np.nanmean(np.abs(readings - joint.data.track.measured), axis=1)
        ratios.append(without / limited)
    return opened if ratios and np.median(ratios) < _WITHOUT_LIMITER else {}
