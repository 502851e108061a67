"""Finds how a log's robot was supported: whether it hung or stood, from when to when, and whether it fell."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.transform import Rotation

from mujoco_sim_node.params import Params
from mujoco_sim_node.scene.guide import Guided
from mujoco_sim_node.scene.legs import Legs
from servotwin_core.errors import InputError
from servotwin_core.log import Log, Series
from servotwin_core.robot import Robot
from servotwin_core.samples.series import interpolated
from servotwin_core.sections.simulation import Base
from servotwin_core.support import FALLEN_UP_Z, TOPPLING_UP_Z, Guiding, Support
from servotwin_core.units import TICK_RAD, Floats
from servotwin_identify.engine.driving import commanded_readings
from servotwin_identify.engine.parameters import NEUTRAL
from servotwin_identify.engine.stage import stage
from servotwin_identify.ground.attitude import Attitude, read_imu
from servotwin_identify.ground.stance import SEARCH_STEP_S, Stance
from servotwin_identify.ground.without_imu import with_estimated_lean
from servotwin_logs.cleaning.false_samples import false_positions
from servotwin_logs.recorded_settings import recorded_base

_SHORTEST_S, _FEWEST_READINGS = 0.2, 5
_STILL_RAD, _MOVING_RAD = 0.01, 0.03
"""Standard deviations of a lean."""
_GOING_RAD, _GOING_S = math.radians(20), 0.3
"""A robot that leans this far, and at its rate will have fallen this soon, does not recover."""
_RELEASE_S = 0.15
_TOPPLING_RAD_S2 = 30.0
"""How fast a small biped's fall gathers pace, over the sine of its lean: gravity over a third of a metre."""
_LOOK_S = 2.0
"""Of the log, in which to compare mountings."""
_CLEARLY = 0.6
"""Of the misfit: the most that another mounting may leave, to be believed."""
_DELAYS_S = np.arange(0, 0.3, 0.005)
_HUNG, _STOOD = 0.3, 0.5
"""How much of the floor's effect on the joints a log shows, at most and at least."""


@dataclass(frozen=True)
class Footing:
    """How the robot was supported and, if it stood, that stretch."""

    stance: Stance | None = None
    fell_at_s: float | None = None
    """From the log's start."""
    imu_turn: Floats | None = None
    """A matrix, if the IMU is at right angles to where the robot file has it. The stance has that undone."""
    warnings: tuple[str, ...] = ()

    def support(self, log: Log, replayed: Guided) -> Support:
        """For a result that rests on this replay of the stance."""
        assert self.stance
        torques, efforts = replayed.torques, replayed.efforts
        own, (start, end) = self.stance.attitude, (self.stance.time[[0, -1]] - log.start_time).tolist()
        by = "imu" if own.has_tilt else "gyro" if own.has_gyro else "legs"
        share = float(torques.mean() / max(efforts.mean(), 1e-9))
        return Support("ground", self.fell_at_s, Guiding(by, start, end, float(torques.mean()), share))


def is_held(log: Log, robot: Robot, base: Base | None) -> bool:
    """Whether `base`, the robot file or the log itself says that the base was held."""
    stated = (base,) if base else (robot.simulation.base, recorded_base(log))
    return "fixed" in stated or bool(log.pendulum)


