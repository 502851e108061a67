"""A clone made without Git LFS has a few lines of text in place of each large file."""

from pathlib import Path

from servotwin_core.errors import InputError

_POINTER = b"version https://git-lfs"


def refuse_pointer(path: Path) -> None:
    with path.open("rb") as file:
        if file.read(len(_POINTER)) == _POINTER:
            raise InputError(f"{path}: is a Git LFS pointer, not the data; run `git lfs pull` in its clone")
