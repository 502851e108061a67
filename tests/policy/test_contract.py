"""Terms, their settings and the action side, on a robot of two joints whose IMU is on its side."""

import hashlib

import numpy as np
import pytest
from onnx import helper

from policy.networks import linear, save
from policy_node.onnx_policy import OnnxPolicy
from servotwin_core.backend import ImuSample, Reading
from servotwin_core.errors import InputError
from servotwin_core.robot import load_robot

NAN = float("nan")
# The trunk's x, y, z are the sensor's -z, x, -y.
MOUNTING = (0.5, -0.5, -0.5, 0.5)
ROBOT = f"""\
name: two
supply: {{voltage: 8}}
imu: {{device: bmi088, mounting: {list(MOUNTING)}}}
feet: {{left: {{body: l}}, right: {{body: r}}}}
defaults: {{servo: xl330, gains: {{p: 100}}, limits: [-3, 3]}}
joints: {{a: {{id: 1, home: 0.5}}, b: {{id: 2}}}}
"""
MJLAB = {
    "joint_names": "a,b",
    "default_joint_pos": "0.500,0.000",
    "observation_names": "joint_vel,command",
    "action_scale": "0.25",
}


@pytest.fixture
def robot(tmp_path):
    def robot(policy):
        (tmp_path / "robot.yaml").write_text(f"{ROBOT}policy: {{{policy}}}\n")
        return load_robot(tmp_path / "robot.yaml")

    return robot


@pytest.fixture
def load(tmp_path, robot):
    """A policy whose two actions are its first two inputs."""

    def load(width, policy="", **metadata):
        return OnnxPolicy(linear(tmp_path / "net.onnx", np.eye(width, 2), metadata), robot(policy))

    return load


@pytest.fixture
def observing(load):
    return lambda terms, width: load(width, f"observation: [{terms}], action: {{scale: 1}}")


@pytest.fixture
def acting(load):
    """The actions are the velocities, and the inputs after them are the last actions and targets."""
    return lambda action, more="": load(
        6, f"observation: [joint_vel, actions, targets], action: {{{action}}}, {more}"
    )


def step(policy, velocity=(3, 4), voltage=8.0, gyro=(1, 2, 3), orientation=MOUNTING, contacts=(1, 0)):
    imu = ImuSample(np.array(orientation, float), np.array(gyro, float), np.array([4.0, 5, 6]))
    reading = Reading(
        0.0, np.array([1.0, 2]), np.array(velocity, float), voltage, imu, np.array(contacts, float)
    )
    return policy.step(0.0, reading, np.array([7.0, 8, 9]))


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("gyro", [-3, 1, -2]),
        ("{term: base_ang_vel, frame: sensor}", [1, 2, 3]),
        ("accelerometer", [-6, 4, -5]),
        ("{term: accelerometer, frame: sensor, offset: [1.3, 0, 0]}", [5.3, 5, 6]),
        ("gravity", [0, 0, -1]),
        ("{term: gravity, frame: sensor}", [0, 1, 0]),
        ("contacts", [1, 0]),
        ("{term: joint_pos, joints: [b, a]}", [2, 0.5]),
        ("{term: joint_pos, relative: false}", [1, 2]),
        ("targets", [0.5, 0]),
        ("{term: targets, relative: true}", [0, 0]),
        ("{term: command, clip: 8.5, scale: [1, 2, 10]}", [7, 16, 85]),
        ("{term: command, clip: [7.5, .inf]}", [7.5, 8, 9]),
        ("{term: head_command, values: [1, 2, 3, 4]}", [1, 2, 3, 4]),
    ],
)
def test_each_term_holds_what_the_manual_says(observing, term, expected):
    policy = observing(term, len(expected))
    step(policy)
    assert policy.observation == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("keys", "seen"),
    [
        ("delay_steps: 2", [[1], [1], [1], [2]]),
        ("history: 3", [[1, 1, 1], [1, 1, 2], [1, 2, 3], [2, 3, 4]]),
        ("history: 2, delay_steps: 1, order: newest_first", [[1, 1], [1, 1], [2, 1], [3, 2]]),
    ],
)
def test_delay_and_history_start_full_of_the_first_sample(observing, keys, seen):
    policy = observing(f"{{term: joint_vel, {keys}}}", 2 * len(seen[0]))
    for _ in range(2):
        for value, expected in enumerate(seen, 1):
            step(policy, (value, -value))
            assert policy.observation.reshape(-1, 2).tolist() == [[each, -each] for each in expected]
        policy.reset()


def test_labels_name_every_input_once(observing):
    policy = observing("{term: contacts, history: 2}, {term: constant, values: [1]}, contacts", 7)
    assert " ".join(policy.observation_labels) == (
        "contacts.left[-1] contacts.right[-1] contacts.left contacts.right constant.0 "
        "contacts.left#2 contacts.right#2"
    )
    assert policy.needs == {"contacts"}