def find_footing(
    log: Log, robot: Robot, params: Params, base: Base | None = None, seed: int = 0, recorded: bool = False
) -> Footing:
    """`base` settles whether it hung or stood. `recorded` is as `stage`'s `recorded_settings`."""
    if is_held(log, robot, base):
        return Footing()
    sure = base == "free" or (log.origin == "sim" and recorded_base(log) == "free")
    whole, by_legs = _whole(log, robot.with_base("free"), params, seed, recorded)
    if not sure and _plainly_hung(log, whole.attitude, by_legs):
        return Footing()
    turning = _has_imu(whole.attitude) and _spread(whole.attitude.up) > _STILL_RAD
    if lacking := [name for name in whole.legs.joints if not whole.counts[:, robot.index(name)].any()]:
        if sure or turning:
            raise InputError(
                f"{log.source}: the robot seems to be on its feet, but the log lacks targets, readings "
                "or torque "
                f"for {', '.join(lacking)}, so it cannot be simulated there. If it hung, give --base fixed"
            )
        return Footing()
    hung = stage(log, robot.with_base("fixed"), params, recorded_settings=recorded).run()[0]
    hung, params = _with_rough_delay(whole, hung, params)
    upright, turn = _with_best_mounting(whole, params)
    if upright is None:
        if sure or turning:
            raise InputError(
                f"{log.source}: by its IMU the robot is never upright. If it lay or hung so, give "
                "--base fixed"
            )
        return Footing(
            warnings=(f"{log.source}: by its IMU the robot is not upright, so it is taken to hang",)
        )
    upright, fall, warnings = _while_driven(log, upright, _upright(upright, params)[1])
    if fall is None and any("relaxed" in each for each in log.faults):
        fall = float(upright.time[-1])
        warnings.append(
            "the driver switched the torque off with the robot on its feet, which counts as a fall"
        )
    stance, shown = _on_its_feet(upright, by_legs, hung, params)
    # A base that turns, or a foot switch that closes, speaks for the floor by itself.
    hint, sure = turning or _touches(log), sure or (fall is not None and shown > 0)
    long = stance.seconds >= (_SHORTEST_S if hint else 5 * _SHORTEST_S)
    stood = sure or (long and shown > (_HUNG if hint else _STOOD))
    if not sure and long and _HUNG < shown < _STOOD:
        taken, other = ("stood", "fixed") if stood else ("hung", "free")
        warnings.append(
            f"it is not clear whether the robot hung or stood. It is taken to have {taken}; if not, give "
            f"--base {other}"
        )
    if not stood:
        return Footing(warnings=tuple(f"{log.source}: {each}" for each in warnings))
    if stance.spans[0].stop < upright.spans[0].stop:
        warnings.append(
            f"from {stance.time[-1] - log.start_time:.1f} s on, the legs no longer carry the robot as "
            "simulated. It "
            "may have been lifted, or have fallen or sunk down, so the rest is left out"
        )
    if log.contacts and not _touches(log):
        warnings.append("its foot switches never close, though it stood: check their wiring")
    stance = stance if stance.attitude.has_tilt else with_estimated_lean(stance, params)
    stance = _from_its_release(stance, params) if stance.spans[0].start > upright.spans[0].start else stance
    warnings += _about_the_imu(stance.attitude, turn)
    fell_at_s = None if fall is None else fall - log.start_time
    return Footing(stance, fell_at_s, turn, tuple(f"{log.source}: {each}" for each in warnings))


def _while_driven(log: Log, upright: Stance, fall: float | None) -> tuple[Stance, float | None, list[str]]:
    """Up to the end of a stream of targets. A robot that goes over after that was left in mid-stride."""
    (span,), sent = upright.spans, log.targets.time
    period = float(np.median(np.diff(sent))) if len(sent) > _FEWEST_READINGS else math.inf
    stop = int(np.searchsorted(upright.attitude.time, sent[-1] + 2 * period))
    if (
        period > _RELEASE_S
        or not span.start + _FEWEST_READINGS < stop < span.stop
        or upright.time[-1] < sent[-1] + _RELEASE_S
    ):
        return upright, fall, []
    warning = (
        f"it went over at {(fall or 0) - log.start_time:.1f} s, after its last target, which does not count "
        "as a fall"
    )
    return replace(upright, spans=[slice(span.start, stop)]), None, [warning] * (fall is not None)


def _whole(log: Log, robot: Robot, params: Params, seed: int, recorded: bool) -> tuple[Stance, Attitude]:
    """All of the log as one stance, and the attitude that its legs alone give."""
    staged = stage(log, robot, params, seed, recorded)
    time, legs = staged.positions.time, Legs(staged.plant)
    if len(time) < 10:
        raise InputError(
            f"{log.source}: has {len(time)} readings, which is too few to follow a robot on its feet"
        )
    false = false_positions(staged.positions, staged.targets)
    poses = interpolated(Series(time, np.where(false, np.nan, staged.positions.values)), time)
    poses = np.where(np.isnan(poses), staged.start, poses)
    up, to_base = legs.along(poses)
    by_legs = Attitude.of_legs(time, up)
    attitude = read_imu(log.imu if robot.imu else None, by_legs, to_base)
    counts = commanded_readings(log, staged) & ~false
    return Stance(staged, legs, attitude, poses, counts, [slice(0, len(time))]), by_legs


def _has_imu(attitude: Attitude) -> bool:
    return attitude.has_tilt or attitude.has_gyro


def _spread(up: Floats) -> float:
    return float(np.linalg.norm(up.std(axis=0)))


def _touches(log: Log) -> bool:
    """Whether a foot switch ever closes for long."""
    return bool(log.contacts and np.mean(np.nan_to_num(log.contacts.values).any(axis=1)) > 0.02)


