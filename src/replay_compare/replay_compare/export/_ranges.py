"""Nominal values, measured intervals and ranges to randomise over, in the names and units of mjlab 1.6."""

import csv
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import Literal

from mujoco_sim_node.params import ServoParams
from replay_compare.export._native import Extra, native
from replay_compare.export._servos import Servos
from servotwin_core.units import TICK_RAD

Intervals = Mapping[str, tuple[float, float] | None]
"""By parameter, for those that a fit varied. None where its logs could not identify one."""
Basis = Literal["measured", "assumed", "unidentified"]

_MARGIN: dict[Basis, float] = {"measured": 0.1, "assumed": 0.2, "unidentified": 0.5}
"""The least share of a nominal value to randomise by, each way. Microduck's training uses 0.1."""
_ACTUATOR = {
    "stiffness": ("N m/rad", "dr.pd_gains kp_range"),
    "damping": ("N m s/rad", "dr.pd_gains kd_range"),
    "effort_limit": ("N m", "dr.effort_limits"),
    "viscous_damping": ("N m s/rad", "dr.joint_damping"),
    "armature": ("kg m^2", "dr.joint_armature"),
    "frictionloss": ("N m", "dr.joint_friction"),
}
_FORMULA_STARTS = tuple("=+-@\t\r'")


@dataclass(frozen=True)
class Range:
    joint: str
    parameter: str
    unit: str
    nominal: float
    measured_low: float | None
    measured_high: float | None
    range_low: float
    range_high: float
    basis: Basis
    mjlab: str
    """Where the range goes."""


def ranges(servos: Servos, extras: Mapping[str, Extra], intervals: Mapping[str, Intervals]) -> list[Range]:
    return [
        row
        for name in servos.robot.names
        for row in _rows(servos, name, extras[name], intervals.get(name, {}))
    ]


def _rows(servos: Servos, joint: str, extra: Extra, intervals: Intervals) -> Iterator[Range]:
    robot, servo = servos.robot, servos.params[joint]
    step, volts = robot.simulation.timestep, robot.supply.voltage

    def row(
        name: str, unit: str, mjlab: str, of: Callable[[ServoParams], float], least: float = 0.0
    ) -> Range:
        nominal, (basis, low, high) = of(servo), _interval(of, servo, intervals)
        signed = name == "encoder_bias"
        margin = max(_MARGIN[basis] * abs(nominal), least)
        floor = -math.inf if signed else 0.0
        measured = (max(low, floor), high) if basis == "measured" else (None, None)
        span = max(min(low, nominal - margin), floor), max(high, nominal + margin)
        return Range(joint, name, unit, nominal, *measured, *span, basis, mjlab)

    def actuator(name: str, added: Extra) -> Callable[[ServoParams], float]:
        return lambda each: float(getattr(native(each, robot.joints[joint].gains, volts, added), name))

    for name, (unit, mjlab) in _ACTUATOR.items():
        made = row(name, unit, mjlab, actuator(name, extra))
        # What stands in for missing physics is right only on average, so it varies by its own size.
        stand_in = abs(made.nominal - actuator(name, Extra())(servo))
        yield row(name, unit, mjlab, actuator(name, extra), least=stand_in)
    delay = row("delay", "s", "", lambda each: each.delay, least=step)
    yield delay
    yield _in_steps(delay, "delay_lag", "physics", step, "ActuatorCfg delay_min_lag, delay_max_lag")
    for name, age in (
        ("joint_pos_lag", lambda each: each.sensor_delay),
        ("joint_vel_lag", lambda each: each.sensor_delay + each.velocity_delay),
    ):
        where = "ObservationTermCfg delay_min_lag, delay_max_lag"
        yield _in_steps(row(name, "s", "", age), name, "control", robot.period, where)
    yield row("encoder_bias", "rad", "dr.encoder_bias", lambda each: each.encoder_bias, least=TICK_RAD)
    for name, unit, half_width in (
        ("joint_pos_noise", "rad", math.hypot(servo.encoder_step / 2, math.sqrt(3) * servo.encoder_noise)),
        ("joint_vel_noise", "rad/s", servo.velocity_step / 2),
    ):
        yield Range(joint, name, unit, 0.0, None, None, -half_width, half_width, "assumed", "UniformNoiseCfg")
    yield row("backlash", "rad", "", lambda each: each.backlash)
    gain = robot.joints[joint].gains.p
    yield Range(joint, "kp_fw", "register", gain, None, None, gain, gain, "assumed", "BamActuatorCfg kp_fw")
    yield row("vin", "V", "BamActuatorCfg vin_range", lambda each: volts)
    where = "BamActuatorCfg vin_drop_resistance_range"
    yield row("vin_drop_resistance", "ohm", where, lambda each: robot.supply.sag * each.kt)


def _interval(
    of: Callable[[ServoParams], float], servo: ServoParams, intervals: Intervals
) -> tuple[Basis, float, float]:
    """Carry the intervals of the fitted parameters over to a quantity, as if they were independent."""
    nominal = of(servo)
    downs, ups, unidentified = [], [], False
    for name, interval in intervals.items():
        if of(servo.model_copy(update={name: 0.99 * getattr(servo, name) + 1e-6})) == nominal:
            continue
        if interval is None:
            unidentified = True
            continue
        shifts = [of(servo.model_copy(update={name: end})) - nominal for end in interval]
        downs.append(min(0.0, *shifts))
        ups.append(max(0.0, *shifts))
    basis: Basis = "unidentified" if unidentified else "measured" if downs else "assumed"
    return basis, nominal - math.hypot(*downs), nominal + math.hypot(*ups)


def _in_steps(seconds: Range, name: str, kind: str, step: float, mjlab: str) -> Range:
    """mjlab counts delays in whole steps, so the range is rounded outwards."""
    low, high = (None if end is None else end / step for end in (seconds.measured_low, seconds.measured_high))
    return replace(
        seconds,
        parameter=name,
        unit=f"{kind} steps of {step:g} s",
        nominal=seconds.nominal / step,
        measured_low=low,
        measured_high=high,
        range_low=math.floor(round(seconds.range_low / step, 6)),
        range_high=math.ceil(round(seconds.range_high / step, 6)),
        mjlab=mjlab,
    )


def write_ranges(rows: list[Range], path: Path) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow([*(field.name for field in fields(Range)), "format_version"])
        writer.writerows([*map(_cell, asdict(row).values()), 1] for row in rows)


def _cell(value: str | float | None) -> str | None:
    """An apostrophe keeps a spreadsheet from running a name as a formula."""
    if isinstance(value, str):
        return f"'{value}" if value.lstrip(" ").startswith(_FORMULA_STARTS) else value
    return None if value is None else f"{value:z.6g}"
