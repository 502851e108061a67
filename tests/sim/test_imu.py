"""The simulated IMU and foot switches, against closed forms and the makers' own MuJoCo sensors."""

import mujoco
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from mujoco_sim_node.plant import Plant
from servotwin_core.errors import InputError
from servotwin_core.log import Series
from servotwin_core.robot import Robot
from support import SHARED

G = 9.81
STEP = 0.002
SKEW = (0.5, -0.5, -0.5, 0.5)
TURNTABLE = """<mujoco><option><flag sensor="disable"/></option><worldbody><body name="stand">
  <body name="table"><joint name="spin" axis="0 0 1"/><geom size="0.05" mass="0.1"/>
    <body name="bracket" pos="0.04 0 0" euler="0 0 90"><site name="chip" pos="0 -0.06 0" euler="9 9 9"/>
    </body>
  </body></body></worldbody></mujoco>"""
FLAMINGO = """<mujoco><worldbody><body name="ground"><geom type="plane" size="0 0 1"/></body>
  <body name="trunk" pos="0 0 1"><freejoint/><geom size="0.01" mass="0.2"/>
    <body name="down" pos="0 0 -0.1"><joint name="spin" axis="0 0 1"/><inertial pos="0 0 0" mass="0.1"
      diaginertia="1e-4 1e-4 1e-4"/><body><geom type="box" size="0.1 0.1 0.01"/></body></body>
    <body name="up" pos="0 0 -0.08"><geom size="0.0101"/></body><body name="ghost"/>
  </body></worldbody></mujoco>"""


def describe(names=("spin",), base="fixed", imu_delay=0, **sections):
    joints = {
        name: {"servo": "xl330", "id": index + 1, "limits": [-3, 3]} for index, name in enumerate(names)
    }
    simulation = {"base": base, "imu_delay": imu_delay, "set": {"encoder_step": 0, "velocity_step": 0}}
    return Robot.model_validate(
        {"format_version": 1, "name": "rig", "joints": joints, "simulation": simulation}
        | {"supply": {"voltage": 7.4}, "defaults": {"gains": {"p": 400}}}
        | sections
    )


def build(xml, **sections):
    return Plant(describe(**sections), spec=mujoco.MjSpec.from_string(xml))


def turntable(imu_delay=0, **imu):
    return build(
        TURNTABLE, imu={"device": "topic", "body": "table", "site": "chip"} | imu, imu_delay=imu_delay
    )


def spin(plant, times):
    return plant.rollout_with_imu(Series(np.zeros(1), np.full((1, 1), 2.0)), times, np.zeros(1))


def rotation(quaternion):
    return Rotation.from_quat(quaternion, scalar_first=True)


def test_robot_without_sensors_reports_none():
    reading = build(TURNTABLE).sense()
    assert reading.imu is None
    assert reading.contacts is None


@pytest.mark.parametrize("time", [0, 0.0007, 0.1])
def test_fixed_trunk_feels_only_gravity_in_the_sensors_axes(time):
    plant = build(TURNTABLE, imu={"device": "topic", "mounting": SKEW})
    plant.advance_to(time)
    imu = plant.sense().imu
    assert imu.orientation == pytest.approx(SKEW)
    assert imu.gyro == pytest.approx([0, 0, 0])
    assert imu.acceleration == pytest.approx([0, -G, 0])  # This sensor's y is the trunk's -z.


def test_imu_and_encoder_agree_on_and_between_steps():
    position, velocity, imu = spin(turntable(mounting=SKEW), np.arange(0, 0.3, 0.0007))
    assert velocity.max() > 3
    assert imu.gyro == pytest.approx(velocity * [0, -1, 0], abs=1e-9)
    turned = rotation(imu.orientation) * rotation(SKEW).inv()
    assert turned.as_rotvec() == pytest.approx(position * [0, 0, 1], abs=1e-6)


def test_accelerometer_at_a_site_off_the_axis_feels_the_centripetal_pull():
    _, velocity, imu = spin(turntable(), np.arange(100) * STEP)
    before = velocity[:-1, 0]
    assert imu.acceleration[1:, 0] == pytest.approx(-0.1 * before**2, abs=1e-6)
    assert imu.acceleration[1:, 1] == pytest.approx(0.1 * np.diff(velocity[:, 0]) / STEP, rel=0.03, abs=0.02)
    assert imu.acceleration[:, 2] == pytest.approx(G)


@pytest.mark.parametrize("delay", [0.0003, 0.0131, 2.0])
def test_delay_is_finer_than_a_step_and_can_change(delay):
    times = np.arange(0, 2.2, STEP)
    plant = turntable(imu_delay=delay)
    _, velocity, imu = spin(plant, times)
    assert imu.gyro[:, 2] == pytest.approx(np.interp(times - delay, times, velocity[:, 0]), abs=1e-9)
    plant.imu_delay = 0
    assert spin(plant, times)[2].gyro[:, 2] == pytest.approx(velocity[:, 0], abs=1e-9)


