import numpy as np
import pytest

from policy_node.motions import LogMotion, load_targets, save_targets
from servotwin_core.errors import InputError
from servotwin_core.log import Series
from support import builtin

ARM = builtin("so101")
NAN = float("nan")


def series(time, values):
    return Series(np.array(time, float), np.array(values, float))


def at(motion, t):
    return motion.step(t, None, None).tolist()


def test_targets_are_held_from_the_first_under_their_aliases():
    motion = LogMotion(ARM, ["jaw", "Rotation", "wheel"], series([100, 101], [[1, 0.1, 5], [1.2, 0.2, 5]]))
    assert motion.start_pose.tolist() == at(motion, 0) == at(motion, 0.99) == [0.1, 0, 0, 0, 0, 1]
    assert at(motion, 1) == at(motion, 50) == [0.2, 0, 0, 0, 0, 1.2]
    assert motion.duration == pytest.approx(1.02)
    assert motion.warnings == (
        "no targets in the log, so kept at home: shoulder_lift, elbow_flex, wrist_flex, wrist_roll",
        "not joints of this robot, so left out: wheel",
    )


def test_missing_targets_hold_the_one_before():
    values = [[NAN, NAN, NAN], [NAN, 0.1, NAN], [0.3, NAN, NAN], [np.inf, 0.2, NAN]]
    motion = LogMotion(ARM, ["shoulder_pan", "shoulder_lift", "gripper"], series([0, 1, 2, 3], values))
    assert [at(motion, t)[:2] for t in (0, 1, 2)] == [[0.3, 0.1], [0.3, 0.1], [0.3, 0.2]]
    assert at(motion, 0)[5] == 0.5
    assert motion.clamped == 0


def test_targets_past_a_limit_are_clamped_and_counted():
    motion = LogMotion(ARM, ["gripper"], series([0, 1, 2, 3], [[-1], [NAN], [1], [3]]))
    assert [at(motion, t)[5] for t in range(4)] == [-0.174, -0.174, 1, 1.745]
    assert motion.clamped == 2
    assert "clamped to the joint limits: 2 of gripper" in motion.warnings[0]


def test_a_log_in_unix_time_plays_every_target_on_its_own_tick():
    ticks = np.arange(500)
    motion = LogMotion(ARM, ["shoulder_pan"], series(1.79e9 + ticks * 0.02, ticks[:, None] / 1000))
    assert [at(motion, tick * 0.02)[0] for tick in ticks] == (ticks / 1000).tolist()


@pytest.mark.parametrize(
    ("joints", "targets", "message"),
    [
        (["knee"], series([0], [[0]]), "it names knee, and the robot has shoulder_pan"),
        (["gripper"], series([], np.empty((0, 1))), "no target"),
        (["gripper", "Jaw"], series([0], [[0, 1]]), "'gripper' and 'Jaw' both mean gripper"),
    ],
)
def test_a_log_that_cannot_drive_the_robot_is_refused(joints, targets, message):
    with pytest.raises(InputError, match=message):
        LogMotion(ARM, joints, targets)


def test_saved_targets_play_the_same(tmp_path):
    save_targets(tmp_path / "targets", ("Elbow", "épaule"), series([5, 6], [[0.1, 0], [0.2, 0]]))
    motion = load_targets(tmp_path / "targets", ARM)
    assert [at(motion, t)[2] for t in (0, 1)] == [0.1, 0.2]


def test_a_missing_cut_or_newer_targets_file_is_named(tmp_path):
    path = tmp_path / "targets.npz"
    with pytest.raises(InputError, match=r"targets\.npz: No such file"):
        load_targets(path, ARM)
    save_targets(path, ["gripper"], series([0], [[0]]))
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(InputError, match=r"targets\.npz: not a file of targets"):
        load_targets(path, ARM)
    np.savez(path, format_version=2)
    with pytest.raises(InputError, match="format_version is 2"):
        load_targets(path, ARM)
