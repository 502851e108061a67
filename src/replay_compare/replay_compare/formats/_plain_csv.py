"""Plain CSV: `time`, then `JOINT.target`, `JOINT.position` and perhaps `JOINT.velocity`."""

import csv
import re
from array import array
from pathlib import Path

import numpy as np

from replay_compare.formats._series import side_by_side
from replay_compare.formats._spreadsheet import Sheet
from replay_compare.read_options import ReadOptions
from servotwin_core.errors import InputError
from servotwin_core.log import Log, Series
from servotwin_core.robot import MAX_JOINTS, Robot
from servotwin_core.units import Bools, Floats

OPTIONS: tuple[str, ...] = ("column", "time_unit", "angle_unit", "rate_hz")

_UNITS = {"time": "s", "target": "rad", "position": "rad", "velocity": "rad/s", "torque_enabled": ""}
_EMULATED = "emulated"
"""A column of ones that marks a log of the emulator. Unlike a comment, it breaks no script."""
_HEADING = re.compile(r"(?:(?P<joint>.+)\.)?\s*(?P<field>\w+)\s*(?:[(\[](?P<unit>[^.]*)[)\]])?", re.DOTALL)
_FORMULA = re.compile(r"'*[=+\-@]")
"""How a cell starts that a spreadsheet would run. An apostrophe before it keeps it text."""
_MAX_MISSED_SHARE = 0.25
"""Where more rows than this have no position, they are the targets' own rows and not missed readings."""
_SNIFF_BYTES = 4096


def recognises(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return path.suffix.lower() in (".csv", ".tsv", ".txt") or b"\0" not in file.read(_SNIFF_BYTES)


def read(path: Path, robot: Robot | None, options: ReadOptions) -> Log:
    sheet = Sheet(path, _is_header, "the columns time, JOINT.target and JOINT.position")
    joints, columns = _columns(sheet, path)
    numbers, indices = array("d"), list(columns.values())
    for cells in sheet.rows():
        numbers.extend([sheet.number(cells[index], index) for index in indices])
    table = dict(zip(columns, np.frombuffer(numbers).reshape(-1, len(columns)).T, strict=True))
    time = table["", "time"]

    def field(name: str) -> Floats:
        return np.column_stack([table.get((joint, name), np.full(len(time), np.nan)) for joint in joints])

    def filled(values: Floats) -> Bools:
        return np.asarray(~np.isnan(values).all(axis=1))

    targets, positions, velocities, torque = map(field, ("target", "position", "velocity", "torque_enabled"))
    sampled = filled(positions) | filled(velocities)
    if np.count_nonzero(~sampled) <= _MAX_MISSED_SHARE * len(time):
        sampled[:] = True
    return Log(
        source=str(path),
        joints=tuple(joints.values()),
        targets=Series(time[filled(targets)], targets[filled(targets)]),
        positions=Series(time[sampled], positions[sampled]),
        velocities=Series(time[sampled], velocities[sampled]) if filled(velocities).any() else None,
        torque_enabled=Series(time[filled(torque)], torque[filled(torque)]),
        origin="emulated" if np.any(table.get(("", _EMULATED), np.zeros(0)) > 0) else None,
        warnings=tuple(sheet.warnings),
    )


def _heading(text: str) -> tuple[str, str, str] | None:
    """The joint, field and unit that a column's heading names, if it is one of ours."""
    if not (match := _HEADING.fullmatch(text.removeprefix("# "))):
        return None
    joint, field = (match["joint"] or "").strip(), match["field"].casefold()
    if joint.startswith("'") and _FORMULA.match(joint):
        joint = joint[1:]
    ours = field in _UNITS and field != "time" if joint else field in ("time", _EMULATED)
    return (joint, field, (match["unit"] or "").strip()) if ours else None


def _is_header(cells: list[str]) -> bool:
    fields = {heading[1] for heading in map(_heading, cells) if heading}
    return "time" in fields and bool(fields & {"target", "position"})


def _columns(sheet: Sheet, path: Path) -> tuple[dict[str, str], dict[tuple[str, str], int]]:
    """The spelling of each joint, and the place of each (joint, field). Keys are in lower case."""
    joints: dict[str, str] = {}
    columns: dict[tuple[str, str], int] = {}
    ignored = []
    for index, text in enumerate(sheet.header):
        if not (heading := _heading(text)):
            ignored += [text] if text else []
            continue
        joint, field, unit = heading
        if unit and unit.casefold() != _UNITS.get(field):
            raise InputError(f"{path}: column {text!r}: the units must be s, rad and rad/s")
        if columns.setdefault((joint.casefold(), field), index) != index:
            raise InputError(f"{path}: there are two columns {text!r}")
        if joint:
            joints.setdefault(joint.casefold(), joint)
    if len(joints) > MAX_JOINTS:
        raise InputError(f"{path}: more than the limit of {MAX_JOINTS} joints")
    if ignored:
        sheet.warnings.append(f"ignored the columns {', '.join(ignored):.200}")
    return joints, columns


def write(log: Log, path: Path) -> None:
    fields = {
        "target": log.targets,
        "position": log.positions,
        "velocity": log.velocities,
        "torque_enabled": log.torque_enabled,
    }
    present = {name: series for name, series in fields.items() if series is not None}
    table = side_by_side(list(present.values()))
    by_joint = np.arange(table.values.shape[1]).reshape(len(present), -1).T.ravel()
    joints = [f"'{joint}" if _FORMULA.match(joint) else joint for joint in log.joints]
    label = {_EMULATED: 1} if log.origin == "emulated" else {}
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["time", *(f"{joint}.{name}" for joint in joints for name in present), *label])
        for time, row in zip(table.time.tolist(), table.values, strict=True):
            cells = (value if value == value else "" for value in row[by_joint].tolist())
            writer.writerow([time, *cells, *label.values()])
