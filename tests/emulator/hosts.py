"""Robots to emulate, and hosts that talk to a `Bus` on a clock of their own.

Addresses and units in these tests are the vendors', typed in: nothing is taken from the emulator's tables.
"""

import math
import struct
import time

from dynamixel_sdk import PacketHandler

from mujoco_sim_node.params import load_params
from mujoco_sim_node.plant import Plant
from servo_emulator.bus import Bus
from servotwin_core.robot import Robot
from support import builtin

TICK = 2 * math.pi / 4096


def changed(robot, joints, **sections):
    """`robot` with keys of its first joints, and whole sections, replaced."""
    document = robot.model_dump() | sections
    for joint, changes in zip(document["joints"].values(), joints, strict=False):
        joint.update(changes)
    return Robot.model_validate(document)


def pendulum(servo, sections=None, **joint):
    return changed(builtin(f"pendulum_{servo}"), [joint], **(sections or {}))


def arm(servo, ticks=None, voltage=None):
    """Six servos. `ticks` gives the first few their ids and what they read at home."""
    wanted = dict(ticks or {})
    wanted |= dict.fromkeys(range(21, 27 - len(wanted)), 2048)
    joints = [
        {"servo": servo, "id": servo_id, "home": 0, "offset": (2048 - tick) * TICK}
        for servo_id, tick in wanted.items()
    ]
    return changed(builtin("so101"), joints, supply={"voltage": voltage or (5 if servo == "xl330" else 12)})


def eventually(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


class Host:
    def __init__(self, robot, faults=(), seed=0, **overrides):
        self.plant = Plant(robot, load_params(robot, overrides=overrides))
        self.bus = Bus(robot, self.plant, seed=seed, faults=faults)
        self.now = 0.0

    def send(self, data, baud_rate=None):
        replies = self.bus.receive(data, self.now, baud_rate)
        self.now = self.bus.free_at
        return b"".join(reply.data for reply in replies)

    def wait(self, seconds):
        self.now += seconds
        self.bus.advance_to(self.now)

    def ping(self, to=1):
        return self.ask(1, to=to)

    def position(self):
        return self.read(self.POSITION, self.SIZE)

    @property
    def angle(self):
        return self.plant.sense().position[0]


class FeetechHost(Host):
    SERVO, TORQUE, GOAL, POSITION, SIZE, ID_AT = "sts3215", 40, 42, 56, 2, 2

    @classmethod
    def frame(cls, servo_id, instruction, params):
        return cls.packet(servo_id, instruction, *params)

    @classmethod
    def sync_read(cls, *ids, address=56, count=2):
        return cls.packet(254, 0x82, address, count, *ids)

    @classmethod
    def sound(cls, reply):
        return reply == cls.packet(reply[2], reply[4], *reply[5:-1])

    @staticmethod
    def packet(servo_id, instruction, *params):
        body = bytes([servo_id, len(params) + 2, instruction, *params])
        return b"\xff\xff" + body + bytes([255 - sum(body) % 256])

    def ask(self, instruction, *params, to=1):
        return self.send(self.packet(to, instruction, *params))

    def write(self, address, value, size=1, to=1):
        return self.ask(3, address, *value.to_bytes(size, "little"), to=to)

    def read(self, address, size=1, to=1, sign_bit=16):
        reply = self.ask(2, address, size, to=to)
        assert len(reply) == 6 + size
        value = int.from_bytes(reply[5:-1], "little")
        return (1 << sign_bit) - value if value >> sign_bit else value


class DynamixelHost(Host):
    SERVO, TORQUE, GOAL, POSITION, SIZE, ID_AT = "xl330", 64, 116, 132, 4, 4

    @classmethod
    def frame(cls, servo_id, instruction, params):
        """A packet with byte stuffing."""
        body = (bytes([instruction]) + params).replace(b"\xff\xff\xfd", b"\xff\xff\xfd\xfd")
        return cls.packet(servo_id, instruction, body[1:])

    @classmethod
    def sync_read(cls, *ids, address=132, count=4):
        return cls.packet(254, 0x82, struct.pack("<HH", address, count) + bytes(ids))

    @classmethod
    def sound(cls, reply):
        return reply == cls.packet(reply[4], reply[7], reply[8:-2])

    @staticmethod
    def packet(servo_id, instruction, params=b""):
        packet = b"\xff\xff\xfd\x00" + struct.pack("<BHB", servo_id, len(params) + 3, instruction) + params
        return packet + struct.pack("<H", PacketHandler(2.0).updateCRC(0, packet, len(packet)))

    def ask(self, instruction, params=b"", to=1):
        return self.send(self.packet(to, instruction, params))

    def error(self, instruction, params=b"", to=1):
        """The reply's error byte, or None if there was no reply."""
        reply = self.ask(instruction, params, to)
        return reply[8] if reply else None

    def write(self, address, value, size=1, to=1):
        return self.error(
            3, struct.pack("<H", address) + value.to_bytes(size, "little", signed=value < 0), to
        )

    def read(self, address, size=1, to=1):
        reply = self.ask(2, struct.pack("<HH", address, size), to)
        assert len(reply) == 11 + size
        return int.from_bytes(reply[9:-2], "little", signed=True)
