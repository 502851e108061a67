"""Faults of a known size are put into simulated logs, and must come back, with nothing else."""

import math
from dataclasses import replace

import numpy as np
import pytest

import servotwin
from diagnosis import seeded_faults
from diagnosis.seeded_faults import Fault, hanging, simulate, targets_of
from mujoco_sim_node.params import load_params
from servotwin_core.log import Series
from servotwin_core.units import TICK_RAD
from servotwin_identify.diagnosis.case import Case

ARM, PENDULUM = hanging("so101"), hanging("pendulum_sts3215")
SWINGS = targets_of(PENDULUM, "identify", duration=15, amplitude=0.7)
WAVES = targets_of(ARM, "identify", duration=9)


def named(result):
    return [(each.joint, each.cause) for each in result.findings]


def covers(finding, size):
    return finding.size_ci[0] <= size <= finding.size_ci[1]


@pytest.mark.parametrize(
    ("parameter", "value", "cause", "size"),
    [
        ("delay", 0.035, "delay", 0.035),
        ("error_gain_ratio", 0.5, "gain", 0.5),
        ("friction_base", 0.2524, "friction", 0.2),
        ("armature", 0.1284, "inertia", 0.1),
        ("backlash", 0.05, "backlash", 0.05),
        ("max_speed", 1.5, "rate_limit", 1.5),
        ("max_acceleration", 20, "rate_limit", 20),
        ("max_pwm", 0.4, "torque_limit", 0.4),
    ],
)
def test_one_fault_is_the_only_finding_and_its_interval_covers_it(parameter, value, cause, size):
    (only,) = servotwin.diagnose(simulate(PENDULUM, SWINGS, {parameter: value}), PENDULUM).findings
    assert (only.joint, only.cause, only.mistake) == ("pendulum", cause, False)
    assert covers(only, size) and only.size == pytest.approx(size, rel=0.1)
    assert only.share > 0.8


def test_a_soft_and_late_servo_has_both_findings_and_only_the_delay_as_dead_time():
    result = servotwin.diagnose(
        simulate(PENDULUM, SWINGS, {"error_gain_ratio": 0.7, "delay": 0.02}), PENDULUM
    )
    sizes = {each.cause: each.size for each in result.findings}
    assert sizes == {"gain": pytest.approx(0.7, rel=0.03), "delay": pytest.approx(0.02, abs=0.002)}
    assert result.dead_time_ci[0] < 0.02 < result.dead_time_ci[1] < 0.03 < result.joints["pendulum"].lag_s
    left = result.joints["pendulum"].unexplained_rad
    assert result.unexplained == pytest.approx(left / result.gap_rad, abs=1e-6)


def test_causes_that_a_gentle_motion_cannot_tell_apart_are_one_finding_until_steps_are_added():
    gentle = replace(
        simulate(PENDULUM, targets_of(PENDULUM, duration=10, amplitude=0.2), {"error_gain_ratio": 0.6}),
        source="chirp",
    )
    (both,) = servotwin.diagnose(gentle, PENDULUM).findings
    assert (both.cause, both.alternatives) == ("gain", ("motor",))
    assert "cannot tell which" in both.advice and "steps large enough" in both.advice

    steps = replace(simulate(PENDULUM, SWINGS, {"error_gain_ratio": 0.6}), source="steps")
    (one,) = servotwin.diagnose([gentle, steps], PENDULUM).findings
    assert (one.cause, one.alternatives, one.logs) == ("gain", (), ("chirp", "steps"))


@pytest.mark.parametrize(("amplitude", "friction"), [(0.1, 0.9), (0.06, 0.35), (0.06, 0.9)])
def test_heavy_friction_under_small_steps_is_the_only_finding(amplitude, friction):
    steps = targets_of(PENDULUM, "steps", duration=12, amplitude=amplitude)
    (only,) = servotwin.diagnose(simulate(PENDULUM, steps, {"friction_base": friction}), PENDULUM).findings
    assert only.cause == "friction" and set(only.alternatives) <= {"dead_band"}
    assert covers(only, friction - load_params(PENDULUM)["pendulum"].friction_base)


def test_friction_and_a_dead_band_under_small_steps_are_one_finding_that_names_both():
    steps = targets_of(PENDULUM, "steps", duration=12, amplitude=0.1)
    log = simulate(PENDULUM, steps, {"friction_base": 0.3, "dead_band": 0.03})
    (only,) = servotwin.diagnose(log, PENDULUM).findings
    assert {only.cause, *only.alternatives} == {"friction", "dead_band"}


