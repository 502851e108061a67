"""The set-up mistakes that `diagnose` looks for before it fits anything. See docs/setup-mistakes.md."""

from dataclasses import dataclass

from mujoco_sim_node.params import Params
from replay_compare.diagnosis._checks import _following
from replay_compare.diagnosis._checks._degrees import check_degrees
from replay_compare.diagnosis._checks._dropped import check_dropped
from replay_compare.diagnosis._checks._evidence import Evidence
from replay_compare.diagnosis._checks._gain import check_gain
from replay_compare.diagnosis._checks._geometry import check_geometry, undecided
from replay_compare.diagnosis._checks._gyro import check_gyro, confirmed_by_gyro
from replay_compare.diagnosis._checks._hidden import hidden_findings
from replay_compare.diagnosis._checks._limits import check_limits
from replay_compare.diagnosis._checks._loads import Body
from replay_compare.diagnosis._checks._registers import as_wired, check_registers
from replay_compare.diagnosis._checks._setup import GAIN, Setup
from replay_compare.diagnosis._checks._stops import check_stops
from replay_compare.diagnosis._checks._supply import check_supply
from replay_compare.diagnosis._finding import Finding
from servotwin_core.log import Log
from servotwin_core.robot import Robot

__all__ = ["GAIN", "Checked", "check_setup"]

_ORDER = ("degrees", "swapped", "inverted", "offset", "supply", "torque_limit", "rate_limit", "gain")
"""Most serious first; dropped samples come last."""
_MOST_ROUNDS = 4
"""Of a check that undoes one mistake at a time."""


@dataclass(frozen=True)
class Checked:
    given: Setup
    """With the registers that the log holds, and none of the hidden gains and limits."""
    undone: Setup
    undecided: tuple[str, ...]
    """The joints whose sign or zero this log cannot tell."""
    moving: int = 0
    """How many joints moved enough to show a hidden gain or limit."""

    @property
    def findings(self) -> tuple[Finding, ...]:
        """Most serious first."""
        found = (*self.undone.findings, *hidden_findings(self.undone.hidden, self.moving, self.given))
        return tuple(sorted(found, key=lambda each: (*_ORDER, each.cause).index(each.cause)))

    @property
    def warnings(self) -> tuple[str, ...]:
        return self.undone.warnings

    @property
    def log(self) -> Log:
        """With the mistakes undone, as is `robot`, so that a fit sees only the rest of the gap."""
        return self.undone.log

    @property
    def robot(self) -> Robot:
        return self.undone.robot


def check_setup(log: Log, robot: Robot, params: Params) -> Checked:
    """Each check sees the log with the earlier ones' mistakes undone. `log` may hold angles beyond a turn."""
    setup = Setup(log, robot)
    if not setup.columns:
        return Checked(setup, setup, robot.names)
    setup = check_registers(check_degrees(check_dropped(as_wired(setup))))
    evidence = Evidence(setup, params, Body(setup, params))
    evidence = evidence.of(_following.check_swapped_readings(evidence))
    evidence = evidence.of(_following.check_inverted_readings(evidence))
    evidence = evidence.of(check_supply(evidence))
    if not setup.held:
        warning = (
            "with a free base the loads are unknown, so signs, zeros and hidden gains and limits were not "
            "checked; record the robot hanging, and give --base fixed"
        )
        return Checked(setup, evidence.setup.warned(warning), robot.names)

    evidence = evidence.of(check_stops(evidence))
    evidence = evidence.of(_following.check_distant_readings(evidence))
    evidence = evidence.of(check_limits(evidence))
    for check in (check_gyro, check_geometry):
        for _ in range(_MOST_ROUNDS):
            before, evidence = evidence, evidence.of(check(evidence))
            if evidence is before:
                break
    evidence = evidence.of(check_gain(evidence))

    signs, zeros = undecided(evidence)
    confirmed = confirmed_by_gyro(evidence)
    signs = [name for name in signs if name not in confirmed]
    warnings = [
        f"this log cannot tell the {what} of {', '.join(names)}; check with `servotwin calibrate`"
        for what, names in (("sign", signs), ("zero", zeros))
        if names
    ]
    unknown = tuple(name for name in robot.names if name in signs + zeros)
    return Checked(setup, evidence.setup.warned(*warnings), unknown, len(evidence.balances))
