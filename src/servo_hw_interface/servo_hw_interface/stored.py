"""The settings that outlast a power cycle, and where they differ from what the robot file needs.

Addresses, units and factory values are from Feetech's STS memory table and the ROBOTIS e-Manual.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from servo_hw_interface.angles import LAST_TICK, Angles
from servo_hw_interface.family import ServoFamily
from servo_hw_interface.registers import Values
from servo_hw_interface.servos import Servos
from servotwin_core.robot import Joint
from servotwin_core.units import TICK_RAD

FIX = "`servotwin doctor --fix`"

POSITION_LIMITS = ("min_position", "max_position")
RETURN_DELAY_S = 2e-6
POSITION_MODE = {"sts3215": 0, "xl330": 3}
_FULL_DUTY = {"sts3215": 1000, "xl330": 885}

# STS3215
_SPEED_BITS = 0x04 | 0x08  # of `phase`: speeds are in tick/s, and a cap of 0 means fastest, not stop
_MULTI_TURN = 0x10  # of `phase`
_FACTORY_DEAD_BAND = 1  # ticks
_SPEED_CEILING_RAD_S = 50 * TICK_RAD
_TOP_SPEED_RAD_S = 3400 * TICK_RAD  # of its internal target, as BAM models it
_SLOWEST_MODEL_RAD_S = 4.71  # with no load, of the 12 V model in Feetech's data sheets

# XL330
_TIMED_PROFILES = 0x04  # of `drive_mode`
_STARTS_WITH_TORQUE = 0x01  # of `startup`
_SLOPE_V_S = 1.977
_FACTORY_SLOPE, _STEEPEST_SLOPE = 140, 255


@dataclass(frozen=True, slots=True)
class Difference:
    register: str
    found: int
    wanted: int | None
    """What `doctor --fix` writes; None if no write can put it right."""
    effect: str
    blocks_torque: bool
    otherwise: str = ""
    """How to settle it without writing to the servo."""
    unit: Callable[[int], str] = str

    @property
    def problem(self) -> str:
        return f"{self.register} is {self.spell(self.found)}: {self.effect}"

    @property
    def fix(self) -> str:
        write = "" if self.wanted is None else f"{FIX} stores {self.spell(self.wanted)}"
        if self.register in POSITION_LIMITS:
            write = f"once the joint is calibrated, {write} if you agree"
        return "; or ".join(filter(None, [write, self.otherwise]))

    def spell(self, value: int) -> str:
        return str(value) if self.unit is str else f"{value} ({self.unit(value)})"


def differences(servos: Servos, angles: Angles, index: int, values: Values) -> list[Difference]:
    """For the robot's joint at `index`, whose servo holds `values`. In the order in which to write them."""
    family = servos.family
    joint = servos.robot.joints[servos.robot.names[index]]
    own = _sts3215 if family.name == "sts3215" else _xl330
    return [*_shared(family, values), *own(joint, values), *_position_limits(family, angles, index, values)]


def _shared(family: ServoFamily, values: Values) -> Iterator[Difference]:
    if values["mode"] != POSITION_MODE[family.name]:
        yield Difference("mode", values["mode"], POSITION_MODE[family.name], "not position control", True)
    if delay := values["return_delay"]:
        effect = "every reply waits that long, which delays readings and lowers the top control rate"
        yield Difference("return_delay", delay, 0, effect, False, unit=_milliseconds)


def _sts3215(joint: Joint, values: Values) -> Iterator[Difference]:
    phase = values["phase"]
    if (wanted := (phase | _SPEED_BITS) & ~_MULTI_TURN) != phase:
        speeds = phase & _SPEED_BITS != _SPEED_BITS
        effect = "speeds have another unit or meaning" if speeds else "it may report angles beyond one turn"
        yield Difference("phase", phase, wanted, effect, speeds)
    yield from _duty("max_torque", joint, values, "a run overrides it with more", blocks_torque=False)
    for register in ("dead_band_cw", "dead_band_ccw"):
        if values[register] > _FACTORY_DEAD_BAND:
            effect = "it ignores errors of that size"
            yield Difference(register, values[register], _FACTORY_DEAD_BAND, effect, True, unit=_radians)
    ceiling = values["speed_ceiling"] * _SPEED_CEILING_RAD_S
    # Feetech calls it read-only and gives no factory value, so only one below every model's speed blocks.
    if 0 < round(ceiling, 2) < round(min(joint.limiters.max_speed or math.inf, _TOP_SPEED_RAD_S), 2):
        advice = f"set limiters.max_speed: {_down(ceiling):g}, so that the simulator is as slow"
        effect = f"it moves at {ceiling:.2f} rad/s at most"
        slowed = ceiling < _SLOWEST_MODEL_RAD_S
        yield Difference("speed_ceiling", values["speed_ceiling"], None, effect, slowed, advice)


