"""What `--policy` means: one file, or several with names."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator

from servotwin_core.errors import InputError

UNNAMED, _WALK, STAND, RECOVERY = "main", "walk", "stand", "recovery"
AUTO = "auto"
"""Selects by rule, so it is no policy's name."""

_NAME = r"[A-Za-z][\w-]*"


def _listed(value: Any) -> Any:
    return (str(value),) if isinstance(value, str | Path) else value


PolicyList = Annotated[tuple[str, ...], BeforeValidator(_listed)]
"""Each item is `FILE`, `NAME=FILE`, or several of the second kind with commas between them."""


def named_files(items: Iterable[str]) -> dict[str, str]:
    """Each file by its name, in lower case. A text that is a file's path is never taken apart."""
    files: dict[str, str] = {}
    for name, file in (pair for item in items for pair in _pairs(item)):
        if name == AUTO:
            raise InputError(f"policy: `{AUTO}` means choosing by rule; give {file} another name")
        if not file:
            raise InputError(f"policy: `{name}=` lacks its file")
        if name in files:
            raise InputError(
                f"policy: {files[name]} and {file} are both called {name!r}; give each its own name, "
                f"as in {_WALK}=FILE and {STAND}=FILE"
            )
        files[name] = file
    return files


def usual_name(names: Iterable[str]) -> str:
    """The policy that drives when no rule asks for another."""
    return min(names, key=lambda name: {_WALK: 0, STAND: 2, RECOVERY: 3}.get(name, 1))


def _pairs(item: str) -> Iterator[tuple[str, str]]:
    whole = _exists(_pair(item)[1])
    return map(_pair, [item] if whole else re.split(rf"\s*,\s*(?={_NAME}\s*=)", item))


def _pair(text: str) -> tuple[str, str]:
    named = None if _exists(text) else re.fullmatch(rf"({_NAME})\s*=\s*(.*)", text, re.DOTALL)
    return (named[1].lower(), named[2]) if named else (UNNAMED, text)


def _exists(text: str) -> bool:
    # Unlike pathlib's, these do not raise for a text that could be no path.
    return os.path.exists(os.path.expanduser(text))  # noqa: PTH110, PTH111
