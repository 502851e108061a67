"""What an export wrote and what it lost."""

from dataclasses import asdict, astuple, dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from replay_compare.export._ranges import Range


@dataclass(frozen=True)
class Errors:
    """Mean absolute errors in radians. The last two need a log."""

    from_fit_rad: float
    """Of the exported model from the full one."""
    mae_rad: float | None
    """Of the exported model from the logs."""
    added_rad: float | None
    """`mae_rad` less the full model's."""


@dataclass(frozen=True)
class Loss:
    """Something that a format cannot hold."""

    name: str
    joints: tuple[str, ...]
    instead: str
    from_fit_rad: float
    """How far this change alone takes the model from the full one: the mean over all measured joints."""


@dataclass(frozen=True)
class Format:
    """The files of one format, and how far they are from the full model."""

    files: tuple[str, ...]
    """Relative to the export's folder."""
    cannot_hold: tuple[Loss, ...]
    joints: dict[str, Errors]

    @property
    def mean(self) -> Errors:
        """Over the joints."""
        columns = zip(*map(astuple, self.joints.values()), strict=True)
        known = [[value for value in column if value is not None] for column in columns]
        return Errors(fmean(known[0]), *(fmean(column) if column else None for column in known[1:]))


@dataclass(frozen=True)
class Export:
    """What was written, and what each format loses."""

    folder: Path
    measured_on: tuple[str, ...]
    """The logs' sources, or the test motion's name."""
    formats: dict[str, Format]
    """`bam`, `bam_pooled` and `mjcf`."""
    ranges_file: str
    """Relative to `folder`."""
    ranges: tuple[Range, ...]
    warnings: tuple[str, ...]

    def to_json(self) -> dict[str, Any]:
        """What `servotwin export --json` writes."""
        formats = {name: {**asdict(each), "mean": asdict(each.mean)} for name, each in self.formats.items()}
        return {"format_version": 1, **asdict(self), "folder": str(self.folder), "formats": formats}
