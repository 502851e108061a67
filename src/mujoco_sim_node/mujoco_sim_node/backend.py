"""The simulated backend: the plant, on the wall's clock or in lockstep."""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from mujoco_sim_node.plant import Plant
from servotwin_core.backend import Level, Reading, Status
from servotwin_core.log import Origin
from servotwin_core.units import Floats


class SimBackend:
    """With a `lockstep` period, each `read` moves time on by that much, and nothing else does."""

    origin: Origin = "sim"

    def __init__(
        self,
        plant: Plant,
        description: dict[str, Any],
        lockstep: float | None = None,
        on_step: Callable[[], None] = lambda: None,
    ) -> None:
        self._plant, self._description, self._lockstep, self._on_step = plant, description, lockstep, on_step
        self._start = 0.0
        self._periods = 0

    def now(self) -> float:
        return self._periods * self._lockstep if self._lockstep else time.monotonic()

    def configure(self) -> None:
        """Take one step now, so that loading the compiled model does not hold up the first period."""
        self._plant.advance_to(0.01)
        self._plant.sense()

    def activate(self) -> Reading:
        self._plant.reset()
        self._start = self.now()
        return replace(self._plant.sense(), time=self._start)

    def read(self) -> Reading:
        self._periods += 1
        now = self.now()
        self._plant.advance_to(now - self._start)
        self._on_step()
        return replace(self._plant.sense(), time=now)

    def write(self, targets: Floats) -> float:
        now = self.now()
        self._plant.command(targets, at=now - self._start)
        return now

    def deactivate(self) -> None:
        """Simulated time stops with the reads, so there is nothing to hold."""

    def close(self) -> None:
        """The plant holds nothing but memory."""

    def describe(self) -> dict[str, Any]:
        return self._description | {"lockstep": self._lockstep is not None}

    def health(self) -> list[Status]:
        return [Status("simulator", Level.OK, "lockstep" if self._lockstep else "real time")]
