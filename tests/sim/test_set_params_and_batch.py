"""A plant with new parameters, and each world of a batch, against a plant that was built with them."""

import dataclasses

import mujoco
import numpy as np
import pytest
from mujoco.introspect import ast_nodes, structs
from numpy.testing import assert_array_equal

from mujoco_sim_node.batch import Batch
from mujoco_sim_node.live_plant import DivergedError
from mujoco_sim_node.params import load_params
from mujoco_sim_node.plant import Plant
from mujoco_sim_node.stepping.layout import data_offsets
from servotwin_core.errors import InputError, ServotwinError
from servotwin_core.log import Series
from servotwin_core.robot import Robot
from support import builtin

ARM = builtin("so101")
TIME = np.arange(0, 0.8, 0.02)
CHANGES = [
    {"armature": 0.05, "friction_viscous": 0.2, "friction_base": 0.1, "kt": 1.0},
    {"delay": 0.033, "sensor_delay": 0.25, "velocity_delay": 0.01},
    {"backlash": 0.03},
    {"backlash": 0.0537, "armature": 0.01},
    {"encoder_noise": 0.01, "encoder_bias": 0.1, "max_speed": 1, "dead_band": 0.02},
    {},
]
HOPPER = """<mujoco>{more}<worldbody><body name="trunk" pos="0 0 0.3"><freejoint/>
<geom type="box" size="0.1 0.1 0.02" mass="{mass}"/>
<body name="foot"><joint name="hip" axis="0 1 0" range="-90 90"/>
<geom type="box" size="0.06 0.06 0.01" pos="0 0 -0.1" mass="{foot}"/></body></body></worldbody></mujoco>"""


def hopper(folder, more="", mass=0.25, foot=0.125):
    """It stands free, and has an IMU, a foot switch and angles in degrees."""
    path = folder / f"hopper_{mass}_{foot}.xml"
    path.write_text(HOPPER.format(more=more, mass=mass, foot=foot))
    return Robot.model_validate(
        {
            "name": "hopper",
            "model": path,
            "supply": {"voltage": 7.5, "sag": 0.3},
            "simulation": {"base": "free"},
            "imu": {"device": "topic"},
            "feet": {"only": {"body": "foot"}},
            "joints": {"hip": {"servo": "xl330", "id": 1, "gains": {"p": 400}, "limits": (-1, 1)}},
        }
    )


def params(robot, **overrides):
    return load_params(robot, overrides=overrides)


def waves(robot):
    return robot.home + 0.7 * np.sin(6 * TIME[:, None] + np.arange(len(robot.joints)))


def motion(plant):
    readings = plant.rollout(Series(TIME, waves(plant.robot)), TIME, plant.robot.home)
    return np.concatenate([*map(np.ravel, readings), plant.data.qpos, plant.data.sensordata])


@pytest.mark.parametrize("more", [None, "", '<default><joint springdamper="0.5 1"/></default>'])
def test_new_parameters_give_exactly_what_a_new_plant_gives(tmp_path, more):
    robot = ARM if more is None else hopper(tmp_path, more)
    plant = Plant(robot)
    for seed, changes in enumerate(CHANGES):
        plant.set_params(params(robot, **changes), seed=seed)
        assert_array_equal(motion(plant), motion(Plant(robot, params(robot, **changes), seed=seed)))


def test_a_table_comes_moves_and_goes_as_in_a_new_plant():
    plant, seen = Plant(ARM, drawn=False), set()
    for height, stiffness in ((0.0, 400), (0.15, 400), (0.15, 3000), (-np.inf, 400)):
        tabled = params(ARM, **{"wrist_roll.table_height": height, "table_stiffness": stiffness})
        plant.set_params(tabled)
        assert_array_equal(moved := motion(plant), motion(Plant(ARM, tabled, drawn=False)))
        seen.add(moved.tobytes())
    assert len(seen) >= 3


def test_the_model_is_kept_unless_it_needs_other_parts():
    plant = Plant(ARM, params(ARM, backlash=0.01))
    model = plant.model
    plant.set_params(params(ARM, backlash=0.02, armature=0.1, delay=1), masses=2)
    assert plant.model is model


