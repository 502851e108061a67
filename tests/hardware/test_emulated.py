"""The driver against the emulator, which was written apart from it: they agree only if both are right."""

import time
from contextlib import closing

import numpy as np
import pytest

from servo_emulator.server import Emulator
from servo_hw_interface.backend import HardwareBackend
from servotwin_core.sections.joint import Limiters
from support import builtin


def changed(name, on_stop, **changes):
    robot = builtin(name)
    joints = {key: joint.model_copy(update=changes) for key, joint in robot.joints.items()}
    safety = robot.safety.model_copy(update={"on_stop": on_stop})
    return robot.model_copy(update={"joints": joints, "safety": safety})


def drive_to(backend, targets, tolerance):
    """The readings on the way, until every joint rests near its target."""
    readings = []
    deadline = time.monotonic() + 30
    while time.monotonic() < deadline:
        backend.write(targets)
        readings.append(backend.read())
        near = np.abs(readings[-1].position - targets) < tolerance
        if near.all() and (np.abs(readings[-1].velocity) < 0.05).all():
            return readings
    pytest.fail(f"stopped at {readings[-1].position}, not {targets}")


def torque_left_on(robot, port):
    with closing(HardwareBackend(robot, port)) as backend:
        backend.configure()
        return {row["torque_enable"] for row in backend.describe()["registers"].values()}


@pytest.mark.parametrize("name", ["pendulum_sts3215", "pendulum_xl330"])
def test_an_inverted_offset_joint_moves_the_way_it_is_asked_at_its_speed_limit(name):
    robot = changed(name, "relax", sign=-1, offset=0.4, limits=(-1.5, 1.5), limiters=Limiters(max_speed=1.0))
    with Emulator(robot) as emulator:
        with closing(HardwareBackend(robot, emulator.port)) as backend:
            backend.configure()
            assert backend.origin == "emulated"
            assert backend.activate().position == pytest.approx(robot.home, abs=0.02)
            readings = drive_to(backend, np.array([0.5]), tolerance=0.12)
        assert torque_left_on(robot, emulator.port) == {0}
    midway = [each for each in readings if 0.05 < each.position[0] < 0.38]
    assert np.median([each.velocity[0] for each in midway]) == pytest.approx(1.0, abs=0.3)
    assert readings[-1].voltage == pytest.approx(robot.supply.voltage, abs=0.3)


def test_the_arm_holds_its_pose_from_one_run_to_the_next():
    robot = changed("so101", "hold")
    targets = np.array([0.3, -0.2, 0.25, -0.3, 0.4, 0.8])
    with Emulator(robot) as emulator:
        with closing(HardwareBackend(robot, emulator.port)) as backend:
            backend.configure()
            backend.activate()
            drive_to(backend, targets, tolerance=0.08)
        assert torque_left_on(robot, emulator.port) == {1}
        with closing(HardwareBackend(robot, emulator.port)) as backend:
            backend.configure()
            assert backend.activate().position == pytest.approx(targets, abs=0.08)
    assert emulator.plant.sense().position == pytest.approx(targets, abs=0.16)
