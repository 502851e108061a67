"""Fits of simulated logs, whose true parameters are known."""

import math
import signal
import threading
from dataclasses import replace

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter1d

from fitting import PACE, chirp_log, hung_quadruped, pace_truth, simulated_log, steps_log
from mujoco_sim_node.params import load_params
from mujoco_sim_node.servo.friction import MODELS
from servotwin_core.errors import InputError
from servotwin_core.log import Series
from servotwin_core.units import TICK_RAD
from servotwin_identify.fit import acceleration_limits, fit
from support import builtin


def test_paces_49_parameters_are_recovered_from_a_chirp_of_twelve_joints(tmp_path):
    robot = hung_quadruped(tmp_path)
    truth = pace_truth(robot, seed=100)
    result = fit([chirp_log(robot, truth, 20)], robot, model="pace")
    covered = []
    for joint, true in truth.items():
        for name in PACE:
            found, value = result.estimates[joint][name], getattr(true, name)
            assert found.identifiable
            assert getattr(result.params[joint], name) == pytest.approx(found.value)
            assert abs(found.value - value) < (1e-3 if name == "delay" else 0.05 * abs(value))
            covered.append(found.low <= value <= found.high)
    assert np.mean(covered) > 0.8
    assert len({servo.delay for servo in result.params.values()}) == 1


@pytest.mark.parametrize(
    ("name", "value", "model"),
    [
        ("delay", 0.1507, "m1"),
        ("dead_band", 0.015, "m1"),
        ("max_speed", 2.0, "m1"),
        ("max_acceleration", 25.0, "m1"),
        ("backlash", 0.02, "m1"),
        ("error_gain_ratio", 0.6, "m1"),
        ("friction_stribeck", 0.08, "m2"),
        ("load_friction_base", 0.2, "m3"),
    ],
)
def test_the_simplest_model_that_has_the_changed_term_is_chosen(pendulum, logs_of, name, value, model):
    result = fit(logs_of(**{name: value}), pendulum)
    assert getattr(result.params["pendulum"], name) == pytest.approx(value, rel=0.1)
    assert result.model["pendulum"] == model
    fitted = {each for each, estimate in result.estimates["pendulum"].items() if estimate.fitted}
    assert fitted - {"dtheta_stribeck", "alpha"} == {*PACE, name}
    assert result.scores["held_out"]["pendulum"].after < TICK_RAD


def wandering(log, seed=0):
    """With 5 mrad of slow error, which no servo model explains."""
    time, values = log.positions.time, log.positions.values
    error = gaussian_filter1d(np.random.default_rng(seed).normal(size=values.shape), 8, axis=0)
    return replace(log, positions=Series(time, values + 0.005 * error / error.std()))


@pytest.mark.parametrize("disturb", [lambda log: log, wandering], ids=["exact", "wandering"])
@pytest.mark.parametrize(
    "changes",
    [
        {"max_speed": 1.4, "friction_viscous": 0.25},
        {"max_speed": 2.0, "dead_band": 0.02, "delay": 0.1},
        {"max_speed": 1.8, "error_gain_ratio": 0.6, "friction_stribeck": 0.1},
    ],
)
def test_a_speed_limit_is_found_beside_what_could_stand_in_for_it(pendulum, logs_of, changes, disturb):
    result = fit([disturb(log) for log in logs_of(**changes)], pendulum)
    assert result.params["pendulum"].max_speed == pytest.approx(changes["max_speed"], rel=0.05)


def test_limits_on_speed_and_acceleration_are_found_together(pendulum, logs_of):
    logs = logs_of(max_speed=2.5, max_acceleration=14)
    found = fit([wandering(log, seed) for seed, log in enumerate(logs)], pendulum).params["pendulum"]
    assert (found.max_speed, found.max_acceleration) == pytest.approx((2.5, 14), rel=0.08)


def test_logs_that_no_model_explains_get_every_term_but_no_limit_or_backlash(pendulum, logs_of):
    truth = {"delay": 0.03, "friction_base": 0.1}
    logs = [wandering(log, seed) for seed, log in enumerate(logs_of(**truth))]
    unseen = steps_log(pendulum, load_params(pendulum, overrides=truth), 6, seed=1)
    result = fit(logs, pendulum, validate=[unseen])
    fitted = {name for name, estimate in result.estimates["pendulum"].items() if estimate.fitted}
    assert fitted >= {*PACE, "kt", "R", "dead_band", *MODELS["m5"]}
    assert not fitted & {"max_speed", "max_acceleration", "backlash"}
    assert result.scores["validate"]["pendulum"].after < 2 * TICK_RAD


def test_a_start_that_is_right_keeps_its_friction_in_noisy_logs():
    robot = builtin("pendulum_xl330")
    start = load_params(robot)
    logs = [wandering(chirp_log(robot, start, 10)), wandering(steps_log(robot, start, 6), seed=1)]
    found = fit(logs, robot).params["pendulum"]
    assert found.dtheta_stribeck == start["pendulum"].dtheta_stribeck
    assert found.load_friction_motor_quad == start["pendulum"].load_friction_motor_quad > 0


