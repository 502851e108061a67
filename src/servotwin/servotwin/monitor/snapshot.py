"""One frame of the monitor. Its fields are the keys of `--json`; what is not known is None."""

import json
from dataclasses import asdict, dataclass
from typing import Literal

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Gap:
    """A joint against its twin, over the sliding window."""

    delay_ms: float | None
    mae_rad: float | None
    phase_deg: float | None
    warning: str | None
    """Which thresholds it is past."""


@dataclass(frozen=True)
class Joint:
    asked: float | None
    applied: float | None
    measured: float | None
    reason: str | None
    """Why applied is not what was asked."""
    problem: str | None
    """What is wrong with the servo or its reading."""
    twin: Gap | None
    """None in a run that has no twin."""


@dataclass(frozen=True)
class Loop:
    rate_hz: float | None
    longest_period_s: float | None
    nominal_hz: float | None
    lockstep: bool


@dataclass(frozen=True)
class Bus:
    reads: int | None
    missed: int | None
    missed_by_joint: dict[str, int]


@dataclass(frozen=True)
class Policy:
    name: str | None
    file: str | None
    sha256: str | None
    twist: str | None


@dataclass(frozen=True)
class Problem:
    name: str
    level: Literal["warning", "error"]
    message: str


@dataclass(frozen=True)
class Snapshot:
    time: float
    state: Literal["no_run", "live", "stale"]
    namespace: str
    robot: str | None
    backend: str | None
    policy: Policy | None
    motion: str | None
    loop: Loop
    bus: Bus | None
    joints: dict[str, Joint]
    problems: list[Problem]
    stale: dict[str, float]
    """The age in seconds of each column, or row of `diagnostics`, that is no longer being updated."""

    def to_json(self) -> str:
        return json.dumps({"format_version": FORMAT_VERSION, **asdict(self)}, allow_nan=False)
