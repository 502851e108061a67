import mujoco
import numpy as np
import pytest

from mujoco_sim_node.params import load_params
from mujoco_sim_node.plant import Plant
from servotwin_core.errors import InputError, ServotwinError
from servotwin_core.log import Series
from servotwin_core.units import TICK_RAD
from support import builtin


def plant_of(name, **overrides):
    robot = builtin(name)
    return Plant(robot, load_params(robot, overrides=overrides))


def pendulum_in(tmp_path, body, extra="", base=None):
    model = tmp_path / "model.xml"
    model.write_text(f"<mujoco><worldbody>{body}</worldbody>{extra}</mujoco>")
    return builtin("pendulum_sts3215", model=model, base=base)


ROD = '<geom type="capsule" fromto="0 0 0 0 0 -0.1" size="0.01"/>'
ARM = f'<body pos="0 0 1"><joint name="pendulum" axis="1 0 0" range="-60 60"/>{ROD}%s</body>'


def test_rollout_agrees_with_commanding_step_by_step():
    faults = {"delay": 0.0071, "elbow_flex.delay": 0.09, "sensor_delay": 0.003, "backlash": 0.01}
    plant = plant_of("so101", encoder_noise=0.001, encoder_step=0, **faults)
    random = np.random.default_rng(0)
    times = np.append(0, np.cumsum(random.uniform(0.001, 0.02, 200)))
    goals = random.uniform(0, 0.4, (len(times), 6))
    goals[random.random(goals.shape) < 0.2] = np.nan
    enabled = np.ones_like(goals)
    enabled[50:90, 1] = 0
    hours = 7200.5
    clock = times + hours
    expected, _ = plant.rollout(Series(clock, goals), clock, plant.robot.home, Series(clock, enabled))
    plant.reset()
    for time, goal, on, position in zip(times, goals, enabled, expected, strict=True):
        plant.advance_to(time - 0.0007)
        plant.advance_to(time)
        assert plant.sense().position == pytest.approx(position, abs=1e-7)
        plant.set_torque(on)
        plant.command(goal)


def test_a_reset_repeats_a_run_bit_for_bit():
    plant = plant_of("so101", backlash=0.01, encoder_step=0)
    targets, times = Series(np.array([0.1]), np.full((1, 6), 0.7)), np.linspace(0, 1, 1200)
    first, second = (plant.rollout(targets, times, plant.robot.home) for _ in range(2))
    assert np.array_equal(first, second)


def test_a_long_gap_between_samples_is_simulated_and_an_absurd_one_refused():
    plant = plant_of("pendulum_sts3215")
    targets = Series(np.array([44.0]), np.array([[0.5]]))
    positions, _ = plant.rollout(targets, np.array([0, 43.0, 45.0]), np.zeros(1))
    assert positions[:, 0] == pytest.approx([0, 0, 0.5], abs=0.03)
    with pytest.raises(InputError, match="in seconds"):
        plant.rollout(targets, np.array([0, 45e6]), np.zeros(1))


def test_commands_act_in_order_of_their_time_and_nan_keeps_a_goal():
    plant = plant_of("pendulum_sts3215")
    for goal, at in [(-0.5, 2.0), (0.5, 1.0), (np.nan, 1.2)]:
        plant.command(np.array([goal]), at)
    for time, expected in [(1.0, 0), (2.0, 0.5), (3.0, -0.5)]:
        plant.advance_to(time)
        assert plant.sense().position == pytest.approx(expected, abs=0.03)


def test_a_command_dated_in_the_past_still_acts():
    plant = plant_of("pendulum_sts3215")
    plant.command(np.array([0.5]), 0.5)
    plant.advance_to(1)
    plant.command(np.array([-0.5]), 0.2)
    plant.advance_to(2)
    assert plant.sense().position == pytest.approx(-0.5, abs=0.03)


def test_the_first_reading_is_the_pose_despite_bias_backlash_and_delay():
    plant = plant_of("so101", encoder_bias=0.05, backlash=0.02, sensor_delay=0.01)
    pose = np.linspace(-0.5, 0.9, 6)
    plant.reset(pose)
    assert plant.sense().time == 0
    assert plant.sense().position == pytest.approx(pose, abs=TICK_RAD / 2)


def test_a_start_without_a_position_names_the_joint():
    with pytest.raises(InputError, match="elbow_flex"):
        plant_of("so101").reset(np.array([0, 0, np.nan, 0, 0, 0]))


