"""Sets the simulator up for one log: its robot, its joints, its servos' settings and its first pose."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mujoco_sim_node.params import Params
from mujoco_sim_node.plant import Plant
from mujoco_sim_node.scene.pendulum import pendulum_plant
from servotwin_core.errors import InputError
from servotwin_core.log import Log, Series
from servotwin_core.robot import Robot
from servotwin_core.samples.series import first_known, placed
from servotwin_core.samples.stretches import sampled
from servotwin_core.samples.target_timing import subdivided
from servotwin_core.schema import validate
from servotwin_core.sections.joint import Limiters
from servotwin_core.units import Floats
from servotwin_logs.recorded_settings import differences, require_recorded_settings, wanted_settings

_ROUNDING_TICKS = 0.05
"""How far a reading moves when a text file rounds it to four decimals."""


def as_logged(robot: Robot, log: Log) -> Robot:
    """A copy whose `simulation.unknown_limiters` are those of the log's own robot file, or else open.

    Such a limiter lives in the servo's RAM, so it holds whatever the recording program wrote. Where the log
    does not say, the servo parameters decide: the defaults assume the usual value, and a fit finds it.
    """
    unknown = robot.simulation.unknown_limiters
    if not unknown:
        return robot
    stated = {robot.find(name): each for name, each in _stated_limiters(log).items()}
    joints = {}
    for name, joint in robot.joints.items():
        own = stated.get(name, Limiters())
        had: dict[str, Any] = {limiter: getattr(own, limiter) for limiter in unknown}
        joints[name] = joint.model_copy(update={"limiters": joint.limiters.model_copy(update=had)})
    simulation = robot.simulation.model_copy(update={"unknown_limiters": ()})
    return robot.model_copy(update={"joints": joints, "simulation": simulation})


def _stated_limiters(log: Log) -> dict[str, Limiters]:
    described: Any = log.run_info.get("robot")
    joints = described.get("joints") if isinstance(described, dict) else None
    return {
        name: validate(Limiters, joint.get("limiters", {}), f"{log.source}: run_info")
        for name, joint in (joints.items() if isinstance(joints, dict) else ())
        if isinstance(joint, dict)
    }


def _with_logged_ticks(robot: Robot, log: Log) -> Robot:
    """A copy whose encoders can give the log's first readings.

    LeRobot's zero is the middle of a joint's range, which can lie between two ticks. A simulator with a tick
    at zero would then be half of one off, wherever it stood.
    """
    joints, firsts = dict(robot.joints), first_known(log.positions, np.full(len(log.joints), np.nan))
    for name, first in zip(map(robot.find, log.joints), firsts.tolist(), strict=True):
        if name:
            joint, tick = joints[name], math.tau / joints[name].servo_type.ticks
            if abs((first - joint.offset) / tick % 1 - 0.5) < _ROUNDING_TICKS:
                joints[name] = joint.model_copy(update={"offset": joint.offset + tick / 2})
    return robot.model_copy(update={"joints": joints})


# A log's targets through the simulator, from its first pose.

_MAX_SPAN_HOURS = 6
_LIMIT_MARGIN_RAD = 0.2
"""Further than this past a joint's limits, a target suggests another unit or zero."""
_SLOW_READINGS_S = 0.035
"""Between readings that are further apart, a servo does more than a spline through them shows."""
_FINE_S = 0.01


@dataclass(frozen=True, kw_only=True)
class Stage:
    """A simulator that is ready for one log. The series have a column for each of the robot's joints."""

    plant: Plant
    columns: list[int]
    """Of the joints in common, in the log."""
    places: list[int]
    """Of the same joints, in the robot."""
    targets: Series
    positions: Series
    torque_enabled: Series | None
    start: Floats
    """The first pose, in rad."""
    registers: list[dict[str, float]]
    """Each servo's gains and limiters, as `Plant.set_firmware` takes them."""
    voltage: float
    """Of the supply, in V."""
    warnings: tuple[str, ...]

    def run(self, times: Floats | None = None) -> tuple[Floats, Floats]:
        """Positions in rad and velocities in rad/s, running free, at `times` or at the log's readings."""
        times = self.positions.time if times is None else times
        return self.plant.rollout(self.targets, times, self.start, self.torque_enabled)


def fine_times(log: Log) -> Floats:
    """The times of `log`'s readings, with more between them if they are too slow to interpolate."""
    _require_sane_span(log)
    time = log.positions.time
    if sampled(log.positions).period <= _SLOW_READINGS_S:
        return time
    return subdivided(time, np.maximum(np.rint(np.diff(time) / _FINE_S), 1))