def test_the_full_model_has_room_for_a_freed_friction_term(pendulum, logs_of):
    logs = [wandering(log, seed) for seed, log in enumerate(logs_of(load_friction_base=0.2))]
    result = fit(logs, pendulum, free=["load_friction_base"])
    assert result.model["pendulum"] == "m4"
    assert result.params["pendulum"].load_friction_base == pytest.approx(0.2, abs=0.07)


def test_long_logs_that_a_simple_model_explains_get_that_model(pendulum):
    truth = load_params(pendulum, overrides={"dead_band": 0.015})
    result = fit([chirp_log(pendulum, truth, 90), steps_log(pendulum, truth, 70)], pendulum)
    assert {name for name, each in result.estimates["pendulum"].items() if each.fitted} == {
        *PACE,
        "dead_band",
    }
    assert result.params["pendulum"].dead_band == pytest.approx(0.015, rel=0.02)


def test_false_and_missing_readings_do_not_throw_the_fit(pendulum, logs_of):
    log = logs_of(delay=0.02, friction_base=0.09)[0]
    values = log.positions.values.copy()
    values[[40, 41, 170, 333, 420], 0] += [3, 3, -1.5, 0.6, -6]
    values[250:256] = np.nan
    result = fit([replace(log, positions=Series(log.positions.time, values))], pendulum, model="pace")
    assert result.params["pendulum"].delay == pytest.approx(0.02, abs=5e-4)
    assert result.params["pendulum"].friction_base == pytest.approx(0.09, rel=0.05)
    assert "5 false readings" in result.warnings[0]


def test_a_slow_motion_cannot_identify_inertia_and_says_what_would(pendulum):
    time = np.arange(0, 12, 0.02)
    log = simulated_log(pendulum, load_params(pendulum), time, 0.05 * (1 - np.cos(0.5 * time[:, None])))
    estimates = fit([log], pendulum).estimates["pendulum"]
    assert not estimates["armature"].identifiable and "chirp" in estimates["armature"].advice
    assert not estimates["max_speed"].identifiable and not estimates["max_speed"].fitted


def test_a_fit_that_identifies_next_to_nothing_warns_unless_it_is_validated(pendulum):
    time = np.arange(0, 4, 0.02)
    log = simulated_log(pendulum, load_params(pendulum), time, 0.01 * time[:, None])
    (warning,) = fit([log], pendulum, model="pace").warnings
    assert "of the 5 fitted values" in warning
    assert fit([log], pendulum, model="pace", validate=[log]).warnings == ()


def test_a_joint_that_does_not_move_keeps_its_parameters(leg):
    log = chirp_log(leg, load_params(leg, overrides={"delay": 0.02}), 4)
    log = simulated_log(leg, load_params(leg), log.targets.time, log.targets.values * [0, 1, 1])
    result = fit([log], leg, model="pace")
    assert result.params["leg0_roll"] == result.start["leg0_roll"]
    assert not any(each.identifiable for each in result.estimates["leg0_roll"].values())
    assert "no log moves leg0_roll" in result.warnings[0]


def test_parameters_can_be_shared_fixed_and_bounded(leg):
    truth = load_params(leg, overrides={"armature": 0.04, "delay": 0.03, "friction_base": 0.1})
    result = fit(
        [chirp_log(leg, truth, 5)],
        leg,
        model="pace",
        share=["armature"],
        fix=["leg0_hip.friction_base"],
        bounds={"delay": (0, 0.028)},
    )
    assert len({servo.armature for servo in result.params.values()}) == 1
    assert result.params["leg0_hip"].armature == pytest.approx(0.04, rel=0.1)
    assert result.params["leg0_hip"].friction_base == result.start["leg0_hip"].friction_base
    assert result.params["leg0_hip"].delay == pytest.approx(0.028)


@pytest.mark.parametrize("model", ["m1", "m4"])
def test_a_named_model_has_only_its_own_terms(model):
    robot = builtin("pendulum_xl330")
    servo = fit([chirp_log(robot, load_params(robot), 4)], robot, model=model).params["pendulum"]
    assert servo.load_friction_motor == servo.load_friction_motor_quad == 0
    assert (servo.load_friction_base > 0) == (model == "m4")


def test_pace_is_named_as_the_model_and_the_friction_terms_that_it_leaves_in_a_warning():
    robot = builtin("pendulum_xl330")
    result = fit([chirp_log(robot, load_params(robot), 4)], robot, model="pace")
    assert result.model == {"pendulum": "pace"}
    assert result.params["pendulum"].load_friction_motor == result.start["pendulum"].load_friction_motor > 0
    assert "friction terms of M6" in result.warnings[-1]


