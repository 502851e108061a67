"""One cause of the gap between a robot and its simulation."""

from dataclasses import asdict, dataclass
from typing import Any


@dataclass(frozen=True)
class Finding:
    """A cause, how large it is, and what to do about it."""

    joint: str | None
    """None if it concerns all joints."""
    cause: str
    size: float | None
    """In `unit`; None where the cause has no size, as for an inverted joint."""
    unit: str
    share: float | None
    """The part of the gap that it explains, or None if that was not measured."""
    advice: str
    """A sentence that says what to change."""
    mistake: bool = False
    """Whether it is a set-up mistake, to be mended on the robot or in its file, and not physics to model."""

    def to_json(self) -> dict[str, Any]:
        """Return the finding as `diagnose --json` writes it."""
        return asdict(self)
