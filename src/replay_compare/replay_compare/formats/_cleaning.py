"""The one place where samples are checked, put in order and dropped. Whatever is dropped is reported."""

import math
from bisect import bisect_right
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from replay_compare.formats._series import held
from servotwin_core.errors import InputError
from servotwin_core.log import Log, Series
from servotwin_core.robot import MAX_JOINTS
from servotwin_core.units import Floats

_MAX_ANGLE_RAD = 2 * math.pi + 0.5
"""A robot file's limits lie within a turn of zero; the rest is room for overshoot."""
_STEP_RANGE_S = (2e-5, 0.9)
"""Believable sample periods. Milliseconds at 1 kHz would give 1, a spreadsheet's days 1e-5 at 1 Hz."""
_MAX_BAD_TIME_SHARE = 0.1
"""Where more timestamps than this are bad, the clock is at fault and not single samples."""
_ALWAYS_DROPPABLE = 2
"""Samples that even the shortest log may lose."""
_STRAY_S = 86_400
"""A sample this far from all the others has a false time, such as 0 among dates."""
_GAP_S = 1.0


def clean(log: Log, any_angles: bool = False) -> Log:
    """Make what a reader found keep the promises of `Log`, or raise `InputError`."""
    if len(log.joints) > MAX_JOINTS:
        raise InputError(f"{log.source}: more than the limit of {MAX_JOINTS} joints")
    warnings = list(log.warnings)
    targets = _tidy(log.targets, "targets", log.source, warnings)
    positions = _tidy(log.positions, "positions", log.source, warnings)
    for what, series in (("targets", targets), ("positions", positions)):
        absent = np.isnan(series.values).all(axis=0)
        if absent.all():
            raise InputError("; ".join([f"{log.source}: holds no {what}", *log.warnings]))
        if absent.any():
            warnings.append(f"no {what} for {', '.join(np.array(log.joints)[absent])}")
        if not any_angles:
            _require_radians(series, what, log)
    warnings += _gaps(positions)
    if targets.time[0] > positions.time[-1] or (len(targets) > 1 and targets.time[-1] < positions.time[0]):
        raise InputError(
            f"{log.source}: the targets ({_span(targets)}) and positions ({_span(positions)}) "
            "do not overlap; they must be on one clock"
        )
    # These two share the timestamps of the others, whose faults have just been reported.
    velocities = _tidy(log.velocities, "velocities", log.source, []) if log.velocities else None
    torque = _tidy(log.torque_enabled, "torque switches", log.source, []) if log.torque_enabled else None
    if torque and not np.isin(torque.values[~np.isnan(torque.values)], (0, 1)).all():
        raise InputError(f"{log.source}: torque_enabled must be 1 or 0")
    return replace(
        log,
        imu=_tidy_sensor(log.imu, "IMU samples", positions, warnings),
        voltage=_tidy_sensor(_measured_volts(log.voltage), "voltages", positions, warnings),
        twist=_tidy_sensor(log.twist, "twists", positions, warnings),
        targets=targets,
        positions=positions,
        velocities=velocities,
        torque_enabled=torque,
        warnings=tuple(f"{log.source}: {warning}" for warning in dict.fromkeys(warnings)),
    )


def require_radians(log: Log) -> None:
    """Refuse what `clean` lets through with `any_angles`."""
    _require_radians(log.targets, "targets", log)
    _require_radians(log.positions, "positions", log)


def require_seconds(log: Log) -> None:
    """Refuse a clean log whose sample period shows that its times are in some other unit."""
    steps = np.diff(log.positions.time)
    shortest, longest = _STEP_RANGE_S
    if len(steps) and not shortest <= (step := float(np.median(steps))) <= longest:
        likely = "milliseconds, microseconds or a row count" if step > longest else "days or hours"
        raise InputError(
            f"{log.source}: samples are {step:g} apart, so time is not in seconds ({likely}?); "
            f"they must be {shortest:g} to {longest:g} s apart"
        )


def _measured_volts(voltage: Series | None) -> Series | None:
    """A servo that answers has a supply, so 0 V is a recorder's way to say that it did not ask."""
    return Series(voltage.time, np.where(voltage.values > 0, voltage.values, np.nan)) if voltage else None


def _tidy_sensor(series: Series | None, what: str, positions: Series, warnings: list[str]) -> Series | None:
    """A sensor that cannot be used is left out: the joints can still be compared."""
    if not series:
        return None
    found: list[str] = []
    try:
        tidy = _tidy(series, what, f"left out the {what}", found)
    except InputError as error:
        warnings.append(str(error))
        return None
    if np.isnan(tidy.values).all():
        return None
    if tidy.time[0] > positions.time[-1] or (len(tidy) > 1 and tidy.time[-1] < positions.time[0]):
        warnings.append(f"left out the {what} ({_span(tidy)}), which are not on the clock of the positions")
        return None
    if not np.array_equal(tidy.time, positions.time):  # Otherwise the same faults were just reported.
        warnings += found
    return tidy


