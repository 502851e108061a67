"""The simulator's word on the hidden gains and limits that the checks claimed."""

from dataclasses import replace

import numpy as np

from replay_compare.diagnosis._checks import GAIN, Checked
from replay_compare.diagnosis._twin import Twin


def without_refuted_gains(checked: Checked, start: Twin, found: Twin) -> Checked | None:
    """The checks can take added inertia for a wrong P gain. The simulator then puts most of it back."""
    undone = checked.undone
    for each in undone.hidden:
        if each.key == GAIN and np.log(_more_gain(each.joint, start, found)) / np.log(each.value) < -0.5:
            undone = undone.with_gain(each.joint, "p", checked.given.p_gain(each.joint))
            undone = replace(undone, hidden=tuple(other for other in undone.hidden if other != each))
    return None if undone is checked.undone else replace(checked, undone=undone)


def with_true_sizes(checked: Checked, start: Twin, found: Twin) -> tuple[Checked, Twin]:
    """What the simulator changed of a hidden gain or limit belongs to that finding, and is no second one."""
    hidden, params = [], dict(start.params)
    for each in checked.undone.hidden:
        fitted = getattr(found.params[each.joint], each.key)
        params[each.joint] = params[each.joint].model_copy(update={each.key: fitted})
        size = (
            each.value * _more_gain(each.joint, start, found) if each.key == GAIN else min(each.value, fitted)
        )
        hidden.append(replace(each, value=size))
    return replace(checked, undone=replace(checked.undone, hidden=tuple(hidden))), Twin(start.robot, params)


def _more_gain(joint: str, start: Twin, found: Twin) -> float:
    return found.params[joint].error_gain_ratio / start.params[joint].error_gain_ratio
