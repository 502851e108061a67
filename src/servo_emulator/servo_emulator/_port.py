"""The adapter's place in the file system, from which it can be pulled and to which it can return."""

from pathlib import Path

from servo_emulator._terminal import Terminal
from servotwin_core.errors import InputError


class Port:
    """Starts plugged in. Like a USB adapter, it may come back under another path; `link` follows it."""

    def __init__(self, baud_rate: int, link: Path | None) -> None:
        self._baud_rate = baud_rate
        self._link = link
        self.terminal: Terminal | None = None
        self.plug()

    def plug(self) -> None:
        if self.terminal is not None:
            return
        terminal = Terminal(self._baud_rate)
        if self._link is not None:
            try:
                self._link.symlink_to(terminal.path)
            except OSError as error:
                terminal.close()
                raise InputError(
                    f"{self._link}: cannot make the link to the port: {error.strerror}"
                ) from error
        self.terminal, self.path = terminal, terminal.path

    def unplug(self) -> None:
        """The client's reads and writes fail from now on, and the path is gone."""
        if self.terminal is None:
            return
        if self._link is not None and self._link.is_symlink() and self._link.readlink() == Path(self.path):
            self._link.unlink()
        self.terminal.close()
        self.terminal = None
