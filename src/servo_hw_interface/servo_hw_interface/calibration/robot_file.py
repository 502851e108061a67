"""A robot file that a calibration is saved in."""

import io
import math
import os
from collections.abc import Mapping
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedSeq
from ruamel.yaml.error import YAMLError
from ruamel.yaml.representer import RoundTripRepresenter, SafeRepresenter

from servo_hw_interface.angles import CENTRE_TICK, TURN_TICKS
from servotwin_core.errors import InputError
from servotwin_core.files import expanded, write_whole
from servotwin_core.robot import Robot, load_robot
from servotwin_core.schema import read_bytes, validate
from servotwin_core.sections.joint import Joint
from servotwin_core.sections.sensors import Imu
from servotwin_core.sections.servo import is_servo_file
from servotwin_core.units import TICK_RAD

# Changes keys in a robot file's text, and keeps its comments and layout.

Changes = Mapping[str, Mapping[str, Any]]
"""New values of `sign`, `offset`, `limits` and `homing_offset`, by joint."""

_KEYS = ("limits", "homing_offset", "offset", "sign")
"""Each new one goes right after `id`, so they end up in the opposite order."""


class _SpelledNull(RoundTripRepresenter):
    """Writes None as `null`."""


_SpelledNull.add_representer(type(None), SafeRepresenter.represent_none)


def edited(
    text: str,
    robot: Robot,
    wanted: Changes,
    paths: Mapping[str, str],
    imu: Mapping[str, Any],
    servo_folder: Path | None = None,
) -> str:
    """`robot` is what `text` reads as now. `paths` (`model`, `params`) and `imu` hold new values.

    With `servo_folder`, the paths of servo files start there.
    """
    body = text.removeprefix("\ufeff")
    lines = body.replace("\r\n", "\n")
    yaml = YAML()
    yaml.preserve_quotes, yaml.width = True, 10**6
    if None in imu.values():  # Otherwise it is written as nothing, which reads as a slip.
        yaml.Representer = _SpelledNull
    document = yaml.load(lines)
    joints = document["joints"]
    yaml.indent(mapping=max(joints.lc.col, 2) if not joints.fa.flow_style() else 2)
    before = _dump(yaml, document)
    for name, joint in robot.joints.items():
        for key in _KEYS:
            if getattr(joint, key) != wanted[name][key]:
                _put(joints[name], key, wanted[name][key])
    for key, value in imu.items():
        _put(document["imu"], key, value, after="device")
    for section in [document.get("defaults") or {}, *joints.values()] if servo_folder else ():
        if servo_folder and is_servo_file(section.get("servo")):
            section["servo"] = str(servo_folder / expanded(section["servo"]))
    for key, path in paths.items():
        section = document["simulation"] if key == "params" else document
        if key in section:
            section[key] = path
        else:
            section.insert(list(section).index("name") + 1, key, path)
    merged = _only_changes(lines, before, _dump(yaml, document))
    return text.removesuffix(body) + (merged.replace("\n", "\r\n") if "\r\n" in body else merged)


def _put(section: Any, key: str, value: Any, after: str = "id") -> None:
    own = [each for each, _ in section.non_merged_items()]
    if isinstance(value, tuple):
        if key in own and not section[key].anchor.value:
            for index, part in enumerate(value):  # in place, as comments hang on the list
                section[key][index] = part
            return
        value = CommentedSeq(value)
        value.fa.set_flow_style()
    if key in own or section.merge:
        section[key] = value
    else:
        # Never last: the comments and blank lines before the next section hang on the last key.
        section.insert(min(own.index(after) + 1 if after in own else 0, max(len(own) - 1, 1)), key, value)


def _dump(yaml: YAML, document: Any) -> str:
    stream = io.StringIO()
    yaml.dump(document, stream)
    return stream.getvalue()


def _only_changes(original: str, before: str, after: str) -> str:
    """Make in `original` the edit that turns `before` into `after`, both of which ruamel has laid out anew.

    If it touches lines that ruamel has joined, ruamel's layout is the result.
    """
    lines, old, new = (each.split("\n") for each in (original, before, after))
    bare = [["".join(line.split()) for line in each] for each in (old, lines)]
    blocks = SequenceMatcher(None, bare[0], bare[1], autojunk=False).get_matching_blocks()
    place = {ours + step: theirs + step for ours, theirs, size in blocks for step in range(size)}
    for tag, start, end, first, last in reversed(
        SequenceMatcher(None, old, new, autojunk=False).get_opcodes()
    ):
        if tag == "equal":
            continue
        anchors = range(start, end) or [start - 1]
        if any(each not in place for each in anchors):
            return after
        at = anchors[0]
        shift = _indent(lines[place[at]]) - _indent(old[at])
        edit = [" " * (_indent(line) + shift) + line.lstrip() if line else "" for line in new[first:last]]
        lines[place[at] + (start == end) : place[anchors[-1]] + 1] = edit
    return "\n".join(lines)


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


