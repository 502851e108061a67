"""Feetech's STS servos. Addresses, units and factory values are from Feetech's STS memory table."""

import math
from collections.abc import Iterator

from servo_hw_interface.angles import LAST_TICK
from servo_hw_interface.bus.protocols import Feetech
from servo_hw_interface.families.family import Caution, Loop, Physical, ServoFamily, Setting, limiter_counts
from servo_hw_interface.families.registers import (
    Block,
    Difference,
    Register,
    Values,
    by_name,
    low_duty,
    rounded_down,
)
from servotwin_core.sections.joint import Joint
from servotwin_core.units import TICK_RAD

_BLOCKS = (
    Block(
        Register("firmware_major", 0),
        Register("firmware_minor", 1),
        Register("model", 3, 2),
        Register("id", 5),  # 5 to 39 are EEPROM
        Register("baud_code", 6),
        Register("return_delay", 7),  # 2 us
        Register("reply_level", 8),
        Register("min_position", 9, 2),
        Register("max_position", 11, 2),
        Register("temperature_limit", 13),  # deg C
        Register("max_voltage", 14),  # 0.1 V
        Register("min_voltage", 15),
        Register("max_torque", 16, 2),  # 0.1 % duty; copied to torque_limit at power-up
        Register("phase", 18),
        Register("protection_mask", 19),
        Register("p_gain", 21),
        Register("d_gain", 22),
        Register("i_gain", 23),
        Register("min_start_force", 24),  # 0.1 % duty
        Register("dead_band_cw", 26),  # ticks
        Register("dead_band_ccw", 27),
        Register("current_limit", 28, 2),  # 6.5 mA
        Register("homing_offset", 31, 2, sign_bit=11),
        Register("mode", 33),
        Register("overload_output", 34),  # %
        Register("overload_time", 35),  # 10 ms
        Register("overload_level", 36),  # %
        Register("torque_enable", 40),
        Register("acceleration", 41),
        Register("goal_position", 42, 2, sign_bit=15),
        Register("goal_time", 44, 2),
        Register("speed_cap", 46, 2, sign_bit=15),  # tick/s
        Register("torque_limit", 48, 2),  # 0.1 % duty
        Register("lock", 55),
        Register("position", 56, 2, sign_bit=15),
        Register("velocity", 58, 2, sign_bit=15),  # tick/s
        Register("load", 60, 2, sign_bit=10),  # 0.1 % duty
        Register("voltage", 62),  # 0.1 V
        Register("temperature", 63),  # deg C
        Register("status", 65),
    ),
    Block(
        Register("speed_ceiling", 84),  # 50 tick/s
        Register("acceleration_ceiling", 85),
        Register("acceleration_multiplier", 86),
    ),
)
_REGISTERS = by_name(_BLOCKS)

_TWO_WINDINGS = 777  # the model number of the STS3215
_HIGH_VOLTAGE_LIMIT = 100  # of `max_voltage`, which the factory sets to 80 or 140
_ACCELERATION_UNIT = 100 * TICK_RAD  # rad/s^2
_MOST_ACCELERATION = 254
_FACTORY_ACCELERATION = 50  # of `acceleration_ceiling`, as read from a new unit
_MOST_SPEED = 32767
_FULL_DUTY = 1000
_COARSE_SPEED_UNIT = 50 * TICK_RAD  # rad/s
_FACTORY_SPEED_CEILING = 65  # 4.99 rad/s
_SLOWEST_MODEL_RAD_S = 4.71  # with no load, of the 12 V model in Feetech's data sheets
_FINE_SPEED = 0x04  # of `phase`: speeds are in tick/s
_SPEED_BITS = _FINE_SPEED | 0x08  # and a cap of 0 means fastest, not stop
_MULTI_TURN = 0x10  # of `phase`
_FACTORY_DEAD_BAND = 1  # ticks
_FACTORY_OVERLOAD_LEVEL = 80  # % duty
_GRIPPER_MAX_TORQUE = 500  # as LeRobot stores it; on less, a joint may not carry its load
_GRIPPER_OVERLOAD_LEVEL = 25  # as LeRobot stores it
_AUDITED = ("p_gain", "d_gain", "i_gain", "torque_enable", "acceleration", "speed_cap", "torque_limit")
_ALARMS = {
    0x01: "voltage",
    0x02: "encoder",
    0x04: "temperature",
    0x08: "current",
    0x10: "angle",
    0x20: "overload",
}
_OVERLOAD = 0x20
_HARMLESS = 0x01 | 0x10  # The supply is checked by its volts, and Feetech's newer table has no angle alarm.


