"""Turns the difference between two twins into findings, each with the error that it removes."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from replay_compare.diagnosis._alike import common
from replay_compare.diagnosis._finding import Finding
from replay_compare.diagnosis._replays import Replays
from replay_compare.diagnosis._shapley import shapley
from replay_compare.diagnosis._twin import Twin
from replay_compare.diagnosis._wording import advice, changes, is_trivial, size_of
from servotwin_core.units import Floats

_LEAST_SHARE = 0.01
"""Of the gap that the set-up leaves. A smaller finding is left to the unexplained rest."""
_HIDDEN = 5
"""One that adds error, by ceasing to hide another, must be this many times larger."""
_EXACT_CAUSES = 5


def split(replays: Replays, start: Twin, found: Twin, whole: float) -> list[Finding]:
    """Shares are of `whole`, an error summed over the joints."""
    causes = [cause for cause in start.causes(found) if cause != "imu_delay"]
    at_start = replays.errors([start])[0]

    def errors(sets: list[frozenset[str]]) -> Floats:
        each = replays.errors([start.taking(found, chosen) for chosen in sets])
        return np.where(np.isfinite(each), each, at_start)

    findings = []
    for cause, effect in shapley(causes, errors, depth=2 if len(causes) <= _EXACT_CAUSES else 1).items():
        findings += _findings(replays, start, found, cause, -effect / whole)
    least = _LEAST_SHARE * at_start.sum() / whole
    kept = [each for each in findings if not -_HIDDEN * least < (each.share or 0) < least]
    if late := found.robot.simulation.imu_delay - start.robot.simulation.imu_delay:
        sentence = (
            f"The IMU's readings are {1e3 * late:.0f} ms older than simulated, by the encoders: open its "
            f"filter, or set simulation.imu_delay to {found.robot.simulation.imu_delay:.3f}."
        )
        kept.append(Finding(None, "imu_delay", late, "s", 0.0, sentence))
    return sorted(kept, key=lambda each: -(each.share or 0))


def share_mistakes(mistakes: Sequence[Finding], names: Sequence[str], removed: Floats) -> list[Finding]:
    """`removed` is the share of the gap that goes from each joint when all mistakes are undone."""
    if not mistakes:
        return []
    concerns = np.array([[each.joint in (name, None) for name in names] for each in mistakes], dtype=float)
    concerns[[each.cause == "dropped_samples" for each in mistakes]] = 0  # Nothing undoes those.
    own = concerns @ (removed / np.maximum(concerns.sum(axis=0), 1))
    shares = _with_spill(own, removed.sum())
    shared = [replace(each, share=float(share)) for each, share in zip(mistakes, shares, strict=True)]
    return sorted(shared, key=lambda each: -round(each.share or 0, 2))


def _with_spill(own: Floats, total: float) -> Floats:
    """What a cause does to other joints is credited to those that have it."""
    weights = np.abs(own) + 1e-12
    shares: Floats = own + (total - own.sum()) * weights / weights.sum()
    return shares


def _findings(replays: Replays, start: Twin, found: Twin, cause: str, removed: Floats) -> list[Finding]:
    names, volts = start.robot.names, replays.voltage
    settings = {name: changes(cause, start.params[name], found.params[name]) for name in names}
    have = np.array([bool(settings[name]) for name in names])
    owners = [name for name in names if settings[name]]
    sizes = [size_of(cause, start.params[name], found.params[name], volts) for name in owners]

    spared = [names[each] for each in np.flatnonzero(replays.moved & ~have)]

    def finding(index: int, joint: str | None, share: float) -> Finding:
        size, unit = sizes[index]
        sentence = advice(cause, size, unit, joint, settings[owners[index]])
        if joint is None and spared:
            sentence += f" It was not found on {', '.join(spared)}."
        return Finding(joint, cause, size, unit, float(share), sentence)

    if cause == "contact":  # One surface, whichever links meet it.
        return [finding(0, owners[0], removed.sum())]
    shares = _with_spill(removed[have], removed.sum())
    middle, shared = common(sizes, int((have | replays.moved).sum()))
    listed: list[tuple[int, str | None, float]] = (
        [(middle, None, shares[shared].sum())] if shared.any() else []
    )
    listed += [(index, owners[index], shares[index]) for index in np.flatnonzero(~shared).tolist()]
    trivial = [is_trivial(cause, start.params[name], found.params[name], volts) for name in owners]
    return [finding(index, joint, share) for index, joint, share in listed if not trivial[index]]
