"""The servo bus: bytes in, timed replies out. It has no clock of its own, and never waits."""

from typing import NamedTuple

from mujoco_sim_node.plant import Plant
from servo_emulator.families import family_of
from servo_emulator.mechanics import Mechanics
from servo_emulator.servo import Servo
from servo_emulator.wire import BITS_PER_BYTE, Parser
from servotwin_core.robot import Robot

_MAX_GAP_S = 1.5e-3
"""A longer silence inside a request drops it (ROBOTIS's e-Manual; Feetech gives no figure)."""


class Reply(NamedTuple):
    time: float
    """When its last byte has crossed the wire."""
    data: bytes


class Bus:
    """A robot's servos on one half-duplex line. Times are seconds since power-on."""

    def __init__(self, robot: Robot, plant: Plant) -> None:
        self._family = family_of(robot)
        self._baud_rate = robot.bus.baud_rate
        self._parser = Parser(self._family.framing)
        self._mechanics = Mechanics(robot, plant)
        kind = self._family.servo
        baud = kind.BAUD_RATES.index(self._baud_rate)
        self.servos: list[Servo] = [
            kind.set_up(joint, baud, robot.supply.voltage, self._mechanics, index)
            for index, joint in enumerate(robot.joints.values())
        ]
        self.free_at = 0.0
        """When the last byte so far, of the host or a servo, will have crossed the wire."""

    @property
    def released(self) -> bool:
        """Whether torque has ever been on. Until then the plant stands still."""
        return self._mechanics.released

    def receive(self, data: bytes, now: float, baud_rate: int | None = None) -> list[Reply]:
        """Take bytes that the host starts to send at `now`, by default at the robot file's baud rate.

        A request is carried out at the time of its last byte, which lies a little after `now`.
        """
        baud_rate = baud_rate or self._baud_rate
        byte_s = BITS_PER_BYTE / baud_rate
        if now - self.free_at > _MAX_GAP_S:
            self._parser.reset()
        time = max(now, self.free_at)
        replies = []
        sent = 0
        for end, request in self._parser.feed(data):
            time += (end - sent) * byte_s
            sent = end
            self.advance_to(time)
            listeners = [servo for servo in self.servos if servo.hears(baud_rate)]
            for pause, answer in self._family.execute(request, listeners):
                time += pause + len(answer) * byte_s
                replies.append(Reply(time, answer))
        self.free_at = time + (len(data) - sent) * byte_s
        return replies

    def advance_to(self, now: float) -> None:
        """Let time pass: the plant moves, and watchdogs expire."""
        for servo in sorted((each for each in self.servos if each.deadline <= now), key=lambda s: s.deadline):
            self._mechanics.advance_to(servo.deadline)
            servo.expire()
        self._mechanics.advance_to(now)
