"""Validation of users' YAML and JSON files, with messages that give the file, the key and the choices."""

import json
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    ValidationError,
    ValidationInfo,
    model_validator,
)
from pydantic_core import ErrorDetails
from ruamel.yaml import YAML
from ruamel.yaml.composer import Composer
from ruamel.yaml.error import YAMLError
from ruamel.yaml.events import AliasEvent

from servotwin_core.errors import InputError, unknown

MAX_FILE_BYTES = 1_000_000
_MAX_DEPTH = 50
_MAX_YAML_VALUES = 100_000
_TOO_DEEP = f"nested too deeply: the limit is {_MAX_DEPTH} levels"


class Section(BaseModel):
    """A mapping in a user's file: frozen, finite, and with no key that we do not know."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, extra="forbid", use_attribute_docstrings=True)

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
    return (folder / path.expanduser()).absolute()


Number = Annotated[float, BeforeValidator(not_a_switch)]
Whole = Annotated[int, BeforeValidator(not_a_switch)]
NearbyPath = Annotated[Path, AfterValidator(_beside_file)]
"""A path that is relative to the file which holds it."""

Model = TypeVar("Model", bound=BaseModel)


def read_bytes(path: Path, limit: int = MAX_FILE_BYTES) -> bytes:
    """The content of a user's file of at most `limit` bytes."""
    try:
        with path.open("rb") as file:
            content = file.read(limit + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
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
            raise _OverLimit(f"more than the limit of {_MAX_YAML_VALUES:,} values, with aliases written out")
        return node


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
        return _shallow(yaml.load(read_bytes(path)))
    except _OverLimit as error:
        raise InputError(f"{path}: {error}") from None
    # The loader lets the last four through, for a list as a key, `!!bool maybe` or `%YAML 1.9`.
    except (YAMLError, ValueError, TypeError, LookupError, AssertionError) as error:
        cause = str(error).replace('in "<byte string>", ', "at ").split("To suppress this check")[0].strip()
        raise InputError(f"{path}: not valid YAML: {cause}") from error


def read_json(path: Path, limit: int = MAX_FILE_BYTES) -> Any:
    """Parse JSON. A key given twice is an error."""
    try:
        return _shallow(json.loads(read_bytes(path, limit), object_pairs_hook=_without_repeats))
    except ValueError as error:
        raise InputError(f"{path}: not valid JSON: {error}") from error
    except (RecursionError, _OverLimit):
        raise InputError(f"{path}: {_TOO_DEEP}") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(mapping := dict(pairs)) < len(pairs):
        raise ValueError(f"the key {Counter(key for key, _ in pairs).most_common(1)[0][0]!r} is given twice")
    return mapping


def validate(model: type[Model], data: Any, source: Path | str) -> Model:
    """Check `data` against `model`. `source` names its origin; relative paths start beside it."""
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
        cause = "expected `key: value` lines"
    else:
        cause = error["msg"].replace("Input should", "should")
        if isinstance(error["input"], str | int | float):
            cause += f", got {error['input']!r:.60}"
    return f"{key}: {cause}" if key else cause
