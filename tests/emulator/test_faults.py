"""Each fault, as a host sees it on the bus."""

import math
import subprocess
import sys

import pytest

from servo_emulator.faults import parse_faults
from servotwin_core.errors import InputError
from support import robot_file

from .hosts import TICK, DynamixelHost, FeetechHost, arm, pendulum

THREE = {1: 2048, 2: 2048, 3: 2048}
"""The ids of shoulder_pan, shoulder_lift and elbow_flex."""


@pytest.fixture(params=[FeetechHost, DynamixelHost])
def family(request):
    return request.param


def one(family, *faults, seed=0, **joint):
    return family(pendulum(family.SERVO, **joint), faults, seed)


def several(family, *faults):
    return family(arm(family.SERVO, THREE), faults)


def test_a_corrupt_reply_always_fails_its_checksum(family):
    host = one(family, "corrupt")
    sound = one(family).ping()
    assert family.sound(sound)
    for _ in range(500):
        reply = host.ping()
        assert len(reply) == len(sound)
        assert not family.sound(reply)


def test_a_short_reply_is_the_start_of_the_whole_one(family):
    host, whole = one(family, "short"), one(family).ping()
    assert {host.ping() for _ in range(200)} == {whole[:size] for size in range(1, len(whole))}


def test_the_share_of_missing_replies_is_as_asked_and_follows_the_seed(family):
    def losses(seed):
        host = one(family, "missing=0.2", seed=seed)
        return [not host.ping() for _ in range(1000)]

    first = losses(1)
    assert sum(first) == pytest.approx(200, abs=4 * math.sqrt(1000 * 0.2 * 0.8))
    assert first == losses(1)
    assert first != losses(2)


def test_a_servo_whose_reply_is_lost_still_obeys(family):
    host = one(family, "missing")
    assert not host.write(family.TORQUE, 1)
    host.bus.clear()
    assert host.read(family.TORQUE) == 1


def test_a_late_reply_comes_in_the_next_cycle_and_holds_up_those_behind_it(family):
    host = several(family, "shoulder_lift.late")
    times = [reply.time for reply in host.bus.receive(host.sync_read(1, 2, 3), 0.0)]
    assert times == pytest.approx([0, 1.5 / 50, 1.5 / 50], abs=1e-3)


@pytest.mark.parametrize(("family", "answering"), [(FeetechHost, [1, 3]), (DynamixelHost, [1])])
def test_a_silent_servo_mid_chain_silences_the_rest_only_on_a_dynamixel_bus(family, answering):
    host = several(family, "shoulder_lift.silent")
    assert [reply.data[family.ID_AT] for reply in host.bus.receive(host.sync_read(1, 2, 3), 0)] == answering
    assert host.ping(3)


def test_an_echo_comes_before_the_reply_even_if_nothing_answers(family):
    host = one(family, "echo")
    assert host.ping() == host.packet(1, 1) + one(family).ping()
    assert host.ping(9) == host.packet(9, 1)
    assert host.send(b"noise") == b"noise"


def test_the_latency_timer_holds_replies_but_not_the_wire(family):
    host = one(family, "latency")
    (reply,) = host.bus.receive(host.packet(1, 1), 0.0)
    assert reply.time - host.bus.free_at == pytest.approx(0.016)


@pytest.mark.parametrize("fault", ["elbow_flex.duplicate", "shoulder_lift.id=3"])
def test_two_servos_with_one_id_give_one_garbled_reply(family, fault):
    host = several(family, fault)
    assert len(host.ping(3)) == len(host.ping(1))
    assert not family.sound(host.ping(3))
    assert family.sound(host.ping(1))


@pytest.mark.parametrize(("family", "write"), [(FeetechHost, b"\x05\x03"), (DynamixelHost, b"\x07\x00\x03")])
def test_the_write_that_gives_a_servo_a_taken_id_is_still_answered_soundly(family, write):
    host = several(family)
    assert family.sound(host.send(family.frame(2, 3, write)))
    assert not family.sound(host.ping(3))


@pytest.mark.parametrize(("family", "baud_rate"), [(FeetechHost, 1_000_000), (DynamixelHost, 57_600)])
def test_a_factory_servo_has_id_1_at_its_makers_baud_rate(family, baud_rate):
    host = family(arm(family.SERVO), ["elbow_flex.factory"])
    assert not host.ping(23)
    assert family.sound(host.send(host.packet(1, 1), baud_rate))
    host.bus.clear()
    assert host.ping(23)


def test_times_count_from_when_torque_first_came_on(family):
    host = one(family, "silent@1-2")
    host.wait(5)
    assert host.ping()
    host.write(family.TORQUE, 1)
    answered = []
    for seconds in (0.99, 0.02, 0.98, 0.02):
        host.wait(seconds)
        answered.append(bool(host.ping()))
    assert answered == [True, False, False, True]