def _gaps(positions: Series) -> list[str]:
    steps = np.diff(positions.time)
    gaps = np.flatnonzero(steps > max(_GAP_S, 10 * np.median(steps) if len(steps) else 0))
    if not len(gaps):
        return []
    return [
        f"has no samples for {steps[gaps].sum():.3g} s, in {len(gaps)} gap(s), the first at "
        f"{positions.time[gaps[0]]:.3f} s; if targets were lost too, a replay goes astray there"
    ]


def _span(series: Series) -> str:
    return f"{series.time[0]:.3f} to {series.time[-1]:.3f} s"


def _require_radians(series: Series, what: str, log: Log) -> None:
    highest, lowest = np.fmax.reduce(series.values), np.fmin.reduce(series.values)
    for column in np.flatnonzero(np.fmax(highest, -lowest) > _MAX_ANGLE_RAD):
        row = np.nanargmax(np.abs(series.values[:, column]))
        raise InputError(
            f"{log.source}: the {what} of {log.joints[column]} reach {series.values[row, column]:g} at time "
            f"{series.time[row]:.3f}, which is more than a turn; angles must be radians, not degrees or ticks"
        )


def _tidy(series: Series, what: str, source: str, warnings: list[str]) -> Series:
    time, values = series.time, series.values
    if not (timed := np.isfinite(time)).all():
        warnings.append(f"dropped {np.count_nonzero(~timed)} {what} that have no time")
        time, values = time[timed], values[timed]
    if len(time) > 10 * _ALWAYS_DROPPABLE:
        stray = np.abs(time - np.median(time)) > _STRAY_S + 10 * np.ptp(np.quantile(time, (0.25, 0.75)))
        if 0 < stray.sum() <= _ALWAYS_DROPPABLE:
            warnings.append(f"dropped {stray.sum()} {what} at time {time[stray][0]:g}, days from the others")
            time, values = time[~stray], values[~stray]
    if (infinite := np.isinf(values)).any():
        warnings.append(f"dropped {np.count_nonzero(infinite)} infinite {what}")
        values = np.where(infinite, np.nan, values)
    allowed = max(_ALWAYS_DROPPABLE, _MAX_BAD_TIME_SHARE * len(time))

    if (time[1:] < time[:-1]).any() and (time[1:] <= time[:-1]).all():
        time, values = time[::-1], values[::-1]  # Sorted newest first.
    if (backward := np.flatnonzero(time[1:] < time[:-1])).size:
        where = f"first from {time[backward[0]]:.3f} to {time[backward[0] + 1]:.3f}"
        kept = _longest_rising(time)
        if len(time) - len(kept) > allowed:
            raise InputError(
                f"{source}: the time of the {what} runs backwards, {where}; "
                "sort the samples by time or, if these are several runs, keep one a file"
            )
        warnings.append(f"dropped {len(time) - len(kept)} {what} where time runs backwards, {where}")
        time, values = time[kept], values[kept]

    if (time[1:] == time[:-1]).any():
        tidy, lost = _merge_repeats(Series(time, values))
        if lost > allowed and what == "positions":  # A target may well be replaced within one clock tick.
            raise InputError(
                f"{source}: {lost} of {len(time)} {what} repeat a time with another value; "
                "were the times rounded? Save them with more digits"
            )
        if lost:
            warnings.append(f"dropped {lost} {what} that a later one with the same time replaces")
        return tidy
    return Series(np.ascontiguousarray(time), np.ascontiguousarray(values))


def _longest_rising(time: Floats) -> NDArray[np.intp]:
    """The most samples that are in order, so that one false timestamp costs one sample."""
    ends: list[float] = []
    length = np.empty(len(time), dtype=np.intp)
    for index, value in enumerate(time.tolist()):
        length[index] = place = bisect_right(ends, value)
        ends[place : place + 1] = [value]
    kept: list[int] = []
    for index in range(len(time) - 1, -1, -1):
        if length[index] == len(ends) - 1 - len(kept):
            kept.append(index)
    return np.array(kept[::-1])


def _merge_repeats(series: Series) -> tuple[Series, int]:
    """One row for each time, with each joint's last value, and how many rows lost a value by it."""
    time, first, group = np.unique(series.time, return_index=True, return_inverse=True)
    last = np.append(first[1:], len(series)) - 1
    present = ~np.isnan(series.values)
    merged = np.where(np.logical_or.reduceat(present, first), held(series).values[last], np.nan)
    lost = (present & (series.values != merged[group])).any(axis=1)
    return Series(time, merged), int(np.count_nonzero(lost))
