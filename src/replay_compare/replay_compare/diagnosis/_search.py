"""Finds the fewest changes to each servo that make the simulator follow a log.

A fit frees every parameter, and several can then stand in for one another. Here each change has a price.
A round measures in MuJoCo what each knob does, picks for each joint the best subset by linear least squares,
and keeps it if MuJoCo agrees. Geared joints barely disturb each other, so one replay tries a knob on all.
"""

from collections.abc import Iterator
from itertools import product

import numpy as np

from replay_compare.diagnosis._alone import best_alone
from replay_compare.diagnosis._knobs import KNOBS, LIMITS, Knobs
from replay_compare.diagnosis._replays import Replays
from replay_compare.diagnosis._twin import Twin
from servotwin_core.units import TICK_RAD, Bools, Floats

_PRICE = 0.07
"""A changed parameter must remove about this share of its joint's error."""
_FLOOR_RAD = TICK_RAD / 2
"""Added to every error, so that nothing is spent on rounding."""
_OUTLIER = 4.0
"""Past this many times a joint's mean error, a sample counts by its size and no longer by its square."""
_LEAST_GAIN = 0.02
"""A round that removes less of every joint's error is the last."""
_LIMIT_TRIES = (0.0, -4.0, 3.0, -2.0, -7.0)
"""One for each round: where a limit that is not yet in use is tried, in steps from what the joint reached."""
_DAMPING = 1e-4
_SUBSETS = np.array(list(product((False, True), repeat=len(KNOBS))))


def search(replays: Replays, twin: Twin) -> Twin:
    knobs = Knobs(twin, replays)
    setting = np.full((len(twin.params), len(KNOBS)), np.nan)
    residual = at_first = replays.residuals([twin])[0]
    if not _settled(residual, replays):
        weights = _weights(residual, replays)
        alone = best_alone(replays, knobs, residual, weights)
        settings, residuals = np.array([setting, alone]), [residual, *replays.residuals([knobs.twin(alone)])]
        setting, residual = _best_of(replays, knobs, settings, np.array(residuals), weights)
    for limit_at in _LIMIT_TRIES:
        if _settled(residual, replays):
            break
        weights = _weights(residual, replays)
        before = _cost(setting, residual, weights)
        setting, residual = _improve(replays, knobs, setting, residual, weights, limit_at)
        if (before - _cost(setting, residual, weights) < _LEAST_GAIN).all():
            break
    setting, residual = _pruned(replays, knobs, setting, residual, np.abs(at_first).sum(axis=0))
    return knobs.twin(_shared(replays, knobs, setting, residual))


def _settled(residual: Floats, replays: Replays) -> bool:
    return bool((_error(residual, _weights(residual, replays))[replays.moved] < _FLOOR_RAD).all())


def _weights(residual: Floats, replays: Replays) -> Floats:
    counts = np.maximum(replays.counts, 1)
    usual = _OUTLIER * (np.abs(residual).sum(axis=0) / counts + _FLOOR_RAD)
    weights: Floats = usual / np.maximum(np.abs(residual), usual) / counts
    return weights


def _error(residuals: Floats, weights: Floats) -> Floats:
    error: Floats = np.sqrt((weights * residuals**2).sum(axis=-2))
    return error


def _cost(settings: Floats, residuals: Floats, weights: Floats) -> Floats:
    cost: Floats = np.log(_error(residuals, weights) + _FLOOR_RAD) + _PRICE * np.isfinite(settings).sum(
        axis=-1
    )
    return cost


def _improve(
    replays: Replays, knobs: Knobs, setting: Floats, residual: Floats, weights: Floats, limit_at: float
) -> tuple[Floats, Floats]:
    """One round. Returns the setting and its residual, which are the old ones if nothing was better."""
    probes = np.repeat(setting[None], len(KNOBS), axis=0)
    for knob, probe in enumerate(probes):
        own = setting[:, knob]
        moved = np.where(np.isnan(own), limit_at, own - 1) if LIMITS[knob] else np.nan_to_num(own) + 1
        probe[:, knob] = np.where(replays.moved, moved, np.nan)
    lifted = [np.where(np.arange(len(KNOBS)) == knob, np.nan, setting) for knob in np.flatnonzero(LIMITS)]
    probes = np.array([*probes, *(each for each in lifted if not _same(each, setting))])
    seen = replays.residuals([knobs.twin(each) for each in probes])

    plans = np.repeat(setting[None], 3, axis=0)
    for joint in np.flatnonzero(replays.moved):
        root = np.sqrt(weights[:, joint])
        bounds = knobs.lowest[joint], knobs.highest[joint]
        ranked = sorted(
            _plans(
                setting[joint], root * residual[:, joint], probes[:, joint], root * seen[..., joint], bounds
            ),
            key=lambda plan: plan[0],
        )
        plans[: len(ranked[:3]), joint] = [plan for _, plan in ranked[:3]]
    halfway = np.where(LIMITS, plans[0], (np.nan_to_num(plans[0]) + np.nan_to_num(setting)) / 2)
    plans = np.array([*plans, np.where(np.isnan(plans[0]) & np.isnan(setting), np.nan, halfway)])

    settings = np.array([setting, *plans, *probes])
    residuals = np.array([residual, *replays.residuals([knobs.twin(each) for each in plans]), *seen])
    return _best_of(replays, knobs, settings, residuals, weights)


