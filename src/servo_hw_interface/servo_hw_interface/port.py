"""A serial port that one program holds alone."""

import errno
import fcntl
import os
import select
import termios
from contextlib import suppress
from pathlib import Path

import serial

from servotwin_core.errors import InputError

_READ_SIZE = 4096
_WRITE_TIMEOUT_S = 0.5
_IN_USE = "another program is using this port. Find it with `fuser -v` and stop it"
_REFUSALS = {
    errno.ENOENT: "no such port. Plug the adapter in and find it with `ls /dev/serial/by-id`",
    errno.EACCES: "not permitted. Run `sudo usermod -aG dialout $USER`, then log in again",
    errno.EBUSY: _IN_USE,
    errno.EAGAIN: _IN_USE,
}


class PortInUseError(InputError):
    """Another program holds the port."""


def is_pseudo_terminal(port: str) -> bool:
    """As the emulator's port is. Links are followed."""
    return Path(os.path.realpath(port)).parent == Path("/dev/pts")


class Port:
    """Once it is open, every failure is an OSError."""

    def __init__(self, path: str, baud_rate: int) -> None:
        try:
            self._serial = serial.Serial(path, baud_rate, exclusive=True, write_timeout=_WRITE_TIMEOUT_S)
        except (OSError, ValueError) as error:
            other = f"cannot be opened as a serial port ({error}). Find it with `ls /dev/serial/by-id`"
            cause = _REFUSALS.get(getattr(error, "errno", 0), other)
            raise (PortInUseError if cause == _IN_USE else InputError)(f"{path}: {cause}") from None
        # pyserial's lock stops only programs that ask for it; this stops all but root's.
        fcntl.ioctl(self._serial, termios.TIOCEXCL)
        with suppress(ValueError):  # It sets an FTDI adapter's latency timer to 1 ms; others have none.
            self._serial.set_low_latency_mode(True)

    def send(self, data: bytes) -> None:
        """Returns once the kernel has it, which is before it is on the wire."""
        try:
            sent = os.write(self._serial.fileno(), data)
        except BlockingIOError:
            sent = 0
        if sent < len(data):  # pyserial waits for room, but costs a second system call every time.
            self._serial.write(data[sent:])

    def receive(self, timeout_s: float) -> bytes:
        """What has arrived, or else the first that arrives in time."""
        if not select.select([self._serial], [], [], max(timeout_s, 0.0))[0]:
            return b""
        if data := os.read(self._serial.fileno(), _READ_SIZE):
            return data
        raise OSError("the adapter is unplugged")

    def discard(self) -> None:
        """Drop what has arrived and not been read."""
        try:
            self._serial.reset_input_buffer()
        except termios.error as error:
            raise OSError(*error.args) from None

    def close(self) -> None:
        """Let other programs in again."""
        with suppress(OSError):
            fcntl.ioctl(self._serial, termios.TIOCNXCL)
        self._serial.close()
