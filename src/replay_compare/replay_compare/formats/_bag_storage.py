"""The messages of a bag's files, in the order written, as far as they can be read."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile

from zstandard import ZstdDecompressor, ZstdError, frame_content_size

from replay_compare.formats import _mcap, _sqlite
from replay_compare.formats._bag_topic import Message, OverLimitError, Topics
from replay_compare.formats._lfs import refuse_pointer
from servotwin_core.errors import InputError

METADATA = "metadata.yaml"

_ENDINGS = (".mcap", ".db3", ".mcap.zstd", ".db3.zstd")
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
"""No CDR message starts like this, so it also tells a message that was compressed by itself."""
_DAMAGE = (ZstdError, *_mcap.DAMAGE, *_sqlite.DAMAGE)
_MAX_MESSAGE_BYTES = 64 * 2**20
_MAX_METADATA_BYTES = 16 * 2**20
_MAX_EXPANSION = 1000
_ALWAYS_UNPACKED_BYTES = 64 * 2**20
"""Up to this size, a compressed file may expand by any factor."""


def recognises(path: Path) -> bool:
    if path.is_dir():
        return (path / METADATA).is_file() or bool(_files_in(path))
    named = path.name == METADATA or path.name.lower().endswith(_ENDINGS)
    return named or _starts_with(path, _mcap.MAGIC)


class BagStorage:
    """Iterates once over the messages, and counts them. It does not need `metadata.yaml`."""

    def __init__(self, path: Path) -> None:
        self._files = _files_in(path) if path.is_dir() else [path]
        if not self._files:
            raise InputError(f"{path}: this bag has no .mcap or .db3 file")
        self._metadata = path / METADATA if path.is_dir() else None
        self._unpacker = ZstdDecompressor()
        self.topics = Topics()
        """Those met so far."""
        self.warnings: list[str] = []

    def __iter__(self) -> Iterator[Message]:
        for path in self._files:
            refuse_pointer(path)
            try:
                with _unpacked(path) as plain:
                    read = _sqlite.messages if _starts_with(plain, _sqlite.MAGIC) else _mcap.messages
                    for message in read(plain, self.topics):
                        message[0].count += 1
                        yield message
            except InputError:
                raise
            except _DAMAGE as error:
                cause = f" ({error})" if isinstance(error, OverLimitError) else ""
                self.warnings.append(
                    f"{path.name} is cut short or damaged{cause}, and was read as far as it goes"
                )
        if self._metadata:
            self._check_against(self._metadata)

    def plain(self, raw: bytes) -> bytes:
        """A message without its own compression, if it has any. Empty if it is damaged or over the limit."""
        if raw[:4] != _ZSTD_MAGIC:
            return raw if len(raw) <= _MAX_MESSAGE_BYTES else b""
        try:
            fits = frame_content_size(raw) <= _MAX_MESSAGE_BYTES
            return self._unpacker.decompress(raw, _MAX_MESSAGE_BYTES) if fits else b""
        except ZstdError:
            return b""

    def _check_against(self, metadata: Path) -> None:
        if metadata.is_file():
            with metadata.open("rb") as file:
                pieces = set(re.findall(rb"_(\d+)\.(?:mcap|db3)", file.read(_MAX_METADATA_BYTES)))
            if len(pieces) > len(self._files):
                self.warnings.append(f"{METADATA} lists {len(pieces)} files, and {len(self._files)} are here")
        elif not self.warnings:
            self.warnings.append(f"there is no {METADATA}, so the recording may have been cut short")


def _files_in(folder: Path) -> list[Path]:
    """`ros2 bag play` leaves an unpacked copy beside a compressed file. Only one of the two is taken."""
    found = {
        each.name.removesuffix(".zstd"): each
        for end in reversed(_ENDINGS)
        for each in folder.glob(f"*{end}")
        if each.is_file() and not each.name.startswith("._")  # What macOS leaves beside a copied file.
    }
    # By length first, so that NAME_10 follows NAME_9.
    return [found[name] for name in sorted(found, key=lambda name: (len(name), name))]


def _starts_with(path: Path, magic: bytes) -> bool:
    with path.open("rb") as file:
        return file.read(len(magic)) == magic


@contextmanager
def _unpacked(path: Path) -> Iterator[Path]:
    """What comes before any damage is read, and then the damage is raised."""
    if not _starts_with(path, _ZSTD_MAGIC):
        yield path
        return
    limit, damage = max(_ALWAYS_UNPACKED_BYTES, _MAX_EXPANSION * path.stat().st_size), None
    with path.open("rb") as packed, NamedTemporaryFile(prefix="servotwin-") as plain:
        try:
            for piece in ZstdDecompressor().read_to_iter(packed):
                if plain.tell() + len(piece) > limit:
                    raise InputError(
                        f"{path}: unpacks to over the limit of {_MAX_EXPANSION} times its size; "
                        "if that is right, unpack it first with `zstd -d`"
                    )
                plain.write(piece)
        except ZstdError as error:
            damage = error
        plain.flush()
        yield Path(plain.name)
    if damage:
        raise damage
