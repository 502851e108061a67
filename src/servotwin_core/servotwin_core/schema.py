"""Validation of users' YAML and JSON files, with messages that give the file, the key and the choices."""

import json
import math
import re
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    model_validator,
)
from pydantic_core import ErrorDetails
from ruamel.yaml import YAML
from ruamel.yaml.composer import Composer
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.events import AliasEvent, CollectionEndEvent, CollectionStartEvent, NodeEvent
from ruamel.yaml.reader import ReaderError

from servotwin_core.errors import InputError, unknown
from servotwin_core.files import expanded, naming_os_errors

MAX_FILE_BYTES = 1_000_000
_MAX_DEPTH = 50
_MAX_YAML_VALUES = 100_000
_TOO_DEEP = f"nested too deeply: the limit is {_MAX_DEPTH} levels"
_TOO_MANY = f"more than the limit of {_MAX_YAML_VALUES:,} values"
_NOT_TEXT = "not UTF-8 text; save it as UTF-8"
_JSON_SLIPS = {
    r"\A\s*\0\Z": "the file is empty",
    r",\s*\0[]}]|\0,\s*[]}]": "remove the comma before the closing bracket",
    r"\0(//|/\*|#)": "JSON has no comments",
    r"\0['\u2018\u201c\u201e]": 'text goes in plain double quotes, "like this"',
    r"\d,\0\d": "numbers need a decimal point, not a comma",
    r"\0\Z": "the file is cut short",
}
_YAML_SLIPS = {
    r"\0\t": "indent with spaces, not tabs",
    r"\xa0": "there is a no-break space near it; type a plain one",
}
"""What people type, as it looks around the fault, whose place is marked with a zero character."""


class Section(BaseModel):
    """A mapping in a user's file: frozen, finite, and with no key that we do not know."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        if isinstance(data, Mapping):
            for key in data:
                if key not in cls.model_fields:
                    raise ValueError(unknown("key", key, cls.model_fields))
        return data


def not_a_switch(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError(f"expected a number, got {str(value).lower()}")
    return value


def _beside_file(path: Path, info: ValidationInfo) -> Path:
    folder: Path = (info.context or {}).get("folder", Path())
    return (folder / expanded(path)).absolute()


def _radians(angle: float) -> float:
    if abs(angle) > 2 * math.pi + 0.01:
        raise ValueError(f"{angle:g} is more than a turn; angles are in radians, not degrees or ticks")
    return angle


Number = Annotated[float, BeforeValidator(not_a_switch)]
Positive = Annotated[Number, Field(gt=0)]
Angle = Annotated[Number, AfterValidator(_radians)]
Whole = Annotated[int, BeforeValidator(not_a_switch)]
NearbyPath = Annotated[Path, AfterValidator(_beside_file)]
"""A path that is relative to the file which holds it."""

Model = TypeVar("Model", bound=BaseModel)


def read_bytes(path: Path, limit: int = MAX_FILE_BYTES) -> bytes:
    """The content of a user's file of at most `limit` bytes."""
    with naming_os_errors(path), path.open("rb") as file:
        content = file.read(limit + 1)
    if len(content) > limit:
        raise InputError(f"{path}: larger than the limit of {limit / 1e6:g} MB for this kind of file")
    return content


class _OverLimit(Exception):
    pass


class _BoundedComposer(Composer):
    """Stops as soon as a limit is passed. An alias counts as all that it stands for."""

    def __init__(self, loader: Any = None) -> None:
        super().__init__(loader)
        self._level = self._values = 0
        self._sizes: dict[int, int] = {}

    def compose_node(self, parent: Any, index: Any) -> Any:
        if self._level > _MAX_DEPTH:
            raise _OverLimit(_TOO_DEEP)
        is_alias, before = self.parser.check_event(AliasEvent), self._values
        self._level += 1
        node = super().compose_node(parent, index)
        self._level -= 1
        if is_alias and id(node) not in self._sizes:
            raise _OverLimit("an alias stands for something that contains it")
        self._values += self._sizes[id(node)] if is_alias else 1
        self._sizes[id(node)] = self._values - before
        if self._values > _MAX_YAML_VALUES:
            raise _OverLimit(f"{_TOO_MANY}, with aliases written out")
        return node


def _within_limits(content: bytes) -> bytes:
    """`content`, unless libyaml finds it past a limit, which takes the YAML 1.2 parser 15 times as long."""
    level = values = 0
    with suppress(YAMLError):  # The other parser decides what is valid.
        for event in YAML(typ="safe").parse(content):
            level += isinstance(event, CollectionStartEvent) - isinstance(event, CollectionEndEvent)
            values += isinstance(event, NodeEvent)
            if level > _MAX_DEPTH or values > _MAX_YAML_VALUES:
                raise _OverLimit(_TOO_DEEP if level > _MAX_DEPTH else _TOO_MANY)
    return content