@pytest.mark.parametrize("policy", ["", "observation: [joint_vel, command]"])
def test_metadata_gives_each_term_its_scale_clip_and_history(load, policy):
    policy = load(
        7,
        policy,
        **MJLAB,
        observation_terms_scale="0.500,1.000;2.000;3.000",
        observation_terms_clip="-3.500;3.500,-inf;inf",
        observation_terms_history_length="2.000,0.000",
        observation_terms_flatten_history_dim="1.000,1.000",
    )
    step(policy, (1, 2)), step(policy, (3, 4))
    assert policy.observation.tolist() == [0.5, 1, 1.5, 1.75, 7, 16, 27]
    assert policy.warnings == ()


@pytest.mark.parametrize(
    ("policy", "warning"),
    [
        ("action: {scale: 1}", "action.scale is 1.0, but the metadata of net.onnx says 0.25"),
        ("joints: [b, a]", "joints is b, a, but the metadata of net.onnx says a, b"),
        ("default_pose: {a: 0.6}", "default_pose.a is 0.6, but the metadata of net.onnx says 0.5"),
        (
            "observation: [command, joint_vel]",
            "is command, joint_vel, but the metadata of net.onnx says joint_vel",
        ),
        ("observation: [{term: joint_vel, scale: 2}, command]", "joint_vel's scale is 2.0, but"),
    ],
)
def test_a_disagreement_with_the_metadata_is_reported(load, policy, warning):
    (reported,) = load(5, policy, **MJLAB, observation_terms_scale="0.050,1.000").warnings
    assert warning in reported


def test_the_metadatas_rounding_and_a_fallback_are_no_disagreement(load):
    policy = load(5, "default_pose: {a: 0.5004}, action: {fallback_scale: 1}", **MJLAB)
    assert policy.warnings == ()
    assert step(policy) == pytest.approx([0.5004 + 0.75, 1])


@pytest.mark.parametrize(
    ("spec", "gyro", "warnings"), [("", [1, 2, 3], 1), ("imu_frame: trunk", [-3, 1, -2], 0)]
)
def test_a_gyro_known_only_from_metadata_has_the_sensors_axes_with_a_warning(load, spec, gyro, warnings):
    policy = load(3, spec, **MJLAB | {"observation_names": "base_ang_vel"})
    step(policy)
    assert policy.observation == pytest.approx(gyro)
    assert ["policy.imu_frame" in each for each in policy.warnings] == [True] * warnings


def test_a_gyro_listed_in_the_robot_file_with_no_frame_warns_too(load):
    (warning,) = load(3, "observation: [gyro]", **MJLAB | {"observation_names": "base_ang_vel"}).warnings
    assert "the trunk's are used" in warning


@pytest.mark.parametrize(
    ("policy", "metadata", "warning"),
    [
        ("", {"observation_names": "joint_vel,goal"}, "puts in command for goal"),
        ("", {"default_joint_pos": "3.2,0"}, "a is 3.2, outside its limits of -3 to 3"),
        ("joints: [a, b]", {"joint_names": "y,x", "default_joint_pos": ""}, "says y, x"),
    ],
)
def test_metadata_that_cannot_be_followed_is_reported(load, policy, metadata, warning):
    (reported,) = load(5, f"observation: [joint_vel, command], {policy}", **MJLAB | metadata).warnings
    assert warning in reported


def test_the_metadatas_settings_win_over_a_fallbacks(load):
    spec = "fallback_observation: [{term: joint_vel, scale: 2}, {term: phase, period_s: 9}]"
    own = {"observation_names": "joint_vel,phase", "observation_terms_scale": "1,1", "phase_period_s": "4"}
    policy = load(4, spec, **MJLAB | own)
    policy.step(1.0, Reading(0.0, np.zeros(2), np.array([3.0, 4]), 8.0), np.zeros(3))
    assert policy.observation == pytest.approx([3, 4, 0, 1])


def test_the_network_sees_its_action_clipped_but_the_record_is_raw(acting):
    policy = acting("scale: 0.1, clip: 3.5")
    assert step(policy) == pytest.approx([0.8, 0.35])
    assert policy.action.tolist() == [3, 4]
    step(policy)
    assert policy.observation[2:] == pytest.approx([3, 3.5, 0.8, 0.35])


def test_low_pass_goes_by_joint_and_leaves_the_first_step_alone(acting):
    policy = acting('scale: 1, low_pass: {"*": 0.7, b: 0.5}')
    assert step(policy, (1, 1)) == pytest.approx([1.5, 1])
    assert step(policy, (0, 0)) == pytest.approx([0.8, 0.5])
    assert step(policy, (0, 0)) == pytest.approx([0.59, 0.25])


