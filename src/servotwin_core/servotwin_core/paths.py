"""Paths as users give them. pathlib's own methods raise for some, which would end in a traceback."""

import os
from pathlib import Path

from servotwin_core.errors import InputError


def expanded(path: str | os.PathLike[str]) -> Path:
    """With `~` written out. As in a shell, `~NAME` stays as it is if there is no such user."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def exists(path: Path) -> bool:
    """Raises `InputError` where that cannot be told, as in a folder that may not be read."""
    try:
        return path.exists()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
