"""Runs a whole sweep, spread over processes, and collects its result."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import asdict, dataclass, replace
from multiprocessing.connection import Connection
from typing import Any

from policy_node.onnx_policy import OnnxPolicy
from policy_node.velocity import excess
from replay_compare.imu_site import site_warnings
from replay_compare.sweep.episode import Experiment
from replay_compare.sweep.figures import Margin, Row, Run, at_floor, margins, measure, summarise
from replay_compare.sweep.mistakes import Reason, find_reasons
from replay_compare.sweep.plan import Condition, Plan
from servotwin_core.cores import cores
from servotwin_core.errors import InputError, ServotwinError
from servotwin_core.units import Twist

# Spreads runs over processes, which end when the sweep does, however it ends.

Task = tuple[Condition, int]
"""With the seed."""

_experiment: Experiment
"""In a worker, its own."""


def run_all(experiment: Experiment, tasks: Sequence[Task], jobs: int) -> Generator[Run, None, None]:
    """In the order of `tasks`."""
    if (jobs := min(jobs, len(tasks))) == 1:
        yield from (_run(experiment, task) for task in tasks)
        return
    context = multiprocessing.get_context("spawn")  # A fork would copy the locks of onnxruntime's threads.
    lifeline, held = context.Pipe(duplex=False)
    unloaded = replace(experiment)
    with lifeline, ProcessPoolExecutor(jobs, context, _start, (unloaded, lifeline)) as pool, held:
        with _interrupt_put_off():
            futures = [pool.submit(_work, task) for task in tasks]
        try:
            yield from (future.result() for future in futures)
        except BrokenProcessPool as error:
            raise ServotwinError("a worker of the sweep died; if memory is short, lower --jobs") from error
        pool.shutdown()


@contextmanager
def _interrupt_put_off() -> Iterator[None]:
    """Ctrl-C takes effect at the end. Workers that start meanwhile inherit the mask, and never see it."""
    caught: list[int] = []
    with ExitStack() as undo:
        # The mask is only this thread's. Another can take the signal, which Python handles on the main one.
        if threading.current_thread() is threading.main_thread():
            handler = signal.signal(signal.SIGINT, lambda number, _: caught.append(number))
            undo.callback(signal.signal, signal.SIGINT, handler)
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        undo.callback(signal.pthread_sigmask, signal.SIG_SETMASK, mask)
        yield
    if caught:
        signal.raise_signal(signal.SIGINT)


def _run(experiment: Experiment, task: Task) -> Run:
    episode = experiment.episode(*task)
    floored = at_floor(episode, experiment.robot, task[0])
    return replace(measure(episode, experiment.command), at_floor=floored)


def _start(experiment: Experiment, lifeline: Connection) -> None:
    global _experiment
    _experiment = experiment

    def leave_when_let_go() -> None:
        lifeline.poll(None)
        os._exit(1)

    threading.Thread(target=leave_when_let_go, daemon=True).start()


def _work(task: Task) -> Run:
    return _run(_experiment, task)


_MAX_HOURS = 300
"""Of simulated time, which is some hours of one core."""
_MAX_JOBS = 256


@dataclass(frozen=True, kw_only=True)
class Sweep:
    """A row for each condition, and the margins that the rows show."""

    robot: str
    policy: str
    command: Twist
    """vx, vy in m/s and wz in rad/s."""
    duration_s: float
    plan: Plan
    rows: tuple[Row, ...]
    margins: tuple[Margin, ...]
    warnings: tuple[str, ...]
    reasons: tuple[Reason, ...] | None = None
    """Why it fails with nothing varied, the likeliest first. None if it does not, or that was not run."""

    def to_json(self) -> dict[str, Any]:
        """What `servotwin sweep --json` writes."""
        return {
            "format_version": 1,
            "robot": self.robot,
            "policy": self.policy,
            "command": list(self.command),
            "duration_s": self.duration_s,
            "seed": self.plan.seed,
            "ranges": {name: list(ends) for name, ends in self.plan.ranges.items()},
            "rows": [row.to_json() for row in self.rows],
            "margins": [asdict(margin) for margin in self.margins],
            "reasons": None if self.reasons is None else [each.to_json() for each in self.reasons],
            "warnings": list(self.warnings),
        }


def sweep(
    experiment: Experiment, plan: Plan, jobs: int | None = None, on_run: Callable[[], None] = lambda: None
) -> Sweep:
    """Run every condition of `plan` on `jobs` processes, or on all cores. The result does not depend on it.

    With more than one job, a script must call this under `if __name__ == "__main__":`.
    """
    if (hours := plan.runs * experiment.duration / 3600) > _MAX_HOURS:
        raise InputError(f"{hours:.0f} simulated hours are more than the {_MAX_HOURS} of one sweep")
    if jobs is not None and not 1 <= jobs <= _MAX_JOBS:
        raise InputError(f"--jobs must be from 1 to {_MAX_JOBS}, got {jobs}")
    conditions = plan.conditions()
    if experiment.robot.imu is None and "imu_delay_ms" in {**plan.vary, **plan.ranges}:
        raise InputError(f"{experiment.robot.source}: has no `imu`, so imu_delay_ms would change nothing")
    warnings = [*experiment.load(), *plan.warnings()]
    warnings += site_warnings(experiment.robot, [OnnxPolicy(experiment.policy, experiment.robot)])
    if fault := excess(experiment.command, experiment.robot):
        warnings.append(f"`run` would refuse this command: {fault}")

    tasks = [(condition, plan.seed + run) for condition in conditions for run in range(plan.seeds)]
    runs = []
    with closing(run_all(experiment, tasks, jobs or cores())) as results:
        for run in results:
            runs.append(run)
            on_run()

    rows = [
        summarise(condition, runs[index * plan.seeds : (index + 1) * plan.seeds])
        for index, condition in enumerate(conditions)
    ]
    if diverged := sum(row.diverged for row in rows):
        warnings.append(f"the simulation diverged in {diverged} of the runs; shorten simulation.timestep")
    if rejected := sum(run.rejected for run in runs):
        warnings.append(f"the pose was held in {rejected} periods, as the network's values were not finite")
    reasons, seeds = None, range(plan.seed, plan.seed + plan.seeds)
    if not any(row.good or row.diverged for row in rows):
        plain = (
            rows[0] if conditions == [{}] else summarise({}, [_run(experiment, ({}, each)) for each in seeds])
        )
        reasons = None if plain.good else find_reasons(experiment, seeds)
    return Sweep(
        robot=experiment.robot.name,
        policy=str(experiment.policy),
        command=experiment.command,
        duration_s=experiment.duration,
        plan=plan,
        rows=tuple(rows),
        margins=margins(plan, rows, "walks" if any(experiment.command) else "stands"),
        warnings=tuple(warnings),
        reasons=reasons,
    )
