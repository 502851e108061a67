"""Torque and goals: the only code that can move a servo."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from servo_hw_interface.angles import LAST_TICK, Angles, Ticks
from servo_hw_interface.prepare import Prepared
from servo_hw_interface.servos import Servos
from servotwin_core.backend import Reading
from servotwin_core.errors import ServotwinError
from servotwin_core.units import TICK_RAD, Floats

_MOST_OUTSIDE_RAD = 0.5
"""A joint may rest this far beyond its limits. Further out, a wrong sign or offset is the likelier cause."""
_SLACK_TICKS = 32
"""0.05 rad: how far from the measured pose the first goal may be."""


class Drive:
    def __init__(self, servos: Servos, angles: Angles, prepared: Prepared) -> None:
        self._servos = servos
        self._angles = angles
        self._prepared = prepared
        self._lowest = np.maximum(angles.lowest, prepared.lowest)
        self._highest = np.minimum(angles.highest, prepared.highest)
        self._goal: Ticks | None = None
        """The last one sent; None while none may be."""
        self._touched = False

    def start(self, measure: Callable[[], Reading]) -> Reading:
        """Switch torque on at the pose that `measure` gives, if that is plausible, and return it."""
        servos = self._servos
        torque = servos.read(servos.ids, servos.block("torque_enable"))
        reading = measure()
        rows = zip(
            self._angles.ticks(reading.position).tolist(), self._prepared.registers, torque, strict=True
        )
        pose = np.array([servos.family.powered_position(at, row | now.values) for at, row, now in rows])
        self._check(pose)
        goal = pose.clip(self._prepared.lowest, self._prepared.highest)
        # From here on a servo may have torque: an STS3215 takes a goal as the order to switch it on.
        self._touched = True
        self._servos.require("goal_position", self._by_id(goal), _SLACK_TICKS)
        self._servos.require("torque_enable", dict.fromkeys(self._servos.ids, 1))
        self._goal = goal
        return replace(reading, position=self._angles.position(pose))

    def move(self, targets: Floats) -> None:
        if self._goal is None:
            raise ServotwinError("no goal was sent: the servos are not active")
        if targets.shape != self._goal.shape or not np.isfinite(targets).all():
            raise ServotwinError(f"no goal was sent: every joint needs one finite target, got {targets}")
        # A joint that started outside its limits may stay or come in, but never go further out.
        lowest, highest = np.minimum(self._lowest, self._goal), np.maximum(self._highest, self._goal)
        goal = self._angles.ticks(targets).clip(lowest, highest)
        self._servos.send("goal_position", self._by_id(goal))
        self._goal = goal

    def stop(self, relax: bool) -> None:
        """Send no more goals. Torque that an earlier run left on is not ours to switch off."""
        self._goal = None
        if relax and self._touched:
            self._servos.require("torque_enable", dict.fromkeys(self._servos.ids, 0))
        self._touched = False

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
