"""Each joint's best single change, which is where the search starts.

Near the start, several small changes can mimic one large one better than a straight line through it does.
So each knob is first followed on its own, by secants.
"""

import numpy as np

from replay_compare.diagnosis._knobs import KNOBS, Knobs
from replay_compare.diagnosis._replays import Replays
from servotwin_core.units import Floats

_FIELD = (len(KNOBS), len(KNOBS), 4, 3, 2, 1)
"""How many knobs of each joint are still followed, round by round."""


def best_alone(replays: Replays, knobs: Knobs, residual: Floats, weights: Floats) -> Floats:
    """A setting with one knob of each moving joint. `residual` is that with none."""
    joints, root = np.flatnonzero(replays.moved).tolist(), np.sqrt(weights)
    lines = {
        joint: [_Line(knob, root[:, joint] * residual[:, joint], knobs, joint) for knob in range(len(KNOBS))]
        for joint in joints
    }
    for count in _FIELD:
        settings = np.full((count, len(replays.moved), len(KNOBS)), np.nan)
        for joint in joints:
            for setting, line in zip(settings, lines[joint], strict=False):
                setting[joint, line.knob] = line.next()
        seen = root * replays.residuals([knobs.twin(each) for each in settings])
        for joint in joints:
            for setting, after, line in zip(settings, seen, lines[joint], strict=False):
                line.add(setting[joint, line.knob], after[:, joint])
            lines[joint].sort(key=lambda line: line.points[0][0])
    best = np.full((len(replays.moved), len(KNOBS)), np.nan)
    for joint in joints:
        best[joint, lines[joint][0].knob] = lines[joint][0].points[0][1]
    return best


class _Line:
    """What is known of one knob of one joint."""

    def __init__(self, knob: int, residual: Floats, knobs: Knobs, joint: int) -> None:
        self.knob = knob
        self.points: list[tuple[float, float, Floats]] = []
        """Squared error, setting and residual, best first."""
        self._tries = list(KNOBS[knob].first_tries)
        self._bounds = knobs.lowest[joint, knob], knobs.highest[joint, knob]
        if not KNOBS[knob].is_limit:
            self.add(0.0, residual)

    def add(self, at: float, residual: Floats) -> None:
        if np.isfinite(residual).all() or not self.points:
            self.points.append((float(residual @ residual), at, np.nan_to_num(residual, posinf=1.0)))
            self.points.sort(key=lambda point: point[0])

    def next(self) -> float:
        if self._tries:
            return self._tries.pop(0)
        (_, at, residual), *others = self.points
        apart = [point for point in others if abs(point[1] - at) > 0.2]
        if not apart:
            return at
        _, other, after = min(apart, key=lambda point: abs(point[1] - at))
        slope = (after - residual) / (other - at)
        return float(np.clip(at - residual @ slope / (slope @ slope + 1e-18), *self._bounds))
