"""What `diagnose` tells without a model, and what it refuses."""

import json
from dataclasses import replace

import numpy as np
import pytest
from typer.testing import CliRunner

import servotwin
from diagnosis.seeded_faults import hanging, simulate, targets_of
from mujoco_sim_node.params import load_params
from mujoco_sim_node.plant import Plant
from servotwin.cli.application import app
from servotwin_core.errors import InputError
from servotwin_core.log import Log, Series
from servotwin_core.sections.sensors import Imu
from servotwin_core.units import TICK_RAD
from servotwin_identify.diagnosis.checks import Setup, check_setup, check_supply
from servotwin_identify.engine.driving import without_copied_targets
from servotwin_logs.recorded_settings import differences

ARM, PENDULUM = hanging("so101"), hanging("pendulum_sts3215")


@pytest.fixture(scope="module")
def chirp():
    return simulate(ARM, targets_of(ARM, duration=6), {"delay": 0.02})


def check(log, robot=ARM, **more):
    params = load_params(robot)
    return check_supply(check_setup(Setup(log, robot, **more), params), params)


def named(result):
    return [(each.joint, each.cause) for each in result.findings]


def edited(log, edit):
    values = log.positions.values.copy()
    edit(values)
    return replace(log, positions=Series(log.positions.time, values))


def recorded(log, robot=ARM, **registers):
    """As a bag from the servo bus, whose registers are the robot file's but for these."""
    settings = {
        name: {**dict(joint.gains), **dict(joint.limiters), "dead_band": 0, **registers}
        for name, joint in robot.joints.items()
    }
    return replace(log, run_info={"servo_settings": settings, "robot": robot.model_dump(mode="json")})


def test_several_mistakes_in_the_readings_are_all_undone(chirp):
    def spoil(values):
        values[:, 0] *= -1
        values[:, [2, 5]] = values[:, [5, 2]]
        values[:, 4] = np.degrees(values[:, 4])

    checked = check(edited(chirp, spoil))
    assert named(checked) == [
        ("wrist_roll", "degrees"),
        ("elbow_flex", "swapped"),
        ("shoulder_pan", "inverted"),
    ]
    np.testing.assert_allclose(checked.log.positions.values, chirp.positions.values, atol=1e-9)


def test_on_the_floor_a_reading_that_only_leans_against_its_target_is_no_mistake(chirp):
    def lean(values):
        values[:, 0] *= -0.2

    assert named(check(edited(chirp, lean))) == [("shoulder_pan", "inverted")]
    standing = check(edited(chirp, lean), hanging=False)
    assert named(standing) == [] and "shoulder_pan move against their targets" in standing.warnings[0]


def test_a_joint_that_never_moves_is_stuck_and_nothing_else(chirp):
    def block(values):
        values[:, 0] = 0

    result = servotwin.diagnose(edited(chirp, block), ARM, set={"delay": 0.02})
    assert named(result) == [("shoulder_pan", "stuck")] and result.findings[0].share > 0.9


def test_lost_readings_are_counted_by_joint(chirp):
    def lose(values):
        values[::5, 1] = np.nan

    (only,) = check(edited(chirp, lose)).findings
    assert (only.joint, only.cause, only.size) == ("shoulder_lift", "dropped_samples", pytest.approx(0.2))


def test_a_register_that_every_servo_had_is_one_finding_and_is_taken_over(chirp):
    checked = check(recorded(chirp, max_acceleration=10, d=0))
    assert named(checked) == [(None, "gain"), (None, "rate_limit")]
    assert {each.limiters.max_acceleration for each in checked.robot.joints.values()} == {10}
    assert {each.fit_flags for each in checked.findings} == {("--recorded-settings",)}


def test_the_advice_for_a_limit_heeds_whether_the_registers_were_read():
    log = simulate(PENDULUM, targets_of(PENDULUM, "steps", duration=6), {"max_acceleration": 10})
    (unread,), (read,) = (
        servotwin.diagnose(each, PENDULUM).findings for each in (log, recorded(log, PENDULUM))
    )
    assert "doctor" in unread.advice and "The registers allowed more" in read.advice


def test_a_calibrated_robots_log_suits_the_built_in_file(chirp):
    joints = {**ARM.joints, "gripper": ARM.joints["gripper"].model_copy(update={"sign": -1, "offset": 0.3})}
    assert differences(recorded(chirp, ARM.model_copy(update={"joints": joints})), ARM) == []


def test_a_supply_of_another_voltage_is_named_and_taken_over(chirp):
    checked = check(
        replace(chirp, voltage=Series(chirp.positions.time, np.full((len(chirp.positions), 1), 7.4)))
    )
    assert named(checked) == [(None, "supply")] and checked.robot.supply.voltage == pytest.approx(7.4)


@pytest.mark.parametrize("shift", [0, 1, -1])
@pytest.mark.parametrize("command", [servotwin.diagnose, servotwin.fit])
def test_targets_that_are_copies_of_the_readings_are_refused(chirp, command, shift):
    copies = Series(chirp.positions.time, np.roll(chirp.positions.values, shift, axis=0))
    with pytest.raises(InputError, match="copies of its readings"):
        command(replace(chirp, targets=copies), ARM)


