"""The messages of a bag's files, in the order written, as far as they can be read."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile

from zstandard import ZstdDecompressor, ZstdError

from replay_compare.formats import _mcap, _sqlite
from servotwin_core.errors import InputError

METADATA = "metadata.yaml"

_ENDINGS = (".mcap", ".db3", ".mcap.zstd", ".db3.zstd")
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
"""No CDR message starts like this, so it also tells a message that was compressed by itself."""
_DAMAGE = (ZstdError, *_mcap.DAMAGE, *_sqlite.DAMAGE)


def recognises(path: Path) -> bool:
    if path.is_dir():
        return (path / METADATA).is_file() or bool(_files_in(path))
    named = path.name == METADATA or path.name.lower().endswith(_ENDINGS)
    return named or _starts_with(path, _mcap.MAGIC)


class BagStorage:
    """Iterates over (topic, message, time of reception in ns). It does not need `metadata.yaml`."""

    def __init__(self, path: Path) -> None:
        self._files = _files_in(path) if path.is_dir() else [path]
        if not self._files:
            raise InputError(f"{path}: this bag has no .mcap or .db3 file")
        self._unfinished = path.is_dir() and not (path / METADATA).exists()
        self.types: dict[str, str] = {}
        """The type of each topic met so far."""
        self.warnings: list[str] = []

    def __iter__(self) -> Iterator[tuple[str, bytes, int]]:
        for path in self._files:
            try:
                yield from self._messages(path)
            except _DAMAGE:
                self.warnings.append(f"{path.name} is cut short or damaged, and was read as far as it goes")
        if self._unfinished and not self.warnings:
            self.warnings.append(f"there is no {METADATA}, so the recording may have been cut short")

    def _messages(self, path: Path) -> Iterator[tuple[str, bytes, int]]:
        unpacker = ZstdDecompressor()
        with _unpacked(path) as plain:
            read = _sqlite.messages if _starts_with(plain, _sqlite.MAGIC) else _mcap.messages
            for topic, raw, time_ns in read(plain, self.types):
                if raw.startswith(_ZSTD_MAGIC):
                    yield topic, unpacker.decompress(raw, _mcap.MAX_RECORD_BYTES), time_ns
                else:
                    yield topic, raw, time_ns


def _files_in(folder: Path) -> list[Path]:
    """`ros2 bag play` leaves an unpacked copy beside a compressed file. Only one of the two is taken."""
    found = {each.name.removesuffix(".zstd"): each for end in _ENDINGS for each in folder.glob(f"*{end}")}
    # By length first, so that NAME_10 follows NAME_9.
    return [found[name] for name in sorted(found, key=lambda name: (len(name), name))]


def _starts_with(path: Path, magic: bytes) -> bool:
    with path.open("rb") as file:
        return file.read(len(magic)) == magic


@contextmanager
def _unpacked(path: Path) -> Iterator[Path]:
    if not _starts_with(path, _ZSTD_MAGIC):
        yield path
        return
    with path.open("rb") as packed, NamedTemporaryFile(prefix="servotwin-") as plain:
        ZstdDecompressor().copy_stream(packed, plain)
        plain.flush()
        yield Path(plain.name)
