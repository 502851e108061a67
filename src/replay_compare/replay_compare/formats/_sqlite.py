"""The messages of one file of rosbag2's sqlite3 storage, in the order written."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

MAGIC = b"SQLite format 3\0"
DAMAGE = (sqlite3.DatabaseError,)


def messages(path: Path, types: dict[str, str]) -> Iterator[tuple[str, bytes, int]]:
    """Each topic, message and time of reception. The type of each topic is put in `types`."""
    # Only a write-ahead log needs `ro`, which leaves files of its own in the bag.
    access = "mode=ro" if Path(f"{path}-wal").exists() else "immutable=1"
    with closing(sqlite3.connect(f"{path.resolve().as_uri()}?{access}", uri=True)) as database:
        types.update(database.execute("SELECT CAST(name AS TEXT), CAST(type AS TEXT) FROM topics"))
        yield from database.execute(
            "SELECT CAST(name AS TEXT), CAST(data AS BLOB), CAST(timestamp AS INTEGER) "
            "FROM messages CROSS JOIN topics ON topics.id = topic_id ORDER BY messages.id"
        )