def test_rate_limit_counts_from_the_start_pose(acting):
    policy = acting("scale: 1, rate_limit: 5")
    targets = np.array([step(policy, (0.25, -1)) for _ in range(3)])
    assert targets == pytest.approx(np.array([[0.6, -0.1], [0.7, -0.2], [0.75, -0.3]]))


def test_voltage_scaling_is_clamped_and_bridges_a_missing_reading(acting):
    policy = acting("scale: 1, voltage_scaling: {nominal: 7.4, range: [6, 9.5]}")
    targets = [step(policy, (0, 1), volts)[1] for volts in (NAN, 8, NAN, 0, 3, 12)]
    assert targets == pytest.approx([1, 0.925, 0.925, 0.925, 7.4 / 6, 7.4 / 9.5])
    assert policy.needs == {"voltage"}


@pytest.mark.parametrize(
    ("missing", "name"),
    [
        ({"gyro": [NAN] * 3}, "gyro"),
        ({"orientation": [NAN] * 4}, "gravity"),
        ({"orientation": [0] * 4}, "gravity"),
        ({"contacts": [NAN] * 2}, "contacts"),
    ],
)
def test_a_missing_sensor_is_bridged_for_half_a_second_then_holds_until_it_is_back(observing, missing, name):
    policy = observing("joint_vel, gyro, gravity, contacts", 10)
    step(policy)
    good = policy.observation[2:].tolist()
    for count in range(25):
        assert step(policy, (0, count), **missing)[1] == count
        assert policy.observation[2:].tolist() == good
    assert step(policy, (0, 99), **missing)[1] == 24
    assert policy.rejected == f"no reading of {name} for over 0.5 s"
    assert step(policy, (0, 1))[1] == 1
    assert policy.rejected is None


def test_a_switch_carries_actions_targets_and_filter_over_by_joint(acting):
    old, new = acting("scale: 1"), acting("scale: 1, low_pass: 0.5", "joints: [b, a]")
    step(new, (9, 9)), step(old, (1, 2))
    new.take_over(old)
    assert step(new, (0, 0)) == pytest.approx([1, 1])
    assert new.observation[2:].tolist() == [2, 1, 2, 1.5]


def test_a_switch_keeps_the_last_good_readings_and_the_action_history(observing):
    old, new = (observing(f"joint_vel, gyro, {{term: actions, history: {n}}}", 5 + 2 * n) for n in (2, 3))
    step(old, (1, 2)), step(old, (3, 4))
    new.take_over(old)
    step(new, (NAN, NAN), gyro=[NAN] * 3)
    assert new.observation.tolist() == [3, 4, -3, 1, -2, 1, 2, 1, 2, 3, 4]


@pytest.fixture
def accumulator(tmp_path, robot):
    """Its state is the sum of the square roots of the velocities, and its action is the state before."""
    nodes = [
        helper.make_node("Sqrt", ["obs"], ["root"]),
        helper.make_node("Add", ["root", "h_in"], ["h_out"]),
        helper.make_node("Identity", ["h_in"], ["actions"]),
    ]
    path = save(
        tmp_path / "n.onnx", nodes, {"obs": [1, 2], "h_in": [1, 2]}, {"actions": None, "h_out": None}, {}
    )
    return OnnxPolicy(path, robot("observation: [joint_vel], action: {scale: 1}"))


def test_recurrent_state_that_is_not_finite_holds_the_pose_and_is_zeroed(accumulator):
    assert [step(accumulator, (0, speed))[1] for speed in (4, 9, 1, -1)] == [0, 2, 5, 5]
    assert accumulator.rejected == "the network's recurrent state is not finite"
    assert [step(accumulator, (0, 1))[1] for _ in range(2)] == [0, 1]


def test_an_inference_that_fails_holds_the_pose(tmp_path, robot):
    nodes = [
        helper.make_node("Cast", ["obs"], ["index"], to=7),
        helper.make_node("Gather", ["table", "index"], ["actions"]),
    ]
    path = save(tmp_path / "n.onnx", nodes, {"obs": [1, 2]}, {"actions": None}, {"table": np.float32([0, 2])})
    policy = OnnxPolicy(path, robot("observation: [joint_vel], action: {scale: 1}"))
    assert [step(policy, (0, speed))[1] for speed in (1, 5)] == [2, 2]
    assert policy.rejected.startswith("inference failed")
    assert step(policy, (0, 0))[1] == 0


def test_weights_beside_the_file_are_found_and_the_file_is_hashed(tmp_path, robot):
    path = linear(
        tmp_path / "n.onnx", np.eye(2), save_as_external_data=True, location="n.data", size_threshold=0
    )
    policy = OnnxPolicy(path, robot("observation: [joint_vel], action: {scale: 1}"))
    assert step(policy).tolist() == [3.5, 4]
    assert policy.sha256 == hashlib.sha256(path.read_bytes()).hexdigest()
    (tmp_path / "n.data").unlink()
    with pytest.raises(InputError, match=r"n\.data"):
        OnnxPolicy(path, robot(""))
