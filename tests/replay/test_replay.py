import math
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from replay_compare.comparison import compare
from replay_compare.replay import replay
from servotwin_core.errors import InputError
from servotwin_core.log import Log, Pendulum, Series
from servotwin_core.units import TICK_RAD
from servotwin_logs import formats
from support import SHARED, builtin

ARM = builtin("so101")
BENCH = Pendulum("xl330", mass=0.1, arm_mass=0, length=0.1, p_gain=400, voltage=5)


def sine_log(joints=ARM.names, start=0.0, **more):
    elapsed = np.arange(150) / 50
    values = np.tile(0.3 + 0.2 * np.sin(math.pi * elapsed)[:, None], len(joints))
    sampled = start + elapsed + np.random.default_rng(0).uniform(0.001, 0.005, 150)
    targets, positions = Series(start + elapsed, values), Series(sampled, values.copy())
    return Log(source="log", joints=joints, targets=targets, positions=positions, origin="real", **more)


def test_the_result_has_the_logs_clock_targets_and_first_pose():
    log = sine_log(start=1.7e9)
    log.positions.values[0] = 0.25
    sim = replay(log, ARM)
    assert (sim.origin, sim.joints, sim.warnings) == ("sim", ARM.names, ())
    assert_array_equal(sim.positions.time, log.positions.time)
    assert_array_equal(sim.targets.values, log.targets.values)
    assert_allclose(sim.positions.values[0], 0.25, atol=0.002)
    assert_allclose(sim.positions.values[20:], log.targets.values[20:], atol=0.15)


@pytest.mark.parametrize("zero", [0, 0.5])
def test_the_readings_lie_on_the_logs_ticks_where_its_zero_is_between_two(zero):
    log = sine_log()
    log.positions.values[0] = round((195 + zero) * TICK_RAD, 4)
    ticks = replay(log, ARM).positions.values / TICK_RAD - zero
    assert_allclose(ticks, ticks.round(), atol=1e-9)
    assert np.ptp(ticks, axis=0).min() > 100


def test_a_zero_between_two_ticks_does_not_make_the_built_in_robot_seem_calibrated():
    calibrated = ARM.model_dump(mode="json")
    calibrated["joints"]["gripper"]["offset"] = 0.1
    limiters = {"max_pwm": 1, "max_speed": None, "max_acceleration": None, "dead_band": 0}
    settings = {name: {"p": 16, "i": 0, "d": 32} | limiters for name in ARM.names}
    log = sine_log(run_info={"robot": calibrated, "robot_file": "mine.yaml", "servo_settings": settings})
    log.positions.values[0] = 195.5 * TICK_RAD
    assert not any("offset" in each for each in replay(log, ARM).warnings)


def test_later_positions_and_velocities_are_never_looked_at():
    log = sine_log()
    noise = np.random.default_rng(1).uniform(-3, 3, log.positions.values.shape)
    noise[0], noise[7] = log.positions.values[0], np.nan
    scrambled = Series(log.positions.time, noise)
    other = replay(replace(log, positions=scrambled, velocities=scrambled), ARM)
    assert_array_equal(other.positions.values, replay(log, ARM).positions.values)


def test_an_injected_delay_is_what_compare_finds():
    log = sine_log()
    early, late = (replay(log, ARM, overrides={"delay": delay}) for delay in (0.005, 0.040))
    assert compare(early, late, same_clock=True).joints["shoulder_pan"].delay_ms == pytest.approx(35, abs=2)


def test_joints_that_the_log_lacks_hold_home_and_extra_ones_are_left_out():
    part = sine_log(("tail", "Elbow", "shoulder_pan"))
    part.targets.values[:, 1] *= -1
    whole = sine_log()
    for own, given in ((whole.targets, part.targets), (whole.positions, part.positions)):
        own.values[:] = ARM.home
        own.values[:, [2, 0]] = given.values[:, 1:]
    sim = replay(part, ARM)
    assert sim.joints == ("Elbow", "shoulder_pan")
    assert_array_equal(sim.positions.values, replay(whole, ARM).positions.values[:, [2, 0]])
    assert "lacks shoulder_lift, wrist_flex, wrist_roll, gripper" in sim.warnings[0]
    assert "so101 lacks tail" in sim.warnings[1]


