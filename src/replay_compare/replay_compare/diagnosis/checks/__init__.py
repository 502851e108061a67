"""The set-up mistakes that `diagnose` looks for before it fits anything. See docs/setup-mistakes.md."""

from dataclasses import dataclass

from mujoco_sim_node.params import Params
from replay_compare.diagnosis.checks import _following
from replay_compare.diagnosis.checks._degrees import check_degrees
from replay_compare.diagnosis.checks._dropped import check_dropped
from replay_compare.diagnosis.checks._evidence import Evidence
from replay_compare.diagnosis.checks._gain import check_gain
from replay_compare.diagnosis.checks._geometry import check_geometry, undecided
from replay_compare.diagnosis.checks._gyro import check_gyro, confirmed_by_gyro
from replay_compare.diagnosis.checks._limits import check_limits
from replay_compare.diagnosis.checks._loads import Body
from replay_compare.diagnosis.checks._registers import check_registers
from replay_compare.diagnosis.checks._setup import Setup
from replay_compare.diagnosis.checks._supply import check_supply
from replay_compare.diagnosis.finding import Finding
from servotwin_core.log import Log
from servotwin_core.robot import Robot

__all__ = ["Checked", "check_setup"]

_ORDER = ("degrees", "swapped", "inverted", "offset", "supply", "torque_limit", "rate_limit", "gain")
"""Most serious first; dropped samples come last."""
_MOST_ROUNDS = 4
"""Of a check that undoes one mistake at a time."""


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
    """Each check sees the log with the earlier ones' mistakes undone. `log` may hold angles beyond a turn."""
    setup = Setup(log, robot)
    if not setup.columns:
        return Checked((), robot.names, (), log, robot)
    setup = check_registers(check_degrees(check_dropped(setup)))
    evidence = Evidence(setup, params, Body(setup, params))
    evidence = evidence.of(_following.check_swapped_readings(evidence))
    evidence = evidence.of(_following.check_inverted_readings(evidence))
    evidence = evidence.of(check_supply(evidence))
    if robot.simulation.base == "free" and not log.pendulum:
        warning = (
            "with a free base the loads are unknown, so signs, zeros and hidden gains and limits were not "
            "checked; record the robot hanging, and give --base fixed"
        )
        return _checked(evidence.setup, robot.names, [warning])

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
    return _checked(evidence.setup, tuple(name for name in robot.names if name in signs + zeros), warnings)


def _checked(setup: Setup, unknown: tuple[str, ...], warnings: list[str]) -> Checked:
    def rank(finding: Finding) -> int:
        return _ORDER.index(finding.cause) if finding.cause in _ORDER else len(_ORDER)

    findings = tuple(sorted(setup.findings, key=rank))
    return Checked(findings, unknown, (*setup.warnings, *warnings), setup.log, setup.robot)
