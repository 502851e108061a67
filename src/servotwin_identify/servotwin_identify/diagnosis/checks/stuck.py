"""Readings that stay where they are, whatever their target does."""

from dataclasses import replace

import numpy as np
from scipy.ndimage import minimum_filter1d

from mujoco_sim_node.params import Params, ServoParams
from servotwin_core.log import Series
from servotwin_core.samples.series import held, held_at
from servotwin_core.samples.stretches import driven
from servotwin_core.samples.track import Track
from servotwin_core.units import TICK_RAD, Floats
from servotwin_identify.diagnosis.checks.setup import Setup
from servotwin_identify.engine.driving import driven_samples

_STUCK_RAD, _STUCK_SHARE = 6 * TICK_RAD, 0.06
"""A stuck joint still flexes: by this much or, if it hangs, by this share of its targets' range."""
_URGED_RAD = 0.05
"""The least range of the targets."""
_OVERCOMES, _OVERCOMES_ANY = 3.0, 12.0
"""A drive of this many times the simulated friction moves a sound joint, and even one with much friction."""
_LOADED = 1.7
"""Times as much friction in a robot that may be on its feet."""
_SHORTEST_S = 3.0
_EACH_WAY_RAD = 0.15
"""How far the target must pull each way during a stretch. A table or a stop holds a joint one way only."""
_PULL_S = 0.15
"""And for how long. A servo with a tight limit on its acceleration stands still under quicker targets."""
_CURE = (
    "Check that nothing blocks it, that its torque is on and not limited, and that its readings are fresh."
)


def check_stuck(setup: Setup, params: Params) -> Setup:
    """A joint that stands still through the whole log, or through a stretch of it."""
    for name, column in setup.columns.items():
        reading, targets = driven_samples(setup.log, column, (0.0,))
        if len(reading) < 2:
            continue
        moved, asked = _range(reading), _range(targets[0, :, column])
        drive = _drive(setup, name, params[name], asked / 2)
        if moved >= max(_STUCK_RAD, _STUCK_SHARE * asked * setup.hanging):
            setup = _check_stretches(setup, name, params[name])
        elif asked > _URGED_RAD and drive >= _OVERCOMES:
            seen = (
                f"{name} moves by {moved / TICK_RAD:.0f} ticks while its target ranges over {asked:.2f} rad"
            )
            setup = setup.with_targets(name, 0, float(np.median(reading)))
            setup = _found(setup, name, seen, drive)
        elif asked > _URGED_RAD:
            warning = f"{name} did not move, but its targets were too small to show it stuck"
            setup = setup.warned(f"{setup.log.source}: {warning}")
    return setup


def _check_stretches(setup: Setup, name: str, servo: ServoParams) -> Setup:
    """The longest stretch is the finding. In all of them, the target becomes where the joint stood."""
    log, column = setup.log, setup.columns[name]
    track = Track.of(log.positions, column)
    pull = held_at(held(log.targets), track.time)[:, column] - track.values
    pull = np.nan_to_num(np.where(driven(log, log.joints[column], track.time), pull, 0))
    firsts = np.flatnonzero(np.abs(np.diff(track.values, prepend=np.inf)) > 1.5 * TICK_RAD)
    lasts = np.append(firsts[1:], len(track)) - 1
    width = max(round(_PULL_S / np.median(np.diff(track.time))), 1)
    up, down = (np.maximum.reduceat(minimum_filter1d(way * pull, width), firsts) for way in (1, -1))
    each_way = np.minimum(up, down)
    crept = np.maximum.reduceat(track.values, firsts) - np.minimum.reduceat(track.values, firsts)
    seconds = track.time[lasts] - track.time[firsts]
    still = np.flatnonzero((seconds >= _SHORTEST_S) & (crept < _STUCK_RAD / 2) & (each_way > _EACH_WAY_RAD))
    drives = {each: _drive(setup, name, servo, each_way[each]) for each in still}
    # A pull that is less than it usually takes to move this joint shows nothing new.
    usual = np.median(np.abs(pull[firsts]))
    if not (stuck := [each for each in still if drives[each] >= _OVERCOMES and each_way[each] > usual]):
        return setup
    goals = log.targets.values.copy()
    for first, last in zip(firsts[stuck], lasts[stuck], strict=True):
        during = (track.time[first] <= log.targets.time) & (log.targets.time <= track.time[last])
        goals[during, column] = track.values[first]
    longest = max(stuck, key=lambda each: seconds[each])
    first, last = firsts[longest], lasts[longest]
    start, end = (track.time[[first, last]] - log.start_time).tolist()
    seen = f"{name} stands still from {start:.0f} to {end:.0f} s while its target pulls it both ways"
    when = {"start_s": start if first else None, "end_s": end if last < len(track) - 1 else None}
    setup = replace(setup, log=replace(log, targets=Series(log.targets.time, goals)))
    return _found(setup, name, seen, drives[longest], **when)


def _found(setup: Setup, name: str, seen: str, drive: float, **when: float | None) -> Setup:
    if drive >= _OVERCOMES_ANY:
        return setup.found(name, "stuck", None, "", f"{seen}. {_CURE}", **when)
    doubt = "Much more friction or a much lower gain would hold it as well. To tell, record larger steps."
    return setup.found(
        name, "stuck", None, "", f"{seen}. {_CURE} {doubt}", alternatives=("friction", "gain"), **when
    )


def _drive(setup: Setup, name: str, servo: ServoParams, error: float) -> float:
    """The torque of a sound servo that is `error` radians from its target, over its friction."""
    bench = setup.log.pendulum
    p = bench.p_gain if bench else setup.robot.joints[name].gains.p
    volts = bench.voltage if bench else setup.robot.supply.voltage
    drive = min(error * servo.duty_per_rad(p), 1) * servo.stall_torque(volts)
    friction = (servo.friction_base + servo.friction_stribeck) * (1 if setup.hanging else _LOADED)
    return float(drive / max(friction, 1e-9))


def _range(values: Floats) -> float:
    return float(np.ptp(np.quantile(values, (0.01, 0.99))))
