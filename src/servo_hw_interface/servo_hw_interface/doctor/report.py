"""What the doctor found. Each field is a key of its JSON."""

from dataclasses import asdict, dataclass, field
from typing import Any, Literal

Level = Literal["fail", "warn"]


@dataclass(frozen=True, slots=True)
class Finding:
    level: Level
    check: str
    joint: str | None
    problem: str
    fix: str


@dataclass(frozen=True, slots=True)
class ServoState:
    id: int
    model: str
    firmware: str
    voltage_v: float
    temperature_c: int
    position_rad: float
    torque_on: bool
    alarms: list[str]
    registers: dict[str, int]


@dataclass(frozen=True, slots=True)
class SettingRow:
    """None is no limit, or no such value."""

    joint: str
    setting: str
    unit: str
    servo: float | None
    wanted: float | None
    simulator: float | None
    set_by: Literal["run", "fix"]


@dataclass(frozen=True, slots=True)
class Timing:
    reads: int
    errors: int
    round_trip_ms: float | None
    """The median, for one read of every servo that answers."""
    slowest_ms: float | None
    cycle_ms: float | None
    """That, and the time that the goals take on the wire."""
    rate_hz: float
    fits: bool


@dataclass(frozen=True, slots=True)
class Change:
    joint: str
    register: str
    old: int
    new: int
    text: str


@dataclass(slots=True)
class Report:
    robot: str
    port: str
    backend: Literal["real", "emulated"]
    baud_rate: int
    servos: dict[str, ServoState | None] = field(default_factory=dict)
    """None if it could not be read."""
    settings: list[SettingRow] = field(default_factory=list)
    timing: Timing | None = None
    sensors: str | None = None
    findings: list[Finding] = field(default_factory=list)
    changes: list[Change] = field(default_factory=list)

    @property
    def passed(self) -> bool:
        return all(finding.level != "fail" for finding in self.findings)

    def to_json(self) -> dict[str, Any]:
        return {"format_version": 1, "passed": self.passed, **asdict(self)}
