"""The messages of one file of rosbag2's sqlite3 storage, in the order written."""

import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from tempfile import NamedTemporaryFile

from replay_compare.formats._bag_topic import Message, Topic, Topics

MAGIC = b"SQLite format 3\0"
DAMAGE = (sqlite3.DatabaseError,)

_PAGE_SIZE = slice(16, 18)
"""In the file's header. 1 stands for 65536."""


def messages(path: Path, topics: Topics) -> Iterator[Message]:
    """Raises one of `DAMAGE` where the file stops making sense."""
    with _whole_pages(path) as whole, closing(_connect(whole)) as database:
        # This lets SQLite open a file that is shorter than its header says. Nothing is written.
        database.execute("PRAGMA writable_schema=ON")
        declared = _declared(database, topics)
        for number, raw, time_ns in database.execute(
            "SELECT topic_id, CAST(data AS BLOB), CAST(timestamp AS INTEGER) FROM messages ORDER BY id"
        ):
            if number not in declared or time_ns is None:
                raise sqlite3.DatabaseError("a message with no topic or time")
            yield declared[number], raw or b"", time_ns
        if whole != path:
            raise sqlite3.DatabaseError("cut short")


def _connect(path: Path) -> sqlite3.Connection:
    # Only a write-ahead log needs `ro`, which leaves files of its own in the bag.
    access = "mode=ro" if Path(f"{path}-wal").exists() else "immutable=1"
    return sqlite3.connect(f"{path.resolve().as_uri()}?{access}", uri=True)


def _declared(database: sqlite3.Connection, topics: Topics) -> dict[int, Topic]:
    definitions: dict[str, str] = {}
    with suppress(sqlite3.DatabaseError):  # Bags from before Iron have no such table.
        definitions.update(
            database.execute(
                "SELECT topic_type, CAST(encoded_message_definition AS TEXT) FROM message_definitions "
                "WHERE encoding = 'ros2msg'"
            )
        )
    rows = database.execute("SELECT id, IFNULL(name || '', ''), IFNULL(type || '', '') FROM topics")
    return {
        number: topics.declare(name, _with_msg(kind), definitions.get(kind) or "")
        for number, name, kind in rows
    }


def _with_msg(kind: str) -> str:
    """The oldest bags say `sensor_msgs/JointState`."""
    return kind.replace("/", "/msg/") if kind.count("/") == 1 else kind


@contextmanager
def _whole_pages(path: Path) -> Iterator[Path]:
    """SQLite would fill the rest of a page that is cut short with zeros, which read as angles."""
    with path.open("rb") as file:
        page = int.from_bytes(file.read(_PAGE_SIZE.stop)[_PAGE_SIZE])
    size = path.stat().st_size
    if not (stray := size % (page if page > 1 else 65536)):
        yield path
        return
    with NamedTemporaryFile(prefix="servotwin-") as copy:
        shutil.copyfile(path, copy.name)
        copy.truncate(size - stray)
        yield Path(copy.name)
