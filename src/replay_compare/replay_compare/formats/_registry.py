"""Recognises a recording's format, and takes every format down the same path to a `Log`."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from replay_compare.formats import _bag, _bam, _plain_csv, _sage
from replay_compare.formats._cleaning import clean, require_seconds
from replay_compare.formats._destination import naming_os_errors, staged
from servotwin_core.errors import InputError
from servotwin_core.log import Log
from servotwin_core.robot import Robot


@dataclass(frozen=True)
class _Format:
    name: str
    recognises: Callable[[Path], bool]
    read: Callable[[Path, Robot | None], Log]
    """Gives radians and seconds, with the samples as the file has them: `clean` does the rest."""
    fixes_time_unit: bool = False


_FORMATS = (
    _Format(
        "a rosbag2 directory or its .mcap or .db3 file", _bag.recognises, _bag.read, fixes_time_unit=True
    ),
    _Format("a SAGE folder", _sage.recognises, _sage.read),
    _Format("a BAM JSON file", _bam.recognises, _bam.read),
    _Format("a CSV file", _plain_csv.recognises, _plain_csv.read),
)
"""The first that recognises a path reads it."""


def load(path: Path, robot: Robot | None = None, *, any_angles: bool = False) -> Log:
    """Read a recording of any known format. With `robot`, joints get the robot's own names.

    `any_angles` lets through angles too large to be radians, for `diagnose`, which names their unit.
    """
    with naming_os_errors(path):
        found = _recognise(path)
        return _finish(found.read(path, robot), found, robot, any_angles)


def load_pair(path: Path, robot: Robot | None = None) -> tuple[Log, Log]:
    """The twin and the hardware of a bag that was recorded with the backend `both`."""
    with naming_os_errors(path):
        found = _recognise(path)
        pair = _bag.read_pair(path) if found.read is _bag.read else None
    if pair is None:
        raise InputError(
            f"{path}: holds one run, and two logs are needed: give the simulated and the real one, "
            "or a bag recorded with the backend `both`"
        )
    return _finish(pair[0], found, robot), _finish(pair[1], found, robot)


def save(log: Log, path: Path) -> None:
    """Write a plain CSV file if `path` ends in `.csv`, and a bag otherwise. Nothing is overwritten."""
    write = _plain_csv.write if path.suffix.lower() == ".csv" else _bag.write
    with staged(path) as draft:
        write(log, draft)


def _recognise(path: Path) -> _Format:
    path.stat()
    if not (path.is_dir() or path.is_file()):
        raise InputError(f"{path}: not a file or directory; save the log to a file first")
    for candidate in _FORMATS:
        if candidate.recognises(path):
            return candidate
    inside = sorted(each.name for each in path.iterdir()) if path.is_dir() else []
    hint = f". If it is a folder of logs, name them, as in {path / inside[0]}" if inside else ""
    raise InputError(f"{path}: not a log; expected one of: {'; '.join(each.name for each in _FORMATS)}{hint}")


def _finish(raw: Log, found: _Format, robot: Robot | None, any_angles: bool = False) -> Log:
    log = clean(raw if robot is None else _renamed(raw, robot), any_angles)
    if not found.fixes_time_unit:
        require_seconds(log)
    return log


def _renamed(log: Log, robot: Robot) -> Log:
    spelling: dict[str, str] = {}
    for name in log.joints:
        own = robot.find(name) or name
        if spelling.setdefault(own, name) != name:
            raise InputError(f"{log.source}: {spelling[own]} and {name} are both {own} of {robot.name}")
    return replace(log, joints=tuple(spelling))
