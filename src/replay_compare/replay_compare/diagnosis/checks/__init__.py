"""The set-up mistakes that `diagnose` looks for before it fits anything. See docs/setup-mistakes.md."""

from dataclasses import dataclass

from mujoco_sim_node.params import Params
from replay_compare.diagnosis.finding import Finding
from servotwin_core.log import Log
from servotwin_core.robot import Robot

__all__ = ["Checked", "check_setup"]


@dataclass(frozen=True)
class Checked:
    findings: tuple[Finding, ...]
    """Most serious first."""
    undecided: tuple[str, ...]
    """The joints whose sign or zero this log cannot tell."""
    warnings: tuple[str, ...]
    log: Log
    """With the mistakes undone, as is `robot`, so that a fit sees only the rest of the gap."""
    robot: Robot


def check_setup(log: Log, robot: Robot, params: Params) -> Checked:
    return Checked((), robot.names, ("the set-up was not checked",), log, robot)
