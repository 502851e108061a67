"""A look at the start of a text file, to recognise its format whatever its name."""

import re
from pathlib import Path

_SNIFF_BYTES = 2**16


def starts_with_match(path: Path, pattern: re.Pattern[bytes]) -> bool:
    """Zero bytes do not count, so that a file in UTF-16 reaches its reader, which can say what is wrong."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return bool(pattern.search(file.read(_SNIFF_BYTES).replace(b"\0", b"")))
