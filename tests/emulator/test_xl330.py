import struct

import pytest

from .hosts import DynamixelHost, arm, pendulum

TICK_S = 0.229 * 4096 / 60


@pytest.fixture
def host():
    return DynamixelHost(pendulum("xl330"))


def test_ram_starts_at_factory_values_whatever_the_robot_file_says():
    host = DynamixelHost(pendulum("xl330", gains={"p": 900}, limiters={"max_pwm": 0.4}))
    assert (host.read(84, 2), host.read(64), host.read(9), host.read(8), host.read(11)) == (400, 0, 0, 3, 3)
    assert (host.read(36, 2), host.read(100, 2), host.read(144, 2), host.read(146)) == (354, 354, 50, 30)


@pytest.mark.parametrize(
    ("address", "value", "size", "error"),
    [
        (84, 16384, 2, 4),
        (11, 2, 1, 4),
        (116, 100, 2, 5),
        (117, 1, 3, 5),
        (116, 4096, 4, 6),
        (116, -1, 4, 6),
        (100, 886, 2, 6),
        (132, 0, 4, 7),
        (66, 0, 1, 7),
        (300, 0, 1, 7),
    ],
)
def test_a_refused_write_names_its_error_and_changes_nothing(host, address, value, size, error):
    before = host.ask(2, struct.pack("<HH", 0, 120))
    assert host.write(address, value, size) == error
    assert host.ask(2, struct.pack("<HH", 0, 120)) == before


def test_bad_requests_name_their_error(host):
    assert host.error(0x77) == 2
    assert host.error(5) == 2
    assert host.send(host.packet(1, 1)[:-1] + b"\0")[8] == 3
    assert host.error(2, struct.pack("<HH", 220, 20)) == 7


def test_eeprom_is_writable_only_with_torque_off(host):
    host.write(64, 1)
    assert host.write(9, 5) == 7
    host.write(64, 0)
    assert (host.write(9, 5), host.read(9)) == (0, 5)


@pytest.mark.parametrize(("level", "answered"), [(0, [1, 0, 0, 0]), (1, [1, 1, 1, 0]), (2, [1, 1, 1, 1])])
def test_reply_levels(host, level, answered):
    host.write(68, level)
    span = struct.pack("<HH", 132, 4)
    replies = host.ask(1), host.ask(2, span), host.ask(0x82, span + b"\1", to=254), host.ask(3, b"\x41\0\1")
    assert list(map(bool, replies)) == answered


@pytest.mark.parametrize(("instruction", "size"), [(0x82, 15), (0x8A, 16)])
def test_a_silent_servo_silences_those_listed_after_it(instruction, size):
    host = DynamixelHost(arm("xl330", {1: 2048, 3: 2048}))
    assert len(host.ask(instruction, bytes([132, 0, 4, 0, 1, 2, 3]), to=254)) == size


def test_a_fast_read_is_never_stuffed(host):
    host.write(208, 0xFFFF, 2)
    host.write(210, 0x07FD, 2)
    assert host.ask(0x8A, bytes([208, 0, 4, 0, 1]), to=254)[10:-2] == b"\xff\xff\xfd\x07"


def test_feedback_has_the_sign_of_the_motion(host):
    host.write(64, 1)
    host.write(116, 1048, 4)
    host.wait(0.08)
    before = host.read(132, 4)
    host.wait(0.01)
    assert host.read(128, 4) * TICK_S == pytest.approx((host.read(132, 4) - before) / 0.0103, rel=0.2)
    assert (host.read(122), host.read(124, 2) < -400, host.read(126, 2) < 0) == (1, True, True)


@pytest.mark.parametrize(("gain", "cap", "pwm"), [(200, 885, 78), (800, 885, 312), (800, 100, 100)])
def test_gain_and_goal_pwm_set_the_duty(gain, cap, pwm):
    """BAM measured P / 256 counts for each tick of error; here the error is 100 ticks."""
    host = DynamixelHost(pendulum("xl330"), delay=0)
    host.write(84, gain, 2)
    host.write(100, cap, 2)
    host.write(64, 1)
    host.write(116, 2148, 4)
    host.wait(0.005)
    assert host.read(124, 2) == pytest.approx(pwm, rel=0.04)


