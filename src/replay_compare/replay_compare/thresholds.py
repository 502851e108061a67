"""The largest gap that is accepted, which makes a comparison a check."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from servotwin_core.errors import InputError

if TYPE_CHECKING:
    from replay_compare.comparison import Comparison


@dataclass(frozen=True)
class Verdict:
    limits: dict[str, float]
    """By figure, such as `delay_ms`."""
    failures: tuple[str, ...]
    unchecked: tuple[str, ...]
    """The joints whose motion cannot support a figure. They do not fail the check."""

    @property
    def passed(self) -> bool:
        return not self.failures

    def to_json(self) -> dict[str, Any]:
        lists = {"failures": list(self.failures), "unchecked": list(self.unchecked)}
        return {"passed": self.passed, "limits": self.limits, **lists}


@dataclass(frozen=True, kw_only=True)
class Thresholds:
    """Each bounds a figure of every joint, early or late."""

    max_delay_ms: float | None = None
    max_mae_rad: float | None = None
    max_phase_deg: float | None = None

    def __post_init__(self) -> None:
        for figure, limit in self.limits.items():
            if not 0 <= limit < math.inf:
                raise InputError(f"{_flag(figure)} must be a number from 0 up, got {limit:g}")

    @property
    def limits(self) -> dict[str, float]:
        return {name.removeprefix("max_"): limit for name, limit in vars(self).items() if limit is not None}

    def check(self, comparison: "Comparison") -> Verdict:
        """A joint that moved in only one log fails, and so does a limit that no joint can be held to."""
        failures, unchecked = [], []
        for figure, limit in self.limits.items():
            values = {joint: getattr(figures, figure) for joint, figures in comparison.joints.items()}
            for joint, value in values.items():
                if value is None:
                    figures = comparison.joints[joint]
                    text = f"{joint} has no {figure}: {figures.note}"
                    (failures if figures.mismatched else unchecked).append(text)
                elif abs(value) > limit:
                    failures.append(f"{joint} has {figure} {value:.4g}, past {_flag(figure)} {limit:g}")
            if all(value is None for value in values.values()):
                failures.append(f"no joint has a {figure}, so {_flag(figure)} could not be checked")
        return Verdict(self.limits, tuple(failures), tuple(unchecked))


def _flag(figure: str) -> str:
    return f"--max-{figure.replace('_', '-')}"
