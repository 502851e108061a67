"""Where a log shows a servo following its targets, and where it only seems to."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.ndimage import maximum_filter1d, minimum_filter1d

from servotwin_core.errors import InputError
from servotwin_core.log import Log, Series
from servotwin_core.samples.series import held, held_at, held_rows
from servotwin_core.samples.stretches import driven, target_gaps, within
from servotwin_core.samples.track import Track, thin
from servotwin_core.units import TICK_RAD, Bools, Floats
from servotwin_identify.engine.stage import Stage

SETTLE_S = 0.4
"""A simulation starts at rest where the robot may have been moving, so this much of it is not scored."""
_MOST_SAMPLES = 1500
_COPY_SHIFTS = range(-8, 9)
"""Readings by which a copy may be early or late."""
_COARSEST_DIGIT_RAD = math.radians(0.1)
"""Of a copy. A servo could follow targets as closely as a coarser rounding does."""
_FEWEST_MOVES = 20
_HOLD_S = 0.25
"""A gripper that stays within a few ticks for this long, short of its target, holds something."""
_SQUEEZE_RAD = 0.04
"""How far short: more than the friction of a sound gripper leaves."""
_AFTER_S = 0.3


def driven_samples(log: Log, column: int, lags: Sequence[float]) -> tuple[Floats, Floats]:
    """Some of a joint's readings while it had torque, and every joint's targets by lag, reading and joint."""
    track, targets = Track.of(log.positions, column), held(log.targets)
    first = targets.time[np.isfinite(targets.values[:, column]).argmax()]
    rows = thin(
        np.flatnonzero(driven(log, log.joints[column], track.time) & (track.time >= first)), _MOST_SAMPLES
    )
    times = np.maximum(track.time[rows] - np.array(lags)[:, None], first)
    return track.values[rows], held_at(targets, times)


def without_copied_targets(log: Log) -> Log:
    """Refuse a log whose targets are copies of its readings. If only some joints' are, those lose theirs."""
    judged = {
        joint: _is_copy(Track.of(log.targets, column), Track.of(log.positions, column))
        for column, joint in enumerate(log.joints)
    }
    copies = {joint: each for joint, each in judged.items() if each is not None}
    if not (copied := [joint for joint in copies if copies[joint]]):
        return log
    if len(copied) == len(copies):
        raise InputError(
            f"{log.source}: its targets are copies of its readings, as when an arm is moved by hand, so it "
            "says nothing about the servos. Record the robot while it follows targets, as with "
            "`--motion identify`"
        )
    values = np.where(np.isin(log.joints, copied), np.nan, log.targets.values)
    warning = (
        f"{log.source}: left out {', '.join(copied)}, where targets and readings are copies of each other"
    )
    return replace(log, targets=Series(log.targets.time, values), warnings=(*log.warnings, warning))


def _is_copy(targets: Track, readings: Track) -> bool | None:
    """Whether the targets are readings, at any rate and with fewer digits. None if too few of those move."""
    moved = np.abs(np.diff(readings.values, prepend=readings.values[:1])) > TICK_RAD / 2
    if moved.sum() < _FEWEST_MOVES or not len(targets):
        return None
    rows = held_rows(readings.time, targets.time + np.median(np.diff(readings.time)) / 4)
    last = np.diff(rows, append=-1) != 0  # Of several targets to one reading, the others may be stale.
    last_digit = np.diff(np.unique(targets.values)).min(initial=_COARSEST_DIGIT_RAD)
    shares = []
    for shift in _COPY_SHIFTS:
        paired = np.clip(rows[last] + shift, 0, len(readings) - 1)
        apart = np.abs(targets.values[last] - readings.values[paired])[moved[paired]]
        if len(apart) >= _FEWEST_MOVES:
            shares.append(np.mean(apart < last_digit / 2 + TICK_RAD / 10))
    return bool(max(shares) > 0.9) if shares else None


def without_grasps(staged: Stage) -> tuple[Stage, Bools]:
    """Find the readings at which a gripper holds something. There its target becomes where it stopped."""
    robot, time, targets = staged.plant.robot, staged.positions.time, held(staged.targets)
    grasps, goals = np.zeros(staged.positions.values.shape, dtype=bool), staged.targets.values.copy()
    rows, period = held_rows(targets.time, time), np.median(np.diff(time))
    for place in map(robot.index, robot.grippers):
        reading, width = held(staged.positions).values[:, place], max(round(_HOLD_S / period), 3)
        still = maximum_filter1d(reading, width) - minimum_filter1d(reading, width) < 6 * TICK_RAD
        pressing = minimum_filter1d(np.abs(reading - targets.values[rows, place]), width) > _SQUEEZE_RAD
        holding = maximum_filter1d(still & pressing, width)
        grasps[:, place] = maximum_filter1d(holding, 2 * round(_AFTER_S / period) + 1)
        at = np.minimum(np.searchsorted(time, targets.time), len(time) - 1)
        goals[:, place] = np.where(holding[at], reading[at], goals[:, place])
    return replace(staged, targets=Series(targets.time, goals)), grasps


def commanded_readings(log: Log, staged: Stage) -> Bools:
    """The readings at which a servo had torque, and the log shows its target."""
    time, commanded = staged.positions.time, np.zeros(staged.positions.values.shape, dtype=bool)
    for column, place in zip(staged.columns, staged.places, strict=True):
        if not len(targets := Track.of(log.targets, column)):
            continue
        unknown = np.vstack([(-math.inf, targets.time[0]), target_gaps(targets)])
        unknown = unknown[np.minimum(unknown[:, 1] - time[0], np.diff(unknown)[:, 0]) > SETTLE_S]
        commanded[:, place] = ~within(unknown + np.array([0, SETTLE_S]), time)
        if not log.pendulum:  # A bench's arm falls freely. A limp robot is held or laid down.
            commanded[:, place] &= driven(log, log.joints[column], time)
    return commanded
