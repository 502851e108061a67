"""Decodes sensor_msgs/JointState from CDR in bulk.

Messages of one topic nearly always differ only in their numbers. So one message is parsed, and all
that share its layout are sliced as a matrix of bytes.
"""

import struct
from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from servotwin_core.errors import InputError
from servotwin_core.log import Series
from servotwin_core.robot import MAX_JOINTS
from servotwin_core.units import Floats

TYPE = "sensor_msgs/msg/JointState"

_BATCH = 4096
_LAYOUTS_A_BATCH = 16
"""Past this many, looking for messages that share a layout costs more than it saves."""
_ENCAPSULATION = 4
"""Bytes that give the byte order. Alignment is counted from their end."""
_STAMP = slice(4, 12)
_BYTE_ORDER = {b"\x00\x00": ">", b"\x00\x01": "<"}


class _Layout:
    """Where one message keeps its fields. Raises `ValueError` or `struct.error` if it is no JointState."""

    def __init__(self, raw: bytes) -> None:
        if raw[:2] not in _BYTE_ORDER:
            raise ValueError("not plain CDR")
        self.order = _BYTE_ORDER[raw[:2]]
        self.fixed = [0, 1]
        """The bytes that decide the layout. Padding is not among them: writers leave anything there."""
        self._raw, self._at = raw, _STAMP.stop
        self._take(self._count(), 1)  # frame_id
        self.names = [self._name() for _ in range(self._count())]
        self.position, self.velocity = self._numbers(), self._numbers()
        self._numbers()  # effort
        if len(set(self.names)) < len(self.names):
            raise ValueError("a joint is named twice")

    def _take(self, size: int, alignment: int) -> slice:
        start = self._at + -(self._at - _ENCAPSULATION) % alignment
        self._at = start + size
        if self._at > len(self._raw):
            raise ValueError("cut short")
        return slice(start, self._at)

    def _fixed(self, size: int, alignment: int) -> bytes:
        where = self._take(size, alignment)
        self.fixed += range(where.start, where.stop)
        return self._raw[where]

    def _count(self) -> int:
        return int(struct.unpack(f"{self.order}I", self._fixed(4, 4))[0])

    def _name(self) -> str:
        return self._fixed(self._count(), 1)[:-1].decode()

    def _numbers(self) -> slice | None:
        count = self._count()
        if count not in (0, len(self.names)):
            raise ValueError("not one value a joint")
        return self._take(8 * count, 8) if count else None


@dataclass(frozen=True)
class _Block:
    """Messages of one layout. `rows` are their places in the topic."""

    rows: NDArray[np.intp]
    names: list[str]
    stamps: Floats
    fields: dict[str, Floats]


class JointStates:
    """Collects the messages of one topic. Call `finish` after the last `add`."""

    def __init__(self, source: str) -> None:
        self._source = source
        self._pending: list[bytes] = []
        self._received_ns: list[int] = []
        self._blocks: list[_Block] = []
        self.names: dict[str, None] = {}
        """Every joint named, in order of appearance."""
        self.unreadable = 0

    def __len__(self) -> int:
        return len(self._received_ns) - self.unreadable

    def add(self, raw: bytes, received_ns: int) -> None:
        self._pending.append(raw)
        self._received_ns.append(received_ns)
        if len(self._pending) == _BATCH:
            self.finish()

    def finish(self) -> None:
        """Decode what is waiting."""
        first = len(self._received_ns) - len(self._pending)
        by_size: defaultdict[int, list[int]] = defaultdict(list)
        for index, raw in enumerate(self._pending):
            by_size[len(raw)].append(index)
        for size, indices in by_size.items():
            joined = b"".join([self._pending[index] for index in indices])
            self._split(
                first + np.array(indices), np.frombuffer(joined, np.uint8).reshape(len(indices), size)
            )
        self._pending.clear()

    @property
    def stamped(self) -> bool:
        """Whether the headers were filled in. Simulated time starts at 0, but does not stay there."""
        return len(self) == 1 or any(block.stamps.any() for block in self._blocks)

    def has(self, field: str) -> bool:
        return any(field in block.fields for block in self._blocks)

    def series(self, field: str, joints: tuple[str, ...], by_stamp: bool) -> Series:
        """`position` or `velocity` in the order received, with NaN for what a message leaves out."""
        time = np.array(self._received_ns, dtype=np.float64) / 1e9
        values = np.full((len(time), len(joints)), np.nan)
        readable = np.zeros(len(time), dtype=bool)
        column = {name: index for index, name in enumerate(joints)}
        for block in self._blocks:
            readable[block.rows] = True
            if by_stamp:
                time[block.rows] = block.stamps
            if field in block.fields:
                values[block.rows[:, None], [column[name] for name in block.names]] = block.fields[field]
        return Series(time[readable], values[readable]) if self.unreadable else Series(time, values)

    def _split(self, rows: NDArray[np.intp], messages: NDArray[np.uint8]) -> None:
        for _ in range(_LAYOUTS_A_BATCH):
            if not len(rows):
                return
            rest = ~self._decode_like_first(rows, messages)
            rows, messages = rows[rest], messages[rest]
        for index in range(len(rows)):
            self._decode_like_first(rows[index : index + 1], messages[index : index + 1])

    def _decode_like_first(self, rows: NDArray[np.intp], messages: NDArray[np.uint8]) -> NDArray[np.bool_]:
        """Decode the messages that share the first one's layout, and say which they were."""
        try:
            layout = _Layout(messages[0].tobytes())
        except (ValueError, struct.error):
            self.unreadable += 1
            return np.equal(np.arange(len(rows)), 0)
        self.names.update(dict.fromkeys(layout.names))
        if len(self.names) > MAX_JOINTS:
            raise InputError(f"{self._source}: more than the limit of {MAX_JOINTS} joints")
        structure = messages.take(layout.fixed, axis=1)
        alike: NDArray[np.bool_] = (structure == structure[0]).all(axis=1)
        stamps = messages[alike, _STAMP].view(f"{layout.order}i4")
        fields = {
            field: messages[alike, where].view(f"{layout.order}f8")
            for field, where in (("position", layout.position), ("velocity", layout.velocity))
            if where
        }
        self._blocks.append(_Block(rows[alike], layout.names, stamps[:, 0] + stamps[:, 1] / 1e9, fields))
        return alike
