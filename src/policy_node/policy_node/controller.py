"""What the policy node runs: a network, a test motion or a log's targets, behind one small protocol."""

from typing import Protocol

from servotwin_core.backend import Reading
from servotwin_core.units import Floats


class Controller(Protocol):
    """Every array has one entry for each of the robot's joints, in the robot file's order."""

    @property
    def start_pose(self) -> Floats:
        """Where the robot is brought before the first step."""

    @property
    def duration(self) -> float | None:
        """Seconds until its natural end, if it has one."""

    def step(self, t: float, reading: Reading, twist: Floats) -> Floats:
        """The targets `t` seconds after the start, in a new array. `twist` is vx, vy (m/s) and wz (rad/s)."""
