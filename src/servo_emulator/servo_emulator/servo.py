"""What the firmware of both families has in common."""

import math
from abc import ABC, abstractmethod
from dataclasses import replace
from typing import ClassVar

from servo_emulator.mechanics import TURN, Control, Mechanics, Sample
from servo_emulator.registers import Memory

_TEMPERATURE_C = 30
"""A choice: a little above a room's. The plant has no thermal model."""
_RETURN_DELAY_S = 2e-6
"""One count of the return delay register, in both vendors' tables."""
_TURNAROUND_S = 20e-6
"""A choice: neither vendor says how long a servo needs before it answers."""
_FAR = 10_000 * TURN
"""Ticks to a goal that a turning shaft does not reach."""
_SATURATING_GAIN = 100_000
"""A P gain at which one tick of error asks for more than full duty."""


class Servo(ABC):
    """One servo: its memory, and the shaft that the memory drives.

    A family's table names `id`, `baud`, `return_delay`, `torque`, `goal`, `max_temperature`,
    `min_voltage` and `max_voltage`.
    """

    BAUD_RATES: ClassVar[tuple[int, ...]]
    """By the code in the baud register."""
    BOOT_S: ClassVar[float]

    def __init__(self, memory: Memory, mechanics: Mechanics, index: int) -> None:
        self.memory = memory
        self.temperature = _TEMPERATURE_C
        self.deadline = math.inf
        """When the bus must call `expire`."""
        self._mechanics = mechanics
        self._index = index
        self._awake_at = 0.0
        self._turns = 0
        self._deferred: tuple[int, bytes] | None = None
        self._power_on()

    @property
    def id(self) -> int:
        return self.memory["id"]

    @property
    def pause(self) -> float:
        """Seconds from the end of the packet before to the start of this servo's reply."""
        return _TURNAROUND_S + self.memory["return_delay"] * _RETURN_DELAY_S

    def hears(self, baud_rate: int) -> bool:
        return self._mechanics.now >= self._awake_at and self.BAUD_RATES[self.memory["baud"]] == baud_rate

    def reboot(self) -> None:
        self._awake_at = self._mechanics.now + self.BOOT_S
        self._deferred = None
        self.deadline = math.inf
        self._power_on()

    def expire(self) -> None:
        self.deadline = math.inf

    @abstractmethod
    def _power_on(self) -> None:
        """Set RAM, the turn count and the shaft as they are when power comes."""

    @property
    def _sample(self) -> Sample:
        return self._mechanics.sample(self._index)

    @property
    def _too_hot(self) -> bool:
        return self.temperature > self.memory["max_temperature"]

    @property
    def _decivolts(self) -> int:
        return round(self._sample.voltage * 10)

    @property
    def _bad_voltage(self) -> bool:
        return not self.memory["min_voltage"] <= self._decivolts <= self.memory["max_voltage"]

    def _seek(self, tick: float, control: Control) -> None:
        self._mechanics.set_control(self._index, control)
        self._mechanics.set_goal(self._index, tick)

    def _spin(self, speed: float, control: Control) -> None:
        """Turn at `speed` ticks a second. The plant only has a position loop, so its goal is put far away."""
        if speed:
            self._seek(math.copysign(_FAR, speed), replace(control, max_speed=abs(speed)))
        else:
            self._mechanics.halt(self._index)
            self._seek(self._sample.tick, replace(control, max_speed=math.inf, max_acceleration=math.inf))

    def _push(self, duty: float, max_pwm: float) -> None:
        """Hold the PWM at `duty`, by saturating the position loop."""
        self._mechanics.restart(self._index)
        self._seek(math.copysign(_FAR, duty), Control(p=_SATURATING_GAIN, max_pwm=min(abs(duty), max_pwm)))
