"""How far an exported model strays from the full one, and from the logs."""

from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from statistics import fmean

import numpy as np

from replay_compare._cores import cores
from replay_compare.export._result import Errors, Loss
from replay_compare.export._servos import Servos, Step
from replay_compare.replay import Stage, stage
from servotwin_core.log import Log
from servotwin_core.units import Floats

Runs = list[Floats]
"""For each log, a model's positions at its times, with a column for each of the robot's joints."""


class Yardstick:
    def __init__(self, full: Servos, logs: Sequence[Log]) -> None:
        self._servos, self.logs = full, logs
        self.stages = [stage(log, full.robot, full.params) for log in logs]
        self.warnings = [warning for log in logs for warning in log.warnings]
        self.warnings += [warning for each in self.stages for warning in each.warnings]
        self._seen: list[tuple[Servos, Runs]] = []
        self._full = self.run(full)

    def run(self, servos: Servos) -> Runs:
        """In our simulator. Formats share most of what they lack, so no model is run twice."""
        for seen, runs in self._seen:
            if seen == servos:
                return runs
        with ThreadPoolExecutor(cores()) as pool:
            stages = (stage(log, servos.robot, servos.params) for log in self.logs)
            runs = [positions for positions, _ in pool.map(Stage.run, stages)]
        self._seen.append((servos, runs))
        return runs

    def errors(self, runs: Runs) -> dict[str, Errors]:
        real = [each.positions.values for each in self.stages]
        own, full = self._apart(runs, real), self._apart(self._full, real)
        return {
            name: Errors(apart, own.get(name), own[name] - full[name] if name in own else None)
            for name, apart in self._apart(runs, self._full).items()
        }

    def losses(self, steps: Sequence[Step]) -> list[Loss]:
        """Those of `steps` that change a servo, each tried alone."""
        losses = []
        for step in steps:
            without = self._servos.changed(step.change)
            if joints := [name for name, each in without.params.items() if each != self._servos.params[name]]:
                losses.append(self.loss(step.name, joints, step.instead, without))
        return losses

    def loss(self, name: str, joints: Sequence[str], instead: str, without: Servos) -> Loss:
        apart = self._apart(self.run(without), self._full)
        return Loss(name, tuple(joints), instead, fmean(apart.values()))

    def _apart(self, first: Runs, second: Runs) -> dict[str, float]:
        """Each joint's mean absolute difference, averaged over the logs that have it."""
        means = defaultdict(list)
        for staged, one, other in zip(self.stages, first, second, strict=True):
            for place in staged.places:
                gap = np.abs(one[:, place] - other[:, place])
                if not np.isnan(gap).all():
                    means[self._servos.robot.names[place]].append(np.nanmean(gap))
        return {name: fmean(means[name]) for name in self._servos.robot.names if name in means}
