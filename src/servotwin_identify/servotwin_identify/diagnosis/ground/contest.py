"""Finds the fewest suspects that account for a stance, and those that would do as well."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from servotwin_core.units import TICK_RAD
from servotwin_identify.diagnosis.ground.findings import distance
from servotwin_identify.engine.faults import FAULTS
from servotwin_identify.engine.problem import Rules
from servotwin_identify.ground.problem import Evidence, Moves
from servotwin_identify.ground.search import Account, Search
from servotwin_identify.ground.stance import Stance
from servotwin_identify.ground.suspects import Suspect

_SEARCH_S, _FINE_SEARCH_S = 4.2, 2.7
"""Of a longer stance, the search sees this much: with its long step, or else with the robot file's."""
_COARSE = 0.2
"""The long step is given up if it changes the simulation by more than this share of its error."""
_HELD_OUT = 0.2
_MOST_SUSPECTS = 3
_NEARLY = 0.7
"""A suspect whose `Fault.distance` is smaller is only one of the ways in which sound robots differ."""
_STRAINED = 2.3
"""A healthy value that is more standard deviations out is put to the test as a fault."""
_MOST_STRAINED = 4
_OPTIMISM = 4.0
"""By how much a fit may beat its forecast."""
_AS_LIKELY = 2.5
"""Costs that differ by less, which is odds of 12 to 1, are not told apart."""
_DOUBT = 0.06
"""Nor those that differ by less than this share of what the better one saves: no model is exact."""
_SAVED_BY_FIRST, _SAVED_BY_FURTHER, _SAVED_BY_WIRING = 0.1, 0.2, 0.4
"""Of the loss, as its logarithm: what a suspect must save on the average channel."""
_SAVED_ON_ITS_JOINT = 0.6
"""Or what it must save on its own joint, if that is much further off than the others."""
_LITTLE_LEFT = 5 * TICK_RAD
"""With a smaller error on every joint, no further suspect is looked for."""


@dataclass(frozen=True)
class Outcome:
    """The account that won."""

    search: Search
    account: Account
    rivals: dict[Suspect, list[Account]]
    """For each of its suspects, the fits with another in its place that are about as good."""


def contest(stance: Stance, rules: Mapping[str, Rules]) -> Outcome:
    """Add the suspect that helps most, for as long as one helps much, on held-out readings too."""
    search, rivals = Search(Evidence([stance.for_search(_SEARCH_S)], rules, _HELD_OUT)), {}
    moves = search.fit((), [{}]).moves
    if search.evidence.correct_at(moves, {}) > _COARSE:
        search = Search(Evidence([stance.liveliest(_FINE_SEARCH_S)], rules, _HELD_OUT))
    best = search.fit((), [moves, {}], steps=5, anew=True)
    for _ in range(_MOST_SUSPECTS):
        # A large fault bends the healthy fit, so the first suspects start from the simulator instead.
        if best.suspects:
            found = search.with_one_more(best.suspects, best.moves, best.cost, mistakes=True)
        else:
            found = search.with_one_more((), {}, math.inf, mistakes=True, bent=best.moves)
        found = [each for each in found if distance(each) > _NEARLY]
        if not found or found[0].cost > best.cost + _OPTIMISM:
            break
        reach = found[0].cost + 4 * _margin(best, found[0])
        near = [
            search.fit(each.suspects, [each.moves], 6, anew=each is found[0])
            for each in found[:3]
            if each.cost < reach
        ]
        faulty = sorted((each for each in near if distance(each) > _NEARLY), key=lambda each: each.cost)
        if not faulty or faulty[0].cost > best.cost:
            break
        winner, *others = faulty
        if not _stands(search, winner, winner.suspects[-1], best.moves):
            break
        rivals[winner.suspects[-1]] = [
            each for each in others if each.misfit < winner.misfit + _margin(best, winner)
        ]
        best = _pruned(search, winner)
        if max(best.joint_errors.values()) < _LITTLE_LEFT:
            break
    return _hidden_fault(search, best) or Outcome(search, best, rivals)


def _margin(before: Account, after: Account) -> float:
    return max(_AS_LIKELY, _DOUBT * (before.misfit - after.misfit))


def _hidden_fault(search: Search, best: Account) -> Outcome | None:
    """The fault that the most strained of its healthy values hides, if nothing plainer was found.

    Those values can reach a small fault at about its own cost, so a tie with the healthy fit says nothing.
    They also share one fault out between them, so the next most strained are tried in its place.
    """
    strains = search.strains(best)
    if len(best.suspects) > 1 or not strains or any(each not in strains for each in best.suspects):
        return None
    suspect, *others = sorted(strains, key=strains.__getitem__, reverse=True)[:_MOST_STRAINED]
    if strains[suspect] < _STRAINED or suspect in best.suspects:
        return None
    account = search.fit([suspect], [best.moves], 6, anew=True)
    if distance(account) <= _NEARLY or not _stands(search, account, suspect, best.moves):
        return None
    rivals, tries = [], dict(search.lineup.of_all())
    for other in others:
        fits = (
            search.fit([other], each, 6, pinned=suspect.variables) for each in ([best.moves], tries[other])
        )
        if rival := next((each for each in fits if each.misfit < account.misfit + _AS_LIKELY), None):
            rivals.append(rival)
    return Outcome(search, account, {suspect: rivals})


def _stands(search: Search, account: Account, suspect: Suspect, other: Moves) -> bool:
    """Whether it does much better than the best fit without the suspect, which may start from `other`."""
    evidence, rest = search.evidence, [each for each in account.suspects if each != suspect]
    absent = search.fit(rest, [account.moves, other], pinned=suspect.variables)
    fitted, unseen = (
        np.log(absent.losses(each) / account.losses(each)) for each in (~evidence.held_out, evidence.held_out)
    )
    own = np.isin(evidence.channels, suspect.joints)
    saved = (absent.misfit - account.misfit) / evidence.independent / len(fitted)
    odd = len(suspect.joints) == 1 and absent.is_odd(suspect.joints[0])
    least = _SAVED_BY_WIRING if not suspect.fault else _SAVED_BY_FURTHER if rest else _SAVED_BY_FIRST
    much = saved > least or (odd and suspect.fault is not None and fitted[own].mean() > _SAVED_ON_ITS_JOINT)
    if len(suspect.joints) == 1 and suspect.key in FAULTS:  # A servo's fault shows on its own joint first.
        much &= own.any() and fitted[own].mean() > _SAVED_BY_FURTHER
    return bool(account.cost < absent.cost and much and unseen.sum() > 0)


def _pruned(search: Search, best: Account) -> Account:
    """Without each earlier suspect that only stood in for the last."""
    for suspect in best.suspects[:-1]:
        if not _stands(search, best, suspect, {}):
            best = search.fit([each for each in best.suspects if each != suspect], [best.moves])
    return best
