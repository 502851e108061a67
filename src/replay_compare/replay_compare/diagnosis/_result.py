"""What `diagnose` returns. docs/diagnosis.md defines each figure."""

from dataclasses import asdict, dataclass
from typing import Any

from replay_compare.diagnosis._finding import Finding
from servotwin_core.log import Origin


@dataclass(frozen=True, kw_only=True)
class JointGap:
    mae_rad: float
    unexplained_rad: float
    """What is left with every finding put into the simulator."""
    lag_s: float | None
    """By how much the readings trail the targets, as `inspect` gives it. None if it cannot be timed."""
    dead_time_s: float | None
    """The part of that in which the servo does nothing. None if the joint did not move."""


@dataclass(frozen=True, kw_only=True)
class Term:
    """One part of the transfer score, from 0 to 1."""

    sim: float
    real: float


@dataclass(frozen=True, kw_only=True)
class Transfer:
    """How much worse a policy did on the robot than in the simulator."""

    sim_score: float
    real_score: float
    modelled_score: float
    """In the simulator with every factor."""
    noise: float
    """The least gap that means something."""
    terms: dict[str, Term]
    shares: dict[str, float]
    """By cause, largest first: the part of the gap that it reproduces. Empty if the gap is within `noise`."""
    warnings: tuple[str, ...]

    @property
    def gap(self) -> float:
        return self.sim_score - self.real_score

    @property
    def unexplained(self) -> float | None:
        return 1 - sum(self.shares.values()) if abs(self.gap) > self.noise else None

    def to_json(self) -> dict[str, Any]:
        return {"gap": self.gap, **asdict(self), "unexplained": self.unexplained}


@dataclass(frozen=True, kw_only=True)
class Diagnosis:
    source: str
    origin: Origin | None
    findings: tuple[Finding, ...]
    """Set-up mistakes first, and each kind by its share."""
    gap_rad: float
    """The mean over the joints of the mean absolute error of a replay."""
    negligible: bool
    """There is no finding, and the gap is under one encoder tick."""
    joints: dict[str, JointGap]
    undecided: tuple[str, ...]
    """The joints whose sign or zero this log cannot tell."""
    hanging_free: bool
    """False if the log shows that the base moved, or that a link met a surface."""
    seconds_used: float
    record_again: bool
    """A mistake is in the log's angles, so a fit needs a new one."""
    fit_flags: tuple[str, ...]
    """For `servotwin fit`, so that it models what was found."""
    warnings: tuple[str, ...]
    transfer: Transfer | None = None

    @property
    def unexplained(self) -> float:
        """The share of the gap that no finding has."""
        return 1 - sum(finding.share or 0 for finding in self.findings)

    def to_json(self) -> dict[str, Any]:
        return {
            "format_version": 1,
            **asdict(self),
            "findings": [finding.to_json() for finding in self.findings],
            "unexplained": self.unexplained,
            "transfer": self.transfer.to_json() if self.transfer else None,
        }
