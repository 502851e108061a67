"""Which servos, packets and instructions a robot's bus has."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from servo_emulator._dynamixel import instructions as dynamixel_instructions
from servo_emulator._dynamixel import packets as dynamixel_packets
from servo_emulator._dynamixel.servo import Xl330
from servo_emulator._feetech import instructions as feetech_instructions
from servo_emulator._feetech import packets as feetech_packets
from servo_emulator._feetech.servo import Sts3215
from servo_emulator._wire import Answer, Framing, Request
from servotwin_core.errors import InputError
from servotwin_core.robot import Robot


@dataclass(frozen=True)
class Family:
    servo: type[Sts3215] | type[Xl330]
    framing: Framing
    execute: Callable[[Request, Sequence[Any]], list[Answer]]


_FAMILIES = {
    "sts3215": Family(Sts3215, feetech_packets, feetech_instructions.execute),
    "xl330": Family(Xl330, dynamixel_packets, dynamixel_instructions.execute),
}


def family_of(robot: Robot) -> Family:
    """Raises `InputError` if the robot's servos cannot share a bus at its baud rate."""
    servo = robot.bus_family()
    family = _FAMILIES[servo]
    if robot.bus.baud_rate not in family.servo.BAUD_RATES:
        raise InputError(
            f"{robot.source}: bus.baud_rate: an {servo} cannot run at {robot.bus.baud_rate}; "
            f"choose from: {', '.join(map(str, sorted(family.servo.BAUD_RATES)))}"
        )
    return family
