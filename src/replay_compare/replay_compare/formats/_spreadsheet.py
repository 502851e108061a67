"""Reads a table of text as people and spreadsheets save it."""

import csv
import math
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path

from servotwin_core.errors import InputError

_MAX_BYTES = 2 * 10**9
_MAX_TITLE_LINES = 100
_MAX_LINE_CHARACTERS = 10**6
_SEPARATORS = ",;\t|"
_MISSING = {"", "na", "n/a", "#n/a", "null", "none"}


class Sheet:
    """The rows under the first line that `is_header` accepts. `expected` describes that line."""

    def __init__(self, path: Path, is_header: Callable[[list[str]], bool], expected: str) -> None:
        if path.stat().st_size > _MAX_BYTES:
            raise InputError(f"{path}: larger than the limit of {_MAX_BYTES / 1e9:g} GB for a CSV file")
        self._path = path
        self._decimal_marks: dict[str, str] = {}
        self._line = 0
        self.warnings: list[str] = []
        top = list(islice(self._lines(), _MAX_TITLE_LINES))
        for self._header_line, line in enumerate(top, 1):
            for self._separator in _SEPARATORS:
                self.header = [cell.strip() for cell in next(self._parse(iter([line])), [])]
                if is_header(self.header):
                    return
        start = next((line.strip() for line in top if line.strip()), None)
        found = f"the file starts with {start[:80]!r}" if start else "the file is empty"
        raise InputError(f"{path}: no header row with {expected}; {found}")

    def rows(self) -> Iterator[list[str]]:
        """Each row that holds something, with as many cells as the header."""
        width = len(self.header)
        needed = max(index for index, name in enumerate(self.header, 1) if name)
        short: list[tuple[int, list[str]]] = []
        for cells in self._parse(islice(self._lines(), self._header_line, None)):
            if not any(map(str.strip, cells)) or cells[0].startswith("# "):
                continue
            if short:
                self._line, cells = short[0]
                raise self.error(f"{len(cells)} cells, but the header has {needed}")
            if any(map(str.strip, cells[width:])):
                raise self.error(
                    f"{len(cells)} cells, but the header has {width}; "
                    "numbers with a decimal comma need semicolons between them"
                )
            if len(cells) < needed:
                short.append((self._line, cells))
            elif cells[0].strip() != self.header[0] or [cell.strip() for cell in cells] != self.header:
                yield cells
        if short:
            self.warnings.append(
                f"dropped line {short[0][0]}, the last of {self._path.name}: it is cut short"
            )

    def number(self, cell: str, column: int) -> float:
        """The value of a cell in the current row; NaN if it is empty."""
        mark = "," if "," in cell else "."
        if mark not in self._decimal_marks and mark in cell:
            self._decimal_marks[mark] = f"{cell.strip()!r:.40} on line {self._line}"
            if len(self._decimal_marks) > 1:
                raise self.error(
                    f"both {' and '.join(self._decimal_marks.values())} occur; "
                    "use one decimal mark and no thousands separator"
                )
        try:
            return float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
        except ValueError:
            if cell.strip().casefold() in _MISSING:
                return math.nan
            raise self.error(f"{self.header[column]}: {cell.strip()!r:.40} is not a number") from None

    def error(self, cause: str) -> InputError:
        """A complaint about the current row."""
        return InputError(f"{self._path}: line {self._line}: {cause}")

    def _parse(self, lines: Iterator[str]) -> Iterator[list[str]]:
        try:
            yield from csv.reader(lines, delimiter=self._separator, skipinitialspace=True)
        except csv.Error as error:
            raise self.error(f"{error}; is a quote left open?") from error

    def _lines(self) -> Iterator[str]:
        for number, line in enumerate(text_lines(self._path), 1):
            self._line = number
            yield line


def text_lines(path: Path) -> Iterator[str]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            while line := file.readline(_MAX_LINE_CHARACTERS):
                if len(line) == _MAX_LINE_CHARACTERS:
                    raise InputError(f"{path}: a line reaches the limit of {_MAX_LINE_CHARACTERS} characters")
                yield line
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 text; save it as UTF-8 (in a spreadsheet, CSV UTF-8)") from error
