import pytest

from .hosts import FeetechHost, arm, pendulum


@pytest.fixture
def host():
    return FeetechHost(pendulum("sts3215"))


def travel(host, seconds):
    host.write(42, 3048, 2)
    host.wait(seconds)
    return host.read(56, 2) - 2048


def test_eeprom_matches_a_real_servos_dump():
    """A 12 V unit from robomotic/ElRobotSysId, after the offset and trip level that its owner had set."""
    robot = pendulum("sts3215", {"supply": {"voltage": 12}}, id=4, gains={"p": 16}, limiters={"max_pwm": 0.5})
    host = FeetechHost(robot)
    host.write(31, 0x04B9, 2, to=4)
    host.write(36, 25, to=4)
    assert host.ask(2, 0, 40, to=4)[5:-1] == bytes.fromhex(
        "030A00090304000001 0000FF0F468C28F401 0C2C2F100000100001 01F40101B9040014C8 190AC8C8"
    )
    assert (host.read(40, to=4), host.read(48, 2, to=4), host.read(55, to=4)) == (0, 500, 1)


def test_a_goal_switches_torque_on_and_feedback_comes_back(host):
    host.write(42, 1048, 2)
    host.wait(0.15)
    assert (host.read(40), host.read(66), host.read(62), host.read(63)) == (1, 1, 74, 30)
    before = host.read(56, 2)
    host.wait(0.02)
    assert host.read(58, 2, sign_bit=15) == pytest.approx((host.read(56, 2) - before) / 0.02, rel=0.15)
    assert host.read(60, 2, sign_bit=10) > 300
    assert host.read(69, 2) > 0


@pytest.mark.parametrize(
    ("address", "value", "size", "ticks"),
    [
        (46, 500, 2, 250),
        (84, 10, 1, 250),
        (41, 20, 1, 2000 * 0.5**2 / 2),
        (85, 20, 1, 250),
        (48, 0, 2, 0),
        (11, 2298, 2, 250),
    ],
)
def test_each_limiter_slows_the_motion(host, address, value, size, ticks):
    host.write(21, 128)
    host.write(address, value, size)
    assert travel(host, 0.5) == pytest.approx(ticks, abs=35)


def test_a_higher_gain_sags_less():
    sags = []
    for gain in (4, 32):
        host = FeetechHost(pendulum("sts3215"))
        host.write(21, gain)
        sags.append(1000 - travel(host, 4))
    assert sags[0] > 3 * abs(sags[1])


def test_an_error_inside_the_dead_band_moves_nothing(host):
    host.write(26, 0x2020, 2)
    host.write(42, 2078, 2)
    host.wait(0.5)
    assert host.read(56, 2) == 2048
    host.write(26, 0, 2)
    host.wait(0.5)
    assert host.read(56, 2) > 2060


def test_pwm_mode_holds_the_duty(host):
    host.write(33, 2)
    host.write(44, 1 << 10 | 200, 2)
    host.write(40, 1)
    host.wait(0.2)
    assert host.read(60, 2, sign_bit=10) == pytest.approx(200, abs=7)
    assert host.angle < -0.02
    host.write(44, 300, 2)
    host.wait(0.05)
    assert host.read(60, 2, sign_bit=10) == -300


def test_step_mode_adds_goals_up(host):
    host.write(33, 3)
    for _ in range(2):
        host.write(42, 100, 2)
    host.wait(1)
    assert host.read(56, 2) == pytest.approx(2248, abs=30)


@pytest.mark.parametrize(("lock", "after"), [(1, 32), (0, 20)])
def test_the_lock_decides_what_outlasts_a_reboot(host, lock, after):
    host.write(55, lock)
    host.write(21, 20)
    host.write(46, 100, 2)
    assert host.read(21) == 20
    assert not host.ask(8)
    host.wait(0.7)
    assert not host.ask(1)
    host.wait(0.2)
    assert (host.read(21), host.read(46, 2), host.read(55)) == (after, 0, 1)


def test_the_homing_offset_is_subtracted_and_128_recentres():
    host = FeetechHost(pendulum("sts3215", offset=0.5))
    sensor = host.read(56, 2)
    host.write(31, 1 << 11 | 100, 2)
    assert host.read(56, 2) == sensor + 100
    host.write(40, 128)
    assert (host.read(56, 2), host.read(31, 2, sign_bit=11), host.read(40)) == (2048, sensor - 2048, 0)


def test_turns_are_counted_until_they_are_cleared():
    host = FeetechHost(pendulum("sts3215", offset=-3.0))
    host.write(9, 0, 4)
    host.write(42, 4296, 2)
    host.wait(1)
    host.write(40, 0)
    assert host.read(56, 2) == pytest.approx(200, abs=40)
    host.write(18, 0x1C)
    assert host.read(56, 2) == pytest.approx(4296, abs=40)
    assert host.ask(0x0A)
    assert host.read(56, 2) == pytest.approx(200, abs=40)


def test_refusals_are_silent(host):
    assert host.write(3, 1, 2) == host.write(6, 99) == bytes.fromhex("FF FF 01 02 00 FC")
    assert (host.read(3, 2), host.read(6)) == (777, 0)
    assert not host.send(bytes.fromhex("FF FF 01 02 01 FA"))
    assert not host.ask(0x77)


def test_reply_level_0_answers_only_pings_and_reads(host):
    host.write(8, 0)
    assert not host.write(21, 5)
    assert host.ask(1)
    assert host.read(21) == 5


def test_a_new_id_counts_from_the_next_packet(host):
    assert host.write(5, 9)[2] == 1
    assert not host.ask(1)
    assert host.ask(1, to=9)


def test_a_sync_read_goes_on_past_a_missing_servo():
    reply = FeetechHost(arm("sts3215", {1: 2048, 3: 2048})).ask(0x82, 56, 2, 3, 2, 1, to=254)
    assert list(reply[2::8]) == [3, 1]


def test_a_voltage_past_the_limit_raises_the_alarm(host):
    host.write(14, 60)
    assert (host.ask(1)[4], host.read(65)) == (0x01, 0x01)