class RobotFile:
    """Checks its destination when made, which is before anyone has moved a joint."""

    def __init__(self, source: Path, out: Path | None = None, model: Path | None = None) -> None:
        """`out` is a new file to write in place of `source`, and `model` replaces the file's MJCF."""
        self.path = (out or source).resolve()
        self.robot = load_robot(source)
        self._source, self._model = source, model
        if self.path.exists() and not self.path.samefile(source):
            raise InputError(f"{out}: exists. To change it, give it as --robot; or choose another name")
        if not self.path.parent.is_dir():
            raise InputError(f"{out}: its folder does not exist")
        if not all(os.access(each, os.W_OK) for each in (self.path.parent, self.path) if each.exists()):
            raise InputError(f"{self.path}: cannot be written; choose another place with --out")
        self._text()

    def save(self, changes: Changes, imu: Mapping[str, Any] | None = None) -> None:
        """Set each named joint's `sign`, `offset`, `limits` (rad) and `homing_offset`, keeping the layout.

        `imu` has new values of that section's `mounting` and `board`.
        All or nothing: the file is replaced only by one that reads back as asked.
        """
        text = self._text()
        robot = load_robot(self._source, self._model)
        paths = self._paths(robot)
        wanted = {name: dict(joint) | dict(changes.get(name, {})) for name, joint in robot.joints.items()}
        asked = {**changes, "imu": dict(imu)} if imu else dict(changes)
        by_hand = InputError(f"{self.path}: its layout cannot be edited; enter this by hand: {asked}")
        wanted_imu = Imu.model_validate(dict(robot.imu) | dict(imu)) if robot.imu and imu else None
        # Twice, since a joint that takes its keys from another with `<<` must not take the new ones.
        for _ in range(2):
            try:
                text = edited(
                    text,
                    robot,
                    wanted,
                    paths,
                    imu or {},
                    self._source.parent.resolve() if self._moved else None,
                )
                robot = validate(Robot, YAML(typ="safe", pure=True).load(text), self.path)
            except YAMLError:
                raise by_hand from None
        if {name: dict(joint) for name, joint in robot.joints.items()} != wanted:
            raise by_hand
        if wanted_imu and robot.imu != wanted_imu:
            raise by_hand
        write_whole(self.path, text)
        self._source = self.path
        self.robot = load_robot(self.path)

    @property
    def _moved(self) -> bool:
        return self._source.parent.resolve() != self.path.parent and self._source.resolve() != self.path

    def _text(self) -> str:
        try:
            return read_bytes(self._source).decode()
        except UnicodeDecodeError:
            raise InputError(f"{self._source}: save it as UTF-8 to have it edited") from None

    def _paths(self, robot: Robot) -> dict[str, str]:
        """Those that must be written anew, as seen from the new file."""
        folder = self.path.parent
        moved = self._moved
        paths = {"model": robot.model, "params": robot.simulation.params} if moved else {"model": self._model}
        whole = {key: path.resolve() for key, path in paths.items() if path is not None}
        return {
            key: str(path.relative_to(folder) if path.is_relative_to(folder) else path)
            for key, path in whole.items()
        }


# The arithmetic of a joint's zero: `angle = sign * (tick - 2048) * TICK_RAD + offset`.


def offset_for(tick: float, angle: float, sign: int) -> float:
    """The offset with which `tick` is `angle`, to a fifteenth of a tick."""
    return round(angle - sign * (tick - CENTRE_TICK) * TICK_RAD, 4) + 0.0


def limits_within(
    limits: tuple[float, float], ticks: tuple[int, int], sign: int, offset: float
) -> tuple[float, float]:
    """The part of `limits` that lies between two ticks, rounded inwards."""
    low, high = sorted(sign * (tick - CENTRE_TICK) * TICK_RAD + offset for tick in ticks)
    # Less than a tick beyond an end, no goal can fall.
    return (
        limits[0] if limits[0] > low - TICK_RAD / 2 else math.ceil(low * 1000) / 1000,
        limits[1] if limits[1] < high + TICK_RAD / 2 else math.floor(high * 1000) / 1000,
    )


def applied_homing(joint: Joint, ticks: int) -> int | None:
    """The homing offset that a zero depends on, or None for one so large that the servo ignores it."""
    return ticks if abs(ticks) <= joint.servo_type.max_homing_offset else None


def turned(start: int, end: int) -> float:
    """Radians from one tick to another, the short way round."""
    return ((end - start + CENTRE_TICK) % TURN_TICKS - CENTRE_TICK) * TICK_RAD
