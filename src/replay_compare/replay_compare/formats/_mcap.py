"""The messages of one MCAP file, in the order written. It needs no index."""

import struct
from collections.abc import Iterator
from pathlib import Path

from mcap.exceptions import McapError
from mcap.records import Channel, Message, Schema
from mcap.stream_reader import CRCValidationError, StreamReader

MAGIC = b"\x89MCAP"
MAX_RECORD_BYTES = 2**30
# lz4 raises RuntimeError, and a damaged length inside a record MemoryError or OverflowError.
DAMAGE = (McapError, CRCValidationError, struct.error, ValueError, RuntimeError, MemoryError, OverflowError)


def messages(path: Path, types: dict[str, str]) -> Iterator[tuple[str, bytes, int]]:
    """Each topic, message and time of reception. The type of each topic met is put in `types`."""
    schemas: dict[int, str] = {}
    topics: dict[int, str] = {}
    with path.open("rb") as file:
        for record in StreamReader(file, validate_crcs=True, record_size_limit=MAX_RECORD_BYTES).records:
            if isinstance(record, Message):
                if record.channel_id not in topics:
                    raise ValueError("a message of an undeclared channel")
                yield topics[record.channel_id], record.data, record.log_time
            elif isinstance(record, Schema):
                schemas[record.id] = record.name
            elif isinstance(record, Channel):
                topics[record.id] = record.topic
                types[record.topic] = schemas.get(record.schema_id, "")
