"""Recordings of real arms. benchmarks/diagnosis_cases.py has all of them."""

from dataclasses import replace

import numpy as np
import pytest

import servotwin
from diagnosis.seeded_faults import delayed, hanging
from mujoco_sim_node.params import load_params
from replay_compare.sweep import Experiment
from servotwin_core.log import Series
from support import SHARED

pytestmark = pytest.mark.shared
SECOND = SHARED / "so101-second-arm"


def test_a_real_scale_mistake_is_named_on_the_joints_that_have_it():
    findings = servotwin.diagnose(SECOND / "circle_rad.csv", "so101").findings
    scales = {each.joint: each.size for each in findings if each.cause == "scale"}
    assert scales["shoulder_pan"] == pytest.approx(100 / 110, abs=0.015)
    assert scales["wrist_flex"] == pytest.approx(100 / 95, abs=0.015)
    assert all(each.cause != "friction" for each in findings)


def test_a_sound_log_has_no_mistake_and_a_late_joint_in_it_comes_first():
    log = servotwin.load(SECOND / "spiral_as_sent.csv", "so101")
    sound = servotwin.diagnose(log, "so101").findings
    assert len(sound) <= 4 and not any(each.mistake for each in sound)
    # This elbow has less friction than simulated and a small error of scale, which both hide a delay.
    first = servotwin.diagnose(delayed(log, ["elbow_flex"], 0.05), "so101").findings[0]
    assert (first.joint, first.cause) == ("elbow_flex", "delay")
    assert first.size == pytest.approx(0.05, abs=0.015)


def test_a_slow_swing_of_an_unloaded_joint_proves_no_fault_and_cannot_tell_a_delay_from_a_rate_limit():
    log = servotwin.load(SHARED / "so101-arm/train/friction_gravity", "so101")
    assert servotwin.diagnose(log, "so101").findings == ()
    (only,) = servotwin.diagnose(delayed(log, ["gripper"], 0.05), "so101").findings
    assert (only.joint, only.cause) == ("gripper", "delay") and "rate_limit" in only.alternatives


def test_a_gain_and_a_friction_that_only_cancel_each_other_are_no_findings():
    assert servotwin.diagnose(SHARED / "so101-arm/train/chirp_sweep", "so101").findings == ()


def test_an_offset_that_is_too_small_for_a_finding_does_not_hide_a_late_joint():
    log = servotwin.load(SECOND / "circle_as_sent.csv", "so101")  # Its wrist_roll reads 0.033 rad low.
    (only,) = servotwin.diagnose(delayed(log, ["wrist_roll"], 0.05), "so101").findings
    assert (only.joint, only.cause) == ("wrist_roll", "delay") and only.size_ci[0] < 0.05 < only.size_ci[1]


def test_one_joint_that_becomes_late_in_a_real_log_is_found_with_its_start():
    log = servotwin.load(SHARED / "so101-arm/train/prbs_excitation", "so101")
    time, late = log.positions.time, delayed(log, ["shoulder_pan"], 0.08)
    values = np.where(time[:, None] < 96, log.positions.values, late.positions.values)
    (only,) = servotwin.diagnose(replace(late, positions=Series(time, values)), "so101").findings
    assert (only.joint, only.cause, only.start_s) == ("shoulder_pan", "delay", pytest.approx(96, abs=1))
    assert only.size_ci[0] < 0.08 < only.size_ci[1]


def test_a_walk_that_nothing_marks_as_one_gets_no_finding():
    robot = hanging("microban").with_base("free")
    experiment = Experiment(robot, robot.model.with_name("walk.onnx"), load_params(robot), (0.3, 0, 0), 2)
    log = replace(experiment.episode({}).log, origin=None, run_info={}, imu=None)
    result = servotwin.diagnose(log, robot)
    assert result.findings == () and not result.hanging_free and result.support.kind == "ground"
