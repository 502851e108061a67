"""The messages of a bag's MCAP files, in the order written, as far as they can be read."""

import struct
from collections.abc import Iterator
from pathlib import Path

from mcap.exceptions import McapError
from mcap.records import Channel, Message, Schema
from mcap.stream_reader import CRCValidationError, StreamReader
from zstandard import ZstdError

_MAGIC = b"\x89MCAP"
_MAX_RECORD_BYTES = 2**30
# lz4 raises RuntimeError, and a damaged length inside a record MemoryError or OverflowError.
_DAMAGE = (
    McapError,
    CRCValidationError,
    ZstdError,
    struct.error,
    ValueError,
    RuntimeError,
    MemoryError,
    OverflowError,
)


def is_mcap(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_MAGIC)) == _MAGIC


class McapStorage:
    """Iterates over (topic, message). It needs neither an index nor `metadata.yaml`."""

    def __init__(self, files: list[Path]) -> None:
        self._files = files
        self.types: dict[str, str] = {}
        """The type of each topic met so far."""
        self.warnings: list[str] = []

    def __iter__(self) -> Iterator[tuple[str, Message]]:
        for path in self._files:
            try:
                yield from self._messages(path)
            except _DAMAGE:
                self.warnings.append(f"{path.name} is cut short or damaged, and was read as far as it goes")

    def _messages(self, path: Path) -> Iterator[tuple[str, Message]]:
        schemas: dict[int, str] = {}
        topics: dict[int, str] = {}
        with path.open("rb") as file:
            for record in StreamReader(file, validate_crcs=True, record_size_limit=_MAX_RECORD_BYTES).records:
                if isinstance(record, Message):
                    if record.channel_id not in topics:
                        raise ValueError("a message of an undeclared channel")
                    yield topics[record.channel_id], record
                elif isinstance(record, Schema):
                    schemas[record.id] = record.name
                elif isinstance(record, Channel):
                    topics[record.id] = record.topic
                    self.types[record.topic] = schemas.get(record.schema_id, "")
