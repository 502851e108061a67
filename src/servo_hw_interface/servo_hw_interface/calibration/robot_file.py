"""Changes joints' keys in a robot file, and keeps its comments and layout."""

import io
import os
import shutil
import tempfile
from collections.abc import Mapping
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedSeq
from ruamel.yaml.error import YAMLError

from servotwin_core.errors import InputError
from servotwin_core.robot import Robot, load_robot
from servotwin_core.schema import read_bytes, validate

Changes = Mapping[str, Mapping[str, Any]]
"""New values of `sign`, `offset` and `limits`, by joint."""

_KEYS = ("limits", "offset", "sign")
"""Each new one goes right after `id`, so they end up in the opposite order."""


class RobotFile:
    """Checks its destination when made, which is before anyone has moved a joint."""

    def __init__(self, source: Path, out: Path | None = None, model: Path | None = None) -> None:
        """`model` replaces the file's MJCF."""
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

    def save(self, changes: Changes) -> None:
        """All or nothing: the file is replaced only by one that reads back as asked."""
        text = self._text()
        robot = load_robot(self._source, self._model)
        paths = self._paths(robot)
        wanted = {name: dict(joint) | dict(changes.get(name, {})) for name, joint in robot.joints.items()}
        # Twice, since a joint that takes its keys from another with `<<` must not take the new ones.
        by_hand = InputError(f"{self.path}: its layout cannot be edited; enter this by hand: {dict(changes)}")
        for _ in range(2):
            try:
                text = self._edited(text, robot, wanted, paths)
                robot = validate(Robot, YAML(typ="safe", pure=True).load(text), self.path)
            except YAMLError:
                raise by_hand from None
        if {name: dict(joint) for name, joint in robot.joints.items()} != wanted:
            raise by_hand
        self._replace(text)
        self._source = self.path
        self.robot = load_robot(self.path)

    def _text(self) -> str:
        try:
            return read_bytes(self._source).decode()
        except UnicodeDecodeError:
            raise InputError(f"{self._source}: save it as UTF-8 to have it edited") from None

    def _edited(self, text: str, robot: Robot, wanted: Changes, paths: Mapping[str, str]) -> str:
        body = text.removeprefix("\ufeff")
        lines = body.replace("\r\n", "\n")
        yaml = YAML()
        yaml.preserve_quotes, yaml.width = True, 10**6
        document = yaml.load(lines)
        joints = document["joints"]
        yaml.indent(mapping=max(joints.lc.col, 2) if not joints.fa.flow_style() else 2)
        before = _dump(yaml, document)
        for name, joint in robot.joints.items():
            for key in _KEYS:
                if getattr(joint, key) != wanted[name][key]:
                    _put(joints[name], key, wanted[name][key])
        for key, path in paths.items():
            section = document["simulation"] if key == "params" else document
            if key in section:
                section[key] = path
            else:
                section.insert(list(section).index("name") + 1, key, path)
        merged = _only_changes(lines, before, _dump(yaml, document))
        return text.removesuffix(body) + (merged.replace("\n", "\r\n") if "\r\n" in body else merged)

    def _paths(self, robot: Robot) -> dict[str, str]:
        """Those that must be written anew, as seen from the new file."""
        folder = self.path.parent
        moved = self._source.parent.resolve() != folder and self._source.resolve() != self.path
        paths = {"model": robot.model, "params": robot.simulation.params} if moved else {"model": self._model}
        whole = {key: path.resolve() for key, path in paths.items() if path is not None}
        return {
            key: str(path.relative_to(folder) if path.is_relative_to(folder) else path)
            for key, path in whole.items()
        }

    def _replace(self, text: str) -> None:
        try:
            with tempfile.TemporaryDirectory(prefix=".servotwin-", dir=self.path.parent) as folder:
                draft = Path(folder, self.path.name)
                with draft.open("wb") as file:
                    file.write(text.encode())
                    file.flush()
                    os.fsync(file.fileno())
                if self.path.exists():
                    shutil.copymode(self.path, draft)
                draft.replace(self.path)
        except OSError as error:
            raise InputError(f"{self.path}: {error.strerror}") from error


def _put(joint: Any, key: str, value: Any) -> None:
    own = [each for each, _ in joint.non_merged_items()]
    if isinstance(value, tuple):
        if key in own and not joint[key].anchor.value:
            joint[key][0], joint[key][1] = value  # in place, as comments hang on the list
            return
        value = CommentedSeq(value)
        value.fa.set_flow_style()
    if key in own or joint.merge:
        joint[key] = value
    else:
        # Never last: the comments and blank lines before the next joint hang on the last key.
        joint.insert(min(own.index("id") + 1 if "id" in own else 0, max(len(own) - 1, 1)), key, value)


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