def test_friction_and_a_dead_band_are_two_findings_where_the_motion_tells_them_apart():
    log = simulate(PENDULUM, SWINGS, {"friction_base": 0.3, "dead_band": 0.03})
    found = {each.cause: each.alternatives for each in servotwin.diagnose(log, PENDULUM).findings}
    assert found == {"friction": (), "dead_band": ()}


def test_a_finding_of_one_log_in_three_says_so_and_follows_those_that_repeat():
    faults = {"delay": 0.03}, {"delay": 0.03, "max_speed": 0.8}, {"delay": 0.03}
    logs = [
        replace(simulate(PENDULUM, SWINGS, each), source=name)
        for name, each in zip("abc", faults, strict=True)
    ]
    result = servotwin.diagnose(logs, PENDULUM)
    assert [(each.cause, each.logs) for each in result.findings] == [
        ("delay", ("a", "b", "c")),
        ("rate_limit", ("b",)),
    ]


def test_another_winding_is_the_motor_and_not_the_gears():
    twelve_volts = {"kt": 2.26, "R": 4.16}
    (only,) = servotwin.diagnose(simulate(PENDULUM, SWINGS, twelve_volts), PENDULUM).findings
    assert only.cause == "motor" and covers(only, 2.26 / 1.21164) and "gears" not in only.advice


def test_a_torque_limit_on_a_loaded_joint_is_not_taken_for_locked_gears():
    log = simulate(ARM, targets_of(ARM, "steps", duration=10), {"elbow_flex.max_pwm": 0.19})
    assert named(servotwin.diagnose(log, ARM)) == [("elbow_flex", "torque_limit")]


def test_a_stuck_joint_that_flexes_under_its_load_is_stuck():
    log = simulate(ARM, WAVES, {"elbow_flex.max_speed": 1e-6, "elbow_flex.error_gain_ratio": 0.5})
    assert np.ptp(log.positions.values[:, ARM.index("elbow_flex")]) > 6 * TICK_RAD
    assert named(servotwin.diagnose(log, ARM))[0] == ("elbow_flex", "stuck")


def test_joints_that_stand_still_under_targets_too_quick_for_their_limit_are_not_stuck():
    log = simulate(ARM, targets_of(ARM, "identify", duration=30), {"max_acceleration": 4.1})
    assert named(servotwin.diagnose(log, ARM)) == [(None, "rate_limit")]


@pytest.mark.shared
def test_a_wrong_load_that_hardly_shows_is_no_fault_of_the_servo():
    duck = hanging("open_duck_mini_v2")
    mirrored = Fault("inverted", ("left_hip_yaw",), "inverted")
    log = simulate(duck, targets_of(duck, "multisine", duration=10), faults=[mirrored])
    assert set(named(servotwin.diagnose(log, duck))) <= {("left_hip_yaw", "inverted")}


def test_wrong_masses_do_not_lengthen_a_delay():
    heavier = [Fault("masses", (None,), "model", 1.4)]
    result = servotwin.diagnose(simulate(ARM, WAVES, {"delay": 0.03}, heavier), ARM)
    found = {each.cause: each for each in result.findings}
    assert set(named(result)) <= {(None, "delay"), (None, "model")}
    assert covers(found["delay"], 0.03) and found["delay"].size == pytest.approx(0.03, abs=0.004)


def test_a_delay_of_the_last_minute_of_five_is_found_with_its_start():
    targets = targets_of(PENDULUM, "multisine", duration=300, amplitude=0.5)
    sound, late = (simulate(PENDULUM, targets, {"delay": each}) for each in (0, 0.08))
    readings = np.where(targets.time[:, None] < 240, sound.positions.values, late.positions.values)
    (only,) = servotwin.diagnose(replace(sound, positions=Series(targets.time, readings)), PENDULUM).findings
    assert (only.cause, only.start_s, only.end_s) == ("delay", pytest.approx(240, abs=1), None)
    assert covers(only, 0.08) and 0.8 < only.share <= 1 and "starts at about 240 s" in only.advice


def test_a_healthy_arm_gets_no_list():
    differences = seeded_faults.healthy_differences(ARM, np.random.default_rng(0))
    result = servotwin.diagnose(simulate(ARM, WAVES, differences), ARM)
    assert result.findings == () and "Nothing is wrong" in result.verdict and "fit it" in result.verdict
    assert result.dead_time_ci[0] <= differences["delay"] <= result.dead_time_ci[1]
    assert "wrist_roll" in result.undecided_signs  # Gravity has no hold on it.


