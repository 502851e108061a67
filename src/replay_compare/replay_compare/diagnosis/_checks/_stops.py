"""An inverted joint that runs into its end stop, which the readings then show on the wrong side."""

import numpy as np

from replay_compare.diagnosis._checks._evidence import Evidence
from replay_compare.diagnosis._checks._geometry import inverted
from replay_compare.diagnosis._checks._motion import STEP_S
from replay_compare.diagnosis._checks._setup import Setup

_PUSHED_RAD = 0.1
"""How far past the stop a target must be."""
_AT_STOP_RAD = 0.02
_PAST_LIMIT_RAD = (-0.04, 0.15)
"""Where a stop may lie. It is built a little beyond the limit, and gives way."""
_LEAST_S = 0.5
_LEAST_TRAVEL_RAD = 0.05
"""A joint that moved less may be stuck for any reason."""


def check_stops(evidence: Evidence) -> Setup:
    setup, motion = evidence.setup, evidence.motion
    for name in setup.columns:
        index, joint = setup.robot.index(name), setup.robot.joints[name]
        target, position = (each[motion.driven[:, index], index] for each in (motion.target, motion.smooth))
        if not len(position) or np.ptp(position) < _LEAST_TRAVEL_RAD:
            continue
        allowed = (joint.limits[0] <= target) & (target <= joint.limits[1])
        for way, limit in zip((1, -1), joint.limits, strict=True):
            stop = float((way * position).max())
            pressing = allowed & (way * target > stop + _PUSHED_RAD) & (way * position > stop - _AT_STOP_RAD)
            past = stop - way * (2 * joint.offset - limit)
            if STEP_S * pressing.sum() > _LEAST_S and _PAST_LIMIT_RAD[0] < past < _PAST_LIMIT_RAD[1]:
                clue = f"{name} meets a stop at {way * stop:.2f} rad, which mirrors its limit of {limit:g}"
                setup = inverted(setup, name, clue)
                break
    return setup
