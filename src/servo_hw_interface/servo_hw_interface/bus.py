"""The serial port: rustypot's raw sync read and sync write, with the checks that it leaves out."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import rustypot

from servo_hw_interface.registers import Block, Register, Values
from servotwin_core.errors import InputError, ServotwinError

_LONGEST_REQUEST_BITS = 2500  # 250 bytes at 8N1, which must leave before a reply can start
_PADDINGS = 3
_CAUSES = {"timed out": "no reply", "Checksum": "a corrupt reply", "Parsing": "a garbled reply"}


class BusError(ServotwinError):
    """One exchange failed. `servo_id` is the first servo whose reply was bad, if any is to blame."""

    def __init__(self, cause: str, servo_id: int | None = None) -> None:
        super().__init__(cause)
        self.servo_id = servo_id


class Reply(NamedTuple):
    values: Values
    status: int


def is_pseudo_terminal(port: str) -> bool:
    return Path(os.path.realpath(port)).parent == Path("/dev/pts")


class Bus:
    """Holds the port, and keeps other programs out, until `close`.

    Even one servo is addressed with the sync instructions. They work at any reply level that allows
    reading, and an adapter's echo of one cannot pass for a Feetech reply, as that of a plain read can.
    """

    def __init__(self, port: str, baud_rate: int, controller: str, timeout_s: float) -> None:
        self._request_s = _LONGEST_REQUEST_BITS / baud_rate
        self._padding = 0
        try:
            self._port = getattr(rustypot, controller)(port, baud_rate, timeout_s + self._request_s)
        except OSError as error:
            raise InputError(f"{port}: {_why_not_open(str(error))}") from None

    def set_timeout(self, timeout_s: float) -> None:
        self._port.set_timeout(timeout_s + self._request_s)

    def read(self, ids: Sequence[int], block: Block) -> list[Reply]:
        # Neither protocol numbers its packets, so a late reply could pass for the answer to the next
        # request. After a failure, requests ask for another number of bytes, and it no longer fits.
        before = min(self._padding, block.address)
        size = block.size + self._padding
        try:
            replies = self._exchange(ids, block.address - before, size)
        except BusError:
            self._padding = (self._padding + 1) % _PADDINGS
            raise
        return [Reply(block.decode(bytes(data[before:])), status) for data, status in replies]

    def write(self, register: Register, values: Mapping[int, int]) -> None:
        """Send a value to each id. Nothing answers, so only a read can tell that it arrived."""
        data = [list(register.encode(value)) for value in values.values()]
        try:
            self._port.sync_write_raw_data(list(values), register.address, data)
        except RuntimeError as error:
            raise BusError(f"the port cannot be written ({error})") from None

    def close(self) -> None:
        self._port.close()

    def _exchange(self, ids: Sequence[int], address: int, size: int) -> list[tuple[bytes, int]]:
        try:
            replies: list[tuple[bytes, int]] = self._port.sync_read_raw_data_with_error(
                list(ids), address, size
            )
        except RuntimeError as error:
            raise _read_error(str(error)) from None
        for servo_id, (data, status) in zip(ids, replies, strict=True):
            if len(data) != size:
                raise BusError(f"a late or refused reply ({len(data)} bytes, status {status:#04x})", servo_id)
        return replies


def _read_error(message: str) -> BusError:
    blamed = re.fullmatch(r"motor (\d+): (.*)", message)
    if blamed is None:
        return BusError(f"the port cannot be read ({message})")
    cause = next((ours for theirs, ours in _CAUSES.items() if theirs in message), blamed[2])
    return BusError(cause, int(blamed[1]))


def _why_not_open(message: str) -> str:
    """rustypot gives no errno, only its text."""
    if "No such file" in message:
        return "no such port. Plug the adapter in and find it with `ls /dev/serial/by-id`"
    if "Permission denied" in message:
        return "not permitted. Run `sudo usermod -aG dialout $USER`, then log in again"
    if "busy" in message or "lock" in message:
        return "another program is using this port. Find it with `fuser -v` and stop it"
    return f"cannot be opened as a serial port ({message}). Find the adapter with `ls /dev/serial/by-id`"
