import errno
import json
import os

import pytest

from hardware.scripted import make_robot
from servo_hw_interface.backend import HardwareBackend
from servotwin_core.backend import Level
from servotwin_core.errors import InputError, ServotwinError

sts3215_only = pytest.mark.parametrize("chain", ["sts3215"], indirect=True)
xl330_only = pytest.mark.parametrize("chain", ["xl330"], indirect=True)
LIMITERS = {"max_speed": 3.0, "max_acceleration": 15.0, "max_pwm": 0.6}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"servo": "xl330"}, "hip is an sts3215 and knee is an xl330"),
        ({"offset": 2.5}, r"joints.knee.limits: .* seam.* -0.642 to 5.640 rad"),
        ({"offset": -2.5, "sign": -1}, "joints.knee.limits: .* seam"),
        ({"limits": [-1, 3.1416]}, "joints.knee.limits: .* seam"),
        ({"limits": [0.0002, 0.0004], "home": 0.0003}, "no encoder tick"),
        ({"limiters": {"max_speed": 0.0001}}, "joints.knee.limiters.max_speed: this servo takes"),
        ({"limiters": {"max_acceleration": 100}}, "joints.knee.limiters.max_acceleration: .* to 39,"),
        ({"baud_rate": 2_000_000}, "bus.baud_rate: an sts3215 takes 1000000"),
    ],
)
def test_a_robot_that_a_bus_cannot_drive_is_refused_before_the_port_is_opened(changes, message, tmp_path):
    robot = make_robot("sts3215", **{key: value for key, value in changes.items() if key != "servo"})
    if "servo" in changes:
        robot.joints["knee"] = robot.joints["knee"].model_copy(update=changes)
    with pytest.raises(InputError, match=message):
        HardwareBackend(robot, str(tmp_path / "absent")).configure()


def test_a_missing_port_or_a_plain_file_is_named_with_the_fix(tmp_path):
    backend = HardwareBackend(make_robot("xl330"), str(tmp_path / "port"))
    with pytest.raises(InputError, match=r"port: no such port.*/dev/serial/by-id"):
        backend.configure()
    (tmp_path / "port").write_text("mine")
    with pytest.raises(InputError, match="port: cannot be opened as a serial port"):
        backend.configure()
    assert (tmp_path / "port").read_text() == "mine"
    assert backend.origin == "real"
    backend.deactivate()
    backend.close()


def test_a_port_without_permission_points_to_the_dialout_group(monkeypatch):
    def refuse(*_):  # root may open anything, so the refusal cannot come from a real file
        raise OSError(errno.EACCES, os.strerror(errno.EACCES))

    monkeypatch.setattr(os, "open", refuse)
    with pytest.raises(InputError, match=r"not permitted.*dialout"):
        HardwareBackend(make_robot("xl330"), "port").configure()


def test_a_port_in_use_is_refused_until_it_is_closed(connect):
    first = connect()
    with pytest.raises(InputError, match="another program is using"):
        connect()
    first.close()
    connect()


def test_a_link_to_a_pseudo_terminal_stays_labelled_emulated(chain, tmp_path):
    (tmp_path / "ttyUSB0").symlink_to(chain.port)
    backend = HardwareBackend(make_robot(chain.servo), str(tmp_path / "ttyUSB0"))
    assert backend.origin == "emulated"
    backend.configure()
    (tmp_path / "ttyUSB0").unlink()
    backend.close()
    assert backend.origin == "emulated"


def test_a_silent_servo_is_named_and_the_port_is_freed(chain, connect):
    memory = chain.memory.pop(2)
    with pytest.raises(ServotwinError, match=r"^knee \(id 2\): no reply"):
        connect()
    assert chain.writes == []
    chain.memory[2] = memory
    connect()


@pytest.mark.parametrize(
    ("register", "value", "message"),
    [("model", 2825, "is model 2825"), ("mode", 1, "mode is 1"), ("min", 3000, ".*outside its limits")],
)
def test_a_wrong_servo_is_named_before_anything_is_written(chain, connect, register, value, message):
    chain.poke(2, register, value)
    with pytest.raises(ServotwinError, match=rf"^knee \(id 2\): {message}"):
        connect()
    assert chain.writes == []