def _plainly_hung(log: Log, imu: Attitude, by_legs: Attitude) -> bool:
    """Whether the base stays still while the soles tilt, or while no foot touches."""
    # A simulated IMU on a fixed base reads the same all through. So does a real one that has frozen.
    exact = bool(imu.unusable) and not _has_imu(imu) and log.origin in ("sim", "emulated")
    still = exact or (imu.has_tilt and _spread(imu.up) < _STILL_RAD)
    return still and (_spread(by_legs.up) > _MOVING_RAD or (bool(log.contacts) and not _touches(log)))


def _with_rough_delay(whole: Stance, hung: Floats, params: Params) -> tuple[Floats, Params]:
    """The hanging replay and the parameters with about the log's delay, which would hide all else."""
    rows = slice(None, None, -(-len(hung) // 1000))
    replayed, time, measured = Series(whole.time, hung), whole.time[rows], whole.measured[rows]
    errors = [
        np.nansum(np.abs(np.diff(interpolated(replayed, time - each) - measured, axis=0)))
        for each in _DELAYS_S
    ]
    more = float(_DELAYS_S[np.argmin(errors)])
    later = {name: servo.model_copy(update={"delay": servo.delay + more}) for name, servo in params.items()}
    return interpolated(replayed, whole.time - more), later


def _upright(stance: Stance, params: Params) -> tuple[slice | None, float | None]:
    """The first stretch of readings that is upright, and the time of the fall that ends it."""
    time = stance.attitude.time
    if not stance.attitude.has_tilt:
        return slice(0, len(time)), None
    height = stance.reference(dict(next(iter(params.values())))).values[:, 2]
    for first, stop in np.flatnonzero(np.diff(height > FALLEN_UP_Z, prepend=False, append=False)).reshape(
        -1, 2
    ):
        rows = first + np.flatnonzero(height[first:stop] > TOPPLING_UP_Z)
        if len(rows) >= _FEWEST_READINGS:
            fall = float(time[stop]) if stop < len(time) else _going_over(time, height)
            moved = first + int(np.argmax(np.abs(height[first:stop] - height[first]) > _STILL_RAD))
            sudden = time[rows[-1]] - time[moved] < _SHORTEST_S  # Then every reading is needed.
            return slice(int(rows[0]), int(stop if sudden else rows[-1] + 1)), fall
    return None, None


def _going_over(time: Floats, height: Floats) -> float | None:
    """When it will have fallen, if the log ends as it goes over. A driver may well stop a run just then."""
    before, lean = np.arccos(np.clip(height[[-3, -1]], -1, 1))
    rate, left = (lean - before) / (time[-1] - time[-3]), math.acos(FALLEN_UP_Z) - lean
    if not (lean > _GOING_RAD and left < rate * _GOING_S):
        return None
    gain = _TOPPLING_RAD_S2 * math.sin(lean)
    return float(time[-1] + (math.sqrt(rate**2 + 2 * gain * left) - rate) / gain)


def _with_best_mounting(whole: Stance, params: Params) -> tuple[Stance | None, Floats | None]:
    """The upright stretch, with the IMU as filed or at the right angles that clearly fit best."""
    found: list[tuple[float, Stance, Floats | None]] = []
    for turn in [None, *(_RIGHT_ANGLES if whole.attitude.has_tilt else [])]:
        stance = whole if turn is None else replace(whole, attitude=whole.attitude.turned(turn))
        span, _ = _upright(stance, params)
        # A robot is set down upright, so another mounting must make it so from the start.
        if span and (turn is None or span.start == 0):
            stance = replace(stance, spans=[span])
            found.append((_misfit(stance, params) / (1 if turn is None else _CLEARLY), stance, turn))
    _, best, turn = min(found, key=lambda each: each[0], default=(0, None, None))
    return best, turn


def _misfit(stance: Stance, params: Params) -> float:
    """The geometric mean of the errors in the legs, the tilt and the rate, once the base moves."""
    (span,), time = stance.spans, stance.attitude.time
    first = max(_first_move(stance) - 2, span.start)
    stop = min(int(np.searchsorted(time, time[first] + _LOOK_S)), span.stop)
    own = replace(stance, spans=[slice(first, max(stop, first + 1))], step=SEARCH_STEP_S)
    errors = np.abs(own.errors({name: NEUTRAL | dict(servo) for name, servo in params.items()}, {}))
    parts = (
        errors[:, [stance.robot.index(name) for name in stance.legs.joints]],
        errors[:, -5:-3],
        errors[:, -3:],
    )
    return float(
        np.exp(
            np.mean(
                [np.log(np.nanmean(each) + TICK_RAD) for each in parts if not np.isnan(each).all()] or [0]
            )
        )
    )


def _floor_effect(stance: Stance, hung: Floats, params: Params) -> Floats:
    """For each reading, how much the legs show of what the floor would do to them: about 1, or else 0."""
    legs = [stance.robot.index(name) for name in stance.legs.joints]
    expected = (stance.over(stance.spans, SEARCH_STEP_S).replay(params).positions - hung[stance.rows])[
        :, legs
    ]
    seen = (stance.measured - hung[stance.rows])[:, legs]
    # No one joint, which may be stuck or wired wrongly, decides.
    weights = np.where(np.isnan(seen), 0, np.minimum(np.abs(expected), np.quantile(np.abs(expected), 0.75)))
    shown = np.clip(np.nan_to_num(seen / np.where(expected == 0, 1, expected)), -1, 2)
    return np.asarray((weights * shown).sum(axis=1) / (weights.sum(axis=1) + TICK_RAD))


def _held_until(stance: Stance, by_legs: Attitude) -> int:
    """The first reading at which the base moves, if the legs moved before that. Otherwise 0."""
    moves = _first_move(stance)
    return moves if stance.attitude.has_tilt and moves and _spread(by_legs.up[:moves]) > _MOVING_RAD else 0


def _first_move(stance: Stance) -> int:
    (span,), up = stance.spans, stance.attitude.up
    return int(span.start) + int(
        np.argmax(np.linalg.norm(up[span] - np.median(up[span][:5], axis=0), axis=1) > _STILL_RAD)
    )


def _from_its_release(stance: Stance, params: Params) -> Stance:
    """Starting where the replay is best. The floor's effect shows a few readings after a hand lets go."""
    (span,), time = stance.spans, stance.attitude.time
    earliest, stop = np.searchsorted(
        time, time[span.start] + np.array([-_RELEASE_S, 4 * _RELEASE_S])
    ).tolist()

    def error(first: int) -> float:
        own = replace(stance, spans=[slice(first, min(stop, span.stop))], step=SEARCH_STEP_S)
        return float(np.nanmean(np.abs(own.replay(params).positions - own.measured)[span.start - first :]))

    return replace(stance, spans=[slice(min(range(earliest, span.start + 1), key=error), span.stop)])


def _on_its_feet(stance: Stance, by_legs: Attitude, hung: Floats, params: Params) -> tuple[Stance, float]:
    """Without a start and an end in which the robot was held up, and the mean `_floor_effect` there."""
    (span,), guided = stance.spans, stance
    if not stance.attitude.has_tilt:  # Level soles are a poor guess in a walk, and upright is a safe one.
        time = stance.attitude.time
        guided = replace(stance, attitude=Attitude.of_legs(time, np.tile([0.0, 0, 1], (len(time), 1))))
    floor, held = _floor_effect(guided, hung, params), _held_until(stance, by_legs) - span.start
    gained = np.concatenate([[0], np.cumsum(np.where(np.arange(len(floor)) < held, 0, floor) - _HUNG)])
    stop = max(int(np.argmax(gained - np.minimum.accumulate(gained))), 1)
    first = int(np.argmin(gained[:stop]))
    time, moves = stance.time, _first_move(stance) - span.start
    if time[stop - 1] - time[first] < _SHORTEST_S:  # Too little shows, as when it fell at once.
        first, stop = moves, len(time)
    # A hand that held the robot has either kept it still, or held it for a while.
    lead = time[first] - time[0] > (
        _SHORTEST_S if time[first] - time[moves] < _RELEASE_S else 3 * _SHORTEST_S
    )
    first, stop = first if lead else 0, stop if time[-1] - time[stop - 1] > 5 * _SHORTEST_S else len(time)
    return replace(stance, spans=[slice(span.start + first, span.start + stop)]), float(
        floor[first:stop].mean()
    )


def _about_the_imu(attitude: Attitude, turn: Floats | None) -> list[str]:
    unusable = [f"the IMU's {each}, so that is left out" for each in attitude.unusable]
    if not attitude.has_tilt:
        return [
            *unusable,
            "without an IMU's orientation, the replay leans as the legs say. So it cannot see a fall (cut "
            "one off with --end), is less exact on the legs, and cannot judge the IMU, the floor or "
            "the masses",
        ]
    faults = {
        "sends its quaternion as x, y, z, w": attitude.misordered,
        "is not mounted as the robot file says": turn is not None,
    }
    return unusable + [
        f"the IMU {what}; that is allowed for, and `servotwin diagnose` says what to change"
        for what in faults
        if faults[what]
    ]


_RIGHT_ANGLES = [each for each in np.rint(Rotation.create_group("O").as_matrix()) if np.trace(each) < 3]
