"""Tells a soft servo from a late one. Both lag, but the joints of one bus usually share their dead time."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from mujoco_sim_node.params import ServoParams
from replay_compare.diagnosis._alike import ALIKE_DELAY_S, MOST
from replay_compare.diagnosis._checks import GAIN
from replay_compare.diagnosis._replays import Replays
from replay_compare.diagnosis._twin import Twin
from servotwin_core.units import TICK_RAD, Floats

_FEWEST_PEERS = 3
_ODD_DELAY_S = 0.005
_ALLOWANCE = 1.07
"""Times the error, which a gain that the checks saw may leave for each other change that it saves."""
_FLOOR_RAD = TICK_RAD / 2
_FIRST_STEP, _LONGEST_STEP = -0.15, 0.5
"""In the gain's logarithm."""
_ROUNDS = 3


def with_best_gains(replays: Replays, start: Twin, found: Twin, claimed: Collection[str]) -> Twin:
    """Refit the gains that the checks `claimed`, and try a gain in place of a dead time that stands out."""
    names = start.robot.names
    moving = [name for name, moved in zip(names, replays.moved, strict=True) if moved]
    usual = _usual_delay([found.params[name].delay for name in moving if name not in claimed])
    own = {name: found.params[name] for name in moving if name in claimed}
    trials = [own] if own else []
    if usual is not None:
        odd = [name for name in moving if name in own or abs(found.params[name].delay - usual) > _ODD_DELAY_S]
        if odd:
            trials += [
                {name: found.params[name].model_copy(update={"delay": usual}) for name in odd},
                {name: _bare(start.params[name], found.params[name], usual) for name in odd},
            ]
    params, least = dict(found.params), replays.errors([found])[0] if trials else np.zeros(0)
    for servos in trials:
        for name, (servo, error) in _fitted(replays, found, servos).items():
            index = names.index(name)
            saved = _changes(start.params[name], params[name]) - _changes(start.params[name], servo)
            saved += servo.delay != params[name].delay  # The usual dead time is no change of its own.
            allowed = (least[index] + _FLOOR_RAD) * _ALLOWANCE**saved - _FLOOR_RAD
            if error < (allowed if name in own else least[index] / _ALLOWANCE):
                params[name], least[index] = servo, error
    return replace(found, params=params)


def _usual_delay(delays: list[float]) -> float | None:
    if len(delays) < _FEWEST_PEERS:
        return None
    middle = float(np.median(delays))
    return middle if np.mean(np.abs(np.subtract(delays, middle)) <= ALIKE_DELAY_S) >= MOST else None


def _changes(start: ServoParams, servo: ServoParams) -> int:
    return sum(value != getattr(start, name) for name, value in servo if name not in ("delay", GAIN))


def _bare(start: ServoParams, found: ServoParams, delay: float) -> ServoParams:
    """Without the changes that may stand in for a gain."""
    return start.model_copy(
        update={"delay": delay, **{name: value for name, value in found if name.startswith("max_")}}
    )


def _fitted(
    replays: Replays, twin: Twin, servos: dict[str, ServoParams]
) -> dict[str, tuple[ServoParams, float]]:
    """Each of `servos` with its best gain, found by secants, and the mean absolute error that it leaves."""
    columns = [twin.robot.index(name) for name in servos]

    def scaled(logs: Floats) -> dict[str, ServoParams]:
        return {
            name: servo.model_copy(update={GAIN: servo.error_gain_ratio * float(factor)})
            for (name, servo), factor in zip(servos.items(), np.exp(logs), strict=True)
        }

    def residuals(*each: Floats) -> list[Floats]:
        twins = [replace(twin, params={**twin.params, **scaled(logs)}) for logs in each]
        return list(np.nan_to_num(replays.residuals(twins)[..., columns], posinf=1.0))

    tried = [np.zeros(len(servos)), np.full(len(servos), _FIRST_STEP)]
    left = residuals(*tried)
    for _ in range(_ROUNDS):
        change = left[-1] - left[-2]
        share = -(left[-1] * change).sum(axis=0) / ((change**2).sum(axis=0) + 1e-18)
        tried.append(tried[-1] + np.clip(share * (tried[-1] - tried[-2]), -_LONGEST_STEP, _LONGEST_STEP))
        left += residuals(tried[-1])
    errors = np.abs(left).sum(axis=1) / np.maximum(replays.counts[columns], 1)
    best = scaled(np.array(tried)[errors.argmin(axis=0), np.arange(len(servos))])
    return {name: (best[name], float(error)) for name, error in zip(servos, errors.min(axis=0), strict=True)}
