"""Dynamixel Protocol 2.0, from the ROBOTIS e-Manual."""

from collections.abc import Collection, Iterator
from functools import lru_cache

from servo_hw_interface._framing import BROADCAST, CORRUPT, SHORT, Frame, Framing


class Dynamixel(Framing):
    """FF FF FD 00, id, length, a stuffed body and a CRC-16."""

    overhead = 11
    chained = True
    remembers = True
    refusal_bits = 0x7F
    _HEADER = b"\xff\xff\xfd\x00"
    _PLAIN, _STUFFED = b"\xff\xff\xfd", b"\xff\xff\xfd\xfd"
    _STATUS = b"\x55"

    def request(self, instruction: int, address: int, size: int, rows: bytes) -> bytes:
        body = bytes([instruction]) + _word(address) + _word(size) + rows
        body = body.replace(self._PLAIN, self._STUFFED)
        packet = self.header(BROADCAST) + _word(len(body) + 2) + body
        return packet + _crc(packet)

    def header(self, servo_id: int) -> bytes:
        return self._HEADER + bytes([servo_id])

    def frames(self, received: bytes, ids: Collection[int], sizes: Collection[int]) -> Iterator[Frame]:
        # Stuffing keeps the header out of the data.
        pieces = received.split(self._HEADER)[1:]
        return (self._frame(piece) for piece in pieces if piece and piece[0] in ids)

    @classmethod
    @lru_cache(maxsize=64)
    def _frame(cls, piece: bytes) -> Frame:
        """Of id, length, body and CRC."""
        end = 3 + int.from_bytes(piece[1:3], "little")
        packet = cls._HEADER + piece[:end]
        body = piece[3 : end - 2].replace(cls._STUFFED, cls._PLAIN)
        if end > len(piece):
            return Frame(piece[0], len(packet), SHORT)
        if len(body) < 2 or body[:1] != cls._STATUS or _crc(packet[:-2]) != packet[-2:]:
            return Frame(piece[0], len(packet), CORRUPT)
        return Frame(piece[0], len(packet), None, body[1], body[2:])


def _word(value: int) -> bytes:
    return value.to_bytes(2, "little")


def _crc_of_byte(byte: int) -> int:
    crc = byte << 8
    for _ in range(8):
        crc = crc << 1 ^ (0x18005 if crc & 0x8000 else 0)
    return crc


_CRC_TABLE = tuple(divmod(_crc_of_byte(byte), 256) for byte in range(256))


def _crc(data: bytes) -> bytes:
    """CRC-16 with the polynomial 0x8005, unreflected, from 0."""
    high = low = 0  # Python keeps small numbers ready made, so this is quicker than one word.
    for byte in data:
        carry, remainder = _CRC_TABLE[high ^ byte]
        high, low = low ^ carry, remainder
    return bytes((low, high))