@pytest.mark.parametrize("delay", [-0.001, 20, np.nan])
def test_impossible_delay_is_refused(delay):
    with pytest.raises(InputError, match="from 0 to 2 s"):
        turntable().imu_delay = delay


def test_rollout_records_what_sense_reports():
    plant, times = turntable(imu_delay=0.003), np.arange(0, 0.1, 0.0071)
    recorded = spin(plant, times)[2]
    plant.reset(np.zeros(1))
    plant.command(np.array([2.0]))
    sensed = []
    for time in times:
        plant.advance_to(time)
        sensed.append(plant.sense().imu)
    for field in ("orientation", "gyro", "acceleration"):
        assert np.array_equal([getattr(each, field) for each in sensed], getattr(recorded, field))


def test_feet_and_accelerometer_stand_from_the_start_and_let_go_in_free_fall():
    feet = {"raised": {"body": "up"}, "planted": {"body": "down"}}
    plant = build(FLAMINGO, base="free", imu={"device": "topic"}, feet=feet)
    for time in (0, 0.5):
        plant.advance_to(time)
        assert plant.sense().contacts.tolist() == [0, 1]
        assert plant.sense().imu.acceleration == pytest.approx([0, 0, G], abs=0.01)
    plant.data.qpos[2] += 1
    plant.advance_to(0.6)
    assert plant.sense().contacts.tolist() == [0, 0]
    assert plant.sense().imu.acceleration == pytest.approx([0, 0, 0], abs=1e-6)


@pytest.mark.parametrize(
    ("xml", "sections", "message"),
    [
        (TURNTABLE, {"imu": {"device": "bus", "body": "tabel"}}, "imu.body.*from: stand, table, bracket$"),
        (TURNTABLE, {"imu": {"device": "bus", "site": "imu"}}, "imu.site.*from: chip$"),
        (TURNTABLE, {"imu": {"device": "bus", "site": "chip", "body": "stand"}}, "a joint lies between"),
        (FLAMINGO, {"feet": {"left": {"body": "toe"}}}, "feet.left.*from: ground, trunk, down, up, ghost$"),
        (FLAMINGO, {"feet": {"left": {"body": "ghost"}}}, "no shape that collides"),
    ],
    ids=["body", "site", "site on another link", "foot", "foot with no shape"],
)
def test_wrong_name_is_explained(xml, sections, message):
    with pytest.raises(InputError, match=message):
        build(xml, **sections)


def test_joint_placed_by_hand_stays_there_with_torque_off():
    plant = build(TURNTABLE.replace('axis="0 0 1"', 'axis="0 0 1" range="-10 10"'))
    plant.set_torque(False)
    plant.advance_to(0.0101)
    plant.place({0: 1.25})
    assert plant.sense().position == pytest.approx([1.25])
    plant.advance_to(0.2)
    assert plant.sense().position == pytest.approx([1.25], abs=1e-6)


@pytest.mark.shared
@pytest.mark.parametrize(
    ("scene", "mounting", "sensors", "feet"),
    [
        ("microban/scene.xml", SKEW, ("imu_ang_vel", "imu_accel"), ("foot", "foot_2")),
        (
            "open_duck_mini_v2/scene_flat_terrain.xml",
            (1, 0, 0, 0),
            ("gyro", "accelerometer"),
            ("foot_assembly", "foot_assembly_2"),
        ),
    ],
    ids=["microban", "open duck"],
)
def test_agrees_with_the_makers_own_sensors(scene, mounting, sensors, feet):
    spec = mujoco.MjSpec.from_file(str(SHARED / "robots" / scene))
    names = [actuator.target for actuator in spec.actuators]
    imu = {"device": "topic", "site": "imu", "mounting": mounting}
    plant = Plant(describe(names, "free", imu=imu, feet={each: {"body": each} for each in feet}), spec=spec)
    assert plant.sense().contacts.tolist() == [1, 1]
    plant.command(np.random.default_rng(0).uniform(-0.6, 0.6, len(names)))
    probe, fastest = mujoco.MjData(plant.model), 0
    for tick in range(1, 30):
        plant.advance_to(tick * 0.02)
        ours = plant.sense().imu
        probe.qpos, probe.qvel = plant.data.qpos, plant.data.qvel
        mujoco.mj_forward(plant.model, probe)
        assert ours.orientation == pytest.approx(probe.sensor("orientation").data, abs=1e-9)
        assert ours.gyro == pytest.approx(probe.sensor(sensors[0]).data, abs=1e-9)
        assert ours.acceleration == pytest.approx(plant.data.sensor(sensors[1]).data, abs=1e-6)
        fastest = max(fastest, np.abs(ours.gyro).max())
    assert fastest > 1
