import mujoco
import numpy as np
import pytest

from mujoco_sim_node.params import load_params
from mujoco_sim_node.plant import Plant
from servotwin_core.robot import Robot
from support import SHARED, builtin

pytestmark = pytest.mark.shared

MAKERS = SHARED / "robots"
DUCK_HOME = {"left_hip_pitch": -0.63, "right_hip_pitch": 0.635, "knee": 1.37, "ankle": -0.79}
LEGGED = {
    "microban/scene.xml": ("xl330", 400, {}),
    "microban/robot.xml": ("xl330", 400, {}),
    "open_duck_mini_v2/scene_flat_terrain.xml": ("sts3215", 32, DUCK_HOME),
    "open_duck_mini_v2/scene_flat_terrain_backlash.xml": ("sts3215", 32, DUCK_HOME),
}


def legged(file, base):
    servo, gain, homes = LEGGED[file]
    names = [actuator.target for actuator in mujoco.MjSpec.from_file(str(MAKERS / file)).actuators]
    joints = {
        name: {"id": index, "home": next((homes[end] for end in homes if name.endswith(end)), 0)}
        for index, name in enumerate(names)
    }
    defaults = {"servo": servo, "gains": {"p": gain}, "limits": (-3, 3)}
    robot = Robot(
        name="legged", model=MAKERS / file, supply={"voltage": 7.4}, defaults=defaults, joints=joints
    )
    return robot.with_base(base)


def gravity_and_inertia(model, pose):
    data, inertia = mujoco.MjData(model), np.empty((6, 6))
    data.qpos[:] = pose
    mujoco.mj_forward(model, data)
    mujoco.mj_fullM(model, data, inertia)
    return data.qfrc_bias.copy(), inertia - np.diag(model.dof_armature)


def test_our_arm_has_the_makers_gravity_torques_and_inertia():
    """The rotors' inertia is left out, as it would hide the links'."""
    robot = builtin("so101")
    spec = mujoco.MjSpec.from_file(str(MAKERS / "so101/so101_new_calib.xml"))
    for shape in [*spec.geoms, *spec.meshes]:  # Slow to compile, and every link states its own inertia.
        spec.delete(shape)
    ours, makers = mujoco.MjModel.from_xml_path(str(robot.model)), spec.compile()
    poses = np.random.default_rng(0).uniform(robot.lower, robot.upper, (200, 6))
    (torque, inertia), (true_torque, true_inertia) = (
        map(np.array, zip(*(gravity_and_inertia(model, pose) for pose in poses), strict=True))
        for model in (ours, makers)
    )
    typical = np.abs(true_torque).mean(axis=0)
    assert np.all(np.abs(torque - true_torque) <= 0.02 * typical + 1e-5 * (typical < 1e-5))
    scale = np.sqrt(np.einsum("nii,njj->nij", true_inertia, true_inertia))
    assert np.all(np.abs(inertia - true_inertia) <= 0.02 * scale)


def test_the_makers_arm_moves_as_ours_once_its_actuators_are_taken_over():
    readings = []
    for model in (None, MAKERS / "so101/scene.xml"):
        plant = Plant(builtin("so101", model=model))
        plant.command(np.array([0.5, -0.4, 0.3, 0.6, -1.0, 1.0]))
        plant.advance_to(0.2)
        readings.append(plant.sense().position)
    assert np.abs(readings[0]).min() > 0.2
    assert readings[1] == pytest.approx(readings[0], abs=0.002)


@pytest.mark.parametrize("file", LEGGED)
def test_a_free_base_stands_on_the_floor(file):
    plant = Plant(legged(file, "free"))
    height = plant.data.qpos[2]
    plant.advance_to(0.2)  # With no policy to balance it, Microban topples within a second.
    assert plant.data.ncon > 0
    assert plant.data.qpos[2] == pytest.approx(height, abs=0.005)
    assert plant.sense().position == pytest.approx(plant.robot.home, abs=0.1)


@pytest.mark.parametrize("file", [file for file in LEGGED if "scene" in file])
def test_a_fixed_base_hangs_clear_and_its_knee_follows(file):
    plant = Plant(legged(file, "fixed"))
    goal = plant.robot.home
    goal[plant.robot.index("left_knee")] = 0.7
    plant.command(goal)
    plant.advance_to(1)
    assert plant.data.ncon == 0
    assert plant.data.xpos[1:, 2].max() > 0.3
    assert plant.sense().position == pytest.approx(goal, abs=0.05)


@pytest.mark.parametrize(("backlash", "play"), [(0, np.radians(1)), (0.05, 0.05)])
def test_the_makers_backlash_hinges_are_kept_or_resized_but_not_doubled(backlash, play):
    robot = legged("open_duck_mini_v2/scene_flat_terrain_backlash.xml", "fixed")
    plant = Plant(robot, load_params(robot, overrides={"backlash": backlash, "encoder_step": 0}))
    plant.advance_to(0.5)
    motor, slack = plant.data.joint("left_knee").qpos[0], plant.data.joint("left_knee_backlash").qpos[0]
    assert np.count_nonzero(plant.model.jnt_bodyid == plant.model.joint("left_knee").bodyid) == 2
    assert np.ptp(plant.model.joint("left_knee_backlash").range) == pytest.approx(play)
    assert abs(slack) > 0.001
    assert plant.sense().position[robot.index("left_knee")] == pytest.approx(motor + slack)
