"""The reasons to trust a diagnosis less."""

from collections.abc import Iterator
from itertools import compress

import numpy as np

from replay_compare.diagnosis._replays import Replays
from servotwin_core.units import TICK_RAD, Floats

_PUSHED_RAD = 0.02
"""An error this large, which no servo parameter halves, comes from outside the servo."""
_STUCK_RAD = 2 * TICK_RAD


def doubts(
    replays: Replays, moving: str | None, fitted: bool, before: Floats, after: Floats
) -> Iterator[str]:
    """`moving` says how the base moved. `before` and `after` are each joint's error around the fit."""
    names = replays.log.joints
    yield from (f"the run was marked with a fault: {fault}" for fault in replays.log.faults)
    if moving:
        effect = "the floor's forces are mistaken for the servos'" if fitted else "no servo was fitted"
        yield f"was not taken hanging free ({moving}), so {effect}; hang the robot up"
    elif pushed := ", ".join(compress(names, after > np.maximum(_PUSHED_RAD, before / 2))):
        yield (
            f"no servo parameter explains {pushed}. If the robot stood, held or touched something, record it "
            "hanging free; otherwise check the MJCF"
        )
    if stuck := ", ".join(compress(names, replays.moved & (replays.travel < _STUCK_RAD))):
        yield (
            f"{stuck} never moved, though the target did. Check that torque was on, that nothing blocked it "
            "and that the readings are fresh, before you believe a finding there"
        )
    if not replays.moved.any():
        yield "no joint moved, so it says little about the servos"
