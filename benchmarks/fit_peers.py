"""Our fit beside `mujoco.sysid` on the real arm, and beside `bam.fit` on the real pendulum.

    python benchmarks/fit_peers.py [--only arm|pendulum] [--iterations 30] [--trials 2000] [--seconds S]

Needs the `bench` extra. Times are CPU seconds on one thread, without imports, reading logs or Numba's
compiling. Errors are mean absolute, of free-running replay, each tool's result in its own simulator.
Nothing is fitted on `validation`. Exit status 1 if a target is missed; a shortened run judges none.

Arm. Both get the same logs, the built-in MJCF (which has no meshes to collide), its 2 ms step, stiff friction
and the built-in arm's servos as a start. `mujoco.sysid` runs its default optimiser and residual, with
scaling and a finite difference that suit friction, for 30 iterations or until it stops by itself. Only the
time until it is within 5 % of its last loss counts. It fits armature, damping, frictionloss and gain of the
five scored joints. Ours is `fit()` with its defaults: six joints, choosing models, intervals and scores.
It searches on its surrogate, with a longer step and on windows, and only its scores come from MuJoCo.
It must be 50 times as fast, with a validation error that is no larger. Diagnosing 100 s of the longest log
must take less time than that fit.

Pendulum. `bam.fit` runs as released, on logs from `bam.process`: M6, CMA-ES, 2000 trials. It takes no seed,
so its error varies between runs. The time of a run with no trials is subtracted. Ours is the whole of `fit()`
with M6 and, like BAM, nothing held out. It must be 30 times as fast, with a training error that is no larger.
Our defaults are shown too.
"""

import os

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")  # Idle threads spin, and would be counted.

import argparse
import sys
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from peers.result import Result

from mujoco_sim_node.params import load_params
from servotwin.builtin import robot_file
from servotwin_core.log import Log, Series
from servotwin_core.robot import Robot, load_robot
from servotwin_identify.diagnosis import diagnose
from servotwin_identify.engine.stage import stage
from servotwin_identify.fit import fit
from servotwin_logs import formats

DATA = Path(__file__).parents[2] / "shared/data"
PARTS = ("train", "validation")
ARM_TARGET, PENDULUM_TARGET = 50, 30
ITERATIONS, TRIALS = 30, 2000
ARM_JOINTS = 5
"""The jaw's log is not in radians, so it is not scored."""
REPEATS = 5
"""Of our fit, which is too short to average out a noisy machine. Its median time counts. On the arm they
run between the peer's first iterations, so that both meet the machine in the same state."""
WARM_UP_S, DIAGNOSED_S = 6, 100


class Ours:
    """Our fit on the first list of logs, timed once at each call."""

    def __init__(self, robot: Robot, logs: list[list[Log]], **choices: Any) -> None:
        fit([first_seconds(log, WARM_UP_S) for log in logs[0][:2]], robot, jobs=1, model="m1")
        self._robot, self._logs, self._choices = robot, logs, choices
        self._times: list[float] = []

    def __call__(self) -> None:
        if len(self._times) < REPEATS:
            start = time.process_time()
            self._params = fit(self._logs[0], self._robot, jobs=1, **self._choices).params
            self._times.append(time.process_time() - start)

    def result(self, name: str, joints: int) -> Result:
        """With its errors on the first `joints`, in each list of logs."""
        for _ in range(REPEATS):
            self()
        stages = [[stage(log, self._robot, self._params) for log in part] for part in self._logs]
        errors = [
            [np.nanmean(abs(s.run()[0] - s.positions.values)[:, :joints]) for s in part] for part in stages
        ]
        return Result(name, float(np.median(self._times)), *map(np.mean, errors))


def first_seconds(log: Log, seconds: float) -> Log:
    kept = log.positions.time <= log.positions.time[0] + seconds
    return replace(
        log, positions=Series(log.positions.time[kept], log.positions.values[kept]), velocities=None
    )


def load(folder: Path, robot: Robot) -> list[list[Log]]:
    return [[formats.load(path, robot) for path in sorted((folder / part).iterdir())] for part in PARTS]


def arm(options: argparse.Namespace) -> bool:
    from peers.fit_with_sysid import sysid_fit

    robot = load_robot(robot_file("so101"))
    logs = load(options.data / "so101-arm", robot)
    logs[0] = [first_seconds(log, options.seconds) for log in logs[0]]
    ours = Ours(robot, logs)
    longest = max(logs[0], key=lambda log: np.ptp(log.positions.time))
    start = time.process_time()
    diagnose([first_seconds(longest, DIAGNOSED_S)], robot)
    diagnosis = time.process_time() - start
    peer = sysid_fit(robot, load_params(robot), logs, ARM_JOINTS, options.iterations, meanwhile=ours)
    own = ours.result("servotwin fit", ARM_JOINTS)
    print(
        f"Diagnosing {DIAGNOSED_S} s of the arm takes {diagnosis:.1f} s, and its fit {own.seconds:.1f} s",
        flush=True,
    )
    whole = options.iterations == ITERATIONS and options.seconds == np.inf
    met = report("SO-101 arm", [peer, own], own.validation <= peer.validation, ARM_TARGET, whole)
    return met and (diagnosis < own.seconds or not whole)


def pendulum(options: argparse.Namespace) -> bool:
    from peers.fit_with_bam import bam_fit

    robot, folder = load_robot(robot_file("pendulum_xl330")), options.data / "xl330-pendulum"
    logs = load(folder, robot)
    own = Ours(robot, logs, model="m6", hold_out=0).result("servotwin fit, M6", 1)
    usual = Ours(robot, logs).result("servotwin fit, defaults", 1)
    peer = bam_fit([folder / part for part in PARTS], options.trials)
    whole = options.trials == TRIALS
    return report("XL330 pendulum", [peer, own, usual], own.train <= peer.train, PENDULUM_TARGET, whole)


def report(title: str, results: list[Result], as_accurate: bool, target: float, whole: bool) -> bool:
    """The first result is the peer's, and the second is judged."""
    peer, own, *_ = results
    print(f"\n{title:<36}{'CPU s':>8}{'train mrad':>12}{'validation':>12}{'speed':>9}")
    for each in results:
        errors = f"{each.train * 1e3:12.2f}{each.validation * 1e3:12.2f}"
        print(f"{each.name:<36}{each.seconds:8.1f}{errors}{peer.seconds / each.seconds:8.1f}x")
    met = as_accurate and peer.seconds / own.seconds >= target
    verdict = "not judged in a shortened run" if not whole else "met" if met else "MISSED"
    print(f"Target, {target}x with no larger error: {verdict}", flush=True)
    return met or not whole


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--only", choices=("arm", "pendulum"))
    parser.add_argument("--iterations", type=int, default=ITERATIONS, help="of mujoco.sysid")
    parser.add_argument("--trials", type=int, default=TRIALS, help="of bam.fit")
    parser.add_argument("--seconds", type=float, default=np.inf, help="of each of the arm's training logs")
    parser.add_argument("--data", type=Path, default=DATA, help="holds so101-arm and xl330-pendulum")
    options = parser.parse_args()
    met = [each(options) for each in (arm, pendulum) if options.only in (None, each.__name__)]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