@pytest.mark.parametrize(
    ("drive_mode", "velocity", "acceleration", "ticks"),
    [(0, 32, 0, 32 * TICK_S * 0.5), (0, 400, 8, 8 * 244.1 * 0.5**2 / 2), (4, 2000, 0, 250)],
)
def test_profiles_pace_the_motion(host, drive_mode, velocity, acceleration, ticks):
    host.write(10, drive_mode)
    host.write(84, 2000, 2)
    host.write(108, acceleration, 4)
    host.write(112, velocity, 4)
    host.write(64, 1)
    host.write(116, 3048, 4)
    host.wait(0.5)
    assert host.read(132, 4) - 2048 == pytest.approx(ticks, abs=40)


def test_velocity_mode_turns_at_the_goal_velocity(host):
    host.write(11, 1)
    host.write(84, 2000, 2)
    host.write(64, 1)
    host.write(104, -30, 4)
    host.wait(1)
    assert host.read(132, 4) - 2048 == pytest.approx(-30 * TICK_S, abs=50)


def test_a_goal_waits_for_torque_unless_the_drive_mode_says_otherwise(host):
    host.write(116, 2500, 4)
    host.write(64, 1)
    assert host.read(116, 4) == 2048
    host.write(64, 0)
    host.write(10, 0x08 | 0x01)
    host.write(116, 2348, 4)
    host.wait(1)
    assert host.read(132, 4) == pytest.approx(2348, abs=60)
    assert host.angle < -0.3


def test_changing_mode_resets_gains_profiles_and_caps(host):
    for address, size in ((84, 2), (100, 2), (112, 4)):
        host.write(address, 50, size)
    host.write(11, 4)
    assert (host.read(84, 2), host.read(100, 2), host.read(112, 4)) == (400, 885, 0)


@pytest.mark.parametrize(("mode", "offset", "tick"), [(3, -1024, 1024), (3, 1025, 2048), (4, 5000, 7048)])
def test_the_homing_offset_is_added(host, mode, offset, tick):
    host.write(11, mode)
    host.write(20, offset, 4)
    assert host.read(132, 4) == tick


def test_turns_fold_back_on_entering_position_mode():
    host = DynamixelHost(pendulum("xl330", offset=-3.0))
    host.write(11, 4)
    host.write(64, 1)
    host.write(116, 4396, 4)
    host.wait(0.06)
    assert host.error(0x10, b"\x01DXL\x22") == 1
    host.wait(1)
    host.write(64, 0)
    assert host.read(132, 4) == pytest.approx(4396, abs=80)
    host.write(11, 3)
    assert host.read(132, 4) == pytest.approx(300, abs=80)


def test_the_watchdog_stops_the_servo_when_the_bus_goes_quiet(host):
    host.write(112, 20, 4)
    host.write(98, 5)
    host.wait(1)
    host.write(64, 1)
    host.write(116, 3048, 4)
    for _ in range(4):
        host.wait(0.09)
        assert host.read(98) == 5
    host.wait(2)
    assert host.read(132, 4) - 2048 == pytest.approx(20 * TICK_S * 0.46, abs=70)
    assert (host.read(98), host.read(64), host.write(116, 2048, 4)) == (-1, 1, 4)
    host.write(98, 0)
    assert host.write(116, 2048, 4) == 0


def test_a_reboot_resets_ram_and_keeps_eeprom(host):
    host.write(9, 7)
    host.write(84, 900, 2)
    host.write(64, 1)
    assert host.error(8) == 0
    assert not host.ask(1)
    host.wait(0.5)
    assert (host.read(9), host.read(84, 2), host.read(64)) == (7, 400, 0)


@pytest.mark.parametrize(("mask", "torque"), [(52, 1), (53, 0)])
def test_over_7_volts_raises_the_alert_and_the_mask_decides_on_torque(mask, torque):
    host = DynamixelHost(pendulum("xl330", {"supply": {"voltage": 7.5}}))
    assert host.read(63) == 52
    host.write(63, mask)
    assert (host.write(64, 1), host.read(70), host.read(64)) == (0x80, 0x01, torque)


def test_indirect_data_stands_for_the_address_it_points_to(host):
    for slot, address in enumerate((84, 85, 146)):
        host.write(168 + 2 * slot, address, 2)
    host.write(208, 700, 2)
    assert (host.read(84, 2), host.read(210)) == (700, 30)


def test_a_secondary_id_obeys_and_does_not_answer(host):
    host.write(12, 40)
    assert (host.write(65, 1, to=40), host.read(65)) == (None, 1)
