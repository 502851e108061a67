"""An emulated servo of the X series. docs/emulator.md lists the choices made where ROBOTIS is silent."""

import math
from collections.abc import Mapping
from typing import Self

from servo_emulator.devices.mechanics import TURN, Control, Mechanics
from servo_emulator.devices.overload import TripTimer
from servo_emulator.devices.registers import Memory, Register
from servo_emulator.devices.servo import Servo
from servo_emulator.dynamixel.packets import Error
from servo_emulator.dynamixel.table import (
    BAUD_RATES,
    EEPROM,
    FULL_DUTY,
    GAINS,
    GOALS,
    NEW_INDIRECT_DATA,
    OLD_INDIRECT_DATA,
    POSITION_MODE,
    TABLE,
    WATCHDOG_EXPIRED,
    Model,
    check,
    layout,
    model_of,
    resolve,
)
from servotwin_core.sections.joint import Joint

# Units and codes of the e-Manual.
_VELOCITY_TICK_S = 0.229 * TURN / 60
_ACCELERATION_TICK_S2 = 214.577 * TURN / 60**2
_WATCHDOG_S = 0.02
_CLOCK_WRAP_MS = 32768
_MAX_SINGLE_TURN_OFFSET = 1024
_CURRENT_MODE, _VELOCITY_MODE, _CURRENT_POSITION_MODE, _PWM_MODE = 0, 1, 5, 16
_REVERSE, _TIMED_PROFILE, _GOAL_STARTS_TORQUE = 0x01, 0x04, 0x08
_VOLTAGE_FAULT, _HEAT_FAULT, _OVERLOAD_FAULT = 0x01, 0x04, 0x20
_STARTS_WITH_TORQUE = 0x01
_ALERT = 0x80
_IMPACT_GUARD_FIRMWARE = 3
"""It limits the current in position mode too (duck-control/src/model.rs in pollen-robotics/microduck)."""
_OVERLOAD_SHARE, _OVERLOAD_S = 0.8, 2.0
"""A choice, as ROBOTIS gives no threshold: Feetech's 80 % for 2 s, of the data sheet's stall current."""