def test_a_fault_of_all_joints_is_one_finding_beside_a_joints_own():
    result = servotwin.diagnose(simulate(ARM, WAVES, {"delay": 0.03, "wrist_roll.delay": 0.09}), ARM)
    own, shared = result.findings
    assert (own.joint, shared.joint) == ("wrist_roll", None) and "but wrist_roll" in shared.advice
    assert covers(own, 0.09) and covers(shared, 0.03) and result.dead_time_s == pytest.approx(0.03, abs=0.002)
    assert result.fit_flags == ("--free", "wrist_roll.delay", "--share", "delay")


@pytest.mark.parametrize(
    "fault",
    [
        Fault("inverted", ("shoulder_lift",), "inverted"),
        Fault("zero", ("elbow_flex",), "offset", -1.0),
        Fault("swapped", ("shoulder_pan", "shoulder_lift"), "swapped"),
        Fault("scale", ("wrist_flex",), "scale", 0.9),
        Fault("offset reading", ("elbow_flex",), "offset", 0.5),
    ],
    ids=lambda fault: fault.kind,
)
def test_a_mistake_of_the_set_up_is_the_only_finding(fault):
    result = servotwin.diagnose(simulate(ARM, WAVES, faults=[fault]), ARM)
    (only,) = result.findings
    assert fault.is_named_by(only, only_first=True) and only.mistake and result.record_again
    assert fault.size is None or covers(only, fault.size)


def test_what_a_gripper_holds_is_left_out():
    time = WAVES.time
    closing = WAVES.values.copy()
    closing[(time > 3) & (time < 6), 5] = 0
    log = simulate(ARM, Series(time, closing))
    held = log.positions.values.copy()
    held[:, 5] = np.maximum(held[:, 5], 0.25)
    result = servotwin.diagnose(replace(log, positions=Series(time, held)), ARM)
    assert result.findings == () and any("gripper holds something" in each for each in result.warnings)


def test_a_log_without_lerobots_acceleration_limit_is_healthy():
    opened = {
        name: joint.model_copy(update={"limiters": type(joint.limiters)()})
        for name, joint in ARM.joints.items()
    }
    log = simulate(
        ARM.model_copy(update={"joints": opened}),
        WAVES,
        {"max_acceleration": math.inf, "gripper.max_pwm": 0.5},
    )
    result = servotwin.diagnose(log, ARM)
    assert result.negligible and any("no max_acceleration" in each for each in result.warnings)


@pytest.mark.shared
def test_one_acceleration_limit_on_a_hanging_duck_is_one_finding():
    duck = hanging("open_duck_mini_v2")
    result = servotwin.diagnose(simulate(duck, targets_of(duck, duration=10), {"max_acceleration": 40}), duck)
    (only,) = result.findings
    assert (only.joint, only.cause, only.unit) == (None, "rate_limit", "rad/s^2") and covers(only, 40)
    assert result.fit_flags == ("--share", "max_acceleration")


def test_seeded_pendulums_with_up_to_three_faults():
    """A sample of what benchmarks/diagnosis_cases.py counts."""
    named, true = [], []
    for seed in range(12):
        case = seeded_faults.draw(seed, ("pendulum_sts3215", "pendulum_xl330"))
        findings = servotwin.diagnose(case.log, case.robot).findings
        named += [any(fault.is_named_by(each) for each in findings) for fault in case.observable]
        true += [any(fault.is_named_by(each) for fault in case.faults) for each in findings]
    assert len(named) > 15 and np.mean(named) >= 0.85 and np.mean(true) >= 0.85


def test_which_joints_move_goes_by_the_readings_and_not_by_the_surrogates_error():
    case = Case.of(simulate(PENDULUM, SWINGS, {}), PENDULUM, load_params(PENDULUM))
    cancelled = case.reweighed(np.nan_to_num(case.measured), {}, 1.0, {})
    assert list(cancelled.subjects) == ["pendulum"]


def test_another_winding_is_not_taken_for_a_gain_and_masses():
    case = seeded_faults.draw(1011, ("pendulum_sts3215", "pendulum_xl330"))
    assert sorted(fault.kind for fault in case.faults) == ["delay", "winding"]
    assert sorted(each.cause for each in servotwin.diagnose(case.log, case.robot).findings) == [
        "delay",
        "motor",
    ]
