"""Each factor and figure against a closed form, on the sled."""

import math

import numpy as np
import pytest

from mujoco_sim_node.params import load_params
from replay_compare.sweep import Experiment, Plan, sweep
from servotwin_core.robot import load_robot

KT, OHMS, DUTY_PER_RAD = 0.36601, 2.8114, 400 * 4096 / (2 * math.pi * 256 * 885)
LOAD_NM = 0.1 * 9.81 * 0.1
FRICTIONLESS = {"servo_friction_scale": 0}


@pytest.fixture
def experiment(sled):
    def make(command=(0, 0, 0), duration=1, overrides=None, **shape):
        robot, policy = sled(**shape)
        robot = load_robot(robot)
        return Experiment(robot, policy, load_params(robot, overrides=overrides), command, duration)

    return make


def half_way(series):
    """When the arm's step from its droop to 0.5 rad passes 0.3."""
    row = np.argmax(series.values[:, 0] > 0.3)
    return np.interp(0.3, series.values[row - 1 : row + 1, 0], series.time[row - 1 : row + 1])


@pytest.mark.parametrize(
    ("factor", "joints", "imu"), [("delay_ms", 3, 3), ("sensor_delay_ms", 3, 3), ("imu_delay_ms", 0, 3)]
)
def test_a_delay_makes_what_it_names_that_much_later(experiment, factor, joints, imu):
    stepping = experiment((0.5, 0, 0))
    prompt, late = (stepping.episode({factor: delay}) for delay in (0, 60))
    assert half_way(late.log.positions) - half_way(prompt.log.positions) == pytest.approx(
        joints * 0.02, abs=1e-3
    )
    jolts = [np.argmax(np.abs(np.diff(each.imu.values[45:, 7])) > 1e-3) for each in (prompt, late)]
    assert jolts[1] - jolts[0] == imu


def test_an_acceleration_limit_slows_a_step_as_a_parabola_does(experiment):
    stepping = experiment((0.5, 0, 0), duration=2, overrides={"max_acceleration": 0.2})
    slow, quick = (half_way(stepping.episode({"acceleration_rad_s2": a}).log.positions) for a in (1, 4))
    # The target is half way after sqrt(0.5 / a) seconds. The arm's droop makes that a little later.
    assert slow - quick == pytest.approx(math.sqrt(0.5) - math.sqrt(0.5 / 4), rel=0.3)


@pytest.mark.parametrize(
    "condition", [{}, {"gain_scale": 2}, {"voltage_v": 5}, {"sag_v_per_nm": 10}, {"mass_scale": 1.5}]
)
def test_the_arm_droops_as_its_load_and_stiffness_say(experiment, condition):
    droop = experiment().episode(FRICTIONLESS | condition).log.positions.values[-1, 0]
    load = LOAD_NM * condition.get("mass_scale", 1) * math.cos(droop)
    volts = condition.get("voltage_v", 7.5) - condition.get("sag_v_per_nm", 0) * load
    stiffness = DUTY_PER_RAD * condition.get("gain_scale", 1) * volts * KT / OHMS
    assert droop == pytest.approx(load / stiffness, rel=0.01)


def test_enough_servo_friction_stops_the_arm_short(experiment):
    assert experiment((0.5, 0, 0)).episode({"servo_friction_scale": 20}).log.positions.values[-1, 0] < 0.1


def test_backlash_lets_the_arm_drop_by_half_the_play(experiment):
    episode = experiment().episode({"gain_scale": 0.01, "servo_friction_scale": 20, "backlash_deg": 10})
    angles = episode.log.positions.values[:, 0]
    assert angles[-1] - angles[0] == pytest.approx(math.radians(5), abs=0.01)


def test_effort_and_power_are_those_of_holding_the_load(experiment):
    (row,) = sweep(experiment(), Plan(vary={"servo_friction_scale": [0]}, seeds=1), jobs=1).rows
    assert (row.outcome, row.tracking_score, row.figures.cost_of_transport) == ("stands", None, None)
    assert row.figures.effort_nm == pytest.approx(LOAD_NM, rel=0.01)
    assert row.figures.power_w == pytest.approx((LOAD_NM / KT) ** 2 * OHMS, rel=0.02)


def test_it_slides_on_a_slippery_slope_and_standing_still_is_not_walking(experiment):
    downhill = experiment((1, 0, 0), downhill=1, weight=0)
    result = sweep(downhill, Plan(vary={"floor_friction": [1, 0.02]}, seeds=1), jobs=1)
    sliding, gripping = result.rows
    speed = (1 - 0.02 * 9.81) * 1.5
    assert sliding.figures.speed_m_s == pytest.approx(speed, rel=0.03)
    assert sliding.figures.cost_of_transport == pytest.approx(
        sliding.figures.power_w / (9.81 * speed), rel=0.03
    )
    assert gripping.tracking_score == pytest.approx(0, abs=0.01)
    assert gripping.figures.cost_of_transport is None
    assert result.margins[0].text == "walks at 0.02 of floor friction; stalls at 1 (1 of 1 runs)"


def test_a_robot_on_its_side_has_fallen(experiment):
    (row,) = sweep(experiment((1, 0, 0), roll=90), Plan(seeds=2), jobs=1).rows
    assert (row.outcome, row.falls, row.tracking_score, row.to_json()["speed_m_s"]) == ("falls", 2, 0, None)


def test_unstable_physics_is_reported_and_loses_no_other_row(experiment):
    result = sweep(experiment(downhill=1e12), Plan(seeds=1), jobs=1)
    assert (result.rows[0].outcome, result.rows[0].falls) == ("diverges", 0)
    assert "diverged in 1" in result.warnings[0]


def test_outputs_that_are_not_finite_are_counted(experiment):
    assert (
        "held in 51 periods" in sweep(experiment((9, 0, 0), weight=1e38), Plan(seeds=1), jobs=1).warnings[-1]
    )


def test_an_episode_holds_the_twist_and_imu_on_the_logs_clock(experiment):
    episode = experiment((0.5, 0, 0.25)).episode({})
    assert episode.log.positions.time == pytest.approx(np.arange(101) / 50)
    assert episode.twist.values.tolist() == [[0, 0, 0]] * 50 + [[0.5, 0, 0.25]] * 51
    assert episode.log.targets.values[49:51, 0] == pytest.approx([0, 0.5])
    assert episode.imu.values[-1] == pytest.approx([1, 0, 0, 0, 0, 0, 0, 0, 0, 9.81], abs=0.02)


def test_results_depend_on_the_seed_and_not_on_the_jobs(experiment):
    noisy = experiment((0.5, 0, 0), overrides={"encoder_noise": 0.01})
    ranges = {"delay_ms": (0, 50), "mass_scale": (0.5, 2)}
    alone, shared, other = (
        sweep(noisy, Plan(ranges=ranges, samples=3, seeds=2, seed=seed), jobs).to_json()["rows"]
        for seed, jobs in ((0, 1), (0, 2), (1, 1))
    )
    assert alone == shared != other
