"""A bag that is being recorded."""

from pathlib import Path
from typing import Self

from replay_compare.formats.bag_writer import BagWriter
from servotwin_core import topics


class Recorder:
    """Lists only topics that had a message. A run that never began leaves no bag to block the next try."""

    def __init__(self, path: Path) -> None:
        self._path, self._existed = path, path.exists()
        self._writer = BagWriter(path)
        self._unseen: dict[str, tuple[str, bool]] = {}
        self.count = 0
        self.has_motion = False

    def expect(self, topic: str, type_name: str, latched: bool) -> None:
        self._unseen[topic] = (type_name, latched)

    def write(self, topic: str, raw: bytes, time_ns: int) -> None:
        if topic in self._unseen:
            self._writer.add_topic(topic, *self._unseen.pop(topic))
            self.has_motion |= topic.endswith(topics.STATES)
        self._writer.write(topic, raw, time_ns)
        self.count += 1

    def flush(self) -> None:
        self._writer.flush()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._writer.close()
        if not self.has_motion:
            for file in (*self._path.glob("*.mcap"), self._path / "metadata.yaml"):
                file.unlink(missing_ok=True)
            if not self._existed:
                self._path.rmdir()
