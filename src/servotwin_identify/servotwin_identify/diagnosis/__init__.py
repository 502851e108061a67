"""Names the causes of the gap between logs and the simulator. See docs/diagnosis.md."""

from collections.abc import Sequence
from dataclasses import replace

from mujoco_sim_node.params import Params, load_params
from servotwin_core.log import Log
from servotwin_core.robot import Robot
from servotwin_core.sections.simulation import Base
from servotwin_identify.diagnosis.merging import merged, with_disagreements
from servotwin_identify.diagnosis.one_log import diagnose_log
from servotwin_identify.diagnosis.result import Diagnosis, Falls, Finding, JointGap, Term, Transfer

__all__ = ["Diagnosis", "Falls", "Finding", "JointGap", "Term", "Transfer", "diagnose"]


def diagnose(
    logs: Sequence[Log], robot: Robot, params: Params | None = None, base: Base | None = None
) -> Diagnosis:
    """Rank the causes of the gap between `logs` and the simulator with `params`.

    `base` settles whether the robot hung or stood.
    """
    parts = [diagnose_log(log, robot, params or load_params(robot), base) for log in logs]
    result = with_disagreements(merged(parts), parts)
    warnings = [
        f"the {what} of {', '.join(names)} cannot be told from this motion; check with `servotwin calibrate`"
        for what, names in (("sign", result.undecided_signs), ("zero", result.undecided_zeros))
        if names
    ]
    return replace(result, warnings=(*result.warnings, *warnings))
