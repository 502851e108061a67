"""From a finished search to a `Diagnosis`: confirmed findings, their shares, dead time and doubts."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from servotwin_core.errors import ServotwinError
from servotwin_core.log import Log, Series
from servotwin_core.samples.target_timing import target_doubt
from servotwin_core.units import TICK_RAD, Floats
from servotwin_identify.diagnosis import advice
from servotwin_identify.diagnosis.across_joints import merge_repeats, misloaded_joints
from servotwin_identify.diagnosis.case import Case
from servotwin_identify.diagnosis.changes import State
from servotwin_identify.diagnosis.checks import Setup
from servotwin_identify.diagnosis.confirmation import Candidate, Confirmed, confirm
from servotwin_identify.diagnosis.result import Corrected, Diagnosis, Finding, Interval, JointGap
from servotwin_identify.diagnosis.screen import Screen
from servotwin_identify.diagnosis.sizes import Size, notable_sizes, pooled
from servotwin_identify.engine.faults import FAULTS
from servotwin_logs.recorded_settings import recorded_settings

_DeadTimes = dict[str, tuple[float, Interval]]
"""By joint: seconds, and their interval."""

_REAL_DOUBT_S = 0.005
"""What the model lacks of a real servo is the same on all joints, so their agreement leaves this."""
_NOTICED_RAD = 3 * TICK_RAD
"""A joint's mean error that is more than rounding and chance leave."""
_PUSHED_RAD = 0.02
"""An error this large, which no hypothesis halves, comes from outside the servo."""


def summarise(setup: Setup, raw: Case, mended: Case, state: State) -> tuple[Diagnosis, State]:
    """`raw` is the log as it is, `mended` has the mistakes of `setup` undone, and `state` explains that.

    Also returns the state with the explanations that won their contests.
    """
    log, names = setup.log, mended.robot.names
    unfitted = mended.errors(mended.replay({}))
    if not np.isfinite(unfitted).all():
        raise ServotwinError(f"the simulation of {mended.robot.name} diverged; check the servo parameters")
    errors = _errors_as_logged(raw, mended, unfitted) if setup.findings else unfitted
    explanations, sizes = notable_sizes(state.explanations)
    state = replace(state, explanations=explanations)
    sizes = merge_repeats(sizes, len(explanations))
    misloaded = misloaded_joints(explanations, sizes)
    sizes = [each for each in sizes if each.everywhere or each.joints[0] not in misloaded]
    signs, zeros = Screen(state).undecided()
    dead_times = {name: each.dead_time() for name, each in explanations.items()}
    confirmed = confirm(mended, state, list(_candidates(setup, state, sizes, signs, dead_times)), unfitted)

    saved = _saved_by_mistakes(setup.findings, names, errors - unfitted) | confirmed.findings
    # Undoing a mistake can widen the gap, and what then narrows it again is no part of the gap as logged.
    explained = max(float((errors - confirmed.errors).sum()), 1e-12)
    whole = max(float(errors.sum()), 1e-12) * max(sum(saved.values()) / explained, 1)
    findings = [replace(each, share=own / whole, logs=(log.source,)) for each, own in saved.items()]
    unexplained = _unexplained(state, unfitted, findings)
    timed = {} if len(unexplained) == len(dead_times) and not findings else dead_times
    dead_time, interval = _usual_dead_time(timed, findings, _delay_doubt(log, state))
    counted = np.flatnonzero(np.isfinite(mended.measured).any(axis=0))
    gap = float(errors[counted].sum()) / max(len(counted), 1)
    # What holds only before a mistake is undone is that finding, and only after it is not of this log.
    staging = [each for each in mended.whole.warnings if each in raw.whole.warnings]
    doubts = [f"{log.source}: {each}" for each in _doubts(log, state.case, unexplained)]
    return Diagnosis(
        sources=(log.source,),
        origin=log.origin,
        findings=tuple(sorted(findings, key=lambda each: each.rank)),
        gap_rad=gap,
        negligible=bool(explanations)
        and not findings
        and gap < TICK_RAD
        and bool(errors.max() < _NOTICED_RAD),
        joints={
            names[place]: JointGap(
                mae_rad=float(errors[place]),
                unexplained_rad=float(confirmed.errors[place]),
                dead_time_s=dead_times.get(names[place], (None,))[0],
            )
            for place in counted
        },
        dead_time_s=dead_time,
        dead_time_ci=interval,
        undecided_signs=tuple(signs),
        undecided_zeros=tuple(zeros),
        unexplained_joints=tuple(unexplained),
        hanging_free=all(each.cause != "contact" for each in findings),
        seconds_used=float(sum(np.ptp(each.positions.time) for each in mended.pieces)),
        warnings=tuple(dict.fromkeys([*log.warnings, *setup.warnings, *staging, *doubts])),
        corrected=(_corrected(log, confirmed),),
    ), state


def _errors_as_logged(raw: Case, mended: Case, unfitted: Floats) -> Floats:
    raw = replace(raw, spans=mended.spans, scored=mended.scored)
    errors = raw.errors(raw.replay({}))
    # Angles in another unit can be more than MuJoCo takes.
    return errors if np.isfinite(errors).all() else unfitted + mended.errors(raw.measured)