def test_clear_forgets_faults_to_come_and_one_whose_time_is_over_never_starts(family):
    host = one(family, "silent@1")
    host.write(family.TORQUE, 1)
    host.bus.clear()
    host.wait(2)
    host.bus.inject("brownout@0.5-1")
    assert host.read(family.TORQUE) == 1


@pytest.mark.parametrize(
    ("family", "address", "default"), [(FeetechHost, 46, 0), (FeetechHost, 21, 32), (DynamixelHost, 84, 400)]
)
def test_a_brownout_resets_ram_and_drops_torque(family, address, default):
    host = one(family, gains={"p": 32})
    host.write(address, 20)
    host.write(family.TORQUE, 1)
    host.bus.inject("brownout")
    assert (host.read(family.TORQUE), host.read(address, 1 + (default > 255))) == (0, default)


@pytest.mark.parametrize("fault", ["brownout=0.5@0", "brownout@0-0.5"])
def test_a_brownout_can_take_time(family, fault):
    host = one(family, fault)
    host.write(family.TORQUE, 1)
    host.wait(0.4)
    assert not host.ping()
    host.wait(0.2)
    assert host.read(family.TORQUE) == 0


@pytest.mark.parametrize(
    ("fault", "bit", "duty"), [("overload", 0x20, 0.2), ("heat", 0x04, 0), ("voltage=3.9", 0x01, 0.97)]
)
def test_an_sts3215_alarm_acts_as_the_factory_mask_says_while_it_lasts(fault, bit, duty):
    host = one(FeetechHost, fault)
    host.write(42, 4000, 2)
    host.wait(0.2)
    assert (host.ping()[4], host.read(65)) == (bit, bit)
    assert host.plant.duty[0] == pytest.approx(duty)
    host.bus.clear()
    host.wait(0.1)
    assert host.ping()[4] == 0
    assert host.plant.duty[0] > 0.5


@pytest.mark.parametrize(("fault", "bit"), [("overload", 0x20), ("heat", 0x04), ("voltage", 0x01)])
def test_an_xl330_alarm_drops_torque_until_a_reboot(fault, bit):
    host = DynamixelHost(pendulum("xl330", {"supply": {"voltage": 5}}), [f"{fault}@0.1-0.2"])
    host.write(64, 1)
    host.wait(0.3)
    assert host.write(64, 1) == 0x80
    assert (host.read(70), host.read(64)) == (bit, 0)
    host.ask(8)
    host.wait(1)
    assert (host.write(64, 1), host.read(70), host.read(64)) == (0, 0, 1)


@pytest.mark.parametrize(("family", "volts", "celsius"), [(FeetechHost, 62, 63), (DynamixelHost, 144, 146)])
def test_heat_and_voltage_show_in_the_joints_own_registers(family, volts, celsius):
    host = several(family, "shoulder_lift.heat=65", "shoulder_lift.voltage=4.2")
    assert (host.read(volts, to=2), host.read(celsius, to=2)) == (42, 65)
    assert host.read(volts) > 42
    assert host.read(celsius) < 65


def test_a_fault_does_not_feed_the_watchdog():
    host = one(DynamixelHost, "heat=40@0.08")
    host.write(98, 5)
    host.write(64, 1)
    host.wait(0.12)
    assert host.read(98) == -1


def test_an_unplugged_bus_hears_nothing(family):
    host = one(family, "unplug")
    host.write(family.TORQUE, 1)
    host.bus.clear()
    assert host.read(family.TORQUE) == 0


def test_an_xl330_counts_turns_until_torque_comes_on():
    host = one(DynamixelHost, "turns=-2")
    assert host.read(132, 4) == 2048 - 2 * 4096
    host.write(64, 1)
    assert host.read(132, 4) == 2048


@pytest.mark.parametrize(("cleared", "travel"), [(False, -2 * math.pi), (True, 0)])
def test_an_sts3215_goes_a_turn_the_wrong_way_unless_its_count_is_cleared(cleared, travel):
    host = one(FeetechHost, "turns=1", limits=(-6.29, 6.29))
    assert host.read(56, 2) == 2048 + 4096
    if cleared:
        host.ask(0x0A)
    host.write(42, 2048, 2)
    host.wait(5)
    assert host.angle == pytest.approx(travel, abs=0.1)


def test_turns_that_come_with_torque_on_change_the_reading_and_move_nothing(family):
    host = one(family, "turns=1@0.1-0.5")
    host.write(family.TORQUE, 1)
    host.wait(0.4)
    assert host.position() == 2048 + 4096
    host.wait(0.2)
    assert host.position() == 2048


def test_an_inverted_servo_with_another_zero_reads_and_moves_so(family):
    host = one(family, "inverted", "zero=0.3")
    assert host.position() == round(2048 + 0.3 / TICK)
    host.write(family.TORQUE, 1)
    host.wait(0.5)
    assert host.angle == pytest.approx(0, abs=0.01)
    host.write(family.GOAL, 1948, family.SIZE)
    host.wait(2)
    assert host.angle == pytest.approx(0.3 + 100 * TICK, abs=0.1)


