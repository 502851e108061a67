"""An emulated STS servo. docs/emulator.md lists the choices made where Feetech is silent."""

import math
from collections.abc import Callable, Mapping
from typing import Self

from servo_emulator.devices.mechanics import CENTRE, TURN, Control, Mechanics
from servo_emulator.devices.overload import TripTimer
from servo_emulator.devices.registers import Memory
from servo_emulator.devices.servo import Servo
from servo_emulator.feetech.table import BAUD_RATES, SIZE, STORED, TABLE
from servotwin_core.sections.joint import Joint

# Units and codes of Feetech's memory table.
_ACCELERATION_TICK_S2 = 100
_COARSE_SPEED_TICK_S = 50
_CURRENT_A = 0.0065
_FULL_DUTY = 1000
_SPEED_MODE, _PWM_MODE, _STEP_MODE = 1, 2, 3
_FINE_SPEED, _ZERO_IS_FASTEST, _MULTI_TURN = 0x04, 0x08, 0x10
_TRIP_TIME_S = 0.01
_VOLTAGE_ALARM, _HEAT_ALARM, _CURRENT_ALARM, _OVERLOAD_ALARM = 0x01, 0x04, 0x08, 0x20
_ON, _DAMPING, _RECENTRE = 1, 2, 128
_LOW_VOLTAGE_CLASS_V = 8.4
"""The highest supply in the data sheets of the 7.4 V variants."""
_LEROBOT_GRIPPER = {"max_current": 250, "trip_level": 25}
"""What LeRobot stores in the servo that it calls `gripper`, besides half the maximum torque."""


