"""Picks JSON objects out of a captured stream, however they are laid out and whatever lies between them."""

import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from servotwin_core.errors import InputError

_MAX_BYTES = 8 * 10**9
_MAX_OBJECT_CHARACTERS = 100_000
"""A longer object may count as broken."""
_MAX_BROKEN = 10_000
_OPENING = re.compile(r'\{\s*"')
_TEXT = re.compile(r"[^\s,\[\]]")
"""Anything but what lies between the objects of a stream or of a list."""

Object = dict[str, Any]


class JsonStream:
    """What `pick` finds in each object of a file. Only a stretch of the file is in memory at a time."""

    def __init__(self, path: Path, pick: Callable[[Object], Object | None]) -> None:
        if path.stat().st_size > _MAX_BYTES:
            raise InputError(f"{path}: larger than the limit of {_MAX_BYTES / 1e9:g} GB for JSON lines")
        self._path, self._pick = path, pick
        self._decoder = json.JSONDecoder()
        self._text, self._at = "", 0
        self._broken = 0
        self._skipping = False
        self.line = 1
        """Where the current object starts."""
        self.skips = 0
        """How many stretches of other text there were."""
        self.first_skipped_line = 0

    def __iter__(self) -> Iterator[Object]:
        with self._path.open(encoding="utf-8-sig", errors="replace") as file:
            while more := file.read(_MAX_OBJECT_CHARACTERS):
                self._text, self._at = self._text[self._at :] + more, 0
                yield from self._starting_before(len(self._text) - _MAX_OBJECT_CHARACTERS)
        yield from self._starting_before(len(self._text))

    def _starting_before(self, limit: int) -> Iterator[Object]:
        while (opening := _OPENING.search(self._text, self._at)) and opening.start() < limit:
            self._skip_to(opening.start())
            picked, end = self._decode()
            if picked is None:
                self._skip_to(end)
            else:
                yield picked
                self._skipping = False
                self._move_to(end)
        self._skip_to(max(limit, self._at))

    def _decode(self) -> tuple[Object | None, int]:
        """What is wanted of the object here, and where to go on. A whole one may follow inside a cut one."""
        try:
            found, end = self._decoder.raw_decode(self._text, self._at)
        except RecursionError:
            raise InputError(f"{self._path}: line {self.line}: nested too deeply") from None
        except ValueError:
            self._broken += 1
            if self._broken > _MAX_BROKEN:
                raise InputError(
                    f"{self._path}: more than the limit of {_MAX_BROKEN} broken JSON objects; "
                    "were its lines wrapped or cut by a terminal?"
                ) from None
            return None, self._at + 1
        return self._pick(found), end

    def _skip_to(self, end: int) -> None:
        if not self._skipping and (text := _TEXT.search(self._text, self._at, end)):
            self._move_to(text.start())
            self._skipping = True
            self.skips += 1
            self.first_skipped_line = self.first_skipped_line or self.line
        self._move_to(end)

    def _move_to(self, end: int) -> None:
        self.line += self._text.count("\n", self._at, end)
        self._at = end
