"""Recognises a recording's format, and takes every format down the same path to a `Log`."""

from dataclasses import replace
from pathlib import Path

from replay_compare._destination import naming_os_errors, staged
from replay_compare.formats import (
    _bag,
    _bam,
    _infer_policy,
    _lerobot,
    _microban,
    _pace,
    _plain_csv,
    _robotctl,
    _sage,
)
from replay_compare.formats._angles import as_continuous, continuous, require_radians, rewrapped
from replay_compare.formats._cleaning import clean
from replay_compare.formats._format import Format
from replay_compare.formats._timestamps import in_seconds
from replay_compare.read_options import ReadOptions
from servotwin_core.errors import InputError
from servotwin_core.log import Log
from servotwin_core.robot import Robot

_FORMATS = (
    _bag.FORMAT,
    _lerobot.FORMAT,
    _sage.FORMAT,
    _pace.FORMAT,
    _robotctl.FORMAT,
    _microban.FORMAT,
    _bam.FORMAT,
    _infer_policy.FORMAT,
    _plain_csv.FORMAT,
)
"""The first that recognises a path reads it."""


def load(
    path: Path,
    robot: Robot | None = None,
    options: ReadOptions | None = None,
    *,
    any_angles: bool = False,
    need_targets: bool = True,
) -> Log:
    """Read a recording of any known format. With `robot`, joints get the robot's own names.

    `any_angles` lets through angles too large to be radians, for `diagnose`, which names their unit.
    Without `need_targets`, a log of positions alone is read, and has empty targets.
    """
    options = options or ReadOptions()
    with naming_os_errors(path):
        kind = _recognise(path)
        return _finish(kind.read(path, robot, options), kind, robot, options, any_angles, need_targets)


def load_pair(path: Path, robot: Robot | None = None, options: ReadOptions | None = None) -> tuple[Log, Log]:
    """The twin and the hardware of a bag that was recorded with the backend `both`."""
    options = options or ReadOptions()
    with naming_os_errors(path):
        kind = _recognise(path)
        pair = kind.read_pair(path, robot, options) if kind.read_pair else None
    if pair is None:
        raise InputError(
            f"{path}: holds one run, and two logs are needed: give the simulated and the real one, "
            "or a bag recorded with the backend `both`"
        )
    return _finish(pair[0], kind, robot, options), _finish(pair[1], kind, robot, options)


def save(log: Log, path: Path) -> None:
    """Write a plain CSV file if `path` ends in `.csv`, and a bag otherwise. Nothing is overwritten."""
    with staged(path) as draft:
        if _is_csv(path):
            _plain_csv.write(rewrapped(log)[0], draft)
        else:
            _bag.write(log, draft)


def not_kept(log: Log, path: Path) -> list[str]:
    """What `save` cannot keep of `log` in `path`, in words."""
    if not _is_csv(path):
        return (
            [f"{path} has the joints and sensors, and no other topic or field"] if log.format != "CSV" else []
        )
    has = {
        "IMU": log.imu,
        "voltage": log.voltage,
        "twist": log.twist,
        "pendulum": log.pendulum,
        "run_info": log.run_info,
        "warnings": log.warnings,
        f"origin ({log.origin})": log.origin in ("sim", "real"),
    }
    lost = ", ".join(name for name, value in has.items() if value)
    notes = [f"a CSV file does not keep the {lost}; a bag does"] if lost else []
    left = rewrapped(log)[1]
    if wrapped := [joint for joint in continuous(log) if joint not in left]:
        notes.append(f"wrote {', '.join(wrapped)} within one turn; reading unwraps that again")
    if left:
        notes.append(f"a CSV file cannot mark {', '.join(left)} as continuous: read it with --angle-unit rad")
    return notes


def _is_csv(path: Path) -> bool:
    return path.suffix.lower() == ".csv"


def _recognise(path: Path) -> Format:
    path.stat()
    if not (path.is_dir() or path.is_file()):
        raise InputError(f"{path}: not a file or directory; save the log to a file first")
    for kind in _FORMATS:
        if kind.recognises(path):
            return kind
    inside = sorted(each.name for each in path.iterdir() if each.suffix != ".md") if path.is_dir() else []
    several = f"; `replay` and `fit` take them all, as {path / '*'}"
    hint = f". If it is a folder of logs, name one, as in {path / inside[0]}{several}" if inside else ""
    raise InputError(f"{path}: not a log; expected one of: {', '.join(kind.name for kind in _FORMATS)}{hint}")


def _finish(
    raw: Log,
    kind: Format,
    robot: Robot | None,
    options: ReadOptions,
    any_angles: bool = False,
    need_targets: bool = True,
) -> Log:
    heeded = options.given() & set(kind.options)
    unheeded = sorted(options.given() - heeded)
    ignored = [f"ignored --{each.replace('_', '-')}, which is not for {kind.name} logs" for each in unheeded]
    raw = replace(raw, format=kind.name, warnings=(*raw.warnings, *ignored))
    named = raw if robot is None else renamed(raw, robot)
    radians = "stated" if "angle_unit" in heeded else kind.radians
    faults = []  # Of both units at once, since a log in ticks is often in milliseconds too.
    try:
        log = clean(named, need_targets=need_targets, radians=radians)
        try:
            if not any_angles:
                require_radians(log)
        except InputError as error:
            faults.append(str(error))
        if not kind.always_seconds:
            log = in_seconds(log, stated=bool({"time_unit", "rate_hz"} & heeded))
    except InputError as error:
        faults.append(str(error))
    if faults:
        message = "\n".join(faults)  # Which may ask for the very flag that was ignored.
        raise InputError("; ".join([message, *(each for each in ignored if each not in message)]))
    return log


def renamed(log: Log, robot: Robot) -> Log:
    """`log` with the robot's own names for the joints that it knows."""
    spelling: dict[str, str] = {}
    for name in log.joints:
        own = robot.find(name) or name
        if spelling.setdefault(own, name) != name:
            raise InputError(f"{log.source}: {spelling[own]} and {name} are both {own} of {robot.name}")
    turning = [own for own, name in spelling.items() if name in continuous(log)]
    return as_continuous(replace(log, joints=tuple(spelling)), turning)
