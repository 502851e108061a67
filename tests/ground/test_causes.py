"""A walk with one known fault, which must be its only finding."""

import math
import re

import numpy as np
import pytest

import servotwin
from ground.seeded_walks import Fault, hung, policy_file, walk, walker
from mujoco_sim_node.params import load_params
from mujoco_sim_node.plant import Plant
from servotwin_core.errors import InputError
from servotwin_core.log import Log, Series
from servotwin_identify.diagnosis.checks import Setup, check_setup
from servotwin_identify.fit import load_fit, save_fit

pytestmark = pytest.mark.shared
MICROBAN, DUCK = "microban", "open_duck_mini_v2"


@pytest.mark.parametrize(
    ("name", "fault"),
    [
        (MICROBAN, Fault()),
        (DUCK, Fault()),
        (MICROBAN, Fault(cause="gain", size=0.76, set={"error_gain_ratio": 0.76})),
        (MICROBAN, Fault(cause="backlash", size=0.06, set={"backlash": 0.06})),
        (MICROBAN, Fault(cause="floor", size=0.08, set={"floor_friction": 0.08})),
        (MICROBAN, Fault(cause="model", size=0.022, set={"com_x": -0.022})),
        (MICROBAN, Fault(cause="imu_delay", size=0.08, set={"imu_delay": 0.08})),
        (MICROBAN, Fault(cause="imu_mounting", size=math.pi, turn=(0, 0, math.pi))),
        (MICROBAN, Fault(cause="estimator_drift", size=0.12, lag_s=0.12)),
        (MICROBAN, Fault("inverted", "inverted", "left_hip_pitch")),
    ],
    ids=lambda each: getattr(each, "cause", None) or "",
)
def test_the_fault_is_the_only_finding_and_has_its_size(name, fault):
    findings = servotwin.diagnose(walk(name, fault, seconds=1.6)[0], walker(name)).findings
    assert [(each.cause, each.joint) for each in findings] == [(fault.cause, fault.joint)] * bool(fault.cause)
    if fault.size:
        assert findings[0].size == pytest.approx(fault.size, rel=0.25)


def test_a_soft_hip_that_the_floor_holds_still_is_not_stuck():
    log = walk(MICROBAN, Fault(set={"right_hip_roll.error_gain_ratio": 0.42}), seconds=4)[0]
    assert not check_setup(
        Setup(log, walker(MICROBAN).with_base("fixed"), hanging=False), load_params(walker(MICROBAN))
    ).findings


def test_a_fall_from_delay_is_explained_and_confirmed_in_closed_loop():
    log, fell = walk(MICROBAN, Fault(set={"delay": 0.13}), ramp=True, command=(0.3, 0, 0))
    result = servotwin.diagnose(log, walker(MICROBAN), policy=policy_file(MICROBAN))
    words = re.fullmatch(
        r"It fell at (.+) s\. Targets act (\d+) ms late, and this policy walks up to (\d+) ms\.",
        result.verdict,
    )
    when, late, margin = map(float, words.groups())
    assert (when, late) == (pytest.approx(fell, abs=0.06), pytest.approx(130, abs=10))
    assert 40 <= margin <= 100
    transfer = result.to_json()["transfer"]
    assert transfer["falls"]["confirmed"]
    assert transfer["falls"]["real_per_min"] == pytest.approx(60 / (fell - 2), rel=0.1)
    assert transfer["shares"]["delay"] == pytest.approx(1, abs=0.15)


def test_a_delay_that_only_the_walk_has_is_a_disagreement():
    logs = [hung(MICROBAN, True), walk(MICROBAN, Fault(set={"delay": 0.15}), seconds=1.2)[0]]
    assert [each.cause for each in servotwin.diagnose(logs, walker(MICROBAN)).findings] == [
        "delay",
        "disagreement",
    ]


def test_a_fall_after_the_torque_was_cut_is_put_down_to_that():
    robot, time = walker(MICROBAN), np.arange(0, 1.5, 0.02)
    targets = Series(time, np.tile(robot.home, (len(time), 1)))
    torque = Series(time, np.tile(time[:, None] < 0.3, len(robot.joints)).astype(float))
    positions, _, imu = Plant(robot, drawn=False).rollout_with_imu(targets, time, robot.home, torque)
    sensed = Series(time, np.hstack([imu.orientation, imu.gyro, imu.acceleration]))
    log = Log(
        source="cut",
        joints=robot.names,
        targets=targets,
        positions=Series(time, positions),
        imu=sensed,
        torque_enabled=torque,
    )
    assert "The torque of the legs was switched off at 0.3 s" in servotwin.diagnose(log, robot).verdict


def test_a_fit_on_the_ground_recovers_the_faults_and_is_stored_whole(tmp_path):
    log = walk(MICROBAN, Fault(set={"delay": 0.05, "payload": 0.25}), seconds=1.8)[0]
    result = servotwin.fit(log, walker(MICROBAN))
    knee = result.params["left_knee"]
    assert knee.delay + knee.sensor_delay == pytest.approx(0.05, abs=0.005)
    assert knee.payload + 0.82 * (knee.mass_ratio - 1) == pytest.approx(0.25, abs=0.08)
    assert np.mean([each.after for each in result.scores["held_out"].values()]) < 0.005
    save_fit(result, tmp_path / "fit.json")
    assert load_fit(tmp_path / "fit.json") == result
    assert load_params(walker(MICROBAN), tmp_path / "fit.json") == result.params
    save_fit(result, tmp_path / "fit.json")


def test_what_shows_only_on_the_ground_cannot_be_fitted_to_a_hanging_log():
    with pytest.raises(InputError, match="payload can be fitted only to a log of the robot on its feet"):
        servotwin.fit(hung(MICROBAN, True), walker(MICROBAN), free="payload")


def test_a_parameter_of_the_whole_robot_cannot_be_given_to_one_joint():
    with pytest.raises(InputError, match="whole robot"):
        load_params(walker(MICROBAN), None, {"left_knee.floor_friction": 0.3})
