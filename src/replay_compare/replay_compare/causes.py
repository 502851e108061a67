"""`diagnose` as the command has it: the causes, each joint's lag, and a policy's transfer gap."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from statistics import fmean

from mujoco_sim_node.params import Params, load_params
from replay_compare.metrics.figures import following
from replay_compare.sent_targets import as_sent
from replay_compare.transfer.factors import Factors
from replay_compare.transfer.trial import Trial
from servotwin_core.errors import InputError
from servotwin_core.log import Log
from servotwin_core.robot import Robot
from servotwin_core.sections.simulation import Base
from servotwin_core.units import Twist
from servotwin_identify import diagnosis
from servotwin_identify.diagnosis import Diagnosis
from servotwin_identify.engine.driving import without_copied_targets
from servotwin_identify.engine.stage import as_logged
from servotwin_logs.cleaning.angles import require_radians


def diagnose(
    logs: Sequence[Log],
    robot: Robot,
    params: Params,
    *,
    policy: Path | None = None,
    command: Twist | None = None,
    hanging: Sequence[Log] = (),
    base: Base | None = None,
) -> Diagnosis:
    """Rank the causes of the gap between `logs` and the simulator with `params`.

    With `policy`, the one log is a run of it, and the result has the transfer gap. Its factors are all that
    `params` and the findings add to the robot file's own simulator. The findings of a bolted robot are
    those of the `hanging` logs, if there are any. `command` stands in for a twist that the log lacks.
    """
    if policy is None and (command or hanging):
        raise InputError("--command and --hanging are for the transfer gap, so they need --policy")
    if policy and len(logs) > 1:
        raise InputError("--policy takes one log, the policy's run; give another with --hanging")
    logged = as_logged(robot, logs[0])
    trial = policy and Trial(logs[0], Factors(logged, load_params(robot)), policy, command)
    judged = [*logs, *hanging] if robot.simulation.base == "free" else hanging or logs
    sent = [_as_sent(without_copied_targets(log), robot, params) for log in judged]
    result = _with_lags(diagnosis.diagnose(sent, robot, params, None if hanging else base), sent)
    if not trial:
        return result
    found = start = Factors(logged, params)
    for each in reversed(result.corrected if hanging else result.corrected[:1]):
        own = Factors(each.robot.with_base(robot.simulation.base), each.params, each.mistakes)
        found = found.taking(own, start.causes(own))
    if result.support.guide and not trial.is_long_enough(result.support):
        warning = f"{logs[0].source}: the policy ran too briefly for a score, so there is no transfer gap"
        return replace(result, warnings=(*result.warnings, warning))
    first = result.findings[0] if result.findings else None
    return replace(result, transfer=trial.transfer(found, result.support, first))


def _as_sent(log: Log, robot: Robot, params: Params) -> Log:
    with suppress(InputError):  # The diagnosis names such a unit, or refuses the log in its own words.
        require_radians(log)
        return as_sent(log, robot.with_base("fixed"), params)
    return log


def _with_lags(result: Diagnosis, logs: Sequence[Log]) -> Diagnosis:
    joints = {}
    for name, gap in result.joints.items():
        own = [
            following(log, log.joints[0] if log.pendulum else name)
            for log in logs
            if log.pendulum or name in log.joints
        ]
        lags = [each.lag_ms / 1e3 for each in own if each.lag_ms is not None]
        joints[name] = replace(gap, lag_s=fmean(lags) if lags else None)
    return replace(result, joints=joints, logs=tuple(logs))
