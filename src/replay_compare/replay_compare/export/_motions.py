"""A test motion as a log, to try an export on."""

import numpy as np

from policy_node.motions import make_motion
from servotwin_core.backend import Reading
from servotwin_core.log import Log, Series
from servotwin_core.robot import Robot


def synthetic(name: str, robot: Robot, duration: float) -> Log:
    """A test motion's targets. Its readings are all missing."""
    motion = make_motion(name, robot, duration=duration)
    times = np.arange(0, duration, robot.period)
    unused = Reading(0.0, robot.home, np.zeros_like(robot.home), robot.supply.voltage)
    targets = np.array([motion.step(time, unused, np.zeros(3)) for time in times])
    return Log(
        source=f"a {duration:g} s {name}",
        joints=robot.names,
        targets=Series(times, targets),
        positions=Series(times, np.full_like(targets, np.nan)),
    )