def _xl330(joint: Joint, values: Values) -> Iterator[Difference]:
    yield from _duty("pwm_limit", joint, values, "it is weaker than limiters.max_pwm", blocks_torque=True)
    drive_mode, slope, startup = values["drive_mode"], values["pwm_slope"], values["startup"]
    if (joint.limiters.max_speed or joint.limiters.max_acceleration) and drive_mode & _TIMED_PROFILES:
        effect = "it would take the limiters as times"
        yield Difference("drive_mode", drive_mode, drive_mode & ~_TIMED_PROFILES, effect, True)
    if 0 < slope < _STEEPEST_SLOPE:
        effect = "its drive builds up no faster than that"
        yield Difference("pwm_slope", slope, _STEEPEST_SLOPE, effect, slope < _FACTORY_SLOPE, unit=_slope)
    if startup & _STARTS_WITH_TORQUE:
        effect = "after a brown-out it switches torque on by itself, with factory gains"
        yield Difference("startup", startup, startup & ~_STARTS_WITH_TORQUE, effect, False)


def _duty(
    register: str, joint: Joint, values: Values, effect: str, blocks_torque: bool
) -> Iterator[Difference]:
    full = _FULL_DUTY[joint.servo]
    found, wanted = values[register], round(joint.limiters.max_pwm * full)
    if found < wanted:
        keep = f"set limiters.max_pwm: {_down(found / full):g} to keep it" if found else ""
        yield Difference(register, found, wanted, effect, blocks_torque, keep, lambda at: f"{at / full:.0%}")


def _position_limits(family: ServoFamily, angles: Angles, index: int, values: Values) -> Iterator[Difference]:
    lowest, highest = family.travel(values)
    # A range across the seam is the robot file's mistake, and no reason to change a servo.
    low, high = int(angles.lowest[index]), int(angles.highest[index])
    if low < 0 or high > LAST_TICK:
        return

    def angle(tick: int) -> float:
        return float(angles.position(tick)[index])

    overlap = max(lowest, low), min(highest, high)
    ends = sorted(map(angle, overlap))
    advice = "run `servotwin calibrate`"
    effect = "it follows only goals outside its limits in the robot file"
    if overlap[0] < overlap[1]:
        advice = f"if the joint ends there, narrow its limits to [{-_down(-ends[0]):g}, {_down(ends[1]):g}]"
        effect = "goals beyond that are silently clipped"
    for register, end, needed in (("min_position", 0, low), ("max_position", 1, high)):
        inwards = 1 - 2 * end
        if inwards * ((lowest, highest)[end] - needed) <= 0:
            continue
        if family.travel(values | {register: needed})[end] == needed:
            yield Difference(
                register, values[register], needed, effect, True, advice, lambda at: f"{angle(at):.3f} rad"
            )
        else:
            seam = (
                f"it moves the encoder's seam to {angle((lowest, highest)[end]):.3f} rad, inside the limits"
            )
            yield Difference("homing_offset", values["homing_offset"], None, seam, True, advice)


def _down(value: float) -> float:
    return math.floor(value * 1000) / 1000


def _milliseconds(counts: int) -> str:
    return f"{counts * RETURN_DELAY_S * 1e3:g} ms"


def _radians(ticks: int) -> str:
    return f"{ticks * TICK_RAD:.4f} rad"


def _slope(counts: int) -> str:
    return f"{counts * _SLOPE_V_S:.0f} V/s"