def test_a_start_beyond_the_range_stays_there_until_the_next_reset(tmp_path):
    plant = Plant(pendulum_in(tmp_path, ARM % ""))
    plant.reset(np.array([1.2]))
    plant.advance_to(1)
    assert plant.sense().position == pytest.approx(1.2, abs=0.005)
    plant.reset()
    plant.command(np.array([1.2]))
    plant.advance_to(1)
    assert plant.sense().position == pytest.approx(np.radians(60), abs=0.03)


def test_a_start_in_contact_is_not_thrown_out_but_later_contact_counts(tmp_path):
    plant = Plant(pendulum_in(tmp_path, '<geom pos="0 0.01 0.9" size="0.02"/>' + ARM % ""))
    plant.advance_to(1)
    assert plant.sense().position == pytest.approx(0, abs=TICK_RAD)
    plant.reset(np.array([-1.0]))
    plant.command(np.array([0.0]))
    plant.advance_to(1)
    assert plant.sense().position < -0.1


def test_a_joint_that_the_robot_file_leaves_out_is_held(tmp_path):
    plant = Plant(pendulum_in(tmp_path, ARM % f'<body pos="0 0 -0.1"><joint axis="1 0 0"/>{ROD}</body>'))
    plant.command(np.array([1.0]))
    plant.advance_to(2)
    assert plant.data.qpos == pytest.approx([1.0, 0.0], abs=0.01)


@pytest.mark.parametrize("height", [0, 1])
@pytest.mark.parametrize("prop", ["", '<body pos="2 0 0.15"><freejoint/><geom size="0.1"/></body>'])
def test_load_friction_sees_the_load_behind_a_free_base_and_other_constraints(tmp_path, height, prop):
    """The joint's id, its degree of freedom and its constraint row all differ here.

    The MJCF has the trunk in the floor or above it, and a loose prop is a constraint island of its own.
    """
    others = f'<body><joint axis="0 0 1" frictionloss="1"/>{ROD}</body>'
    box = '<geom type="box" size="0.5 0.5 0.02"/>'
    trunk = f'<body pos="0 0 {height}"><freejoint/>{box}{others}{ARM % ""}</body>'
    robot = pendulum_in(tmp_path, prop + trunk, base="free")
    plant = Plant(robot, load_params(robot, overrides={"load_friction_external": 2, "friction_base": 0.001}))
    plant.reset(np.array([1.0]))
    plant.set_torque(np.array([False]))
    plant.advance_to(1)
    angle = plant.data.joint("pendulum").qpos[0]
    weight = plant.model.body_mass[-1] * 9.81 * 0.05 * np.sin(angle)
    assert angle == pytest.approx(1.0, abs=0.01)
    assert plant.model.joint("pendulum").frictionloss == pytest.approx(0.001 + 2 * weight, rel=0.01)


def test_divergence_is_an_error_and_leaves_no_log_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plant = plant_of("pendulum_sts3215", R=1e-6)
    plant.command(np.array([1.0]))
    with pytest.raises(ServotwinError, match="diverged"):
        plant.advance_to(1)
    assert not list(tmp_path.iterdir())
    plant.reset()
    assert plant.sense().position == 0


def test_switching_constraints_off_as_the_viewer_can_is_harmless():
    plant = plant_of("pendulum_sts3215")
    plant.model.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_CONSTRAINT)
    plant.command(np.array([0.5]))
    plant.advance_to(1)
    assert plant.sense().position == pytest.approx(0.5, abs=0.03)


@pytest.mark.parametrize(
    ("body", "base", "cause"),
    [
        ("<body", None, "cannot load"),
        ('<body><joint name="pendulum"/></body>', None, "cannot load.*mass"),
        (f'<body><joint name="swing"/>{ROD}</body>', None, "'pendulum'.*choose from: swing"),
        (f'<body><joint name="pendulum" type="slide"/>{ROD}</body>', None, "not a hinge"),
        (ARM % "", "free", "no free joint"),
    ],
)
def test_an_unusable_mjcf_is_named_with_the_cause(tmp_path, body, base, cause):
    with pytest.raises(InputError, match=f"model.xml.*{cause}"):
        Plant(pendulum_in(tmp_path, body, base=base))


def test_an_absent_mjcf_is_reported(tmp_path):
    with pytest.raises(InputError, match=r"gone\.xml: no such"):
        Plant(builtin("so101", model=tmp_path / "gone.xml"))
    with pytest.raises(InputError, match="--model"):
        Plant(builtin("so101").model_copy(update={"model": None}))
