"""A P gain that only the motion shows to differ from the robot file's."""

import numpy as np

from replay_compare.diagnosis._alike import common
from replay_compare.diagnosis._checks._balance import SOFTNESS, SOFTNESS_SPREAD, Balance, Solution
from replay_compare.diagnosis._checks._evidence import Evidence
from replay_compare.diagnosis._checks._grid import Attempt, cheapest
from replay_compare.diagnosis._checks._setup import GAIN, Setup
from servotwin_core.units import Floats

_NEAR = 1.3
"""A stiffness within this factor of the robot file's is the servo's own spread."""
_FAR = 1.55
_SUPPORT = 13.0
"""Cost that a gain must save over every one that is near."""
_SUPPORT_ALONE = 5.0
"""The same, where the other joints or a tight balance show that the model suits these servos."""
_PEERS, _PEER_SHARE = 6, 0.75
"""How many joints must be near for that, and what share of all."""
_MOST_SCATTER = 0.1
"""Of the drive. Where the balance fits worse than this, its stiffness means little."""
_TIGHT_SCATTER = 0.03
"""Of the drive. The encoder's rounding leaves 0.01 to 0.03."""
_SUPPORT_SATURATING = 30.0
_MOST_SCATTER_SATURATING = 0.05
_WIDEST = 3.5
_AS_STATED = int(np.argmin(np.abs(SOFTNESS - 1)))


def check_gain(evidence: Evidence) -> Setup:
    """By each joint's stiffness."""
    setup, solutions = evidence.setup, evidence.solutions
    peers = sum(1 / _NEAR < each.softness < _NEAR for each in solutions.values())
    suited = peers >= max(_PEERS, _PEER_SHARE * len(solutions))
    known = {setup.robot.index(each.joint): each.value for each in setup.hidden if each.key == GAIN}
    clear = {index for index, each in solutions.items() if index in known or _is_clear(each, suited)}
    if not clear:
        return setup
    ratios = {index: known.get(index, 1 / each.softness) for index, each in solutions.items()}
    _, alike = common([(each, "ratio") for each in ratios.values()], len(ratios))
    shared = {index for index, same in zip(ratios, alike, strict=True) if same}
    for index in sorted((clear | shared if clear & shared else clear) - known.keys()):
        setup = setup.with_hidden(setup.robot.names[index], GAIN, ratios[index])
    return setup


def saturating_gain(balance: Balance, plain: Solution, load: Floats) -> Attempt | None:
    """The ratio that the error at which the drive saturates shows, if any. Its cost is less `size_cost`."""
    if plain.relative_scatter < _TIGHT_SCATTER:
        return None

    def attempt(ratio: float) -> Attempt:
        solution = balance.stiffer(ratio).solve(load, any_load=True)
        cost = solution.by_softness[_AS_STATED] + (np.log(ratio) / SOFTNESS_SPREAD) ** 2
        return Attempt(ratio, float(cost) - balance.size_cost(solution), solution)

    best = cheapest(attempt, 1 / _WIDEST, _WIDEST, 11)
    agrees = 1 / _NEAR < best.solution.softness < _NEAR  # Under a torque limit, the stiffness does not.
    tight = best.solution.relative_scatter < _MOST_SCATTER_SATURATING
    if 1 / _FAR < best.value < _FAR or not agrees or not tight:
        return None
    near = min(plain.cost - balance.size_cost(plain), cheapest(attempt, 1 / _NEAR, _NEAR, 5).cost)
    return best if near - best.cost > _SUPPORT_SATURATING else None


def _is_clear(solution: Solution, suited: bool) -> bool:
    cost, scatter = solution.by_softness, solution.relative_scatter
    saved = cost[np.abs(np.log(SOFTNESS)) < np.log(_NEAR)].min() - cost.min()
    support = _SUPPORT_ALONE if suited or scatter < _TIGHT_SCATTER else _SUPPORT
    return bool(not 1 / _FAR < solution.softness < _FAR and saved > support and scatter < _MOST_SCATTER)
