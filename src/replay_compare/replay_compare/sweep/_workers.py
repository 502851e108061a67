"""Spreads runs over processes, which end when the sweep does, however it ends."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Generator, Sequence
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from dataclasses import replace
from multiprocessing.connection import Connection

from replay_compare.sweep._episode import Experiment
from replay_compare.sweep._factors import Condition
from replay_compare.sweep._figures import Run, at_floor, measure
from servotwin_core.errors import ServotwinError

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
        # Workers inherit the mask, so Ctrl-C reaches only this process, even while they start.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        try:
            futures = [pool.submit(_work, task) for task in tasks]
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        try:
            yield from (future.result() for future in futures)
        except BrokenProcessPool as error:
            raise ServotwinError("a worker of the sweep died; if memory is short, lower --jobs") from error
        pool.shutdown()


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