def _best_of(
    replays: Replays, knobs: Knobs, settings: Floats, residuals: Floats, weights: Floats
) -> tuple[Floats, Floats]:
    """Each joint's cheapest of `settings`, put together, and its residual."""
    best = settings[_cost(settings, residuals, weights).argmin(axis=0), np.arange(settings.shape[1])]
    mixed = replays.residuals([knobs.twin(best)])[0]
    return (best, mixed) if np.isfinite(mixed).all() else (settings[0], residuals[0])


def _plans(
    setting: Floats, residual: Floats, probes: Floats, seen: Floats, bounds: tuple[Floats, Floats]
) -> Iterator[tuple[float, Floats]]:
    """For one joint, settings with their forecast cost: from where it is, and with one limit switched."""
    usable = np.asarray(np.isfinite(seen).all(axis=1))
    free = usable[: len(KNOBS)] & (~LIMITS | np.isfinite(setting))
    effects = np.where(free[:, None], residual - seen[: len(KNOBS)], 0) * np.where(LIMITS, -1, 1)[:, None]
    yield from _best_subsets(setting, residual, effects, free, bounds, 2)
    for probe, after in zip(probes[usable], seen[usable], strict=True):
        if (switched := LIMITS & (np.isnan(probe) != np.isnan(setting))).any():
            yield from _best_subsets(probe, after, effects, free & ~switched, bounds, 1)


def _best_subsets(
    setting: Floats, residual: Floats, effects: Floats, free: Bools, bounds: tuple[Floats, Floats], count: int
) -> Iterator[tuple[float, Floats]]:
    """A free knob is set, or put back. A limit is neither switched on nor off."""
    subsets = _SUBSETS[(np.isfinite(setting) == _SUBSETS)[:, LIMITS | ~free].all(axis=1)]
    now = np.nan_to_num(setting)
    gram, pull = effects @ effects.T, effects @ residual
    forced, solved = np.where(subsets, 0, -now), subsets & free
    for _ in range(2):  # A knob that would pass its bound stays there, and the others are solved again.
        system = gram * (solved[:, :, None] & solved[:, None]) + np.diag(_DAMPING * gram.diagonal() + 1e-14)
        wanted = forced + np.linalg.solve(system, (solved * (pull - forced @ gram))[..., None])[..., 0]
        steps = np.where(subsets, np.clip(now + wanted, *bounds) - now, forced)
        stopped = ~np.isclose(steps, wanted)
        forced, solved = np.where(stopped, steps, forced), solved & ~stopped
    left = residual @ residual - 2 * steps @ pull + ((steps @ gram) * steps).sum(axis=1)
    # A straight line is not trusted to remove more than nine tenths of the error.
    error = np.sqrt(np.maximum(left, 0) + 0.01 * residual @ residual)
    costs = np.log(error + _FLOOR_RAD) + _PRICE * subsets.sum(axis=1)
    for row in np.argsort(costs)[:count]:
        yield float(costs[row]), np.where(subsets[row], now + steps[row], np.nan)


def _pruned(
    replays: Replays, knobs: Knobs, setting: Floats, residual: Floats, at_first: Floats
) -> tuple[Floats, Floats]:
    """Without the changes to joints that were only shaken by another's fault."""
    joints = np.flatnonzero(np.isfinite(setting).any(axis=1) & (at_first < at_first.max() / 2))
    if not len(joints):
        return setting, residual
    trials = np.repeat(setting[None], len(joints), axis=0)
    trials[np.arange(len(joints)), joints] = np.nan
    residuals = np.array([residual, *replays.residuals([knobs.twin(each) for each in trials])])
    weights = _weights(residual, replays)
    own = _cost(trials, residuals[1:], weights)[np.arange(len(joints)), joints]
    pruned = setting.copy()
    pruned[joints[own <= _cost(setting, residual, weights)[joints]]] = np.nan
    return pruned, replays.residuals([knobs.twin(pruned)])[0]


def _shared(replays: Replays, knobs: Knobs, setting: Floats, residual: Floats) -> Floats:
    """A change that most joints need goes to all with one value, if none of them is the worse for it."""
    weights = _weights(residual, replays)
    needed = np.isfinite(setting).sum(axis=0)
    for knob in np.flatnonzero(needed >= max(2, replays.moved.sum() / 2)):
        values, trial = knobs.values(setting), setting.copy()
        values[:, knob] = np.median(values[np.isfinite(setting[:, knob]), knob])
        trial[:, knob] = knobs.setting(values)[:, knob]
        after = replays.residuals([knobs.twin(trial)])[0]
        if (
            (_error(after, weights) + _FLOOR_RAD) / (_error(residual, weights) + _FLOOR_RAD) < 1 + _PRICE
        ).all():
            setting, residual = trial, after
    return setting


def _same(one: Floats, other: Floats) -> bool:
    return np.array_equal(one, other, equal_nan=True)