def test_missing_samples_do_not_reach_the_simulation():
    log = sine_log()
    log.positions.values[0, 0] = log.targets.values[40:, 0] = log.positions.values[:, 1] = np.nan
    sim = replay(log, ARM).positions.values
    assert_allclose(sim[0, :2], [log.positions.values[1, 0], log.targets.values[0, 1]], atol=0.002)
    assert sim[-1, 0] == pytest.approx(log.targets.values[39, 0], abs=0.03)


def test_targets_far_past_the_limits_are_reported():
    log = sine_log()
    log.targets.values[-1, 2] = 5
    assert "elbow_flex go 3.31 rad past its limits" in replay(log, ARM).warnings[0]


def test_no_joint_in_common_lists_both_sides():
    with pytest.raises(InputError, match=r"the log has hip, knee; the robot has shoulder_pan, "):
        replay(sine_log(("hip", "knee")), ARM)


def test_an_absurd_span_is_refused_with_the_jump_that_causes_it():
    log = sine_log()
    log.positions.time[-1] = 1.7e9
    with pytest.raises(InputError, match=r"limit for a replay is 6.* to 1700000000\.000 s"):
        replay(log, ARM)


@pytest.mark.parametrize("name", ["so101", "pendulum_sts3215"])
def test_a_bam_log_needs_one_servo_of_its_family(name):
    with pytest.raises(InputError, match="pendulum_xl330"):
        replay(sine_log(("pendulum",), pendulum=BENCH), builtin(name))


def test_a_bam_log_brings_its_load_gain_voltage_and_torque_switch():
    def droop(torque=None, **changes):
        log = sine_log(("pendulum",), pendulum=replace(BENCH, **changes), torque_enabled=torque)
        log.targets.values[:] = log.positions.values[:] = 1.5
        return 1.5 - replay(log, builtin("pendulum_xl330")).positions.values[-1, 0]

    usual = droop()
    assert 0 < usual < 0.3
    assert min(droop(mass=0.2), droop(length=0.2), droop(p_gain=200), droop(voltage=2.5)) > 1.4 * usual
    assert droop(Series(np.array([0, 1.0]), np.array([[1.0], [0.0]]))) > 1


@pytest.mark.shared
@pytest.mark.parametrize(("folder", "count"), [("xl330-pendulum", 16), ("xl330-pendulum-5v", 12)])
def test_every_real_xl330_log_replays_better_than_standing_still(folder, count):
    robot, paths = builtin("pendulum_xl330"), sorted((SHARED / folder).rglob("*.json"))
    assert len(paths) == count
    for path in paths:
        log = formats.load(path, robot)
        error = compare(replay(log, robot), log, same_clock=True).joints["pendulum"].mae_rad
        assert log.warnings == ()
        assert error < np.abs(log.positions.values - log.positions.values[0]).mean(), path.name


def had(**changes):
    usual = dict(ARM.joints["elbow_flex"].gains) | {"max_pwm": 1, "dead_band": 0}
    settings = usual | {"max_speed": None, "max_acceleration": None} | changes
    return sine_log(run_info={"servo_settings": {"elbow_flex": settings}})


def test_a_recorded_speed_limit_is_pointed_out_and_used_when_asked_for():
    log, elbow = had(max_speed=0.1), ARM.index("elbow_flex")
    [warning] = replay(log, ARM).warnings
    assert "elbow_flex had max_speed 0.1" in warning
    assert replay(had(), ARM).warnings == ()
    limited = replay(log, ARM, recorded_settings=True).positions.values[25:, elbow]
    assert np.ptp(limited) < 0.15 < np.ptp(replay(log, ARM).positions.values[25:, elbow])


def test_recorded_settings_that_are_absent_or_damaged_are_bad_input():
    with pytest.raises(InputError, match="has no servo settings"):
        replay(sine_log(), ARM, recorded_settings=True)
    with pytest.raises(InputError, match=r"elbow_flex\.p"):
        replay(had(p="high"), ARM)