def stage(log: Log, robot: Robot, params: Params, seed: int = 0, recorded_settings: bool = False) -> Stage:
    """Set the simulator up as `replay` does, with these parameters."""
    _require_sane_span(log)
    robot = as_logged(robot, log)
    simulated = _with_logged_ticks(robot, log)
    registers = [wanted_settings(joint) | {"dead_band": 0.0} for joint in robot.joints.values()]
    if bench := log.pendulum:
        plant = pendulum_plant(bench, simulated, params, seed=seed)
        registers[0] |= {"p": bench.p_gain, "i": 0, "d": 0}
        columns, places, warnings = [0], [0], []
    else:
        columns, places = _match(log, robot)
        plant = Plant(simulated, params, seed=seed, drawn=False)
        warnings = _unmatched(log, robot, columns, places) + _beyond_limits(log, robot, columns, places)
        warnings += robot.supply_warnings()
    if recorded_settings:
        for name, settings in require_recorded_settings(log, robot).items():
            plant.set_firmware(robot.index(name), **settings)
            registers[robot.index(name)] |= settings
    else:
        warnings += differences(log, robot)

    def for_robot(series: Series) -> Series:
        """With NaN, which changes nothing, for the joints that the log lacks."""
        return placed(series, columns, places, len(robot.joints))

    targets, positions = for_robot(log.targets), for_robot(log.positions)
    return Stage(
        plant=plant,
        columns=columns,
        places=places,
        targets=targets,
        positions=positions,
        torque_enabled=for_robot(log.torque_enabled) if log.torque_enabled else None,
        start=first_known(positions, otherwise=first_known(targets, otherwise=robot.home)),
        registers=registers,
        voltage=bench.voltage if bench else robot.supply.voltage,
        warnings=tuple(warnings),
    )


Sources = Mapping[str, tuple[str, float, float]]
"""By joint: it is truly at `sign * angle + shift` of a logged one, given as (logged joint, sign, shift)."""


def miswired(robot: Robot, joints: Sequence[str]) -> Sources:
    """One joint that turns the other way, or two that have each other's servo."""
    if len(joints) == 1:
        return {name: (name, -1, 2 * robot.joints[name].offset) for name in joints}
    (a, first), (b, second) = ((name, robot.joints[name]) for name in joints)
    sign = first.sign * second.sign
    return {
        a: (b, sign, first.offset - sign * second.offset),
        b: (a, sign, second.offset - sign * first.offset),
    }


def as_wired(robot: Robot, sources: Sources) -> tuple[NDArray[np.int64], Floats, Floats]:
    """For each of the robot's joints: the logged joint's place, the sign and the shift."""
    count = len(robot.joints)
    order, sign, shift = np.arange(count), np.ones(count), np.zeros(count)
    for name, (logged, *rest) in sources.items():
        place = robot.index(name)
        order[place], (sign[place], shift[place]) = robot.index(logged), rest
    return order, sign, shift


def _require_sane_span(log: Log) -> None:
    times = log.positions.time
    if not len(times) or not len(log.targets):
        raise InputError(f"{log.source}: a replay needs targets and a first pose")
    if times[-1] - times[0] > _MAX_SPAN_HOURS * 3600:
        jump = np.argmax(np.diff(times))
        raise InputError(
            f"{log.source}: spans {(times[-1] - times[0]) / 3600:.4g} hours, and the limit for a replay is "
            f"{_MAX_SPAN_HOURS}; its longest step is from {times[jump]:.3f} to {times[jump + 1]:.3f} s"
        )


def _match(log: Log, robot: Robot) -> tuple[list[int], list[int]]:
    """The joints in common: their columns in the log, and their places in the robot."""
    found: dict[int, int] = {}
    for column, name in enumerate(log.joints):
        if robot.find(name) and (other := found.setdefault(robot.index(name), column)) != column:
            raise InputError(f"{log.source}: {log.joints[other]} and {name} are one joint of {robot.name}")
    if not found:
        raise InputError(
            f"{log.source}: no joint in common with {robot.name}: the log has {', '.join(log.joints)}; the "
            f"robot has {', '.join(robot.names)}. If only the names differ, add `aliases` to the robot file "
            "(`servotwin robot` copies a built-in one), or name numbered joints with --joint-order"
        )
    return list(found.values()), list(found)


def _unmatched(log: Log, robot: Robot, columns: list[int], places: list[int]) -> list[str]:
    warnings = []
    if held := [name for place, name in enumerate(robot.names) if place not in places]:
        warnings.append(f"{log.source}: lacks {', '.join(held)}, which the replay holds at home")
    if extra := [name for column, name in enumerate(log.joints) if column not in columns]:
        warnings.append(f"{log.source}: {robot.name} lacks {', '.join(extra)}, which the replay leaves out")
    return warnings


def _beyond_limits(log: Log, robot: Robot, columns: list[int], places: list[int]) -> list[str]:
    targets = log.targets.values[:, columns]
    excess = np.fmax.reduce(np.fmax(targets - robot.upper[places], robot.lower[places] - targets))
    return [
        f"{log.source}: the targets of {log.joints[column]} go {over:.2f} rad past its limits in "
        f"{robot.name}; are they radians, with the same zero?"
        for column, over in zip(columns, excess, strict=True)
        if over > _LIMIT_MARGIN_RAD
    ]