@pytest.mark.parametrize(
    "copied",
    [
        lambda time, values: (time[:-1], values[1:].round(3)),
        lambda time, values: (time, np.radians(np.degrees(values).round(1))),
        lambda time, values: (time[::2], values[::2]),
        lambda time, values: ((time[:, None] + [0, 0.005, 0.01, 0.015]).ravel(), values.repeat(4, axis=0)),
        lambda time, values: (time[:-5], values[5:]),
    ],
    ids=["milliradians", "tenths of a degree", "half the rate", "four times the rate", "five ahead"],
)
def test_so_are_copies_with_fewer_digits_or_at_another_rate(chirp, copied):
    copies = Series(*copied(chirp.positions.time, chirp.positions.values))
    with pytest.raises(InputError, match="its targets are copies of its readings"):
        servotwin.diagnose(replace(chirp, targets=copies), ARM)


@pytest.mark.parametrize("speed", [0.02, 0.08, 0.3, 1.0])
def test_a_servo_that_trails_a_steady_ramp_by_a_steady_amount_is_no_copy(speed):
    time = np.arange(600) * 0.02
    ticks = np.round(speed * np.abs(time % 4 - 2) / TICK_RAD)
    log = simulate(ARM, Series(time, ARM.home + TICK_RAD * (ticks[:, None] - round(ticks.mean()))))
    assert without_copied_targets(log) is log


def test_a_few_readings_are_refused():
    with pytest.raises(InputError, match="needs 50 readings, and it has 8"):
        servotwin.diagnose(simulate(PENDULUM, targets_of(PENDULUM, duration=0.15)), PENDULUM)


def test_a_log_in_which_nothing_moves_cannot_tell():
    result = servotwin.diagnose(
        simulate(PENDULUM, Series(np.arange(100) * 0.02, np.zeros((100, 1)))), PENDULUM
    )
    assert result.findings == () and "cannot tell" in result.verdict and not result.negligible


def with_imu(joint, delay=0.0):
    model = Plant(ARM).model
    body = model.body(model.joint(joint).bodyid[0]).name if joint else None
    simulation = ARM.simulation.model_copy(update={"imu_delay": delay})
    return ARM.model_copy(update={"imu": Imu(device="topic", body=body), "simulation": simulation})


def with_gyro(robot, sign=1, **overrides):
    targets = targets_of(robot, duration=4)
    true = Series(targets.time, sign * targets.values)
    plant = Plant(robot, load_params(robot, None, overrides))
    angles, _, imu = plant.rollout_with_imu(true, true.time, true.values[0])
    seen = Series(true.time, np.hstack([imu.orientation, imu.gyro, imu.acceleration]))
    return Log(
        source="made",
        joints=robot.names,
        targets=targets,
        positions=Series(true.time, sign * angles),
        imu=seen,
    )


def test_a_gyro_tells_the_sign_of_a_joint_that_gravity_does_not_load():
    robot = with_imu("wrist_roll")
    result = servotwin.diagnose(with_gyro(robot, np.array([1, 1, 1, 1, -1, 1])), robot)
    assert (
        named(result) == [("wrist_roll", "inverted")] and "set its `sign` to -1" in result.findings[0].advice
    )


def test_a_gyro_on_a_driven_body_shows_which_sensor_is_late():
    robot = with_imu("shoulder_pan")
    (encoders,) = servotwin.diagnose(with_gyro(robot, sensor_delay=0.03), robot).findings
    assert (encoders.cause, encoders.size) == ("sensor_delay", pytest.approx(0.03, abs=0.004))
    (imu,) = servotwin.diagnose(with_gyro(with_imu("shoulder_pan", 0.02)), robot).findings
    assert (imu.cause, imu.size) == ("imu_delay", pytest.approx(0.02, abs=0.003))


def test_no_servo_is_judged_on_a_base_that_turns():
    result = servotwin.diagnose(with_gyro(with_imu("shoulder_pan"), delay=0.05), with_imu(None))
    assert result.findings == () and not result.hanging_free and "cannot tell" in result.verdict


def test_the_command_names_degrees_and_leaks_no_control_character(tmp_path):
    log = simulate(PENDULUM, targets_of(PENDULUM, duration=4), {"delay": 0.03})
    degrees = {
        name: Series(log.targets.time, np.degrees(getattr(log, name).values))
        for name in ("targets", "positions")
    }
    servotwin.save(replace(log, **degrees), path := tmp_path / "log\x1b[2J.csv")
    run = CliRunner().invoke(app, ["diagnose", str(path), "--robot", "pendulum_sts3215", "--json", "-"])
    first, second = json.loads(run.stdout)["findings"]
    assert (first["cause"], first["mistake"], second["cause"]) == ("degrees", True, "delay")
    assert second["size_ci"][0] < 0.03 < second["size_ci"][1]
    assert "servotwin fit NEW_LOG" in run.stderr and "\x1b" not in run.stderr
