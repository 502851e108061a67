"""The driver on an emulated row of small pendulums, `j1`, `j2`..., whose ids are their numbers."""

import math
import time
from contextlib import closing, contextmanager

import numpy as np
import pytest

from servo_emulator.server import Emulator
from servo_hw_interface.backend import HardwareBackend
from servotwin_core.errors import ServotwinError
from servotwin_core.robot import Robot

FAMILIES = ["sts3215", "xl330"]
TICK = 2 * math.pi / 4096
_ARM = """<body pos="{n} 0 1"><joint name="j{n}" axis="1 0 0"/>
<geom size="0.01" pos="0 0 -0.05" mass="0.02" contype="0" conaffinity="0"/></body>"""


def row_of(servo, folder, count=3, joint=(), **sections):
    numbers = range(1, count + 1)
    model = folder / "row.xml"
    model.write_text(f"<mujoco><worldbody>{''.join(_ARM.format(n=n) for n in numbers)}</worldbody></mujoco>")
    defaults = {"servo": servo, "limits": [-1.0, 1.0], "gains": {"p": 32 if servo == "sts3215" else 800}}
    return Robot.model_validate(
        {
            "name": "row",
            "model": model,
            "supply": {"voltage": 6.0},
            "defaults": defaults | dict(joint),
            "joints": {f"j{n}": {"id": n} for n in numbers},
            **sections,
        }
    )


class Rig:
    def __init__(self, robot, emulator, backend):
        self.robot, self.emulator, self.backend = robot, emulator, backend
        self.writes = []
        emulator.listen(self.writes.append)

    def until(self, condition, targets=None):
        """Cycle until `condition(reading)`, and return that reading."""
        deadline = time.monotonic() + 30
        while time.monotonic() < deadline:
            if condition(reading := self.backend.read()):
                return reading
            if targets is not None:
                self.backend.write(np.array(targets, dtype=float))
            time.sleep(0.002)
        pytest.fail(f"it never happened: {reading}, {self.backend.health()}")

    def complete(self):
        return self.until(lambda reading: np.isfinite(reading.position).all())

    def reach(self, *targets):
        return self.until(lambda reading: (np.abs(reading.position - targets) < 0.05).all(), targets)

    def stops(self, match):
        """A lasting fault ends the run, and no goal follows."""
        still = [0.0] * len(self.robot.joints)
        with pytest.raises(ServotwinError, match=match):
            self.until(lambda _: False, still)
        with pytest.raises(ServotwinError, match=r"no goal was sent|cannot be written"):
            self.backend.write(np.array(still))

    def row(self, name):
        return next(row for row in self.backend.health() if row.name == name)

    def registers(self, name):
        self.emulator.move_by_hand({})  # It returns once the servos have had all that was sent.
        return [servo.memory[name] for servo in self.emulator.bus.servos]


@contextmanager
def rigged(robot, faults=(), active=True, seed=0):
    with (
        Emulator(robot, seed=seed, faults=faults, paced=False) as emulator,
        closing(HardwareBackend(robot, emulator.port)) as backend,
    ):
        rig = Rig(robot, emulator, backend)
        if active:
            backend.configure()
            backend.activate()
        yield rig