@pytest.mark.parametrize(
    ("chain", "register", "value", "message"),
    [
        (
            "sts3215",
            "max",
            2304,
            r"max_position is 2304 \(0.393 rad\).*narrow its limits to \[-0.998, 0.392\]",
        ),
        ("xl330", "min", 1800, r"min_position is 1800 \(-0.380 rad\)"),
        ("sts3215", (18, 1), 8, "phase is 8"),
        ("xl330", (36, 2), 442, r"pwm_limit is 442 \(50%\).*max_pwm: 0.499"),
        ("xl330", (62, 1), 10, r"pwm_slope is 10 \(20 V/s\)"),
    ],
    indirect=["chain"],
)
def test_a_stored_limiter_that_changes_the_motion_refuses_torque(chain, connect, register, value, message):
    chain.poke(2, register, value)
    with pytest.raises(ServotwinError, match=rf"^knee \(id 2\): {message}") as refusal:
        connect()
    assert "servotwin doctor --fix" in str(refusal.value)
    assert chain.writes == []


def test_a_return_delay_is_named_and_left_alone(chain, connect):
    register = {"sts3215": (7, 1), "xl330": (9, 1)}[chain.servo]
    chain.poke(2, register, 250)
    row = connect().health()[2]
    assert (row.level, chain.peek(2, register)) == (Level.WARN, 250)
    assert "return_delay is 250 (0.5 ms)" in row.message
    assert "servotwin doctor --fix" in row.message


@sts3215_only
def test_sts3215_settings_are_written_only_behind_the_eeprom_lock(chain, connect):
    connect(limiters=LIMITERS)
    assert next(write for write in chain.writes if write[0] == 2) == (2, 55, 1)
    assert [value for _, address, value in chain.writes if address == 55] == [1, 1]
    # P, D, I; 15 rad/s^2 in 100 tick/s^2; 3 rad/s in tick/s; 0.1 % duty; the ceiling without its neighbour.
    expected = {(21, 1): 20, (22, 1): 7, (23, 1): 3, (41, 1): 98, (46, 2): 1956, (48, 2): 600, (85, 2): 254}
    assert {register: chain.peek(2, register) for register in expected} == expected


@sts3215_only
def test_no_gain_is_written_if_the_eeprom_lock_does_not_close(chain, connect):
    chain.read_only.add(55)
    with pytest.raises(ServotwinError, match="lock reads 0"):
        connect()
    assert {address for _, address, _ in chain.writes} == {55}


@sts3215_only
def test_an_acceleration_ceiling_that_cannot_be_raised_is_a_warning(chain, connect):
    chain.poke(2, (85, 1), 50)
    chain.read_only.add(85)
    row = connect().health()[2]
    assert (row.name, row.level) == ("servo knee", Level.WARN)
    assert "acceleration_ceiling stays at 50" in row.message


@sts3215_only
def test_a_real_servos_registers_are_described(chain, connect):
    described = json.loads(json.dumps(connect().describe()))
    assert (described["port"], described["baud_rate"]) == (chain.port, 1_000_000)
    expected = {"firmware_minor": 10, "model": 777, "max_voltage": 140, "homing_offset": 1209, "p_gain": 20}
    assert described["registers"]["knee"].items() >= expected.items()


@xl330_only
def test_xl330_settings_go_to_ram_only(chain, connect):
    chain.poke(2, (98, 1), -1)
    connect(limiters=LIMITERS)
    assert min(address for _, address, _ in chain.writes) > 64
    # D, I, P; watchdog; 60 % of 885; 15 rad/s^2 in 214.577 rev/min^2; 3 rad/s in 0.229 rpm.
    expected = {(80, 2): 7, (82, 2): 3, (84, 2): 20, (98, 1): 0, (100, 2): 531, (108, 4): 40, (112, 4): 125}
    assert {register: chain.peek(2, register) for register in expected} == expected


def test_a_gain_that_does_not_read_back_is_named(chain, connect):
    chain.read_only.add(chain.table["p"][0])
    with pytest.raises(ServotwinError, match=r"hip \(id 1\): p_gain reads \d+ after 20 was written"):
        connect()


def test_configuring_and_closing_leave_a_holding_robot_alone(chain, connect):
    chain.poke(2, "torque", 1)
    chain.poke(2, "goal", 2048)
    connect(on_stop="relax").close()
    assert chain.written("torque", 2) == chain.written("goal", 2) == []
