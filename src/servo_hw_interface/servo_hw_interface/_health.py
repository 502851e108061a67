"""The driver's rows of `diagnostics`: one for the bus and one for each joint."""

from servo_hw_interface._guard import Fault
from servo_hw_interface._sampler import Sampler, Track
from servo_hw_interface._servos import Servos
from servotwin_core.backend import Level, Status

_SHOWN_S = 1.0
"""How long a passing fault stays on show: `diagnostics` is published less often than the servos are read."""


def health(
    servos: Servos,
    sampler: Sampler,
    warnings: list[list[str]],
    faults: list[Fault],
    withheld: dict[int, float],
) -> list[Status]:
    """`warnings` is in the joints' order, and `withheld` is radians by id."""
    lasting = {fault.servo_id: fault.cause for fault in faults}
    recent = sampler.reads - _SHOWN_S / servos.robot.period
    errors = dict.fromkeys(_explained(servos, track) for track in sampler.tracks if track.error)
    counts = {"reads": str(sampler.reads), "missed": str(sampler.missed), "echo": str(servos.bus.echoes)}
    rows = [_row("bus", lasting.get(None), list(errors), counts)]
    for name, track, notes in zip(servos.robot.names, sampler.tracks, warnings, strict=True):
        problems = [track.last_cause] if track.error or track.last_missed > recent else []
        if track.reply:
            problems += servos.family.alarms(track.reply.status, track.reply.values)
        if track.id in withheld:
            problems.append(
                f"its target is withheld after a silence, {withheld[track.id]:.3f} rad from its goal"
            )
        counts = {"id": str(track.id), "missed": str(track.missed), "last_fault": track.last_cause}
        rows.append(_row(f"servo {name}", lasting.get(track.id), [*problems, *notes], counts))
    return rows


def _explained(servos: Servos, track: Track) -> str:
    of_port = track.error is None or track.error.servo_id is None
    return track.last_cause if of_port else f"{servos.label(track.id)}: {track.last_cause}"


def _row(name: str, fault: str | None, problems: list[str], values: dict[str, str]) -> Status:
    level = Level.ERROR if fault else Level.WARN if problems else Level.OK
    return Status(name, level, fault or "; ".join(problems) or "ok", values)
