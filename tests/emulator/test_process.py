"""The port's life, and `python -m servo_emulator`."""

import fcntl
import os
import select
import signal
import subprocess
import sys
import termios
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
import serial

from servo_emulator.main import serve
from servo_emulator.server import Emulator
from servo_emulator.terminal import Terminal
from servotwin_core.errors import InputError
from support import robot_file

from .hosts import eventually, pendulum

PING, PONG = bytes.fromhex("FF FF 01 02 01 FB"), bytes.fromhex("FF FF 01 02 00 FC")


def client(path):
    return serial.Serial(str(path), 1_000_000, timeout=20)


def answers(port):
    port.write(PING)
    return port.read(len(PONG)) == PONG


@contextmanager
def process(*arguments):
    command = [sys.executable, "-m", "servo_emulator", "--robot", robot_file("pendulum_sts3215"), *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as child:
        try:
            yield child
        finally:
            child.kill()


def test_the_plant_keeps_moving_while_no_client_is_connected():
    with Emulator(pendulum("sts3215")) as emulator:
        with client(emulator.port) as port:
            port.write(bytes.fromhex("FF FF 01 09 03 2A 00 08 00 00 E8 03 D5"))
            assert port.read(len(PONG)) == PONG
        eventually(lambda: emulator.plant.time > 0.2)
        with client(emulator.port) as port:
            assert answers(port)


def test_an_exclusive_hold_and_unread_replies_last_only_as_long_as_their_client():
    def state(port):
        exclusive = any(fcntl.ioctl(port, 0x80045440, bytes(4)))  # TIOCGEXCL
        return exclusive, bool(select.select([port], [], [], 0)[0])

    with closing(Terminal(1_000_000)) as terminal:
        first = os.open(terminal.path, os.O_RDWR | os.O_NOCTTY)
        fcntl.ioctl(first, termios.TIOCEXCL)
        terminal.write(PONG)
        eventually(lambda: state(first) == (True, True))
        terminal.tidy()
        assert state(first) == (True, True)
        os.close(first)
        terminal.tidy()
        second = os.open(terminal.path, os.O_RDWR | os.O_NOCTTY)
        assert state(second) == (False, False)
        os.close(second)


def test_after_a_signal_it_serves_until_the_client_has_gone(tmp_path):
    link = tmp_path / "port"
    with process("--link", link, "--set", "delay=0.01") as child:
        path = child.stdout.readline().strip()
        assert link.readlink() == Path(path)
        with client(link) as port:
            child.send_signal(signal.SIGINT)
            child.send_signal(signal.SIGTERM)
            assert all(answers(port) for _ in range(20))
        assert child.communicate(timeout=20) == ("", "")
        assert child.returncode == 0
    assert not os.path.lexists(link)


def test_a_client_that_stays_cannot_keep_it_running():
    with Emulator(pendulum("sts3215")) as emulator, client(emulator.port) as port:
        assert answers(port)
        emulator.stop(linger=0.05)
        emulator.wait()


def test_a_link_never_replaces_a_file(tmp_path):
    taken = tmp_path / "notes"
    taken.write_text("mine")
    with pytest.raises(InputError, match=r"notes: .*File exists"):
        serve(pendulum("sts3215"), None, link=taken)
    assert taken.read_text() == "mine"


def test_bad_input_is_a_message_and_status_2():
    with process("--set", "dealy=0.01") as child:
        out, message = child.communicate(timeout=60)
    assert (child.returncode, out) == (2, "")
    assert "dealy" in message
    assert "Traceback" not in message
