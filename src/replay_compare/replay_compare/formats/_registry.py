"""Recognises a recording's format, and takes every format down the same path to a `Log`."""

from dataclasses import replace
from pathlib import Path
from typing import Protocol

from replay_compare.formats import (
    _bag,
    _bam,
    _plain_csv,
    _sage,
)
from replay_compare.formats._cleaning import clean, require_seconds
from replay_compare.formats._destination import naming_os_errors, staged
from replay_compare.read_options import ReadOptions
from servotwin_core.errors import InputError
from servotwin_core.log import Log
from servotwin_core.robot import Robot


class _Format(Protocol):
    """What a format's module has."""

    OPTIONS: tuple[str, ...]
    """The fields of `ReadOptions` that it heeds."""

    def recognises(self, path: Path) -> bool: ...

    def read(self, path: Path, robot: Robot | None, options: ReadOptions) -> Log:
        """In radians and seconds, with the samples as the file has them: `clean` does the rest."""


_FORMATS: dict[str, _Format] = {
    "rosbag2": _bag,
    "SAGE": _sage,
    "BAM": _bam,
    "CSV": _plain_csv,
}
"""The first that recognises a path reads it."""


def load(
    path: Path, robot: Robot | None = None, options: ReadOptions | None = None, *, any_angles: bool = False
) -> Log:
    """Read a recording of any known format. With `robot`, joints get the robot's own names.

    `any_angles` lets through angles too large to be radians, for `diagnose`, which names their unit.
    """
    options = options or ReadOptions()
    with naming_os_errors(path):
        name = _recognise(path)
        return _finish(_FORMATS[name].read(path, robot, options), name, robot, options, any_angles)


def load_pair(path: Path, robot: Robot | None = None, options: ReadOptions | None = None) -> tuple[Log, Log]:
    """The twin and the hardware of a bag that was recorded with the backend `both`."""
    options = options or ReadOptions()
    with naming_os_errors(path):
        name = _recognise(path)
        pair = _bag.read_pair(path, robot, options) if _FORMATS[name] is _bag else None
    if pair is None:
        raise InputError(
            f"{path}: holds one run, and two logs are needed: give the simulated and the real one, "
            "or a bag recorded with the backend `both`"
        )
    return _finish(pair[0], name, robot, options), _finish(pair[1], name, robot, options)


def save(log: Log, path: Path) -> None:
    """Write a plain CSV file if `path` ends in `.csv`, and a bag otherwise. Nothing is overwritten."""
    write = _plain_csv.write if path.suffix.lower() == ".csv" else _bag.write
    with staged(path) as draft:
        write(log, draft)


def _recognise(path: Path) -> str:
    """The name of a log's format."""
    path.stat()
    if not (path.is_dir() or path.is_file()):
        raise InputError(f"{path}: not a file or directory; save the log to a file first")
    for name, candidate in _FORMATS.items():
        if candidate.recognises(path):
            return name
    inside = sorted(each.name for each in path.iterdir()) if path.is_dir() else []
    hint = f". If it is a folder of logs, name them, as in {path / inside[0]}" if inside else ""
    raise InputError(f"{path}: not a log; expected one of: {', '.join(_FORMATS)}{hint}")


def _finish(raw: Log, name: str, robot: Robot | None, options: ReadOptions, any_angles: bool = False) -> Log:
    unheeded = sorted(options.given() - set(_FORMATS[name].OPTIONS))
    ignored = [f"ignored --{option.replace('_', '-')}, which is not for {name} logs" for option in unheeded]
    raw = replace(raw, format=name, warnings=(*raw.warnings, *ignored))
    log = clean(raw if robot is None else renamed(raw, robot), any_angles)
    if _FORMATS[name] is not _bag:  # Whose stamps cannot be in another unit.
        require_seconds(log)
    return log


def renamed(log: Log, robot: Robot) -> Log:
    """`log` with the robot's own names for the joints that it knows."""
    spelling: dict[str, str] = {}
    for name in log.joints:
        own = robot.find(name) or name
        if spelling.setdefault(own, name) != name:
            raise InputError(f"{log.source}: {spelling[own]} and {name} are both {own} of {robot.name}")
    return replace(log, joints=tuple(spelling))