def test_a_log_with_another_acceleration_limit_is_named_and_does_not_bend_the_fit(pendulum, logs_of):
    odd = replace(logs_of(max_acceleration=40, delay=0.01)[1], source="odd")
    result = fit([*logs_of(delay=0.01), odd], pendulum)
    assert result.params["pendulum"].max_acceleration == math.inf
    assert result.params["pendulum"].delay == pytest.approx(0.01, abs=1e-3)
    assert any(each.startswith("odd: seems recorded with an acceleration limit") for each in result.warnings)


def test_the_log_that_minds_most_does_not_outvote_the_others():
    tight = np.abs(np.log(acceleration_limits.LIMITS / 40)) < 0.2
    losses = np.column_stack([np.where(tight, 1, 5.0), *[np.where(tight, 1.5, 1)] * 2])
    assert acceleration_limits.odd_logs(losses) == {0: pytest.approx(40, rel=0.2)}


@pytest.mark.parametrize(
    "truth",
    [{"R": 4.7}, {"R": 5.9, "error_gain_ratio": 0.6}, {"R": 4.4, "max_speed": 2.2, "friction_viscous": 0.24}],
)
def test_values_that_only_trade_with_each_other_are_not_called_identified(pendulum, logs_of, truth):
    """With torque on and no stall, kt, R, the gain and viscous friction show only as two sums."""
    true, found = load_params(pendulum, overrides=truth)["pendulum"], fit(logs_of(**truth), pendulum)
    for name in ("kt", "R", "error_gain_ratio", "friction_viscous"):
        estimate = found.estimates["pendulum"][name]
        assert not estimate.identifiable or estimate.value == pytest.approx(getattr(true, name), rel=0.05)


def test_a_table_that_the_limb_presses_on_is_found(leg):
    table = {f"{joint}.table_height": 0.7 for joint in leg.names[1:]}
    time = np.arange(0, 8, 0.02)
    bend = 0.7 + 0.6 * np.cos(2 * time[:, None]) + 0.05 * np.sin(11 * time[:, None])
    targets = bend * [0.2, 1, -2] * 0.75
    log = simulated_log(leg, load_params(leg, overrides=table), time, targets, start=targets[0])
    result = fit([log], leg, model="m1")
    assert result.params["leg0_knee"].table_height == pytest.approx(0.7, abs=0.005)
    assert result.params["leg0_roll"].table_height == -math.inf


def test_the_result_is_the_same_for_any_number_of_jobs_and_has_no_table_where_there_is_none(leg):
    logs = [chirp_log(leg, pace_truth(leg, 1), 4)]
    result = fit(logs, leg, jobs=1, seed=5)
    assert result == fit(logs, leg, jobs=3, seed=5)
    assert result.warnings == ()


def test_validation_logs_are_scored_and_do_not_change_the_fit(pendulum, logs_of):
    logs = logs_of(delay=0.02)
    alone, validated = (fit(logs, pendulum, model="pace", validate=each) for each in ([], logs_of(delay=0.1)))
    assert alone.params == validated.params
    assert validated.scores["validate"]["pendulum"].after > 0.03 > alone.scores["held_out"]["pendulum"].after


def test_ctrl_c_keeps_the_best_so_far(pendulum, logs_of):
    def interrupt(step, done, total):
        if (step, done) == ("Choosing models", 1) and not sent:
            sent.append(signal.pthread_kill(threading.main_thread().ident, signal.SIGINT))

    sent = []
    result = fit(logs_of(delay=0.05), pendulum, progress=interrupt)
    assert result.interrupted and "interrupted" in result.warnings[-1]
    assert result.params["pendulum"].delay == pytest.approx(0.05, abs=0.005)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"fix": ["dealy"]}, "did you mean 'delay'"),
        ({"share": ["knee.delay"]}, "unknown joint"),
        ({"model": "m7"}, "unknown servo model"),
        ({"bounds": {"delay": (0.1, 0.0)}}, "lower bound first"),
        ({"bounds": {"delay": (20, 40)}}, "0 to 1 s"),
        ({"fix": ["delay"], "free": ["delay"]}, "cannot be fixed and also"),
        ({"hold_out": 20}, "from 0 to 0.5"),
    ],
)
def test_bad_choices_are_refused_with_the_cause(pendulum, logs_of, arguments, message):
    with pytest.raises(InputError, match=message):
        fit(logs_of(), pendulum, **arguments)


def test_logs_with_nothing_to_fit_are_refused(pendulum):
    for seconds, message in ((1, "at least 100 readings"), (4, "no joint moves")):
        with pytest.raises(InputError, match=message):
            fit([chirp_log(pendulum, load_params(pendulum), seconds, amplitude=0)], pendulum)


def test_with_everything_fixed_the_start_is_only_scored(pendulum, logs_of):
    result = fit(logs_of(delay=0.02), pendulum, model="pace", fix=PACE)
    assert result.params == result.start
    assert result.scores["train"]["pendulum"].after == result.scores["train"]["pendulum"].before > 0.005
