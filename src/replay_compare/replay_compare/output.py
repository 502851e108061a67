"""Where a report goes: the terminal, a JSON file, or standard output."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rich.console import Console

from servotwin_core.errors import InputError

_STDOUT = Path("-")
_REPORT_START = b'{\n  "report": '


@dataclass(frozen=True)
class Output:
    """Checks its files when made, which is before the work is done."""

    json_file: Path | None = None

    def __post_init__(self) -> None:
        if self.json_file not in (None, _STDOUT):
            assert self.json_file
            _check_replaceable(self.json_file, _REPORT_START)

    def emit(self, kind: str, result: Mapping[str, Any], show: Callable[[Console], None]) -> None:
        """Print with `show`, and write `result`. With `--json -`, standard output holds nothing else."""
        show(Console(stderr=self.json_file == _STDOUT, markup=False, highlight=False, emoji=False))
        if self.json_file is None:
            return
        text = json.dumps({"report": kind, **result}, indent=2, allow_nan=False)
        if self.json_file == _STDOUT:
            print(text)
        else:
            _check_replaceable(self.json_file, _REPORT_START)  # The work may have put a recording there.
            _write(self.json_file, text + "\n")


def _check_replaceable(path: Path, start: bytes) -> None:
    """A report may replace an earlier report, and nothing else: it could be someone's only recording."""
    if path.is_dir():
        raise InputError(f"{path}: is a folder; give the name of a file to write")
    if path.is_file():
        with path.open("rb") as file:
            if file.read(len(start)) not in (b"", start):
                raise InputError(f"{path}: exists and is not a servotwin report; choose another name")


def _write(path: Path, text: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
