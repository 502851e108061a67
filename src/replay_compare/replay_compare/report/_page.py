"""What a page is made of. Every string in it is plain text."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from replay_compare.report._chart import Chart
from servotwin_core.log import Log, Origin

_Tone = Literal["", "good", "bad"]
MISSING = "-"


@dataclass(frozen=True)
class Cell:
    text: str
    tone: _Tone = ""
    anchor: str | None = None
    """Of the section that it links to."""
    bar: float | None = None
    """The length of a bar beside it, from 0 to 1."""


@dataclass(frozen=True)
class Table:
    heads: Sequence[str]
    """A line break sets a unit beneath its title."""
    rows: Sequence[Sequence[Cell | str]]
    words: Sequence[int] = (0,)
    """The columns that hold words, and not numbers."""
    note: str = ""


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence["Block"]
    anchor: str | None = None
    folded: bool = False


Block = Section | Table | Chart | str


@dataclass(frozen=True, kw_only=True)
class Page:
    subject: str
    """What was looked at: a log, or a robot."""
    verdict: str
    details: Sequence[str] = ()
    tone: _Tone = ""
    origins: Sequence[Origin | None] = ()
    """Of the data that stands for the robot."""
    sections: Sequence[Section]
    logs: Sequence[tuple[str, Log | str]] = ()
    """Each one's role, and the log or only its name."""
    facts: dict[str, str] = field(default_factory=dict)
    """Anything else about where the data came from."""
    warnings: Sequence[str] = ()
    """Beside those of the result."""


def number(value: float | None, form: str = "z.1f", factor: float = 1) -> str:
    return MISSING if value is None else format(value * factor, form)


def mrad(radians: float | None) -> str:
    return number(radians, factor=1e3)


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def some(names: Sequence[str], most: int = 6) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if names[most:] else "")
