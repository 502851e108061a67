"""Timing and the link to the plant, for both families."""

import pytest

from servo_emulator.server import Emulator
from servotwin_core.errors import InputError

from .hosts import TICK, DynamixelHost, FeetechHost, arm, changed, pendulum

FAMILIES = pytest.mark.parametrize(
    ("servo", "connect", "torque", "goal", "position", "size"),
    [("sts3215", FeetechHost, 40, 42, 56, 2), ("xl330", DynamixelHost, 64, 116, 132, 4)],
)


@FAMILIES
def test_ticks_follow_the_robot_files_sign_and_offset(servo, connect, torque, goal, position, size):
    host = connect(pendulum(servo, sign=-1, offset=0.5))
    assert host.read(position, size) == round(2048 + 0.5 / TICK)
    host.write(torque, 1)
    host.write(goal, 2248, size)
    host.wait(2)
    assert host.angle == pytest.approx(0.5 - 200 * TICK, abs=0.06)
    assert host.read(position, size) == pytest.approx(2048 - (host.angle - 0.5) / TICK, abs=1)


@FAMILIES
def test_the_plant_is_held_until_torque_first_comes_on(servo, connect, torque, goal, position, size):
    host = connect(pendulum(servo, home=1.5))
    host.wait(60)
    assert host.angle == pytest.approx(1.5, abs=TICK)
    host.write(torque, 1)
    host.wait(0.5)
    held = host.angle
    assert held == pytest.approx(1.5, abs=0.25)
    host.write(torque, 0)
    host.wait(1)
    assert host.angle < held - 0.3


@FAMILIES
def test_torque_on_does_not_pull_towards_a_goal_that_was_replaced(
    servo, connect, torque, goal, position, size
):
    host = connect(pendulum(servo, home=1.5), delay=0.05)
    host.write(torque, 1)
    host.wait(0.1)
    host.write(torque, 0)
    host.wait(8)
    rest = host.read(position, size)
    host.write(goal, rest, size)
    host.write(torque, 1)
    for _ in range(20):
        host.wait(0.01)
        assert host.read(position, size) == pytest.approx(rest, abs=5)


def test_a_goal_takes_effect_when_its_packet_has_crossed_the_wire():
    host = DynamixelHost(pendulum("xl330", {"bus": {"baud_rate": 9600}}), delay=0)
    host.write(64, 1)
    host.wait(0.1)
    start = host.now
    host.bus.receive(host.packet(254, 3, bytes([116, 0, 0, 12, 0, 0])), start)
    assert host.plant.duty[0] == pytest.approx(0, abs=0.02)
    host.bus.advance_to(start + 16 * 10 / 9600 + 0.005)
    assert host.plant.duty[0] > 0.5


def test_replies_are_paced_by_baud_rate_and_return_delay():
    host = DynamixelHost(arm("xl330", {1: 2048, 2: 2048}))
    host.write(9, 250, to=2)
    replies = host.bus.receive(host.packet(254, 0x82, bytes([132, 0, 4, 0, 1, 2])), 1.0)
    first = 1.0 + (16 + 15) * 10e-6 + 20e-6
    assert [reply.time for reply in replies] == pytest.approx([first, first + 520e-6 + 15 * 10e-6], abs=1e-9)


def test_a_request_waits_for_the_wire():
    host = FeetechHost(pendulum("sts3215"))
    ping = host.packet(1, 1)
    replies = host.bus.receive(ping + ping, 0.0) + host.bus.receive(ping, 0.0)
    assert [reply.time for reply in replies] == pytest.approx([140e-6, 280e-6, 420e-6])


@pytest.mark.parametrize(("gap", "answered"), [(0.001, True), (0.002, False)])
def test_a_gap_inside_a_request_drops_it(gap, answered):
    host = DynamixelHost(pendulum("xl330"))
    ping = host.packet(1, 1)
    host.send(ping[:8])
    host.wait(gap)
    assert bool(host.send(ping[8:])) == answered
    assert host.send(ping)


def test_mixed_families_are_refused():
    with pytest.raises(InputError, match="shoulder_lift is an sts3215 and shoulder_pan is an xl330"):
        Emulator(changed(arm("sts3215"), [{"servo": "xl330"}]))


def test_a_baud_rate_that_the_servo_lacks_is_refused():
    with pytest.raises(InputError, match=r"bus\.baud_rate: .* 250000; choose from: 9600, 57600"):
        Emulator(pendulum("xl330", {"bus": {"baud_rate": 250000}}))
