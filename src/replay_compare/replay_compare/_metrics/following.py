"""How a joint follows its own target, which needs no simulator."""

from dataclasses import dataclass

import numpy as np

from replay_compare._metrics import notes
from replay_compare._metrics.figures import measure
from replay_compare._metrics.resampling import Track
from replay_compare._metrics.stretches import driven, target_gaps, within
from replay_compare._metrics.targets import Targets
from servotwin_core.log import Log

_WORDS = {
    f"{notes.STILL_IN} sim": "the target did not move",
    f"{notes.STILL_IN} real": "the joint did not move",
    notes.OPPOSITE: "the joint moves the opposite way to its target",
    notes.APART: "no position falls between two targets",
}
"""The notes of a comparison, as they read when sim is the target."""


@dataclass(frozen=True, kw_only=True)
class Following:
    """Position against target, while torque is on. None where the data cannot say; `note` tells why."""

    lag_ms: float | None = None
    """Positive: the joint is late."""
    mae_rad: float | None = None
    gain: float | None = None
    frequency_hz: float | None = None
    note: str | None = None


def following(log: Log, joint: str) -> Following:
    """Measure `joint` against its targets, leaving out gaps in them and the time without torque."""
    column = log.joints.index(joint)
    targets, readings = Targets.from_log(log, joint), Track.of(log.positions, column)
    if not (targets and readings):
        return Following(note="no positions" if targets else "no targets")
    known = ~within(target_gaps(Track.of(log.targets, column)), readings.time)
    usable = known & driven(log, joint, readings.time) & (readings.time >= targets.time[0])
    if np.count_nonzero(usable) < 2:
        return Following(note="no positions while it had torque and a target")
    readings = Track(readings.time[usable], readings.values[usable])
    figures = measure(targets, readings)
    return Following(
        lag_ms=figures.delay_ms,
        mae_rad=float(np.abs(readings.values - targets.held(readings.time)).mean()),
        gain=figures.gain,
        frequency_hz=figures.frequency_hz,
        note=_WORDS.get(figures.note, figures.note) if figures.note and figures.delay_ms is None else None,
    )
