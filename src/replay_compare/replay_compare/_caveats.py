"""What the reader of a comparison should know about its two logs."""

import math
from collections.abc import Sequence

import numpy as np

from replay_compare._metrics.resampling import Track
from replay_compare._metrics.stretches import seconds, torque_off
from servotwin_core.log import Log


def caveats(sim: Log, real: Log, joints: Sequence[str], same_clock: bool) -> list[str]:
    """The warnings for a comparison of `joints`. On the same clock, sim's torque switch is real's."""
    return [
        *_about(sim, joints),
        *_about(real, joints),
        *_limp(real, joints),
        *([] if same_clock else _limp(sim, joints)),
        *_mixed_units(sim, real, joints),
    ]


def _about(log: Log, compared: Sequence[str]) -> list[str]:
    warnings = list(log.warnings)
    if log.origin == "emulated":
        warnings.append(f"{log.source} was recorded from emulated servos, not from hardware")
    warnings += [f"{log.source}: this run had a lasting fault: {fault}" for fault in log.faults]
    if alone := [joint for joint in log.joints if joint not in compared]:
        warnings.append(f"not compared, as only {log.source} has them: {', '.join(alone)}")
    return warnings


def _limp(log: Log, compared: Sequence[str]) -> list[str]:
    """On a pendulum bench, torque is switched off as a part of the test."""
    if log.pendulum:
        return []
    joints: dict[str, list[str]] = {}
    for joint in compared:
        if len(off := torque_off(log, joint)):
            when = f"for {seconds(off):.3g} s, in {len(off)} stretch(es), the first at {off[0, 0]:.3f} s"
            joints.setdefault(when, []).append(joint)
    return [f"{log.source}: torque was off in {', '.join(names)} {when}" for when, names in joints.items()]


def _mixed_units(sim: Log, real: Log, joints: Sequence[str]) -> list[str]:
    scaled = [joint for joint in joints if _in_other_units(_extent(sim, joint), _extent(real, joint))]
    if not scaled:
        return []
    larger, smaller = sorted((sim, real), key=lambda log: -_extent(log, scaled[0]))
    return [
        f"the targets of {', '.join(scaled)} are about 57.3 times as large in {larger.source} as in "
        f"{smaller.source}, as degrees are to radians; --angle-unit describes both logs unless "
        "--flags-for sim or --flags-for real says which"
    ]


def _extent(log: Log, joint: str) -> float:
    """The range of a joint's targets."""
    values = Track.of(log.targets, log.joints.index(joint)).values
    return float(np.ptp(values)) if len(values) else 0.0


def _in_other_units(a: float, b: float) -> bool:
    return min(a, b) > 0 and math.isclose(max(a, b), math.degrees(min(a, b)), rel_tol=0.2)
