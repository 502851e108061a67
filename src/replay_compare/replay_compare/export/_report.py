"""What an export wrote and what it lost, as JSON and for the terminal."""

from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from replay_compare.export._ranges import Range
from replay_compare.terminal import plain, print_warnings

_TITLES = {"bam": "BAM, a file for each joint", "bam_pooled": "BAM, pooled", "mjcf": "MJCF in plain MuJoCo"}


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
    files: tuple[str, ...]
    """Relative to the export's folder."""
    cannot_hold: tuple[Loss, ...]
    joints: dict[str, Errors]

    @property
    def mean(self) -> Errors:
        columns = zip(*(asdict(each).values() for each in self.joints.values()), strict=True)
        known = [[value for value in column if value is not None] for column in columns]
        return Errors(fmean(known[0]), *(fmean(column) if column else None for column in known[1:]))


@dataclass(frozen=True)
class Export:
    folder: Path
    measured_on: tuple[str, ...]
    formats: dict[str, Format]
    """`bam`, `bam_pooled` and `mjcf`."""
    ranges_file: str
    ranges: tuple[Range, ...]
    warnings: tuple[str, ...]

    def to_json(self) -> dict[str, Any]:
        formats = {name: {**asdict(each), "mean": asdict(each.mean)} for name, each in self.formats.items()}
        return {"format_version": 1, **asdict(self), "folder": str(self.folder), "formats": formats}


def print_export(export: Export, console: Console) -> None:
    logs = export.measured_on
    motion = logs[0] if len(logs) == 1 else f"{len(logs)} logs"
    console.print(plain(f"Wrote {export.folder}. Errors are mean absolute, in mrad, on {motion}."))
    console.print(_summary(export))
    everyone = len({row.joint for row in export.ranges})
    for name, title in (("bam", "BAM"), ("mjcf", "The MJCF")):
        table = _table(f"{title} cannot hold", "joints", "instead", right=["alone, from\nthe fit"])
        for loss in export.formats[name].cannot_hold:
            joints = "all" if len(loss.joints) == everyone else ", ".join(loss.joints)
            table.add_row(loss.name, plain(joints), loss.instead, _mrad(loss.from_fit_rad))
        console.print("", table if table.rows else f"{title} holds everything.", sep="\n")
    console.print()
    console.print(plain(f"Nominal values and ranges for mjlab: {export.folder / export.ranges_file}"))
    print_warnings(export.warnings, console)


def _summary(export: Export) -> Table:
    logged = any(each.mean.mae_rad is not None for each in export.formats.values())
    figures = ["from\nthe fit", *(["from\nthe logs", "added"] if logged else [])]
    table = _table("format", "files", right=figures)
    for name, each in export.formats.items():
        files = each.files[0] if len(each.files) == 1 else f"{Path(each.files[0]).parent}/*.json"
        cells = map(_mrad, list(asdict(each.mean).values())[: len(figures)])
        table.add_row(_TITLES[name], plain(files), *cells)
    return table


def _table(*left: str, right: list[str]) -> Table:
    table = Table(box=box.HORIZONTALS, show_edge=False, padding=(0, 1, 0, 0), header_style="bold")
    for title in left:
        table.add_column(title, overflow="fold")
    for title in right:
        table.add_column(title, justify="right", no_wrap=True)
    return table


def _mrad(radians: float | None) -> str:
    return "-" if radians is None else f"{radians * 1e3:z.1f}"
