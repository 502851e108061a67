"""A controller driving the plant without ROS, in the order that the nodes keep."""

import numpy as np

from mujoco_sim_node.plant import Plant
from policy_node.controller import Controller
from servotwin_core.gate import SafetyGate
from servotwin_core.log import Log, Series
from servotwin_core.robot import Robot


def simulate(robot: Robot, controller: Controller, plant: Plant, duration: float, source: str) -> Log:
    """The ramp, and then `duration` seconds of the controller."""
    ramp, twist = robot.safety.ramp_s, np.zeros(3)
    times = np.arange(round((ramp + duration) * robot.rate_hz), dtype=np.float64) * robot.period
    targets, positions = np.empty((2, len(times), len(robot.joints)))
    plant.reset()
    applied = plant.sense().position
    gate = SafetyGate(robot, applied)
    for row, now in enumerate(times):
        plant.advance_to(now)
        reading = plant.sense()
        t = (row - robot.ramp_periods) / robot.rate_hz
        sent = gate.admit((), controller.step(t, reading, twist) if t >= 0 else controller.start_pose, now)
        if sent is not None:
            plant.command(applied := sent, at=now)
        targets[row], positions[row] = applied, reading.position
    return Log(
        source=source,
        joints=robot.names,
        targets=Series(times, targets),
        positions=Series(times, positions),
        origin="sim",
    )