class Sts(ServoFamily):
    """An STS3215 reports one model number, whatever its gears and its winding."""

    protocol = "feetech"
    framing = Feetech()
    baud_codes = (1_000_000, 500_000, 250_000, 128_000, 115_200)
    # Feetech lists 76800 and LeRobot 19200: they disagree on the slower codes.
    baud_rates = (*baud_codes, 76_800, 57_600, 38_400, 19_200)
    position_mode = 0
    max_servos = 80  # Feetech's SDK caps a packet at 250 bytes: 8, and 3 for each goal
    velocity_unit = TICK_RAD
    blocks = _BLOCKS
    registers = _REGISTERS
    sampled = Block(*(_REGISTERS[name] for name in ("position", "velocity", "load", "voltage")))
    audited = Block(*(_REGISTERS[name] for name in _AUDITED))
    loop = Loop("load", "torque_limit", _FULL_DUTY, sign=-1)
    watchdog = None
    lock = "lock"
    eeprom = frozenset((*range(5, 40), *range(80, 87)))
    unsimulated = ()

    def high_voltage(self, values: Values) -> bool | None:
        return values["max_voltage"] > _HIGH_VOLTAGE_LIMIT if values["model"] == _TWO_WINDINGS else None

    def firmware(self, values: Values) -> str:
        return f"{values['firmware_major']}.{values['firmware_minor']}"

    def settings(self, joint: Joint, found: Values | None = None) -> list[Setting]:
        limiters = joint.limiters
        acceleration = limiter_counts(
            "max_acceleration", limiters.max_acceleration, _ACCELERATION_UNIT, _MOST_ACCELERATION
        )
        duty = limiter_counts("max_pwm", limiters.max_pwm, 1 / _FULL_DUTY, _FULL_DUTY)
        if found and duty >= found["max_torque"]:  # A stored limit is a protection, so it is kept.
            duty = _marked(found["max_torque"])
        return [
            # The gains are in EEPROM. With the lock on, a write to it lasts only until power-off.
            Setting("lock", 1),
            Setting("p_gain", joint.gains.p),
            Setting("d_gain", joint.gains.d),
            Setting("i_gain", joint.gains.i),
            # It caps `acceleration`, and Feetech's table calls it read-only. Both pairs are in use on real
            # robots: Open Duck Mini writes 0 to both for no limit, and LeRobot writes 254 here.
            Setting(
                "acceleration_ceiling",
                _MOST_ACCELERATION if acceleration else 0,
                required=False,
                least=min(acceleration or _FACTORY_ACCELERATION, _FACTORY_ACCELERATION),
                otherwise=f"Set limiters.max_acceleration to at most {_ACCELERATION_UNIT:.3f} times that",
            ),
            Setting("acceleration", acceleration),
            Setting("goal_time", 0),
            Setting("speed_cap", limiter_counts("max_speed", limiters.max_speed, TICK_RAD, _MOST_SPEED)),
            Setting("torque_limit", duty),
        ]

    def differences(self, joint: Joint, values: Values) -> Iterator[Difference]:
        phase = values["phase"]
        if (wanted := (phase | _SPEED_BITS) & ~_MULTI_TURN) != phase:
            speeds = phase & _SPEED_BITS != _SPEED_BITS
            effect = (
                "speeds have another unit or meaning" if speeds else "it may report angles beyond one turn"
            )
            yield Difference("phase", phase, wanted, effect, speeds)
        stored, effect = values["max_torque"], "it is weaker than limiters.max_pwm"
        weak = stored < _GRIPPER_MAX_TORQUE
        yield from low_duty("max_torque", stored, joint.limiters.max_pwm, _FULL_DUTY, effect, weak)
        for register in ("dead_band_cw", "dead_band_ccw"):
            if values[register] > _FACTORY_DEAD_BAND:
                effect = "it ignores errors of that size"
                yield Difference(register, values[register], _FACTORY_DEAD_BAND, effect, True, unit=_radians)
        ceiling = _lowered_speed_ceiling(values)
        # Feetech calls it read-only, so it blocks only below every model's speed.
        if 0 < round(ceiling, 2) < round(joint.limiters.max_speed or math.inf, 2):
            advice = f"set limiters.max_speed: {rounded_down(ceiling):g}, so that the simulator is as slow"
            effect = f"it moves at {ceiling:.2f} rad/s at most"
            slowed = ceiling < _SLOWEST_MODEL_RAD_S
            yield Difference("speed_ceiling", values["speed_ceiling"], None, effect, slowed, advice)

    def cautions(self, joint: Joint, values: Values) -> Iterator[Caution]:
        level = values["overload_level"]
        if level < min(_FACTORY_OVERLOAD_LEVEL, joint.limiters.max_pwm * 100):
            problem = f"its drive falls to {values['overload_output']}% after a while above {level}%"
            fix = "raise register 36, as a trip ends a run; or if it is a gripper, give it that alias"
            yield Caution("overload_level", problem, fix)

    def physical(self, values: Values) -> Physical:
        speed_unit = TICK_RAD if values["phase"] & _FINE_SPEED else _COARSE_SPEED_UNIT
        speeds = abs(values["speed_cap"]) * speed_unit, _lowered_speed_ceiling(values)
        accelerations = (
            values[name] * _ACCELERATION_UNIT for name in ("acceleration", "acceleration_ceiling")
        )
        duty, stored = values["torque_limit"], values["max_torque"]
        return {
            **{gain: values[f"{gain}_gain"] for gain in "pid"},
            "max_pwm": (stored if duty == _marked(stored) else duty) / _FULL_DUTY,
            "max_speed": min(filter(None, speeds), default=None),
            "max_acceleration": min(filter(None, accelerations), default=None),
            "dead_band": (values["dead_band_cw"] + values["dead_band_ccw"]) / 2 * TICK_RAD,
        }

    def travel(self, values: Values) -> tuple[int, int]:
        # Both limits at 0 mean none.
        return values["min_position"], min(values["max_position"] or LAST_TICK, LAST_TICK)

    def alarms(self, status: int, values: Values | None = None) -> list[str]:
        return [f"{name} alarm" for bit, name in _ALARMS.items() if status & bit]

    def tolerated(self, values: Values, gripper: bool) -> list[str]:
        # An overload only lowers its drive. That drops an arm, but it is how a gripper holds on.
        mask = values["protection_mask"]
        return self.alarms(_HARMLESS & ~mask | (_OVERLOAD & mask if gripper else 0))

    def grip_duty(self, values: Values) -> float | None:
        protected = (
            values["protection_mask"] & _OVERLOAD and values["overload_level"] <= _GRIPPER_OVERLOAD_LEVEL
        )
        return values["overload_output"] / 100 if protected else None


def _lowered_speed_ceiling(values: Values) -> float:
    """In rad/s, or 0 for none. The factory's is the servo's own top speed, and no limiter."""
    counts = values["speed_ceiling"]
    return counts * _COARSE_SPEED_UNIT if counts < _FACTORY_SPEED_CEILING else 0.0


def _marked(max_torque: int) -> int:
    """A torque limit 0.1 % off its power-on value, so that even a servo with no other setting to lose shows
    a restart."""
    return max_torque - 1 or 2


def _radians(ticks: int) -> str:
    return f"{ticks * TICK_RAD:.4f} rad"
