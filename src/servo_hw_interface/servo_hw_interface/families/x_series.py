"""Dynamixel's X series. Addresses, units and factory values are from the ROBOTIS e-Manual."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from servo_hw_interface.angles import LAST_TICK, TURN_TICKS
from servo_hw_interface.bus.protocols import Dynamixel
from servo_hw_interface.families.family import (
    VOLTAGE_ALARM,
    BusWatchdog,
    Loop,
    Packing,
    Physical,
    ServoFamily,
    Setting,
    limiter_counts,
    reach,
)
from servo_hw_interface.families.registers import (
    Block,
    Difference,
    Register,
    Values,
    by_name,
    low_duty,
    rounded_down,
)
from servotwin_core.catalogue import SERVOS
from servotwin_core.sections.joint import Joint

_BLOCKS = (
    Block(
        Register("model", 0, 2),
        Register("firmware", 6),
        Register("id", 7),  # up to 63 is EEPROM
        Register("baud_code", 8),
        Register("return_delay", 9),  # 2 us
        Register("drive_mode", 10),
        Register("mode", 11),
        Register("homing_offset", 20, 4, signed=True),
        Register("temperature_limit", 31),  # deg C
        Register("max_voltage", 32, 2),  # 0.1 V
        Register("min_voltage", 34, 2),
        Register("pwm_limit", 36, 2),
        Register("current_limit", 38, 2),  # the catalogue's `current_unit`
        Register("velocity_limit", 44, 4),
        Register("max_position", 48, 4),
        Register("min_position", 52, 4),
        Register("startup", 60),
        Register("pwm_slope", 62),  # 1.977 mV/ms
        Register("shutdown_mask", 63),
        Register("torque_enable", 64),
        Register("reply_level", 68),
        Register("hardware_error", 70),
    ),
    Block(
        Register("d_gain", 80, 2),
        Register("i_gain", 82, 2),
        Register("p_gain", 84, 2),
        Register("feedforward_acceleration", 88, 2),
        Register("feedforward_velocity", 90, 2),
        Register("bus_watchdog", 98, signed=True),  # 20 ms; -1 once it has expired
        Register("goal_pwm", 100, 2, signed=True),
        Register("goal_current", 102, 2, signed=True),
        Register("profile_acceleration", 108, 4),
        Register("profile_velocity", 112, 4),
        Register("goal_position", 116, 4, signed=True),
        Register("pwm", 124, 2, signed=True),
        Register("current", 126, 2, signed=True),
        Register("velocity", 128, 4, signed=True),
        Register("position", 132, 4, signed=True),
        Register("voltage", 144, 2),  # 0.1 V
        Register("temperature", 146),  # deg C
    ),
)
_REGISTERS = by_name(_BLOCKS)

_XL330 = SERVOS["xl330"].models
_VELOCITY_UNIT = 0.229 * math.tau / 60  # rad/s
_ACCELERATION_UNIT = 214.577 * math.tau / 60**2  # rad/s^2
_MOST_PROFILE = 32767
_FULL_DUTY = 885
_TIMED_PROFILES = 0x04  # of `drive_mode`
_STARTS_WITH_TORQUE = 0x01  # of `startup`
_SLOPE_V_S = 1.977
_FACTORY_SLOPE, _STEEPEST_SLOPE = 140, 255
_MOST_HOMING_OFFSET = SERVOS["xl330"].max_homing_offset  # position mode ignores a larger one
_HARDWARE_ERROR = 0x80  # of a reply's status
_VOLTAGE_ALARM = 0x01
_ALARMS = {
    _VOLTAGE_ALARM: "voltage",
    0x04: "temperature",
    0x08: "encoder",
    0x10: "electrical",
    0x20: "overload",
}
_SAMPLED = {
    "position": 2,
    "velocity": 2,
    "pwm": 2,
    "voltage": 1,
    "torque_enable": 1,
    "hardware_error": 1,
    "bus_watchdog": 1,
}
"""With the number of low bytes that matter: 8 turns each way, 785 rad/s and 25.5 V."""
# Indirect addressing, as in the DynamixelSDK.
_POINTERS, _OLD_DATA, _NEW_DATA = 168, 208, 224
_LAST_OLD_FIRMWARE = 52
_FIRST_FAST_FIRMWARE = 46


def _packed_at(start: int) -> Packing:
    sources: list[int] = []
    packed = []
    for name, size in _SAMPLED.items():
        register = _REGISTERS[name]
        packed.append(replace(register, address=start + len(sources), size=size))
        sources += range(register.address, register.address + size)
    to = sum(source << 16 * slot for slot, source in enumerate(sources))
    return Packing(Register("indirect_addresses", _POINTERS, 2 * len(sources)), to, Block(*packed))


_PACKINGS = _packed_at(_OLD_DATA), _packed_at(_NEW_DATA)


class XSeries(ServoFamily):
    """A register that a model lacks reads as 0: the XL430 has no currents, and only the XL330 a PWM slope."""

    protocol = "dynamixel"
    framing = Dynamixel()
    baud_rates = baud_codes = (9600, 57_600, 115_200, 1_000_000, 2_000_000, 3_000_000, 4_000_000)
    position_mode = 3
    max_servos = 253  # every id
    velocity_unit = _VELOCITY_UNIT
    blocks = _BLOCKS
    registers = _REGISTERS
    # In place, the gain lies between the others, and shows a restart as reset pointers otherwise do.
    sampled = Block(*(_REGISTERS[name] for name in (*_SAMPLED, "p_gain")))
    audited = None
    loop = Loop("pwm", "goal_pwm", _FULL_DUTY)
    watchdog = BusWatchdog("bus_watchdog", unit_s=0.02, most=127)
    lock = None
    eeprom = range(64)
    unsimulated = ("feedforward_velocity", "feedforward_acceleration")

    def firmware(self, values: Values) -> str:
        return str(values["firmware"])

    def reads_fast(self, values: Values) -> bool:
        return values["firmware"] >= _FIRST_FAST_FIRMWARE

    def packings(self, values: Values) -> Sequence[Packing]:
        old = values["model"] in _XL330 and values["firmware"] <= _LAST_OLD_FIRMWARE
        return _PACKINGS if old else _PACKINGS[::-1]

    def settings(self, joint: Joint, found: Values | None = None) -> list[Setting]:
        limiters = joint.limiters
        speed = limiter_counts("max_speed", limiters.max_speed, _VELOCITY_UNIT, _MOST_PROFILE)
        acceleration = limiter_counts(
            "max_acceleration", limiters.max_acceleration, _ACCELERATION_UNIT, _MOST_PROFILE
        )
        if acceleration and not speed:
            speed = _MOST_PROFILE  # a profile velocity of 0 turns the whole profile off
        return [
            # An expired watchdog from another program would refuse every goal.
            Setting("bus_watchdog", 0),
            Setting("p_gain", joint.gains.p),
            Setting("i_gain", joint.gains.i),
            Setting("d_gain", joint.gains.d),
            Setting("feedforward_acceleration", 0),
            Setting("feedforward_velocity", 0),
            Setting("profile_velocity", speed),
            Setting("profile_acceleration", acceleration),
            Setting("goal_pwm", limiter_counts("max_pwm", limiters.max_pwm, 1 / _FULL_DUTY, _FULL_DUTY)),
            *([Setting("goal_current", _current_counts(joint))] if joint.current_limit else []),
        ]

    def differences(self, joint: Joint, values: Values) -> Iterator[Difference]:
        stored, effect = values["pwm_limit"], "it is weaker than limiters.max_pwm"
        yield from low_duty("pwm_limit", stored, joint.limiters.max_pwm, _FULL_DUTY, effect, True)
        if (stored := values["current_limit"]) < _current_counts(joint):
            amperes = rounded_down(stored * (joint.servo_type.current_unit or 0) + 1e-9)
            effect, keep = "it is below the robot file's", f"set current_limit: {amperes:g} to keep it"
            ask = "It may be what protects its gears. Raise it?"
            yield Difference(
                "current_limit", stored, _current_counts(joint), effect, True, keep, question=ask
            )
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

    def physical(self, values: Values) -> Physical:
        # A profile velocity of 0 turns the whole profile off, and a timed one is no fixed limit.
        speed = 0 if values["drive_mode"] & _TIMED_PROFILES else values["profile_velocity"]
        acceleration = values["profile_acceleration"] if speed else 0
        return {
            **{gain: values[f"{gain}_gain"] for gain in "pid"},
            "max_pwm": min(abs(values["goal_pwm"]), values["pwm_limit"]) / _FULL_DUTY,
            "max_speed": speed * _VELOCITY_UNIT if 0 < speed < _MOST_PROFILE else None,
            "max_acceleration": acceleration * _ACCELERATION_UNIT or None,
            "dead_band": 0.0,
        }

    def travel(self, values: Values) -> tuple[int, int]:
        low, high = reach(self, values)
        return max(values["min_position"], low), min(values["max_position"], high)

    def seams(self, values: Values) -> tuple[int, int]:
        seam = _homing_offset(values)
        return seam, seam + LAST_TICK

    def powered_position(self, tick: int, values: Values) -> int:
        # It counts turns while its torque is off, and forgets them at torque-on.
        if values["torque_enable"]:
            return tick
        seam = _homing_offset(values)
        return (tick - seam) % TURN_TICKS + seam

    def alarms(self, status: int, values: Values | None = None) -> list[str]:
        if not status & _HARDWARE_ERROR:
            return []
        errors = (values or {}).get("hardware_error", 0)
        named = [f"{name} alarm" for bit, name in _ALARMS.items() if errors & bit]
        return named or ["hardware error (voltage, heat, electrical or overload)"]

    def tolerated(self, values: Values, gripper: bool) -> list[str]:
        # Microban and Microduck run above its highest limit, 7.0 V, on purpose.
        return [] if values["shutdown_mask"] & _VOLTAGE_ALARM else [VOLTAGE_ALARM]


def _current_counts(joint: Joint) -> int:
    return round((joint.current_limit or 0) / (joint.servo_type.current_unit or 1))


def _slope(counts: int) -> str:
    return f"{counts * _SLOPE_V_S:.0f} V/s"


def _homing_offset(values: Values) -> int:
    return values["homing_offset"] if abs(values["homing_offset"]) <= _MOST_HOMING_OFFSET else 0
