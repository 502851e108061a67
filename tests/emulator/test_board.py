"""The IMU and the foot switches on the bus."""

import math
import struct

import pytest

from .hosts import DynamixelHost, FeetechHost, pendulum

BOTH = pytest.mark.parametrize("family", [FeetechHost, DynamixelHost])
WALKER = """<mujoco><worldbody>
  <geom type="plane" size="1 1 1"/>
  <body name="trunk"><freejoint/><geom size="0.02"/>
    <body name="down" pos="0 0 -0.1"><joint name="pendulum"/><geom size="0.02"/></body>
    <body name="up" pos="0 0 0.1"><geom size="0.02"/></body>
  </body>
</worldbody></mujoco>"""


def bench(family, device, *faults, mounting=(1, 0, 0, 0)):
    """The sensor is on the pendulum's arm, which turns about x."""
    imu = {"device": device, "body": "arm", "mounting": mounting}
    return family(pendulum(family.SERVO, {"imu": imu}), faults)


def block(host, address, count):
    if isinstance(host, FeetechHost):
        return host.ask(2, address, count, to=200)[5:-1]
    return host.ask(2, struct.pack("<HH", address, count), to=200)[9:-2]


@BOTH
def test_the_stand_in_gives_gyro_acceleration_and_quaternion_as_floats(family):
    host = bench(family, "bno055")
    host.bus.move_by_hand({"pendulum": 0.6})
    host.write(family.TORQUE, 1)
    host.write(family.GOAL, 2048 + 400, family.SIZE)
    host.wait(3)
    angle = host.angle
    gravity = 0, 9.81 * math.sin(angle), 9.81 * math.cos(angle)
    expected = 0, 0, 0, *gravity, math.cos(angle / 2), math.sin(angle / 2), 0, 0, 0
    assert angle > 0.4
    assert struct.unpack("<10fB", block(host, 160, 41)) == pytest.approx(expected, abs=0.02)


def test_microducks_board_gives_gyro_counts_and_half_floats():
    host = bench(DynamixelHost, "bus")
    host.write(64, 1)
    host.write(116, 1000, 4)
    host.wait(0.1)
    *gyro, x, y, z = struct.unpack("<3h3e", block(host, 124, 12))
    speed = host.plant.sense().velocity[0]
    assert speed < -1
    assert gyro == pytest.approx([math.degrees(speed) / 0.0175, 0, 0], rel=0.03)
    assert (x, y, z) == pytest.approx((math.sin(host.angle / 2), 0, 0), abs=0.01)


def test_microducks_quaternion_is_the_one_whose_w_is_not_negative():
    host = bench(DynamixelHost, "bus", mounting=(-0.8, 0, 0.6, 0))
    assert struct.unpack("<3e", block(host, 130, 6)) == pytest.approx((0, -0.6, 0), abs=1e-3)


def test_a_level_board_does_not_send_the_zeros_that_mean_not_ready():
    data = block(bench(DynamixelHost, "bus"), 130, 6)
    assert any(data)
    assert struct.unpack("<3e", data) == (0, 0, 0)


@BOTH
def test_the_board_answers_pings_and_sync_reads_until_it_is_silenced(family):
    host = bench(family, "topic")
    assert family.sound(host.ping(200))
    assert not host.send(host.packet(200, 1), 115_200)
    replies = host.bus.receive(host.sync_read(1, 200, address=160, count=41), host.now)
    assert [reply.data[family.ID_AT] for reply in replies if family.sound(reply.data)] == [1, 200]
    host.bus.inject("imu.silent")
    assert not host.ping(200)
    assert host.ping(1)


def test_one_fast_read_covers_microducks_board_and_the_servos():
    host = bench(DynamixelHost, "bus")
    reply = host.ask(0x8A, bytes([124, 0, 12, 0, 200, 1]), to=254)
    assert host.sound(reply)
    assert (reply[9], reply[10:22], reply[25]) == (200, block(host, 124, 12), 1)


@BOTH
def test_each_foot_has_a_bit_even_without_an_imu(family, tmp_path):
    (tmp_path / "walker.xml").write_text(WALKER)
    feet = {"left": {"body": "up"}, "right": {"body": "down"}}
    sections = {"model": tmp_path / "walker.xml", "simulation": {"base": "free"}, "feet": feet}
    host = family(pendulum(family.SERVO, sections))
    assert block(host, 200, 1) == b"\x02"