class XSeries(Servo):
    BAUD_RATES = BAUD_RATES
    BOOT_S = 0.3

    def __init__(
        self, name: str, model: Model, settings: Mapping[str, int], mechanics: Mechanics, index: int
    ) -> None:
        self._model = model
        start = _indirect_start(model, model.table["firmware"].default)
        memory = _memory(layout(model, start), settings)
        self._overload = TripTimer()
        self._move = 0
        """Ticks from where the shaft was to the last goal, when that came."""
        super().__init__(name, memory, mechanics, index)

    @classmethod
    def set_up(
        cls, name: str, joint: Joint, baud: int, voltage: float, mechanics: Mechanics, index: int
    ) -> Self:
        """A servo whose EEPROM agrees with the robot file."""
        model = model_of(joint.servo_type)
        settings = {
            "model": joint.servo_type.models[0],
            "id": joint.id,
            "baud": baud,
            "return_delay": 0,
            "pwm_limit": round(joint.limiters.max_pwm * FULL_DUTY),
            "pwm_slope": 255 if model.table["pwm_slope"].accepts else 0,
            "homing_offset": joint.homing_offset or 0,
        }
        mechanics.turn_sensor(index, -settings["homing_offset"])
        if joint.current_limit and model.current_unit:
            settings["current_limit"] = round(joint.current_limit / model.current_unit)
        if round(voltage * 10) > model.table["max_voltage"].default:
            settings["shutdown"] = model.table["shutdown"].default & ~_VOLTAGE_FAULT
        return cls(name, model, settings, mechanics, index)

    @property
    def alarms(self) -> int:
        """The top bit of the error byte."""
        return _ALERT if self.memory["hardware_error"] else 0

    def attend(self) -> None:
        """Note that a sound packet came: feed the watchdog, and look for faults."""
        self._arm_watchdog()
        if self._latch_faults():
            self._drive()

    def expire(self) -> None:
        super().expire()
        self.memory["watchdog"] = WATCHDOG_EXPIRED
        self._stop()
        self._drive()

    @property
    def size(self) -> int:
        """Bytes that can be read."""
        return len(self.memory.data)

    def read(self, address: int, count: int) -> bytes:
        memory, sample = self.memory, self._sample
        duty, unit = self._direction * sample.duty, self._model.current_unit
        memory.update(
            {
                "deferred": self._deferred is not None,
                "clock": int((self._mechanics.now - self._awake_at) * 1000) % _CLOCK_WRAP_MS,
                "moving": self._moving,
                "pwm": round(duty * FULL_DUTY),
                "current": round(math.copysign(sample.current / unit, duty) if unit else 1000 * duty),
                "velocity": round(self._direction * sample.velocity / _VELOCITY_TICK_S),
                "position": self._position + self._misread,
                "voltage": self._decivolts,
                "temperature": self._celsius,
            }
        )
        return bytes([memory.data[resolve(memory, at)] for at in range(address, address + count)])

    def write(self, address: int, data: bytes) -> Error:
        memory = self.memory
        if self.listeners:
            self._tell(memory.overlay({resolve(memory, at): byte for at, byte in enumerate(data, address)}))
        error, values = check(memory, address, data)
        if error:
            return error
        if memory["drive_mode"] & _GOAL_STARTS_TORQUE and not GOALS.isdisjoint(values):
            values["torque"] = 1
        if values.get("torque") and not memory["torque"]:
            self._take_hold()
        new_mode = values.get("mode", memory["mode"]) != memory["mode"]
        memory.update(values)
        if not EEPROM.isdisjoint(values):
            self._stored_at = self._mechanics.now
        if new_mode:
            self._enter_mode()
        if "pwm_limit" in values:
            self._obey_pwm_limit()
        if "goal" in values:
            self._move = abs(memory["goal"] - self._position)
        self._drive()
        return Error.NONE

    def defer(self, address: int, data: bytes) -> Error:
        error, _ = check(self.memory, address, data)
        if not error:
            self._deferred = address, data
        return error

    def act(self) -> Error:
        deferred, self._deferred = self._deferred, None
        return self.write(*deferred) if deferred else Error.INSTRUCTION

    def clear_turns(self) -> Error:
        if self._moving:
            return Error.FAILED
        before = self._position
        self._fold()
        self.memory["goal"] += self._position - before
        return Error.NONE

    def factory_reset(self, *kept: str) -> Error:
        if self.memory["torque"]:
            return Error.FAILED
        self.memory.restore(*(name for name in EEPROM if TABLE[name].accepts and name not in kept))
        self.reboot()
        return Error.NONE

    def bear(self, duty: float, motor_current: float) -> None:
        strained = motor_current > _OVERLOAD_SHARE * self._model.stall_amperes
        if self._overload.lasted(strained, self._mechanics.now, _OVERLOAD_S):
            self.memory["hardware_error"] |= _OVERLOAD_FAULT
            self.refresh()

    def refresh(self) -> None:
        """Unlike a packet, this does not feed the watchdog."""
        deadline = self.deadline
        self._lay_out_memory()
        self._latch_faults()
        self._drive()
        if self.deadline < math.inf:
            self.deadline = min(self.deadline, deadline)

    def _set(self, name: str, value: int) -> None:
        self.memory[name] = value
        if name == "mode":
            self._enter_mode()
        elif name == "pwm_limit":
            self._obey_pwm_limit()
        self.refresh()

    def _lay_out_memory(self) -> None:
        """Put the indirect data where this firmware has them. If they move, their pointers are lost."""
        start = self._condition.indirect_data or _indirect_start(self._model, self.memory["firmware"])
        if self.memory.table is not (table := layout(self._model, start)):
            self.memory = _memory(table, {name: self.memory[name] for name in TABLE})

    def _obey_pwm_limit(self) -> None:
        self.memory["goal_pwm"] = min(abs(self.memory["goal_pwm"]), self.memory["pwm_limit"])

    def _keep(self, name: str, value: int) -> None:
        if name not in EEPROM:
            self._presets[name] = value

    def _power_on(self) -> None:
        self.memory.restore(*(self.memory.table.keys() - EEPROM))
        self._overload = TripTimer()
        self._fold()
        self._enter_mode()
        self.memory["torque"] = self.memory["startup"] & _STARTS_WITH_TORQUE
        self.memory.update(self._presets)
        self._latch_faults()
        self._drive()

    def _enter_mode(self) -> None:
        memory = self.memory
        memory.restore(*GAINS, "profile_acceleration", "profile_velocity")
        memory.update({"goal_pwm": memory["pwm_limit"], "goal_current": memory["current_limit"]})
        self._take_hold()

    def _take_hold(self) -> None:
        if self.memory["mode"] == POSITION_MODE:
            self._fold()
        self._stop()

    def _stop(self) -> None:
        self._move = 0
        self.memory.update({"goal": self._position, "goal_velocity": 0})
        if self.memory["mode"] == _PWM_MODE:
            self.memory["goal_pwm"] = 0

    def _fold(self) -> None:
        self._turns = self._direction * self._sample.tick // TURN
        self._misread = 0

    def _latch_faults(self) -> bool:
        """Whether there is a new one. A fault stays until a reboot."""
        known = self.memory["hardware_error"]
        faults = known | _VOLTAGE_FAULT * self._bad_voltage | _HEAT_FAULT * self._too_hot
        faults |= _OVERLOAD_FAULT * self._condition.overloaded
        self.memory["hardware_error"] = faults
        return faults != known

    def _arm_watchdog(self) -> None:
        counts = self.memory["watchdog"]
        armed = counts > 0 and self.memory["torque"]
        self.deadline = self._mechanics.now + counts * _WATCHDOG_S if armed else math.inf

    @property
    def _direction(self) -> int:
        return -1 if self.memory["drive_mode"] & _REVERSE else 1

    @property
    def _shift(self) -> int:
        """What is added to the shaft's tick in a report."""
        offset = self.memory["homing_offset"]
        ignored = self.memory["mode"] == POSITION_MODE and abs(offset) > _MAX_SINGLE_TURN_OFFSET
        return (0 if ignored else offset) - self._turns * TURN

    @property
    def _position(self) -> int:
        return self._direction * self._sample.tick + self._shift

    @property
    def _moving(self) -> bool:
        return abs(self._sample.velocity) > self.memory["moving_threshold"] * _VELOCITY_TICK_S

    def _drive(self) -> None:
        memory, direction = self.memory, self._direction
        if memory["hardware_error"] & memory["shutdown"]:
            memory["torque"] = 0
        mode = memory["mode"]
        if mode == _VELOCITY_MODE:
            self._spin(direction * memory["goal_velocity"] * _VELOCITY_TICK_S, self._control())
        elif mode == _PWM_MODE:
            self._push(direction * memory["goal_pwm"] / FULL_DUTY, 1.0)
        else:
            self._seek(direction * (memory["goal"] - self._shift), self._control())
        self._mechanics.set_torque(self._index, bool(memory["torque"]) and mode != _CURRENT_MODE)
        self._arm_watchdog()

    def _control(self) -> Control:
        memory = self.memory
        speed, acceleration = self._profile()
        max_pwm = abs(memory["goal_pwm"]) / FULL_DUTY
        limited = memory["mode"] == _CURRENT_POSITION_MODE or memory["firmware"] == _IMPACT_GUARD_FIRMWARE
        counts, unit = min(abs(memory["goal_current"]), memory["current_limit"]), self._model.current_unit
        amperes = counts * unit if limited and unit else math.inf
        return Control(
            memory["p"], memory["i"], memory["d"], max_pwm, speed, acceleration, max_current=amperes
        )

    def _profile(self) -> tuple[float, float]:
        """The top speed and acceleration of the internal target, in ticks and seconds."""
        memory = self.memory
        velocity, acceleration = memory["profile_velocity"], memory["profile_acceleration"]
        if not velocity and memory["mode"] != _VELOCITY_MODE:
            return math.inf, math.inf
        if not memory["drive_mode"] & _TIMED_PROFILE:
            return velocity * _VELOCITY_TICK_S or math.inf, acceleration * _ACCELERATION_TICK_S2 or math.inf
        if not (self._move and velocity):
            return math.inf, math.inf
        ramp_s = min(acceleration, velocity / 2) / 1000
        speed = self._move / (velocity / 1000 - ramp_s)
        return speed, speed / ramp_s if ramp_s else math.inf


def _indirect_start(model: Model, firmware: int) -> int:
    return (NEW_INDIRECT_DATA if firmware >= model.new_firmware else OLD_INDIRECT_DATA).start


def _memory(table: Mapping[str, Register], values: Mapping[str, int]) -> Memory:
    memory = Memory(table, max(register.end for register in table.values()))
    memory.update(values)
    return memory
