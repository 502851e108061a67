"""A bus protocol's sync instructions and replies as bytes.

rustypot and the vendors' SDKs give up a whole sync read at its first bad reply, and cannot read through
an adapter's echo. Here each reply is judged alone.
"""

from collections.abc import Collection, Iterator
from typing import NamedTuple, Protocol

SYNC_READ, SYNC_WRITE = 0x82, 0x83
SHORT, CORRUPT = "a short reply", "a corrupt reply"
BROADCAST = 0xFE


class Frame(NamedTuple):
    """Bytes that begin as a reply. `status` and `data` mean something only if there is no `damage`."""

    servo_id: int
    length: int
    """On the wire, in bytes."""
    damage: str | None
    status: int = 0
    data: bytes = b""


class Framing(Protocol):
    """One protocol. It does no I/O."""

    overhead: int
    """Bytes of a reply that are not its data."""
    chained: bool
    """Whether a servo that does not answer a sync read silences those listed after it."""
    remembers: bool
    """Whether `frames` is quick for replies that it has just seen, so that it pays to call it early."""
    refusal_bits: int
    """Of a reply's status."""

    def request(self, instruction: int, address: int, size: int, rows: bytes) -> bytes:
        """A broadcast for `size` bytes at `address`. `rows` has each id, and in a write its value."""

    def header(self, servo_id: int) -> bytes:
        """The bytes with which this servo's reply begins."""

    def frames(self, received: bytes, ids: Collection[int], sizes: Collection[int]) -> Iterator[Frame]:
        """The replies of `ids`, whose data may have any of `sizes`. Whatever lies between is skipped."""
