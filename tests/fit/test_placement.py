"""Fits of a simulated arm that presses on a table, with encoders that may be off."""

import numpy as np
import pytest

from fitting import chirp_log, simulated_log
from mujoco_sim_node.params import load_params
from servotwin_core.errors import InputError
from servotwin_identify.engine.stage import stage
from servotwin_identify.engine.table import lowest_by_readings
from servotwin_identify.fit import fit
from support import builtin

ARM = builtin("so101")
PITCHING = ARM.names[1:4]
OFF = (0.12, 0.0, 0.15)


def pressing(height, biases):
    table = {f"{joint}.table_height": height for joint in ARM.names[-2:]}
    zeros = {f"{joint}.encoder_bias": bias for joint, bias in zip(PITCHING, biases, strict=True)}
    return load_params(ARM, overrides=table | zeros)


def presses(height, biases, seed=0):
    """30 s of moves between poses above the table and poses up to 3 cm into it."""
    truth = pressing(height, biases)
    low, high = [-0.6, -0.3, -0.2, -0.4, -0.5, 0.2], [0.6, 0.9, 1.2, 1.3, 0.5, 0.6]
    poses = np.random.default_rng(seed).uniform(low, high, (2000, 6))
    above = lowest_by_readings(ARM, truth)(poses)[0] - height
    clear, into = poses[np.abs(above - 0.09) < 0.06][:16], poses[np.abs(above + 0.018) < 0.012][:16]
    stops, time = np.stack([clear, into], axis=1).reshape(-1, 6), np.arange(1500) / 50
    done, last = np.sin(np.pi / 2 * np.minimum(time % 1 / 0.7, 1))[:, None] ** 2, time.astype(int)
    targets = stops[last] + done * (stops[last + 1] - stops[last])
    return simulated_log(ARM, truth, time, targets, targets[0])


def biases_of(result):
    return [result.params[joint].encoder_bias for joint in PITCHING]


def blames_encoders(result):
    return any("encoders are off" in each for each in result.warnings)


@pytest.mark.parametrize(("height", "biases"), [(0, OFF), (0, (-0.1, 0.1, -0.2)), (-0.04, (0.1, -0.1, 0.15))])
def test_wrong_zeros_are_found_with_the_table(height, biases):
    result, other = fit([presses(height, biases)], ARM), presses(height, biases, seed=1)
    assert result.params["gripper"].table_height == pytest.approx(height, abs=0.004)
    assert biases_of(result) == pytest.approx(biases, abs=0.05)
    assert blames_encoders(result)
    assert np.abs(stage(other, ARM, result.params).run()[0] - other.positions.values).mean() < 1e-3


@pytest.mark.parametrize("height", [-0.04, 0.03])
def test_a_table_that_the_arm_does_not_stand_on_is_not_blamed_on_its_zeros(height):
    result = fit([presses(height, (0, 0, 0))], ARM)
    assert result.params["gripper"].table_height == pytest.approx(height, abs=0.002)
    assert biases_of(result) == pytest.approx([0, 0, 0], abs=0.02)
    assert not blames_encoders(result)


def test_presses_on_one_spot_cannot_tell_the_height_from_the_zeros():
    truth, time = pressing(0, OFF), np.arange(0, 20, 0.02)
    line = np.linspace([0, 0.3, -0.8, 0.8, 0, 0.4], [0, 0.3, 1.2, 0.8, 0, 0.4], 400)
    heights = lowest_by_readings(ARM, truth)(line)[0]
    into = np.argmax(heights < -0.02)
    clear = np.argmin(np.abs(heights[:into] - 0.1))
    targets = line[clear] + (line[into] - line[clear]) * np.sin(1.5 * time[:, None]) ** 2
    result = fit([simulated_log(ARM, truth, time, targets, targets[0])], ARM)
    height = result.estimates["gripper"]["table_height"]
    assert height.low <= 0 <= height.high and not height.identifiable


@pytest.mark.parametrize(("how", "within"), [("set", 0.004), ("fix", 0), ("bound", 0.0011)])
def test_a_known_height_helps_to_find_the_zeros(how, within):
    known = {f"{joint}.table_height": 0.02 for joint in ARM.names[-2:]}
    options = {
        "set": {"start": load_params(ARM, overrides=known)},
        "fix": {
            "start": load_params(
                ARM, overrides={"wrist_roll.table_height": -0.04, "gripper.table_height": 0.02}
            ),
            "fix": ["gripper.table_height"],
        },
        "bound": {"bounds": {"gripper.table_height": (0.019, 0.021)}},
    }
    result = fit([presses(0.02, OFF)], ARM, **options[how])
    assert result.params["gripper"].table_height == pytest.approx(0.02, abs=within)
    assert biases_of(result) == pytest.approx(OFF, abs=0.05)


def test_what_the_user_fixes_or_bounds_is_kept():
    start = load_params(ARM, overrides={"gripper.table_stiffness": 350})
    fixed, bounds = (
        ["shoulder_lift.encoder_bias", "gripper.table_stiffness"],
        {"table_height": (-0.06, -0.02)},
    )
    result = fit([presses(0, OFF)], ARM, start=start, fix=fixed, bounds=bounds)
    assert result.params["shoulder_lift"].encoder_bias == 0
    assert result.params["gripper"].table_stiffness == 350
    assert -0.06 <= result.params["gripper"].table_height <= -0.02


def test_a_height_that_is_fixed_for_the_gripper_stops_the_whole_hand():
    start = load_params(ARM, overrides={"gripper.table_height": 0})
    result = fit([presses(0, (0, 0, 0))], ARM, start=start, fix=["gripper.table_height"], model="m1")
    assert [servo.table_height for servo in result.params.values()] == [-np.inf] * 4 + [0, 0]


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ({"fix": ["wrist_roll.table_height", "gripper.table_height"]}, "different values"),
        ({"fix": ["gripper.table_height"], "bounds": {"wrist_roll.table_height": (0, 1)}}, "cannot be fixed"),
    ],
)
def test_rules_that_ask_for_two_tables_are_refused(rules, message):
    start = load_params(ARM, overrides={"wrist_roll.table_height": -0.04, "gripper.table_height": 0.02})
    with pytest.raises(InputError, match=message):
        fit([presses(0, OFF)], ARM, start=start, **rules)


@pytest.mark.filterwarnings("error")
def test_a_table_that_the_logs_never_come_near_stays_where_it_is():
    start = pressing(-0.3, (0, 0, 0))
    result = fit([chirp_log(ARM, start, 4, amplitude=0.2)], ARM, start=start, model="m1")
    assert result.params["gripper"].table_height == pytest.approx(-0.3)
