"""Anything that answers on the bus."""

from abc import ABC, abstractmethod

BOARD = "imu"
"""What a fault calls the sensor board, in place of a joint."""
_TURNAROUND_S = 20e-6
"""A choice: neither vendor says how long a servo needs before it answers."""


class Device(ABC):
    def __init__(self, name: str) -> None:
        self.name = name
        """What a fault calls it."""

    @property
    @abstractmethod
    def id(self) -> int: ...

    @property
    def pause(self) -> float:
        """Seconds from the end of the packet before to the start of this device's reply."""
        return _TURNAROUND_S

    @abstractmethod
    def hears(self, baud_rate: int) -> bool: ...
