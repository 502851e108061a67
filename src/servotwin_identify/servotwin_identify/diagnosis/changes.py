"""Hypotheses that change the loads on several joints: a wrong sign, zero, id or mass, or a table.

A joint that is wired otherwise than the robot file says still follows its targets. It shows only in how the
robot sags.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from servotwin_identify.diagnosis.case import Case
from servotwin_identify.diagnosis.explanation import Explanation
from servotwin_identify.diagnosis.joint_search import FELT_RAD, explain, prune
from servotwin_identify.engine.problem import Subject
from servotwin_identify.engine.stage import Sources, miswired

COST = {"inverted": 10.0, "offset": 12.0, "swapped": 12.0, "masses": 5.0, "payload": 8.0, "contact": 5.0}
"""For each kind of change, how much it must explain to be believed, as `Fault.cost`."""
_NOTABLE = {"offset": 0.15, "masses": math.log(1.2)}
"""Zeros and masses are always a little off. These sizes are worth a finding."""


@dataclass(frozen=True)
class Change:
    """One such hypothesis."""

    kind: str
    """A key of `COST`."""
    joints: tuple[str, ...]
    size: float = 0.0
    """Radians for an offset, and the logarithm of a factor on masses."""
    surface: Mapping[str, float] | None = None
    half_width: float = 0.0
    """Of the size's 95 % interval."""
    rivals: tuple["Change", ...] = ()
    """Others that fit about as well."""
    certain: bool = False
    """Whether another sensor shows it, so that the loads need not."""

    @property
    def cause(self) -> str:
        """As a finding names it."""
        return "model" if self.kind in ("masses", "payload") else self.kind

    def applied_to(self, case: Case) -> Case:
        """The case as it would be if this were true."""
        if self.surface:
            return replace(case, table=dict(self.surface))
        if self.cause == "model":
            more = {name: case.masses.get(name, 1.0) * math.exp(self.size) for name in self.joints}
            return replace(case, masses={**case.masses, **more})
        return case.rewired(self.sources(case))

    def sources(self, case: Case) -> Sources:
        """The joints whose angles it changes."""
        if self.kind == "offset":
            return {name: (name, 1, self.size) for name in self.joints}
        return miswired(case.robot, self.joints) if self.kind in ("inverted", "swapped") else {}


@dataclass(frozen=True)
class State:
    """A case with some changes made, and each joint that moves explained under them."""

    case: Case
    explanations: dict[str, Explanation]
    changes: tuple[Change, ...] = ()

    @property
    def cost(self) -> float:
        """Of all its fits and hypotheses together."""
        return self.charge + sum(each.cost for each in self.explanations.values())

    @property
    def charge(self) -> float:
        """What its changes add to the cost."""
        return sum(COST[each.kind] for each in self.changes if not self.follows_from_offset(each))

    @property
    def room(self) -> float:
        """The most that any other explanation could save."""
        return sum(each.room for each in self.explanations.values())

    @property
    def any_leaves_only_noise(self) -> bool:
        """Whether the model can leave little but noise of at least one joint, and so may of the others."""
        return any(each.leaves_only_noise for each in self.explanations.values())

    @property
    def is_exact(self) -> bool:
        """Whether most joints are explained down to noise or to well within a tick, as in a simulated log.

        Joints that rest on a table are that close in a real log too.
        """
        close = [each.leaves_only_noise or each.mean_loss < FELT_RAD for each in self.explanations.values()]
        return 2 * sum(close) > len(close) and not self.case.table

    def follows_from_offset(self, change: Change) -> bool:
        """Whether it only says that a joint which reads away from its target is truly on the target."""
        found = self.explanations.get(change.joints[0]) if change.kind == "offset" else None
        return bool(found and abs(change.size + found.values["target_offset"]) < abs(change.size) / 2)

    def is_notable(self, change: Change) -> bool:
        """Whether it is worth a finding of its own."""
        if change.kind in _NOTABLE and abs(change.size) < max(_NOTABLE[change.kind], change.half_width):
            return False
        return not self.follows_from_offset(change)

    def changed(self, change: Change) -> "State":
        """With one more change, and every joint explained again."""
        case, moved, explanations = change.applied_to(self.case), change.sources(self.case), {}
        for name, subject in case.subjects.items():
            if name in moved:
                explanations[name] = explain(subject, self.explanations.get(moved[name][0]))
                continue
            before = self.explanations[name]
            after = before.on(subject)
            # A hypothesis that only stood in for this change is no longer needed, and may have bent the rest.
            explanations[name] = prune(after.afresh()) if _feels(before.subject, subject) else after
        return State(case, explanations, (*self.changes, change))


def _feels(before: Subject, after: Subject) -> bool:
    change = after.data.track.samples["gravity"] - before.data.track.samples["gravity"]
    return bool(np.abs(change).mean() > FELT_RAD * after.stiffness)
