"""Feetech's packets: `FF FF id length instruction params checksum`."""

from servo_emulator._wire import Request

HEADER = b"\xff\xff"
PREFIX_SIZE = 4
MAX_DATA = 253
"""The most that a one-byte length can describe."""


def packet_size(prefix: bytes) -> int | None:
    servo_id, length = prefix[2:]
    return PREFIX_SIZE + length if servo_id != 0xFF and length >= 2 else None


def decode(packet: bytes) -> Request:
    return Request(packet[2], packet[4], packet[5:-1], intact=packet[-1] == _checksum(packet[2:-1]))


def status(servo_id: int, alarms: int, data: bytes = b"") -> bytes:
    body = bytes([servo_id, len(data) + 2, alarms]) + data
    return HEADER + body + bytes([_checksum(body)])


def _checksum(body: bytes) -> int:
    return ~sum(body) & 0xFF
