"""The driver's rows of `diagnostics`: one for the bus and one for each joint."""

from servo_hw_interface.prepare import Prepared
from servo_hw_interface.sampler import Sampler
from servo_hw_interface.servos import Servos
from servotwin_core.backend import Level, Status


def health(servos: Servos, sampler: Sampler, prepared: Prepared) -> list[Status]:
    error = sampler.error
    failing = Level.ERROR if sampler.lasting else Level.WARN
    counts = {"reads": str(sampler.reads), "missed": str(sampler.missed.total())}
    rows = [_row("bus", [servos.explain(error)] if error else [], failing, counts)]
    joints = zip(servos.robot.names, servos.ids, sampler.statuses, prepared.warnings, strict=True)
    for name, servo_id, status, warnings in joints:
        blamed = [str(error)] if error and error.servo_id == servo_id else []
        problems = [*blamed, *servos.family.alarms(status), *warnings]
        counts = {"id": str(servo_id), "missed": str(sampler.missed[servo_id])}
        rows.append(_row(f"servo {name}", problems, failing if blamed else Level.WARN, counts))
    return rows


def _row(name: str, problems: list[str], level: Level, values: dict[str, str]) -> Status:
    return Status(name, level if problems else Level.OK, "; ".join(problems) or "ok", values)