class Sts(Servo):
    BAUD_RATES = BAUD_RATES
    BOOT_S = 0.8

    def __init__(self, name: str, settings: Mapping[str, int], mechanics: Mechanics, index: int) -> None:
        self._stored = dict(settings)
        super().__init__(name, Memory(TABLE, SIZE), mechanics, index)

    @classmethod
    def set_up(
        cls, name: str, joint: Joint, baud: int, voltage: float, mechanics: Mechanics, index: int
    ) -> Self:
        """A servo whose EEPROM agrees with the robot file."""
        servo = joint.servo_type
        high = (
            voltage > _LOW_VOLTAGE_CLASS_V
            if servo.name == "sts3215"
            else servo.volts[1] > _LOW_VOLTAGE_CLASS_V
        )
        settings = {
            "model": servo.models[0],
            "id": joint.id,
            "baud": baud,
            "max_voltage": 140 if high else 80,
            "max_torque": round(joint.limiters.max_pwm * _FULL_DUTY),
            "acceleration_ceiling": 0,
            "homing_offset": joint.homing_offset or 0,
            **dict(joint.gains),
            **(_LEROBOT_GRIPPER if name == "gripper" else {}),
        }
        mechanics.turn_sensor(index, settings["homing_offset"])
        return cls(name, settings, mechanics, index)

    @property
    def alarms(self) -> int:
        by_load = self._tripped | _OVERLOAD_ALARM * self._condition.overloaded
        return _VOLTAGE_ALARM * self._bad_voltage | _HEAT_ALARM * self._too_hot | by_load

    def bear(self, duty: float, motor_current: float) -> None:
        memory, now, before = self.memory, self._mechanics.now, self._tripped
        too_hard = abs(duty) > memory["trip_level"] / 100 and not before & _OVERLOAD_ALARM
        too_much = abs(duty) * motor_current > memory["max_current"] * _CURRENT_A
        if self._overload.lasted(too_hard, now, memory["trip_time"] * _TRIP_TIME_S):
            self._tripped |= _OVERLOAD_ALARM
            self._strain = math.copysign(1, duty)
        elif self._over_current.lasted(too_much, now, memory["over_current_time"] * _TRIP_TIME_S):
            self._tripped |= _CURRENT_ALARM
        if self._tripped != before:
            self._drive()

    def read(self, address: int, count: int) -> bytes:
        sample = self._sample
        velocity = round(sample.velocity / self._speed_unit)
        position = self._position + self._misread
        self.memory.update(
            {
                "position": position if self.memory["phase"] & _MULTI_TURN else position % TURN,
                "velocity": velocity,
                "load": round(-sample.duty * _FULL_DUTY),
                "voltage": min(self._decivolts, 255),
                "temperature": self._celsius,
                "deferred": self._deferred is not None,
                "alarms": self.alarms,
                "moving": abs(sample.velocity) >= _COARSE_SPEED_TICK_S,
                "current": round(sample.current / _CURRENT_A),
            }
        )
        return bytes(self.memory.data[address : address + count]).ljust(count, b"\0")

    def write(self, address: int, data: bytes) -> None:
        """Nothing tells the host of a refusal: a read-only register or a bad value is passed over."""
        memory = self.memory
        written = memory.whole(address, data) or memory.overlay(dict(enumerate(data, address)))
        self._tell(written)
        values = {name: value for name, value in written.items() if value in (TABLE[name].accepts or ())}
        if values.get("torque") == _RECENTRE:
            del values["torque"]
            values |= self._centred()
        elif "goal" in values:
            values.setdefault("torque", _ON)
            if self._tripped:
                self._tripped &= _OVERLOAD_ALARM * self._still_straining
            if memory["mode"] == _STEP_MODE:
                self._step_goal += values["goal"]
        self._apply(values)

    def defer(self, address: int, data: bytes) -> None:
        self._deferred = address, data

    def act(self) -> None:
        deferred, self._deferred = self._deferred, None
        if deferred:
            self.write(*deferred)

    def clear_turns(self) -> None:
        self._fold()
        self._drive()

    def recentre(self) -> None:
        self._apply(self._centred())

    def restore(self) -> None:
        """Factory values for everything stored but the id."""
        self._apply({name: TABLE[name].default for name in STORED if name != "id"})

    def miscount(self, turns: int) -> Callable[[], None]:
        """Only a unit with multi-turn feedback shows its count, so this becomes one."""
        undo_phase = self.preset("phase", self.memory["phase"] | _MULTI_TURN)
        undo_count = super().miscount(turns)

        def undo() -> None:
            undo_count()
            undo_phase()

        return undo

    def refresh(self) -> None:
        self._drive()

    def _keep(self, name: str, value: int) -> None:
        (self._stored if name in STORED else self._presets)[name] = value

    def _power_on(self) -> None:
        self.memory.restore(*TABLE)
        self.memory.update(self._stored)
        self._overload, self._over_current = TripTimer(), TripTimer()
        self._tripped = 0
        """The alarms that load has raised."""
        self._strain = 0.0
        """The sign of the duty that was an overload."""
        self._fold()
        self.memory.update({"torque_limit": self.memory["max_torque"], "goal": self._position})
        self.memory.update(self._presets)
        self._drive()

    def _apply(self, values: Mapping[str, int]) -> None:
        if not self.memory["lock"] and (stored := {name: values[name] for name in STORED if name in values}):
            self._stored |= stored
            self._stored_at = self._mechanics.now
        self.memory.update(values)
        if "homing_offset" in values or "mode" in values:
            self._fold()
        self._drive()

    def _centred(self) -> dict[str, int]:
        return {"homing_offset": self._sample.tick % TURN - CENTRE, "goal": CENTRE}

    def _fold(self) -> None:
        self._turns += self._position // TURN
        self._misread = 0
        self._step_goal = self._position

    @property
    def _still_straining(self) -> bool:
        """Whether the motor pushes the way that tripped it, with all the output that is left to it."""
        percent = min(self.memory["tripped_torque"], self.memory["trip_level"])
        return self._sample.duty * self._strain >= percent / 100 - 1 / _FULL_DUTY

    @property
    def _zero(self) -> int:
        """The shaft's tick that is reported as 0."""
        return self.memory["homing_offset"] + self._turns * TURN

    @property
    def _position(self) -> int:
        return self._sample.tick - self._zero

    @property
    def _speed_unit(self) -> int:
        return 1 if self.memory["phase"] & _FINE_SPEED else _COARSE_SPEED_TICK_S

    def _drive(self) -> None:
        memory = self.memory
        control = self._control()
        if memory["torque"] == _DAMPING:
            self._push(0, 0)
        elif memory["mode"] == _SPEED_MODE:
            self._spin(memory["speed"] and math.copysign(control.max_speed, memory["speed"]), control)
        elif memory["mode"] == _PWM_MODE:
            self._push(memory["goal_pwm"] / _FULL_DUTY, control.max_pwm)
        elif not memory["speed"] and not memory["phase"] & _ZERO_IS_FASTEST:
            self._spin(0, control)
        else:
            self._seek(self._zero + self._goal(), control)
        protected = self.alarms & memory["protection_mask"] & ~_OVERLOAD_ALARM
        self._mechanics.set_torque(self._index, bool(memory["torque"]) and not protected)

    def _goal(self) -> int:
        if self.memory["mode"] == _STEP_MODE:
            return self._step_goal
        low, high, goal = self.memory["min_position"], self.memory["max_position"], self.memory["goal"]
        return min(max(goal, low), high) if low or high else goal

    def _control(self) -> Control:
        memory = self.memory
        # The plant's own top speed was measured on servos with the factory's ceiling.
        ceiling = memory["speed_ceiling"] * (memory["speed_ceiling"] < TABLE["speed_ceiling"].default)
        speeds = abs(memory["speed"]) * self._speed_unit, ceiling * _COARSE_SPEED_TICK_S
        accelerations = memory["acceleration"], memory["acceleration_ceiling"]
        max_pwm = memory["torque_limit"] / _FULL_DUTY
        if self.alarms & memory["protection_mask"] & _OVERLOAD_ALARM:
            max_pwm = min(max_pwm, memory["tripped_torque"] / 100)
        return Control(
            p=memory["p"],
            i=memory["i"],
            d=memory["d"],
            max_pwm=max_pwm,
            max_speed=_tighter(*speeds),
            max_acceleration=_tighter(*accelerations) * _ACCELERATION_TICK_S2,
            dead_band=(memory["dead_band_cw"] + memory["dead_band_ccw"]) / 2,
        )


def _tighter(limit: int, ceiling: int) -> float:
    """0 is no limit."""
    return min(limit or math.inf, ceiling or math.inf)
