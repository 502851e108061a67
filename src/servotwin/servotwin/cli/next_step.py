"""Suggests the next command. This goes to standard error, as standard output may be JSON."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from servotwin.builtin import is_built_in
from servotwin_core.errors import printable, shell_command

if TYPE_CHECKING:
    from servo_hw_interface.doctor import Report
    from servotwin_core.robot import Robot
    from servotwin_identify.diagnosis import Diagnosis
    from servotwin_logs.read_options import ReadOptions

_COPY = "my_robot.yaml"


def after_copy(out: Path) -> None:
    _suggest(f"Wrote {out}. Next, check the servos against it:", "doctor", robot=out)


def after_new_robot(out: Path, policy: str | None) -> None:
    text = f"Wrote {out}. Once you have checked those, try it in the simulator:"
    if policy:
        _suggest(text, "run", robot=out, policy=policy, duration=5)
    else:
        _suggest(text, "run", robot=out, motion="sine", duration=5)


def after_doctor(
    report: "Report", described: "Robot", robot: str, model: Path | None, port: str | None
) -> None:
    from servotwin_logs.recorded_settings import is_calibrated

    if is_built_in(robot) and any("robot file" in each.fix for each in report.findings):
        _offer_copy(robot, model)
    if not report.passed:
        return
    if report.backend == "real" and not is_calibrated(described):
        sentence = "Next, unless every joint's zero and direction are already the model's, measure them:"
        out = _COPY if is_built_in(robot) else None
        _suggest(sentence, "calibrate", robot=robot, model=model, port=port, out=out)
        return
    if report.backend == "real" and described.imu and described.imu.device != "topic":
        sentence = "Unless you have checked which way the IMU faces, do that first:"
        _suggest(sentence, "calibrate", "--imu", robot=robot, model=model, port=port)
    free = described.simulation.base == "free"
    hold = "hang the robot up" if free else "clear the space round the robot"
    _suggest(
        f"Next, {hold} and record the test motion, which moves every joint:",
        "run",
        robot=robot,
        model=model,
        backend="real",
        port=port,
        base="fixed" if free else None,
        motion="identify",
        bag="identify",
    )
    _suggest("Then find what differs from the simulator:", "diagnose", "identify", robot=robot, model=model)


def after_motion(bag: Path, robot: str, model: Path | None) -> None:
    _suggest(
        "Next, see how the servos differ from the simulator:", "diagnose", str(bag), robot=robot, model=model
    )


def after_policy(described: "Robot", robot: str, model: Path | None, port: str | None) -> None:
    if described.simulation.base == "free":
        sentence = (
            "If it fell, or walked worse than in the simulator, hang the robot up and check its servos:"
        )
        _suggest(sentence, "doctor", robot=robot, model=model, port=port)


def after_diagnose(
    result: "Diagnosis",
    logs: list[Path],
    robot: str | None,
    model: Path | None,
    reading: "ReadOptions",
    params: object = None,
    settings: Sequence[str] = (),
) -> None:
    """The fit starts from the simulator that was diagnosed, so it gets the same `params` and `settings`."""
    if result.negligible or result.dead_time_s is None:
        return
    sentence, sources = "Next, fit the simulator to the robot:", list(map(str, logs))
    if result.record_again:
        sentence, sources = (
            "Next, mend the set-up as above, record a new log, and fit that:",
            ["NEW_LOG"],
        )
        if robot and is_built_in(robot):
            _offer_copy(robot, model)
            robot, model = _COPY, None
    _suggest(
        sentence,
        "fit",
        *sources,
        *_reading_flags(reading),
        *result.fit_flags,
        *(word for each in settings for word in ("--set", each)),
        robot=robot,
        model=model,
        params=params,
        out="new_fit.json" if Path(str(params)).name == "fit.json" else "fit.json",
    )


def after_saving(fit: Path) -> None:
    flag = shell_command("--params", str(fit))
    print(printable(f"Wrote {fit}. To simulate with it, add {flag}"), file=sys.stderr)


def after_fit(fit: Path, described: "Robot", robot: str, model: Path | None) -> None:
    if described.simulation.base == "fixed":
        offer_export(fit, robot, model)
        return
    offer_adapt(fit, robot, model, "POLICY")


def offer_adapt(fit: Path, robot: str, model: Path | None, policy: str) -> None:
    sentence = "Next, make your policy walk on the fitted robot:"
    _suggest(sentence, "adapt", robot=robot, model=model, params=_near(fit), policy=policy, out="new.onnx")


def after_adapt(
    policy: Path,
    command: Sequence[float],
    robot: str,
    model: Path | None,
    params: Path | None,
    settings: Sequence[str],
) -> None:
    _suggest(
        "Next, rehearse it on emulated servos that are like yours:",
        "run",
        *(word for each in settings for word in ("--set", each)),
        robot=robot,
        model=model,
        params=params,
        backend="real",
        port="emulated",
        policy=policy,
        command=",".join(f"{each:g}" for each in command),
        duration=10,
    )


def _near(path: Path) -> Path:
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


def offer_export(fit: Path, robot: str, model: Path | None) -> None:
    sentence = "To train on the robot as it is, export the fit:"
    _suggest(sentence, "export", str(_near(fit)), robot=robot, model=model, out="trained")


def _reading_flags(reading: "ReadOptions") -> list[str]:
    words = [word for pair in reading.column.items() for word in ("--column", "=".join(pair))]
    for name in sorted(reading.given() - {"column"}):
        value = ",".join(reading.joint_order) if name == "joint_order" else str(getattr(reading, name))
        words += [f"--{name.replace('_', '-')}", value]
    return words


def _offer_copy(robot: str, model: Path | None) -> None:
    _suggest(
        f"{robot} is built in. For a robot file that you can edit:", "robot", robot, model=model, out=_COPY
    )


def _suggest(sentence: str, *words: str, **flags: object) -> None:
    given = [word for name, value in flags.items() if value is not None for word in (f"--{name}", str(value))]
    print(f"{printable(sentence)}\n  {shell_command('servotwin', *words, *given)}", file=sys.stderr)
