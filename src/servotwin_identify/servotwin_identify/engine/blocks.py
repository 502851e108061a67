"""Cuts a track into blocks of time: the units that are held out, and that count as independent."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np

from servotwin_core.log import Series
from servotwin_core.samples.series import held_at
from servotwin_core.units import TICK_RAD, Bools, Floats
from servotwin_identify.engine.surrogate import Indices, Surrogate

BLOCKS = 50
_LEAST_TRAVEL = 6 * TICK_RAD
_WHOLE_S = 150.0
"""The search sees all of logs that are no longer than this, and a window of each block of longer ones."""
_ALL_JOINTS_S, _FEWEST_S = 300.0, 50.0
"""The windows of all joints together, and the least for one. On a real arm, more chose no better models."""
_SETTLE_S = 0.3
"""A window's start is not scored: the firmware's state there is a guess."""
SEARCH_STEP_S = 0.004
"""A tenth of these servos' time constants."""


@dataclass(frozen=True)
class Blocked:
    track: Surrogate
    block: Indices
    """Of each reading; -1 for one that does not count."""
    held_out: Bools
    """For each block."""
    seconds: float
    """Of the whole logs."""

    @property
    def training(self) -> Bools:
        """For each reading."""
        return (self.block >= 0) & ~self.held_out[self.block]

    @property
    def is_long(self) -> bool:
        """Whether the logs are so long that a search has to spare its simulations."""
        return self.seconds > _WHOLE_S

    @property
    def moves(self) -> bool:
        readings, log = self.track.measured[self.training], self.track.log[self.training]
        return any(np.ptp(readings[log == each]) >= _LEAST_TRAVEL for each in np.unique(log))

    def for_search(self, random: np.random.Generator, step: float, joints: int) -> Self:
        """Cheaper to simulate: a longer step and, of long logs, windows."""
        track = replace(self.track, step=max(self.track.step, step))
        if not self.is_long:
            return replace(self, track=track)
        share = min(max(_ALL_JOINTS_S / joints, _FEWEST_S), _WHOLE_S) / self.seconds
        rows = np.arange(len(self.block))
        edges = np.flatnonzero(np.diff(np.maximum.accumulate(self.block)) | np.diff(track.log)) + 1
        spans = []
        for first, stop in pairwise([0, *edges, len(rows)]):
            if (length := round((stop - first) * share)) > 1:
                starts = random.integers(first, stop - length + 1, size=2)
                start = max(starts, key=lambda start: np.ptp(track.samples["angle"][start : start + length]))
                spans.append((start, start + length))
        brief = replace(self, track=track).windows(spans)
        for run in brief.track.runs[brief.track.runs["midway"] == 1]:
            time = brief.track.samples["time"][run["first"] : run["stop"]]
            brief.block[run["first"] : run["first"] + np.searchsorted(time, time[0] + _SETTLE_S)] = -1
        return brief

    def runs_with(self, readings: Bools) -> Self:
        """Only the logs or windows that have some of these readings."""
        runs = self.track.runs
        kept = runs[np.logical_or.reduceat(readings, runs["first"])]
        return self.windows(kept[["first", "stop"]].tolist())

    def windows(self, spans: Sequence[tuple[int, int]]) -> Self:
        """As `Surrogate.windows`."""
        block = np.concatenate([self.block[slice(*span)] for span in spans])
        return replace(self, track=self.track.windows(spans), block=block)


def held_out_blocks(share: float, seed: int) -> Bools:
    """Evenly spread, so that both parts have every kind of motion."""
    phase = np.random.default_rng(seed).random()
    return np.diff(np.floor(np.arange(BLOCKS + 1) * share + phase)) > 0


def cut(track: Surrogate, block_of_log: list[Indices], held_out: Bools) -> Blocked:
    block = np.concatenate([block_of_log[log] for log in np.unique(track.log)])
    seconds = float(track.samples["time"][track.runs["stop"] - 1].sum())
    return Blocked(track, np.where(np.isnan(track.measured), -1, block), held_out, seconds)


def number_blocks(lengths: list[int]) -> list[Indices]:
    """The block of each reading, for logs with these numbers of readings."""
    total = sum(lengths)
    # Spread over all blocks, a few readings could miss every one that is held out.
    return np.split(np.arange(total) * BLOCKS // max(total, BLOCKS), np.cumsum(lengths)[:-1])


def liveliest(targets: Series, time: Floats, pieces: int, piece_s: float) -> list[slice]:
    """All of a short log's readings, and of a long one lively pieces from all through it."""
    if time[-1] - time[0] <= (pieces + 1) * piece_s:
        return [slice(0, len(time))]
    edges = np.unique((time - time[0]) // piece_s, return_index=True)[1]
    asked = held_at(targets, time)
    steps = np.nan_to_num(np.abs(np.diff(asked, axis=0, prepend=np.nan)))
    travel = np.add.reduceat(steps, edges) / np.maximum(steps.sum(axis=0), 1e-9)
    chosen = np.zeros(len(edges), dtype=bool)
    for stratum in np.array_split(np.arange(len(edges)), pieces):
        # The root makes a joint's first motion worth more than further motion of another.
        worth = np.sqrt(travel[chosen].sum(axis=0) + travel[stratum]).sum(axis=1)
        chosen[stratum[worth.argmax()]] = True
    for own in travel.T:  # A joint that moves only briefly gets its own piece.
        chosen[own.argmax()] |= own[chosen].sum() < own.max() / 2
    rows = np.append(edges, len(time))[np.flatnonzero(np.diff(chosen, prepend=False, append=False))]
    return [slice(int(first), int(stop)) for first, stop in rows.reshape(-1, 2) if stop - first > 1]