def test_a_stored_value_is_copied_at_power_on_and_can_be_put_right_for_good():
    host = one(FeetechHost, "register.max_torque=500", "register.85=50")
    assert (host.read(16, 2), host.read(48, 2), host.read(85)) == (500, 500, 50)
    host.write(55, 0)
    host.write(16, 900, 2)
    host.bus.inject("brownout")
    assert host.read(48, 2) == 900


def test_a_ram_value_comes_back_at_each_power_on_until_it_is_cleared():
    host = one(DynamixelHost, "register.profile_velocity=30")
    assert host.read(112, 4) == 30
    host.write(112, 0, 4)
    host.bus.inject("brownout")
    assert host.read(112, 4) == 30
    host.bus.clear()
    host.bus.inject("brownout")
    assert host.read(112, 4) == 0


def test_a_pwm_limit_acts_when_it_is_injected_later():
    host = one(DynamixelHost)
    host.bus.inject("register.pwm_limit=177")
    host.write(64, 1)
    host.write(116, 4000, 4)
    host.wait(0.1)
    assert host.plant.duty[0] == pytest.approx(0.2)


def test_a_limit_in_the_servo_parameters_is_hidden_from_the_registers(family):
    plain, slowed = one(family), family(pendulum(family.SERVO), max_speed=0.2, error_gain_ratio=2)
    assert slowed.bus.servos[0].memory.data == plain.bus.servos[0].memory.data
    slowed.write(family.TORQUE, 1)
    slowed.write(family.GOAL, 3000, family.SIZE)
    slowed.wait(1)
    assert slowed.angle == pytest.approx(0.2, abs=0.05)


def test_a_limp_joint_stays_where_a_hand_has_put_it(family):
    host = one(family)
    host.write(family.TORQUE, 1)
    with pytest.raises(InputError, match="while its torque is on"):
        host.bus.move_by_hand({host.plant.robot.names[0]: 1.0})
    host.write(family.TORQUE, 0)
    host.bus.move_by_hand({host.plant.robot.names[0]: 1.0})
    host.wait(5)
    assert host.position() == round(2048 + 1.0 / TICK)


def test_a_listener_sees_each_write_in_order_even_one_beyond_the_limits(family):
    host, writes = several(family), []
    host.bus.listen(writes.append)
    host.write(family.TORQUE, 1, to=2)
    host.write(family.GOAL, 5000, family.SIZE, to=2)
    host.write(family.TORQUE, 0, to=3)
    assert [write[1:] for write in writes] == [
        ("shoulder_lift", "torque", 1),
        ("shoulder_lift", "goal", 5000),
        ("elbow_flex", "torque", 0),
    ]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("corupt", "did you mean 'corrupt'.*choose from: corrupt, short"),
        ("", "unknown kind"),
        ("knee.silent", "unknown joint 'knee'.*elbow_flex"),
        ("imu.silent", "unknown joint 'imu'"),
        ("elbow_flex.echo", "takes no joint"),
        ("corrupt=5", "from 0 to 1"),
        ("corrupt=nan", "from 0 to 1"),
        ("corrupt=", "from 0 to 1"),
        ("corrupt=0,5", "no comma"),
        ("latency=16", "seconds, from 0 to 1"),
        ("silent=1", "takes no value"),
        ("zero", "radians"),
        ("turns=0.5", "whole"),
        ("id=254", "from 0 to 253"),
        ("baud=9600", "choose from: 38400"),
        ("silent@", "START-END"),
        ("silent@-1", "START-END"),
        ("silent@3-2", "end after"),
        ("register.position=1", "unknown sts3215 register"),
        ("register.p=300", "from 0 to 255"),
        ("register.torque=3", "choose from: 0, 1, 2, 128"),
        ("register.homing_offset=3000", "does not fit"),
    ],
)
def test_a_bad_fault_is_refused_with_its_cause(text, complaint):
    with pytest.raises(InputError, match=f"fault '{text}': .*{complaint}"):
        parse_faults([text], arm("sts3215"))


def test_case_and_spaces_do_not_matter():
    (fault,) = parse_faults([" Elbow_Flex.Register.P = 8 @ 1e-3 - 2.5 "], arm("sts3215"))
    assert (fault.joint, fault.register, fault.value) == ("elbow_flex", "p", 8)
    assert (fault.start, fault.end) == (0.001, 2.5)


def test_a_bad_fault_is_refused_before_mujoco_is_loaded():
    arguments = ["--robot", str(robot_file("so101")), "--fault", "silnet"]
    script = f"import sys, servo_emulator.main as m; print(m.main({arguments}), 'mujoco' in sys.modules)"
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert result.stdout == "2 False\n"
    assert "did you mean 'silent'" in result.stderr