def _shallow(data: Any) -> Any:
    """`data`, if its lists and mappings are within the limit on nesting."""
    level = [data]
    for _ in range(_MAX_DEPTH + 1):
        inside = [
            each.values() if isinstance(each, dict) else each
            for each in level
            if isinstance(each, dict | list)
        ]
        if not inside:
            return data
        level = [value for values in inside for value in values]
    raise _OverLimit(_TOO_DEEP)


def read_yaml(path: Path) -> Any:
    """Parse YAML 1.2. A key given twice is an error."""
    yaml = YAML(typ="safe", pure=True)
    yaml.Composer = _BoundedComposer
    try:
        return _shallow(yaml.load(_within_limits(read_bytes(path))))
    except _OverLimit as error:
        raise InputError(f"{path}: {error}") from None
    except ReaderError as error:
        cause = (
            f"holds the control character {error.character:#x}" if error.encoding == "unicode" else _NOT_TEXT
        )
        raise InputError(f"{path}: {cause}") from error
    # The loader lets the last four through, for a list as a key, `!!bool maybe` or `%YAML 1.9`.
    except (YAMLError, ValueError, TypeError, LookupError, AssertionError) as error:
        raise InputError(f"{path}: not valid YAML: {_yaml_fault(error)}") from error


def _yaml_fault(error: Exception) -> str:
    if not (isinstance(error, MarkedYAMLError) and (mark := error.problem_mark)):
        return str(error).splitlines()[0]
    start = error.context_mark or mark
    context = f" ({error.context}, from line {start.line + 1})" if start.line < mark.line else ""
    slip = _slip(_YAML_SLIPS, mark.buffer, mark.pointer)
    return f"line {mark.line + 1}, column {mark.column + 1}: {error.problem:.200}{context}{slip}"


def _slip(slips: dict[str, str], text: str, place: int) -> str:
    """The fix for a fault at `place`, from the text around it."""
    above = "\n".join(text[max(place - 200, 0) : place].split("\n")[-2:])
    near = above + "\0" + text[place : place + 200].rstrip("\0")
    return next((f"; {fix}" for slip, fix in slips.items() if re.search(slip, near)), "")


def read_json(path: Path, limit: int = MAX_FILE_BYTES) -> Any:
    """Parse JSON. A key given twice is an error, where `json` and pydantic alone would keep the last."""
    try:
        return _shallow(json.loads(read_bytes(path, limit), object_pairs_hook=_without_repeats))
    except json.JSONDecodeError as error:
        raise InputError(
            f"{path}: not valid JSON: {error}{_slip(_JSON_SLIPS, error.doc, error.pos)}"
        ) from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: {_NOT_TEXT}") from error
    except ValueError as error:
        raise InputError(f"{path}: not valid JSON: {error}") from error
    except (RecursionError, _OverLimit):
        raise InputError(f"{path}: {_TOO_DEEP}") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(mapping := dict(pairs)) < len(pairs):
        raise ValueError(f"the key {Counter(key for key, _ in pairs).most_common(1)[0][0]!r} is given twice")
    return mapping


def refuse_later_version(data: Any, source: Path | str) -> None:
    """Call this before a file's keys are looked at, since a later format may have others."""
    version = data.get("format_version") if isinstance(data, Mapping) else None
    if isinstance(version, int) and version > 1:
        raise InputError(
            f"{source}: has format_version {version}, and this servotwin reads 1; a newer one may read it"
        )


def validate(model: type[Model], data: Any, source: Path | str) -> Model:
    """Check `data` against `model`. `source` names its origin; relative paths start beside it."""
    if "format_version" in model.model_fields:
        refuse_later_version(data, source)
    context = {"folder": source.parent} if isinstance(source, Path) else None
    try:
        return model.model_validate(data, context=context)
    except ValidationError as error:
        raise InputError("\n".join(f"{source}: {_explain(each)}" for each in error.errors()[:10])) from None


def _explain(error: ErrorDetails) -> str:
    key = ".".join(str(part) for part in error["loc"])
    if error["type"] == "value_error":
        cause = str(error["ctx"]["error"])
    elif error["type"] == "missing":
        cause = "is required"
    elif error["type"] in ("model_type", "dict_type"):
        cause = "expected `key: value` lines" + (", but it is empty" if error["input"] is None else "")
    elif error["type"] == "int_from_float":
        cause = f"should be an integer, got {error['input']}"
    elif error["type"] == "too_short" and not error["input"]:
        cause = f"is empty, and needs at least {error['ctx']['min_length']}"
    else:
        cause = error["msg"].replace("Input should", "should")
        if isinstance(error["input"], str | int | float):
            cause += f", got {error['input']!r:.60}"
        elif error["input"] is None:
            cause += ", but it is empty"
        if error["type"] == "float_parsing" and re.fullmatch(r"-?\d+,\d+", str(error["input"])):
            cause += "; write a decimal point, and no thousands separator"
    return f"{key}: {cause}" if key else cause
