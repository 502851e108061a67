"""Serves the bus on a pseudo-terminal, in real time."""

import math
import os
import select
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import takewhile
from typing import Self

from mujoco_sim_node.params import Params
from mujoco_sim_node.plant import Plant
from servo_emulator.bus import Bus, Reply
from servo_emulator.families import family_of
from servo_emulator.terminal import Terminal
from servotwin_core.robot import Robot

_PHYSICS_S = 0.01
"""The most that the plant falls behind, and so the most that a request has to catch up."""
_IDLE_S = 0.1
"""A bus that has been silent for this long may have lost its client."""
_BATCH_S = 1e-3
"""Replies that end this close together are handed over at once, as in one USB frame."""


class Emulator:
    """A robot's servos behind a serial port. As a context manager, it serves in a background thread.

    Enter it once. Inside the block, `port` is the path to open, and that thread moves `plant` and `bus`.
    """

    port: str

    def __init__(self, robot: Robot, params: Params | None = None, *, seed: int = 0) -> None:
        family_of(robot)  # Refuses a bad bus before the plant has taken its time to compile.
        self.plant = Plant(robot, params, seed=seed)
        self.bus = Bus(robot, self.plant)
        self._baud_rate = robot.bus.baud_rate
        self._outbox: deque[Reply] = deque()
        self._stop_at = math.inf

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            self._terminal = Terminal(self._baud_rate)
            stack.callback(self._terminal.close)
            self.port = self._terminal.path
            self._stop = os.eventfd(0)
            stack.callback(os.close, self._stop)
            self._serving = stack.enter_context(ThreadPoolExecutor(1, "emulator")).submit(self._serve)
            self._resources = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        with self._resources:
            self.stop()
            self.wait()

    def stop(self, linger: float = 0.0) -> None:
        """Stop once the client has closed the port, or after `linger` seconds. Returns at once."""
        self._stop_at = min(self._stop_at, time.monotonic() + linger)
        os.eventfd_write(self._stop, 1)

    def wait(self) -> None:
        """Block until serving has stopped, and raise the error that stopped it, if any."""
        self._serving.result()

    def _serve(self) -> None:
        self._power_on = time.monotonic()
        while time.monotonic() < self._stop_at:
            if self._outbox or self._clock() < self.bus.free_at:
                self._transmit()
            elif not self._listen() and self._stop_at < math.inf and not self._terminal.has_client():
                break
        self._receive()  # A client's last words, such as torque off, still count.

    def _clock(self) -> float:
        return time.monotonic() - self._power_on

    def _listen(self) -> bool:
        """Sleep until the client sends something, which gives True, or until the plant is due to move."""
        line = self._terminal.fileno()
        ready, _, _ = select.select([line, self._stop], [], [], _PHYSICS_S if self.bus.released else _IDLE_S)
        if line in ready:
            self._receive()
            return True
        if ready:
            os.eventfd_read(self._stop)
        self.bus.advance_to(self._clock())
        if self._clock() - self.bus.free_at > _IDLE_S:
            self._terminal.tidy()
        return False

    def _receive(self) -> None:
        self._outbox.extend(self.bus.receive(self._terminal.read(), self._clock(), self._terminal.baud_rate))

    def _transmit(self) -> None:
        """Sleep until the next replies have crossed the wire, or until it is free, and hand them over."""
        now = self._clock()
        horizon = max(now, self._outbox[0].time + _BATCH_S) if self._outbox else now
        batch = list(takewhile(lambda reply: reply.time <= horizon, self._outbox))
        wait = (batch[-1].time if batch else self.bus.free_at) - now
        if wait > 0:
            time.sleep(min(wait, _PHYSICS_S))
        if wait > _PHYSICS_S:
            self.bus.advance_to(self._clock())
        elif batch:
            self._terminal.write(b"".join(self._outbox.popleft().data for _ in batch))
