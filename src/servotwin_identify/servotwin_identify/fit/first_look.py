"""A first look at the logs, for what is not the servos' own: a table, and registers that differ."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from threading import Event
from typing import Any

import numpy as np

from servotwin_identify.engine import table as surface
from servotwin_identify.engine.problem import Subject, Values
from servotwin_identify.fit import acceleration_limits
from servotwin_identify.fit.selection import sketch

_Each = Callable[[Callable[[Any], Any], Sequence[Any]], list[Any]]


@dataclass(frozen=True)
class Circumstances:
    table: Values | None = None
    odd_logs: dict[int, float] = field(default_factory=dict)
    """Their acceleration limits."""
    sketches: dict[str, Values] = field(default_factory=dict, compare=False)
    """By joint: the quick fit that these were tried on."""

    def applied_to(self, subjects: Sequence[Subject]) -> list[Subject]:
        return acceleration_limits.with_own_limits(surface.with_table(subjects, self.table), self.odd_logs)


def look(
    brief: list[Subject],
    whole: list[Subject],
    logs: int,
    table: Values | None,
    seek_table: bool,
    each: _Each,
    stop: Event,
) -> Circumstances:
    """Try each on a quick fit of `brief`. What is found had bent that fit, so then the look is repeated.

    The windows of long logs can miss a table, and can make a log seem odd that is not. There the second
    look is always taken, and is at the `whole` logs.
    """
    seek_limits = logs > 1 and not any(
        s.rules.model == "pace" or "max_acceleration" in s.rules.fixed for s in brief
    )
    given = Circumstances(table)
    if not (table or seek_table or seek_limits):
        return given
    tables = surface.candidates(brief) if seek_table else []

    def once(known: Circumstances, judged: list[Subject]) -> Circumstances:
        def losses(pair: tuple[Subject, Subject]) -> tuple[Values, Any, Any]:
            windows, subject = pair
            values = sketch(windows, stop).values
            pressing = windows if known.table else subject  # Windows that showed a table will do again.
            return (
                values,
                surface.losses_by_table(pressing, values, tables) if seek_table else 0,
                acceleration_limits.losses_by_limit(subject, values, logs) if seek_limits else 0,
            )

        by_joint = each(losses, list(zip(known.applied_to(brief), known.applied_to(judged), strict=True)))
        sketches, *parts = zip(*by_joint, strict=True)
        by_table, by_limit = (np.sum(part, axis=0) for part in parts)
        return Circumstances(
            surface.best_table(tables, by_table) if seek_table else table,
            acceleration_limits.odd_logs(by_limit) if seek_limits else {},
            {subject.name: values for subject, values in zip(brief, sketches, strict=True)},
        )

    found = once(given, brief)
    if any(subject.data.is_long for subject in brief):
        return once(found, whole)
    return found if found == given else once(found, brief)
