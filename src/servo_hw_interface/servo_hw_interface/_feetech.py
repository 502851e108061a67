"""Feetech's serial protocol, from its protocol manual."""

import re
from collections.abc import Collection, Iterator

from servo_hw_interface._framing import BROADCAST, CORRUPT, SHORT, Frame, Framing


class Feetech(Framing):
    """FF FF, id, length, body and an 8-bit checksum."""

    overhead = 6
    chained = False
    remembers = False
    refusal_bits = 0
    _START = re.compile(rb"\xff\xff(?=[^\xff].)", re.DOTALL)

    def request(self, instruction: int, address: int, size: int, rows: bytes) -> bytes:
        body = bytes([BROADCAST, len(rows) + 4, instruction, address, size]) + rows
        return b"\xff\xff" + body + bytes([~sum(body) & 0xFF])

    def header(self, servo_id: int) -> bytes:
        return bytes([0xFF, 0xFF, servo_id])

    def frames(self, received: bytes, ids: Collection[int], sizes: Collection[int]) -> Iterator[Frame]:
        # Data may hold FF FF, so a header counts only with an id and a length that were asked for.
        found = (match.start() for match in self._START.finditer(received))
        starts = [at for at in found if received[at + 2] in ids and received[at + 3] - 2 in sizes]
        # Cut at the next header: filled up with its bytes, one short reply in 256 would pass the checksum.
        for start, limit in zip(starts, [*starts[1:], len(received)], strict=False):
            servo_id, end = received[start + 2], start + 4 + received[start + 3]
            if end > limit:
                yield Frame(servo_id, limit - start, SHORT)
            elif sum(received[start + 2 : end]) & 0xFF != 0xFF:
                yield Frame(servo_id, end - start, CORRUPT)
            else:
                yield Frame(servo_id, end - start, None, received[start + 4], received[start + 5 : end - 1])
