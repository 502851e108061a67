"""Warnings about a finished fit that its scores do not give."""

from collections.abc import Iterable, Mapping

import numpy as np

from mujoco_sim_node.params import Params
from servotwin_identify.engine.parameters import friction_model
from servotwin_identify.engine.problem import Subject
from servotwin_identify.fit.result import Estimate, Score

_POOR = 0.1
"""A joint is badly explained if its error is more than this share of its motion's standard deviation."""
_POOR_RAD = 0.02
"""And more than this."""
_FEW = 0.25
"""The logs say little if they identify no more than this share of what was fitted."""
_POOR_ON_GROUND_RAD = 0.04
_WRONG_ZERO_RAD = 0.05
INTERRUPTED = "the search was interrupted: this is its best so far, and intervals may be off"


def disagreement(what: str) -> str:
    return (
        f"the hanging logs and those on the ground disagree on the {what}. The fit follows the ground. "
        "If both "
        "runs had the same settings, check the supply under load and the MJCF's masses"
    )


def poorly_explained_on_ground(train: dict[str, Score]) -> list[str]:
    far = ", ".join(name for name, each in train.items() if each.after > _POOR_ON_GROUND_RAD)
    return [
        f"the fit leaves over {1e3 * _POOR_ON_GROUND_RAD:.0f} mrad on {far}, so its parameters may stand in "
        "for something else; try `servotwin diagnose`"
    ] * bool(far)


def poorly_explained(subjects: list[Subject], train: dict[str, Score]) -> list[str]:
    return [
        f"{each.name}: the fit leaves {1e3 * error:.0f} mrad, so its parameters may stand in for something "
        "else, such as a wrong unit, a swapped joint or a contact; try `servotwin diagnose`"
        for each in subjects
        if (error := train[each.name].after) > max(_POOR_RAD, _POOR * np.nanstd(each.data.track.measured))
    ]


def barely_identified(estimates: Mapping[str, Mapping[str, Estimate]]) -> list[str]:
    known = [each.identifiable for own in estimates.values() for each in own.values() if each.fitted]
    if not known or sum(known) > _FEW * len(known):
        return []
    return [
        f"the logs identify {sum(known)} of the {len(known)} fitted values. The rest can stand in for each "
        "other, so use them only together, and check the fit on another recording with --validate"
    ]


def beyond_pace(params: Params) -> list[str]:
    richer = sorted({friction_model(servo).upper() for servo in params.values()} - {"M1"})
    if not richer:
        return []
    return [
        f"the start has friction terms of {' and '.join(richer)}, which PACE lacks. They stay in the "
        "result; --servo-model m1 fits without them"
    ]


def wrong_zeros(moved: Iterable[str], start: Params, params: Params) -> list[str]:
    """For the joints whose zeros were `moved` to suit a table, if they ended far from their start."""
    off = [
        f"{joint} {params[joint].encoder_bias:+z.2f}"
        for joint in moved
        if abs(params[joint].encoder_bias - start[joint].encoder_bias) > _WRONG_ZERO_RAD
    ]
    if not off:
        return []
    return [
        f"the presses on the surface fit best if these encoders are off, in rad: {', '.join(off)}. Another "
        "height of the surface, with other zeros, can fit nearly as well, so check both the calibration and "
        "the height. To keep the zeros as they are, add --fix encoder_bias"
    ]