def _candidates(
    setup: Setup, state: State, sizes: Sequence[Size], undecided_signs: Sequence[str], dead_times: _DeadTimes
) -> Iterator[Candidate]:
    for change in filter(state.is_notable, state.changes):
        if change.certain or change.kind != "inverted" or change.joints[0] not in undecided_signs:
            yield Candidate(advice.of_change(change, state.case), change=change)
    registers_read = bool(recorded_settings(setup.log, setup.robot))
    late = {joint for size in sizes if size.fault is FAULTS["delay"] for joint in size.joints}
    usual = [own for name, (own, _) in dead_times.items() if name not in late]
    for size in sizes:
        is_delay = size.fault is FAULTS["delay"]
        doubt = _delay_doubt(setup.log, state) * is_delay
        widened = replace(size, interval=(size.interval[0] - doubt, size.interval[1] + doubt))
        if doubt and widened.interval[0] <= 0 <= widened.interval[1]:
            continue
        compared = is_delay and size.value > 0 and bool(usual) and not state.is_exact
        stands_out = compared and _is_later(size, state, dead_times, float(np.median(usual)))
        if compared and not (stands_out or size.everywhere):
            continue  # It may be the whole robot's dead time, which is stated apart.
        finding = advice.of_size(widened, state.explanations, registers_read)
        yield Candidate(finding, size=widened, later_than_the_rest=stands_out)


def _is_later(delay: Size, state: State, dead_times: _DeadTimes, usual: float) -> bool:
    """Whether the whole interval of its joint's dead time is notably beyond the `usual` seconds."""
    _, (least, _) = dead_times[joint := delay.joints[0]]
    return delay.fault.distance(least - usual, state.explanations[joint].subject) > 1


def _delay_doubt(log: Log, state: State) -> float:
    """Seconds that no fit can tell: when the targets were sent, and what the model lacks of a real servo."""
    return target_doubt(log) + _REAL_DOUBT_S * (not state.is_exact)


def _saved_by_mistakes(
    findings: Sequence[Finding], names: Sequence[str], saved: Floats
) -> dict[Finding, float]:
    """What undoing the mistakes saves on a joint goes to its own, or else to a swap's or to all joints'."""
    shares = dict.fromkeys(findings, 0.0)
    undone = [each for each in findings if each.cause != "dropped_samples"]
    shared = [each for each in undone if each.joint is None or each.cause == "swapped"] or undone
    for name, own in zip(names, saved.tolist(), strict=True):
        for each in (owners := [each for each in undone if each.joint == name] or shared):
            shares[each] += own / len(owners)
    return {each: max(share, 0.0) for each, share in shares.items()}


def _usual_dead_time(
    dead_times: _DeadTimes, findings: Sequence[Finding], doubt: float
) -> tuple[float, Interval] | tuple[None, None]:
    """Of the joints that have no delay of their own."""
    odd = {each.joint for each in findings if "delay" in (each.cause, *each.alternatives)}
    usual = [each for name, each in dead_times.items() if name not in odd] or list(dead_times.values())
    if not usual:
        return None, None
    value, (low, high) = pooled(*zip(*usual, strict=True))
    return value, (max(low - doubt, 0.0), high + doubt)


def _unexplained(state: State, unfitted: Floats, findings: Sequence[Finding]) -> list[str]:
    """The joints whose error no hypothesis explains, or only one that did not hold up as a finding."""
    gaps = dict(zip(state.case.robot.names, unfitted.tolist(), strict=True))
    named = {each.joint for each in findings}

    def lacks_its_finding(name: str) -> bool:
        notable = any(abs(each) > 1 for each in state.explanations[name].distances().values())
        return state.is_exact and notable and gaps[name] > _NOTICED_RAD and not named & {name, None}

    return [
        name
        for name, each in state.explanations.items()
        if each.mean_loss > max(_PUSHED_RAD, gaps[name] / 2) or lacks_its_finding(name)
    ]


def _doubts(log: Log, case: Case, unexplained: Sequence[str]) -> Iterator[str]:
    yield from (f"the run was marked with a fault: {each}" for each in log.faults)
    if not case.subjects:
        yield "no joint moved under a target, so it says little about the servos"
    if unexplained:
        yield (
            f"nothing explains the motion of {', '.join(unexplained)}. If the robot stood, held or touched "
            "something, record it hanging free; otherwise check the MJCF"
        )
    for name in case.robot.grippers:
        if share := case.grasps[:, case.robot.index(name)].mean():
            yield f"left out the {share:.0%} of it in which {name} holds something"


def _corrected(log: Log, confirmed: Confirmed) -> Corrected:
    case = confirmed.case
    measured = Series(case.time, np.concatenate([each.positions.values for each in case.pieces]))
    real = Log(
        source=log.source,
        joints=case.robot.names,
        targets=case.whole.targets,
        positions=measured,
        origin=log.origin,
    )
    simulated = Series(case.time, confirmed.readings)
    sim = replace(real, source=f"corrected replay of {log.source}", positions=simulated, origin="sim")
    return Corrected(case.robot, confirmed.params, sim, real)
