"""A P gain that only the motion shows to differ from the robot file's."""

import numpy as np

from replay_compare.diagnosis._alike import common
from replay_compare.diagnosis._checks._balance import SOFTNESS
from replay_compare.diagnosis._checks._evidence import Evidence
from replay_compare.diagnosis._checks._setup import GAIN, Setup

_NEAR = 1.3
"""A stiffness within this factor of the robot file's is the servo's own spread."""
_FAR = 1.55
_SUPPORT = 13.0
"""Cost that a gain must save over every one that is near."""
_SUPPORT_ALONE = 5.0
"""The same, where the other joints show that the model suits these servos."""
_PEERS, _PEER_SHARE = 6, 0.75
"""How many joints must be near for that, and what share of all."""
_MOST_SCATTER = 0.1
"""Of the drive. Where the balance fits worse than this, its stiffness means little."""


def check_gain(evidence: Evidence) -> Setup:
    setup, near = evidence.setup, np.abs(np.log(SOFTNESS)) < np.log(_NEAR)
    peers = sum(1 / _NEAR < each.softness < _NEAR for each in evidence.solutions.values())
    support = _SUPPORT_ALONE if peers >= max(_PEERS, _PEER_SHARE * len(evidence.solutions)) else _SUPPORT
    clear = []
    for index, solution in evidence.solutions.items():
        balance, cost = evidence.settled[index], solution.by_softness
        drive = np.abs(balance.drive[:, solution.delay - balance.delays.start]).mean()
        far = not 1 / _FAR < solution.softness < _FAR
        if far and cost[near].min() - cost.min() > support and solution.scatter < _MOST_SCATTER * drive:
            clear.append(index)
    if not clear:
        return setup
    ratios = {index: 1 / each.softness for index, each in evidence.solutions.items()}
    _, alike = common([(each, "ratio") for each in ratios.values()], len(ratios))
    shared = [index for index, same in zip(ratios, alike, strict=True) if same]
    for index in sorted({*clear, *(shared if set(clear) & set(shared) else ())}):
        setup = setup.with_hidden(setup.robot.names[index], GAIN, ratios[index])
    return setup
