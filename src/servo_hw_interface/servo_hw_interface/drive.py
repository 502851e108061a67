"""Torque and goals: the only code that can move a servo."""

import math
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import replace

import numpy as np

from servo_hw_interface.angles import LAST_TICK, Angles, Ticks
from servo_hw_interface.bus import BusError
from servo_hw_interface.prepare import Prepared
from servo_hw_interface.servos import Servos
from servo_hw_interface.watchdog import Watchdog
from servotwin_core.backend import Reading
from servotwin_core.errors import ServotwinError
from servotwin_core.units import TICK_RAD, Floats

_MOST_OUTSIDE_RAD = 0.5
"""A joint may rest this far beyond its limits. Further out, a wrong sign or offset is the likelier cause."""
_SLACK_TICKS = 32
"""0.05 rad: how far from the measured pose the first goal may be."""
_CATCH_UP_RAD_S = 3.0
"""How fast the goal of a servo that was left out returns to its target: half an STS3215's top speed."""


class Drive:
    def __init__(self, servos: Servos, angles: Angles, prepared: Prepared) -> None:
        self._servos = servos
        self._angles = angles
        self._prepared = prepared
        self._lowest = np.maximum(angles.lowest, prepared.lowest)
        self._highest = np.minimum(angles.highest, prepared.highest)
        self._catch_up = math.ceil(_CATCH_UP_RAD_S * servos.robot.period / TICK_RAD)
        self._goal: Ticks | None = None
        """The last one sent; None while none may be."""
        self._behind: set[int] = set()
        self.watchdog = Watchdog(servos)
        self.touched = False
        """Whether torque may have been switched on since the last stop."""

    @property
    def active(self) -> bool:
        return self._goal is not None

    def start(self, measure: Callable[[], Reading]) -> Reading:
        """Switch torque on at the pose that `measure` gives, if that is plausible, and return it."""
        self._goal, self._behind = None, set()
        reading = measure()
        pose = self._angles.ticks(reading.position)
        self._check(pose)
        goal = pose.clip(self._prepared.lowest, self._prepared.highest)
        # From here on a servo may have torque: an STS3215 takes a goal as the order to switch it on.
        self.touched = True
        self._servos.require("goal_position", self._by_id(goal), _SLACK_TICKS)
        self._servos.require("torque_enable", dict.fromkeys(self._servos.ids, 1))
        self.watchdog.arm()
        self._goal = goal
        return replace(reading, position=self._angles.position(pose))

    def move(self, targets: Floats, left_out: Collection[int] = ()) -> None:
        if self._goal is None:
            raise ServotwinError("no goal was sent: the servos are not active")
        if targets.shape != self._goal.shape or not np.isfinite(targets).all():
            raise ServotwinError(f"no goal was sent: every joint needs one finite target, got {targets}")
        # A joint that started outside its limits may stay or come in, but never go further out.
        lowest, highest = np.minimum(self._lowest, self._goal), np.maximum(self._highest, self._goal)
        goal = np.minimum(np.maximum(self._angles.ticks(targets), lowest), highest)
        for servo_id in self._behind.union(left_out):
            index, step = self._servos.ids.index(servo_id), 0 if servo_id in left_out else self._catch_up
            gap = goal[index] - self._goal[index]
            goal[index] = self._goal[index] + np.clip(gap, -step, step)
            (self._behind.add if abs(gap) > step else self._behind.discard)(servo_id)
        if goals := {each: tick for each, tick in self._by_id(goal).items() if each not in left_out}:
            self._servos.send("goal_position", goals)
        self._goal = goal

    def halt(self, release: Collection[int]) -> None:
        """Send no more goals, and try to switch these servos off."""
        self._goal = None
        with suppress(BusError):
            self._servos.set("torque_enable", dict.fromkeys(release, 0))

    def stop(self, relax: bool) -> None:
        """Send no more goals. Raises if torque was to go off and a servo does not confirm it."""
        self._goal = None
        if relax:
            release_all(self._servos)
        self.watchdog.disarm()
        self.touched = False

    def _by_id(self, ticks: Ticks) -> dict[int, int]:
        return dict(zip(self._servos.ids, ticks.tolist(), strict=True))

    def _check(self, pose: Ticks) -> None:
        angle = self._angles.position(pose)
        outside = np.abs(pose - pose.clip(self._angles.lowest, self._angles.highest)) * TICK_RAD
        unreachable = np.abs(pose - pose.clip(self._prepared.lowest, self._prepared.highest))
        problems = []
        for index, joint in enumerate(self._servos.robot.joints.values()):
            where = f"{self._servos.label(joint.id)}: is at {angle[index]:.3f} rad (tick {pose[index]})"
            if not 0 <= pose[index] <= LAST_TICK:
                problems.append(
                    f"{where}, past the encoder's seam. Turn it back, or power the servo off and on"
                )
            elif outside[index] > _MOST_OUTSIDE_RAD:
                problems.append(
                    f"{where}, far outside its limits {list(joint.limits)}. Move it inside by hand, "
                    "or correct its sign and offset in the robot file"
                )
            elif unreachable[index] > _SLACK_TICKS:
                problems.append(f"{where}, outside the servo's own position limits. Move it inside by hand")
        if problems:
            raise ServotwinError("\n".join(["torque was not switched on:", *problems]))


def release_all(servos: Servos) -> None:
    servos.require("torque_enable", dict.fromkeys(servos.ids, 0))
