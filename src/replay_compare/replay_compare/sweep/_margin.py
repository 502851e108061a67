"""The margin in words, which claim only what was tried."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from replay_compare.sweep._factors import FACTORS
from replay_compare.sweep._figures import Row
from replay_compare.sweep._plan import Plan

_STANDARD_ERRORS = 2.5
"""How strong a correlation with failure must be to be named. Chance gives that about once in a hundred."""
_SAG = "sag_v_per_nm"
_OFTEN = 0.25
"""The share of periods at the supply's floor from which a row says more about the floor than the sag."""


@dataclass(frozen=True)
class Margin:
    """How far a factor can go before the policy fails, among the values tried."""

    factor: str | None
    """None if it concerns the whole sweep."""
    text: str
    good: tuple[tuple[float, float], ...] = ()
    """The lowest and highest value of each stretch in which every run walked, or stood if so asked."""


def margins(plan: Plan, rows: Sequence[Row], verb: str) -> tuple[Margin, ...]:
    """`verb` is the outcome that was hoped for."""
    if plan.ranges:
        return (Margin(None, _sampled(rows, verb) + _floored(rows)),)
    if not plan.vary:
        return (Margin(None, f"{rows[0].outcome} as the robot's files have it{_count(rows)}"),)
    return tuple(_along(name, [row for row in rows if name in row.condition], verb) for name in plan.vary)


def _along(name: str, rows: Sequence[Row], verb: str) -> Margin:
    """`rows` are in rising order."""
    factor, clauses, good = FACTORS[name], list[str](), []
    for outcome, group in groupby(rows, lambda row: row.outcome):
        stretch = list(group)
        low, high = stretch[0].condition[name], stretch[-1].condition[name]
        span = f"at {low:g}" if low == high else f"from {low:g} to {high:g}"
        if outcome == verb:
            good.append((low, high))
            span = f"up to {high:g}" if low == 0 < high else span
        noun = "" if clauses else f" {factor.noun}"
        clauses.append(f"{outcome} {span}{factor.unit}{noun}{_count(stretch)}")
    if all(row.good for row in rows):
        clauses.append("no limit was found among the values tried")
    return Margin(name, "; ".join(clauses) + _floored(rows), tuple(good))


def _floored(rows: Sequence[Row]) -> str:
    sags = [row.condition[_SAG] for row in rows if _SAG in row.condition and row.at_floor > _OFTEN]
    if not sags:
        return ""
    return (
        f"; from {min(sags):.3g} V/Nm the supply is often at supply.floor, which hides more sag: "
        "lower it in the robot file"
    )


def _count(rows: Sequence[Row]) -> str:
    if rows[0].good:
        return ""
    failed = sum(row.falls or row.diverged or row.stalls for row in rows)
    return f" ({failed} of {sum(row.runs for row in rows)} runs)"


def _sampled(rows: Sequence[Row], verb: str) -> str:
    failed = np.array([not row.good for row in rows])
    text = f"{verb} in {np.sum(~failed)} of {len(rows)} sampled conditions"
    if failed.all() or not failed.any():
        return text
    links = {
        name: np.corrcoef([row.condition[name] for row in rows], failed)[0, 1] for name in rows[0].condition
    }
    culprits = [
        f"{'high' if link > 0 else 'low'} {name}"
        for name, link in sorted(links.items(), key=lambda item: -abs(item[1]))
        if abs(link) * math.sqrt(len(rows) - 1) > _STANDARD_ERRORS
    ]
    return f"{text}; failure goes with {' and '.join(culprits)}" if culprits else text
