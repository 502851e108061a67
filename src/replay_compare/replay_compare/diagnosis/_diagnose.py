"""Check the set-up, find what else differs from the simulator, and give each cause its share of the gap."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from mujoco_sim_node.params import Params, load_params
from replay_compare.diagnosis._checks import GAIN, Checked, check_setup
from replay_compare.diagnosis._finding import Finding
from replay_compare.diagnosis._next import fit_flags, must_record_again
from replay_compare.diagnosis._replays import Replays
from replay_compare.diagnosis._result import Diagnosis, JointGap
from replay_compare.diagnosis._search import search
from replay_compare.diagnosis._shares import share_mistakes, split
from replay_compare.diagnosis._stiffness import with_best_gains
from replay_compare.diagnosis._timing import base_moved, lag, with_sensor_delays
from replay_compare.diagnosis._transfer import Trial, Twist
from replay_compare.diagnosis._twin import Twin
from replay_compare.fit import fit
from replay_compare.formats import require_radians
from servotwin_core.errors import InputError, ServotwinError
from servotwin_core.log import Log
from servotwin_core.robot import Robot
from servotwin_core.units import TICK_RAD, Bools

_PUSHED_RAD = 0.02
"""An error this large, which no servo parameter halves, comes from outside the servo."""
_WORTH_A_FIT_RAD = 3 * TICK_RAD
_CLEARLY_CLOSER = 0.7
_SOUND_GAIN = (0.9, 1.5)
"""Times the simulated one. The servos of the built-in SO-101 fit have 0.91 to 1.41."""
_MORE_DAMPING = 1 / 6
"""Of the back EMF's. That fit's arm joints have at most a twentieth more than the default."""
_LEAST_READINGS = 50
"""A second at the usual rate. Any of several causes explains fewer perfectly."""
_STUCK_RAD = 2 * TICK_RAD


def diagnose(
    log: Log,
    robot: Robot,
    params: Params | None = None,
    *,
    policy: Path | None = None,
    command: Twist | None = None,
    hanging: Log | None = None,
) -> Diagnosis:
    """Rank the causes of the gap between `log` and the simulator with `params`.

    With `policy`, `log` is a run of it, and the result has the transfer gap. Its factors are all that
    `params` and the findings add to the robot file's own simulator. The findings are those of `hanging`, a
    second log, if there is one. `command` stands in for a twist that `log` lacks.
    """
    if policy is None and (command or hanging):
        raise InputError("--command and --hanging are for the transfer gap, so they need --policy")
    start = Twin(robot, params or load_params(robot))
    if policy is None:
        return _open_loop(log, start, even_walking=True)[0]
    trial = Trial(log, Twin(robot, load_params(robot)), policy, command)
    diagnosis, found = _open_loop(hanging or log, start, even_walking=False)
    return replace(diagnosis, transfer=trial.transfer(found))


def _open_loop(
    log: Log, given: Twin, even_walking: bool, checked: Checked | None = None
) -> tuple[Diagnosis, Twin]:
    checked = checked or check_setup(log, given.robot, given.params)
    require_radians(checked.log)
    start = Twin(checked.robot, given.params)
    replays = Replays(checked.log, start)
    mended = before = replays.errors([start])[0]
    if not replays.counts.any():
        raise InputError(f"{log.source}: no joint of {given.robot.name} has both targets and positions")
    if (count := replays.counts.max()) < _LEAST_READINGS:
        raise InputError(f"{log.source}: a diagnosis needs {_LEAST_READINGS} readings, and it has {count}")
    if not np.isfinite(mended).all():
        raise ServotwinError(f"the simulation of {given.robot.name} diverged; check the servo parameters")
    if checked.findings:
        raw = Replays(log, given, [piece.span for piece in replays.pieces])
        before = raw.errors([given])[0]
        if not np.isfinite(before).all():  # Angles in another unit are more than MuJoCo can take.
            before = mended + np.nansum(np.abs(raw.measured - replays.measured), 0) / np.maximum(
                raw.counts, 1
            )
    whole = max(float(before.sum()), 1e-12)

    moving = base_moved(replays, start)
    found = start if moving and not even_walking else _explained(checked, replays, start)
    if fewer := _without_refuted_gains(checked, start, found):
        return _open_loop(log, given, even_walking, fewer)
    checked, start = _with_true_sizes(checked, start, found)
    mended, left = replays.errors([start, found])
    names, measured = given.robot.names, np.flatnonzero(replays.counts)
    joints = {
        names[index]: JointGap(
            mae_rad=float(before[index]),
            unexplained_rad=float(left[index]),
            lag_s=lag(replays.log, int(index)) if replays.moved[index] else None,
            dead_time_s=_dead_time(found, names[index]) if replays.moved[index] and not moving else None,
        )
        for index in measured
    }
    findings = share_mistakes(checked.findings, names, (before - mended) / whole)
    findings += [_with_lag(each, joints) for each in split(replays, start, found, whole)]

    warnings = [*log.warnings, *checked.warnings, *replays.warnings]
    warnings += [f"{log.source}: the run was marked with a fault: {fault}" for fault in log.faults]
    if moving:
        effect = "the floor's forces are mistaken for the servos'" if even_walking else "no servo was fitted"
        warnings.append(
            f"{log.source}: was not taken hanging free ({moving}), so {effect}; hang the robot up"
        )
    elif pushed := [names[each] for each in np.flatnonzero(left > np.maximum(_PUSHED_RAD, mended / 2))]:
        warnings.append(
            f"{log.source}: no servo parameter explains {', '.join(pushed)}. If the robot stood, held or "
            "touched something, record it hanging free; otherwise check the MJCF"
        )
    if stuck := [names[each] for each in np.flatnonzero(replays.moved & (replays.travel < _STUCK_RAD))]:
        warnings.append(
            f"{log.source}: {', '.join(stuck)} never moved, though the target did. Check that torque was on, "
            "that nothing blocked it and that the readings are fresh, before you believe a finding there"
        )
    if not replays.moved.any():
        warnings.append(f"{log.source}: no joint moved, so it says little about the servos")
    gap = float(before[measured].mean())
    diagnosis = Diagnosis(
        source=log.source,
        origin=log.origin,
        findings=tuple(findings),
        gap_rad=gap,
        negligible=not findings and gap < TICK_RAD,
        joints=joints,
        undecided=checked.undecided,
        hanging_free=not moving and all(each.cause != "contact" for each in findings),
        seconds_used=float(sum(np.ptp(piece.time) for piece in replays.pieces)),
        record_again=must_record_again(findings),
        fit_flags=fit_flags(findings, checked.given.findings),
        warnings=tuple(dict.fromkeys(warnings)),
    )
    return diagnosis, found


def _without_refuted_gains(checked: Checked, start: Twin, found: Twin) -> Checked | None:
    """The checks can take added inertia for a wrong P gain. The simulator then puts most of it back."""
    undone = checked.undone
    for each in undone.hidden:
        if each.key == GAIN and np.log(_more_gain(each.joint, start, found)) / np.log(each.value) < -0.5:
            undone = undone.with_gain(each.joint, "p", checked.given.p_gain(each.joint))
            undone = replace(undone, hidden=tuple(other for other in undone.hidden if other != each))
    return None if undone is checked.undone else replace(checked, undone=undone)


def _with_true_sizes(checked: Checked, start: Twin, found: Twin) -> tuple[Checked, Twin]:
    """What the simulator changed of a hidden gain or limit belongs to that finding, and is no second one."""
    hidden, params = [], dict(start.params)
    for each in checked.undone.hidden:
        fitted = getattr(found.params[each.joint], each.key)
        params[each.joint] = params[each.joint].model_copy(update={each.key: fitted})
        size = (
            each.value * _more_gain(each.joint, start, found) if each.key == GAIN else min(each.value, fitted)
        )
        hidden.append(replace(each, value=size))
    return replace(checked, undone=replace(checked.undone, hidden=tuple(hidden))), Twin(start.robot, params)


def _more_gain(joint: str, start: Twin, found: Twin) -> float:
    return found.params[joint].error_gain_ratio / start.params[joint].error_gain_ratio


def _explained(checked: Checked, replays: Replays, start: Twin) -> Twin:
    """The fewest changes that explain the log. Where no few do, a whole fit, if it is clearly closer."""
    found = search(replays, start)
    left = replays.errors([found])[0, replays.counts > 0].mean()
    if left > _WORTH_A_FIT_RAD:
        with suppress(InputError):  # A log too poor to fit keeps what the search found.
            fitted = _fitted(checked.log, start, replays.moved)
            if replays.errors([fitted])[0, replays.counts > 0].mean() < _CLEARLY_CLOSER * left:
                found = fitted
    claimed = [each.joint for each in checked.undone.hidden if each.key == GAIN]
    return with_sensor_delays(replays, with_best_gains(replays, start, found, claimed))


def _fitted(log: Log, start: Twin, moved: Bools) -> Twin:
    """A fit within what a sound servo can be.

    In one log, a free bias stands in for friction or mass, and damping or a low gain for dead time. A wrong
    zero or gain is for the checks to find, and one large change for the search.
    """
    bounds = {}
    for name, servo in start.params.items():
        damping, ratio = servo.kt**2 / servo.R, servo.error_gain_ratio
        bounds[f"{name}.friction_viscous"] = 0.0, servo.friction_viscous + _MORE_DAMPING * damping
        bounds[f"{name}.error_gain_ratio"] = _SOUND_GAIN[0] * ratio, _SOUND_GAIN[1] * ratio
    untimed = [f"{name}.delay" for name, moves in zip(start.robot.names, moved, strict=True) if not moves]
    robot = start.robot.with_base("fixed")
    found = fit([log], robot, start=start.params, fix=["encoder_bias", *untimed], bounds=bounds)
    if found.interrupted:  # A fit keeps its best on Ctrl-C, but half a diagnosis would mislead.
        raise KeyboardInterrupt
    return Twin(start.robot, found.params)


def _dead_time(twin: Twin, joint: str) -> float:
    return twin.params[joint].delay + twin.params[joint].sensor_delay


def _with_lag(finding: Finding, joints: dict[str, JointGap]) -> Finding:
    timed = [
        (gap.lag_s, gap.dead_time_s)
        for name, gap in joints.items()
        if finding.joint in (name, None) and gap.lag_s is not None and gap.dead_time_s is not None
    ]
    if finding.cause != "delay" or not timed:
        return finding
    behind, dead = 1e3 * np.median(timed, axis=0)
    more = f" Of {behind:.0f} ms of lag, {dead:.0f} ms is dead time: only that belongs in training."
    return replace(finding, advice=finding.advice + more)