def test_registers_and_supply_stay_unless_a_robot_file_brings_its_own():
    kept, new = Plant(ARM, params(ARM, max_speed=0.5)), Plant(ARM)
    for plant in (kept, new):
        plant.set_firmware(1, p=8, max_speed=1.0, dead_band=0.02)
        plant.set_supply(6)
    kept.set_params(params(ARM))
    assert_array_equal(motion(kept), motion(new))
    kept.set_params(params(ARM), robot=ARM)
    assert_array_equal(motion(kept), motion(Plant(ARM)))


@pytest.mark.parametrize(("masses", "trunk"), [(2, 0.5), ({"hip": 2}, 0.25)])
def test_masses_are_those_of_a_heavier_mjcf_until_the_next_call(tmp_path, masses, trunk):
    robot = hopper(tmp_path)
    plant = Plant(robot)
    plant.set_params(plant.params, masses=3, floor_friction=0.05)
    plant.set_params(plant.params, masses=masses)
    assert_array_equal(motion(plant), motion(Plant(hopper(tmp_path, mass=trunk, foot=0.25))))
    plant.set_params(plant.params)
    assert_array_equal(motion(plant), motion(Plant(robot)))


def test_what_is_refused_leaves_the_plant_as_it_was(tmp_path):
    robot = hopper(tmp_path)
    plant = Plant(robot)
    for changes, options, cause in (
        ({"table_height": 0}, {}, "bolted down"),
        ({}, {"masses": 0}, "above 0"),
        ({}, {"masses": {"knee": 2}}, "knee"),
        ({}, {"robot": robot.with_base("fixed")}, "new Plant"),
    ):
        with pytest.raises(InputError, match=cause):
            plant.set_params(params(robot, **changes), **options)
    assert_array_equal(motion(plant), motion(Plant(robot)))


@pytest.mark.parametrize("threads", [1, 3])
def test_each_world_of_a_batch_is_exactly_a_lone_plant(tmp_path, threads):
    robot = hopper(tmp_path)
    each = [params(robot, **changes) for changes in CHANGES]
    batch = Batch(robot, each, seed=5, threads=threads)
    lone = [Plant(robot, own, seed=5 + index) for index, own in enumerate(each)]
    for row, wave in enumerate(waves(robot)):
        if row == 10:  # One world starts again, with a hinge more, while the others go on.
            batch.worlds[1].set_params(each[2])
            lone[1] = Plant(robot, each[2], seed=6)
        targets = wave * np.linspace(0.5, 1, len(each))[:, None]
        batch.command(targets)
        assert not batch.advance_to(batch.time + 0.021).any()
        readings = batch.sense()
        for index, plant in enumerate(lone):
            plant.command(targets[index])
            plant.advance_to(plant.time + 0.021)
            own = plant.sense()
            for name in ("time", "position", "velocity", "voltage", "contacts"):
                assert_array_equal(getattr(readings, name)[index], getattr(own, name))
            assert_array_equal(readings.imu.gyro[index], own.imu.gyro)
    assert_array_equal(batch.gather(lambda world: world.current), [plant.current for plant in lone])


def test_a_world_that_diverges_stops_no_other_and_a_reset_cures_it(tmp_path):
    robot = hopper(tmp_path)
    batch = Batch(robot, [params(robot)] * 3)
    batch.worlds[1].data.qvel[:] = 1e12
    for time in (0.1, 0.2):
        assert batch.advance_to(time).tolist() == [False, True, False]
    with pytest.raises(DivergedError):
        batch.worlds[1].advance_to(0.2)
    batch.reset()
    assert not batch.advance_to(0.1).any()


def test_a_batch_goes_on_past_the_loops_pause():
    robot = builtin("pendulum_xl330")
    batch = Batch(robot, [params(robot)] * 2)
    batch.advance_to(np.array([0.1, 51]))
    assert batch.gather(lambda world: world.data.time) == pytest.approx([0.1, 51])


@pytest.mark.parametrize("new_type", ["mjtNum", "mjtUnheardOf"])
def test_a_mujoco_whose_data_is_not_as_described_is_refused(monkeypatch, new_type):
    described = structs.STRUCTS["mjData"]
    extra = dataclasses.replace(described.fields[0], name="extra", type=ast_nodes.ValueType(new_type))
    monkeypatch.setitem(
        structs.STRUCTS, "mjData", dataclasses.replace(described, fields=(extra, *described.fields))
    )
    with pytest.raises(ServotwinError, match=f"MuJoCo {mujoco.__version__} lays out"):
        data_offsets.__wrapped__()
