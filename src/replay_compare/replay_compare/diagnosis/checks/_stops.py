"""An inverted joint that runs into its end stop, which the readings then show on the wrong side."""

import numpy as np

from replay_compare.diagnosis.checks._evidence import Evidence
from replay_compare.diagnosis.checks._geometry import inverted
from replay_compare.diagnosis.checks._motion import STEP_S
from replay_compare.diagnosis.checks._setup import Setup

_PUSHED_RAD = 0.1
"""How far past the stop a target must be."""
_AT_STOP_RAD = 0.04
_LEAST_S = 0.5
_LEAST_TRAVEL_RAD = 0.05
"""Away from the stop. A joint that never left it may be stuck for any reason."""


def check_stops(evidence: Evidence) -> Setup:
    setup, motion = evidence.setup, evidence.motion
    for name in setup.columns:
        index, joint = setup.robot.index(name), setup.robot.joints[name]
        target, position = (each[motion.driven[:, index], index] for each in (motion.target, motion.smooth))
        allowed = (joint.limits[0] <= target) & (target <= joint.limits[1])
        for way, limit in zip((1, -1), joint.limits, strict=True):
            stop = 2 * joint.offset - limit
            pushed, past = allowed & (way * (target - stop) > _PUSHED_RAD), way * (position - stop)
            if STEP_S * pushed.sum() < _LEAST_S or past.min() > -_LEAST_TRAVEL_RAD:
                continue
            if past.max() < _AT_STOP_RAD and np.median(past[pushed]) > -_AT_STOP_RAD:
                clue = f"{name} stops at {stop:.2f} rad, which mirrors its limit of {limit:g}"
                setup = inverted(setup, name, clue)
    return setup
