"""A link that presses on a table, against closed forms."""

import math

import mujoco
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import brentq

from mujoco_sim_node.params import load_params, save_params
from mujoco_sim_node.plant import Plant
from mujoco_sim_node.scene.table import lowest_point
from servotwin_core.errors import InputError
from support import builtin

ROBOT = builtin("pendulum_sts3215")
IDEAL = {"dead_band": 0, "encoder_step": 0, "friction_base": 0}
LENGTH, RADIUS = 0.2, 0.01
BALL = f'<geom size="{RADIUS}" pos="{LENGTH} 0 0" mass="0.1"/>'


def lever(shapes=BALL, base="", **changes):
    """Weightless and level at 0; a positive angle lowers its tip."""
    spec = mujoco.MjSpec.from_string(
        f"""<mujoco><option gravity="0 0 0"/><worldbody><body>{base}<geom size="0.01"/><body>
        <inertial mass="0.1" pos="0.1 0 0" diaginertia="1e-4 1e-4 1e-4"/>
        <joint name="pendulum" axis="0 1 0"/>{shapes}</body></body></worldbody></mujoco>"""
    )
    return Plant(ROBOT, load_params(ROBOT, overrides=IDEAL | changes), spec=spec)


def settled(plant, goal):
    plant.command(np.array([goal]))
    plant.advance_to(3)
    return plant.sense().position[0]


@pytest.mark.parametrize("stiffness", [100, 5000])
@pytest.mark.parametrize("skin", ["", BALL.replace("/>", ' contype="0" conaffinity="0"/>')])
def test_a_link_sinks_into_the_table_until_its_spring_balances_the_servo(stiffness, skin):
    plant = lever(BALL + skin, table_height=-0.05, table_stiffness=stiffness)
    servo, gain = plant.params["pendulum"], ROBOT.joints["pendulum"].gains.p
    pull = gain * servo.error_gain * ROBOT.supply.voltage * servo.kt / servo.R

    def imbalance(angle):
        depth = LENGTH * math.sin(angle) + RADIUS - 0.05
        return pull * (0.3 - angle) - stiffness * depth * LENGTH * math.cos(angle)

    assert settled(plant, 0.3) == pytest.approx(brentq(imbalance, 0, 0.3), abs=1e-6)


@pytest.mark.parametrize("changes", [{}, {"table_height": -0.1}])
def test_a_link_that_stays_above_the_table_reaches_its_goal(changes):
    assert settled(lever(**changes), 0.3) == pytest.approx(0.3, abs=1e-6)


def test_the_lowest_point_and_its_slope_follow_the_lever():
    angles = np.array([[-0.5], [0.1], [0.9]])
    heights, slopes, _ = lowest_point(lever(table_height=-0.05).model, ["pendulum"], ["pendulum"], angles)
    assert_allclose(heights, -LENGTH * np.sin(angles[:, 0]) - RADIUS, atol=1e-9)
    assert_allclose(slopes, -LENGTH * np.cos(angles), atol=1e-9)


def test_the_lowest_point_of_two_links_is_that_of_the_lower():
    arm, links = builtin("so101"), ["wrist_roll", "gripper"]
    model = Plant(arm, load_params(arm, overrides={f"{each}.table_height": -1 for each in links})).model
    angles = np.random.default_rng(0).uniform(arm.lower, arm.upper, (40, 6))
    (hand, by_hand, _), (jaw, by_jaw, _) = (lowest_point(model, arm.names, [each], angles) for each in links)
    heights, slopes, _ = lowest_point(model, arm.names, links, angles)
    assert 0 < (hand < jaw).sum() < len(angles)
    assert_allclose(heights, np.minimum(hand, jaw))
    assert_allclose(slopes, np.where((hand < jaw)[:, None], by_hand, by_jaw))


def test_how_the_slopes_change_agrees_with_finite_differences_in_any_order_of_joints():
    arm, order = builtin("so101"), [3, 0, 5, 1, 4, 2]
    model = Plant(arm, load_params(arm, overrides={"gripper.table_height": -1})).model
    joints, pose = [arm.names[each] for each in order], np.array([0.3, 0.3, 0.5, 0.6, -0.4, 0.2])[order]
    _, slopes, bends = lowest_point(model, joints, ["gripper"], pose + 1e-6 * np.eye(7, 6, -1))
    # The lowest point rolls round the finger's end, whose radius is 6 mm.
    assert_allclose(bends[0], (slopes[1:] - slopes[0]) / 1e-6, atol=0.007)
    assert np.abs(bends[0]).max() > 0.1


@pytest.mark.parametrize("height", [-math.inf, -0.04])
def test_a_table_or_its_absence_survives_a_parameter_file(tmp_path, height):
    save_params(load_params(ROBOT, overrides={"table_height": height}), tmp_path / "fit.json")
    assert load_params(ROBOT, tmp_path / "fit.json")["pendulum"].table_height == height


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"shapes": ""}, "no shape"),
        ({"base": "<freejoint/>"}, "bolted down"),
        ({"table_height": math.nan}, "table_height"),
        ({"table_height": 40}, "table_height"),
    ],
)
def test_a_table_that_cannot_be_is_refused(changes, cause):
    with pytest.raises(InputError, match=cause):
        lever(**{"table_height": 0.0} | changes)
