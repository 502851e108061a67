"""Checks that the supply's voltage suits the servos, and that it holds up under their load."""

import time
from collections import deque
from collections.abc import Iterator, Mapping
from statistics import median

import numpy as np

from servo_hw_interface.bus.servos import Servos
from servo_hw_interface.families.family import VOLTAGE_UNIT
from servo_hw_interface.families.registers import Values
from servotwin_core.backend import Reading
from servotwin_core.catalogue import FULL_2S_PACK_V
from servotwin_core.robot import Robot
from servotwin_core.sections.joint import Joint
from servotwin_core.units import Floats

_READING_ERROR_V = 0.2
"""Two counts, so that a full pack passes."""
_CONFIRMING_READS, _GLITCH_S = 5, 0.003
"""An STS3215's voltage is now and then wrong for a few milliseconds."""
_STATED_TOLERANCE = 0.15
"""Wider than a lithium pack's swing about its nominal voltage."""

_SERVO_LAG_S = 0.07
"""A reading shows the goals of up to this long before, which is three reads at 50 Hz. Newer ones would
overstate the current at a first step."""
_OVERCURRENT_S = 0.04


def voltage_range(joint: Joint, values: Values) -> tuple[float, float]:
    """The volts that this servo can take: its stored limits, within its model's, or else a full 2S pack."""
    least, most = joint.servo_type.volts
    low, high = (round(values[each] * VOLTAGE_UNIT, 1) for each in ("min_voltage", "max_voltage"))
    return max(low, least), min(max(high, FULL_2S_PACK_V), most)


def too_high(volts: float, limits: tuple[float, float]) -> bool:
    """Whether a measured voltage is above `limits` by more than a reading may err."""
    return round(volts - limits[1], 1) > _READING_ERROR_V


def voltage_problem(servos: Servos, servo_id: int, values: Values) -> tuple[str, str] | None:
    """The problem and its fix, if this servo cannot take the supply that it measures."""
    limits = low, high = voltage_range(servos.joints[servo_id], values)

    def outside(volts: float) -> bool:
        return volts < low or too_high(volts, limits)

    volts = round(values["voltage"] * VOLTAGE_UNIT, 1)
    if not (outside(volts) and outside(volts := _steady_voltage(servos, servo_id))):
        return None
    fix = "switch the power off now, and use a supply in that range"
    if low <= volts <= servos.joints[servo_id].servo_type.volts[1]:
        fix += ". Only if its label allows that voltage, raise its max_voltage with the maker's tool"
    return f"has {volts:g} V, but takes {low:g} to {high:g} V", fix


def misstated_supplies(servos: Servos, registers: Mapping[int, Values]) -> Iterator[tuple[str, str]]:
    """The problem and its fix, for each supply that is far from what the simulator assumes. By id."""
    supplies: dict[float | None, list[int]] = {}
    for servo_id in registers:
        supplies.setdefault(servos.joints[servo_id].voltage, []).append(servo_id)
    for own, ids in supplies.items():
        stated, volts = own or servos.robot.supply.voltage, [registers[each]["voltage"] for each in ids]
        if is_near(usual := median(volts) * VOLTAGE_UNIT, stated):
            odd = [each for each in ids if not is_near(registers[each]["voltage"] * VOLTAGE_UNIT, stated)]
            # One reading may be a glitch.
            if not (ids := [each for each in odd if not is_near(_steady_voltage(servos, each), stated)]):
                continue
            usual, own = median(registers[each]["voltage"] for each in ids) * VOLTAGE_UNIT, stated
        whose = ", ".join(servos.names[each] for each in ids)
        subject = f"the servos{f' of {whose}' if own else ''} have {usual:.1f} V"
        key = f"voltage: {usual:.1f} for {whose}" if own else f"supply.voltage: {usual:.1f}"
        restate = f"set {key} in the robot file, or in a copy from `servotwin robot`"
        most = min(voltage_range(servos.joints[each], registers[each])[1] for each in ids)
        keep = f"do NOT raise the supply, as they take {most:g} V at most. For simulating, "
        problem = f"{subject}, but the simulator assumes {stated:g} V"
        yield problem, (keep if stated > most else "check the supply, or ") + restate


def is_near(volts: float, stated: float) -> bool:
    """Whether a measured supply can be the stated one."""
    return abs(volts / stated - 1) <= _STATED_TOLERANCE


def _steady_voltage(servos: Servos, servo_id: int) -> float:
    counts = []
    for _ in range(_CONFIRMING_READS):
        time.sleep(_GLITCH_S)
        counts.append(servos.read_one(servo_id, "voltage"))
    return round(median(counts) * VOLTAGE_UNIT, 1)


class CurrentGuard:
    """Estimates the motors' summed current from their goals and readings, which takes no time on the bus.

    In a fall every servo strains at once, and a battery's protection may then cut the computer's power too.
    The estimate is that of Microban's runtime (Rhoban/microban, src/scheduler.py).
    """

    def __init__(self, robot: Robot) -> None:
        joints = robot.joints.values()
        self._supply, self._volts = robot.supply, np.array([robot.voltage_of(name) for name in robot.names])
        self._motor = {
            name: np.array([joint.servo_type.physics.get(name, np.inf) for joint in joints])
            for name in ("error_gain", "kt", "R", "max_current")
        }
        self._duty_per_rad = np.array([joint.gains.p for joint in joints]) * self._motor["error_gain"]
        self._max_duty = np.array([joint.limiters.max_pwm for joint in joints])
        self._goals: deque[tuple[float, Floats]] = deque()
        """Those in force at each of the latest reads, with its time."""
        self._reads_to_trip = max(2, round(_OVERCURRENT_S * robot.rate_hz))
        self._reads_over = 0
        self.amperes = 0.0
        """The latest estimate, without the joints that were not read."""

    def trips(self, goals: Floats, reading: Reading) -> bool:
        """Call it after each read, with the last goals in radians. It needs a `supply.max_current`."""
        assert self._supply.max_current is not None
        self._goals.append((reading.time, goals))
        while len(self._goals) > 1 and reading.time - self._goals[0][0] > _SERVO_LAG_S:
            self._goals.popleft()
        duty = (self._duty_per_rad * (self._goals[0][1] - reading.position)).clip(
            -self._max_duty, self._max_duty
        )
        motors = (self._volts * duty - self._motor["kt"] * reading.velocity) / self._motor["R"]
        self.amperes = float(np.nansum(np.minimum(np.abs(motors), self._motor["max_current"])))
        if self.amperes >= self._supply.max_current:
            self._reads_over += 1
        elif np.isfinite(motors).all():  # A lost reply is no sign that the strain is over.
            self._reads_over = 0
        return self._reads_over >= self._reads_to_trip
