"""What a bag says of its servos, against the robot file's."""

import math
from statistics import mode

from servotwin_core.sections.joint import Gains
from servotwin_identify.diagnosis.checks.setup import Setup
from servotwin_logs.recorded_settings import SAME_LIMIT, recorded_settings, recorded_wiring, rewired

_NEARLY_ALL = 0.75
_FLAGS = ("--recorded-settings",)
_LIMITERS = {
    "max_speed": ("rate_limit", "rad/s"),
    "max_acceleration": ("rate_limit", "rad/s^2"),
    "max_pwm": ("torque_limit", "share"),
}
"""The cause and unit of each."""


def check_registers(setup: Setup) -> Setup:
    """Gains and limiters that differ from the robot file's. The robot gets those that the servos had."""
    had, joints = recorded_settings(setup.log, setup.robot), setup.robot.joints
    for key in Gains.model_fields:
        wanted = {name: getattr(joints[name].gains, key) for name in had}
        wrong = {name: had[name][key] for name in had if had[name][key] != wanted[name]}
        for joint, names in _grouped(wrong, len(had)):
            value, asked = wrong[names[0]], sorted({wanted[name] for name in names})
            advice = (
                f"{_whose(joint)} had {key.upper()} {value:g}, and the robot file says "
                f"{' or '.join(map(str, asked))}: record again with that file, or set `gains.{key}` to "
                f"{value:g}."
            )
            usual = mode(wanted[name] for name in names)
            setup = setup.found(
                joint, "gain", value / usual if usual else None, "ratio", advice, fit_flags=_FLAGS
            )
        for name, value in wrong.items():
            gains = setup.robot.joints[name].gains.model_copy(
                update={key: max(round(value), int(key == "p"))}
            )
            setup = setup.with_joint(name, gains=gains)
    for key, (cause, unit) in _LIMITERS.items():
        wanted = {name: getattr(joints[name].limiters, key) or math.inf for name in had}
        wrong = {
            name: had[name][key]
            for name in had
            if had[name][key] > 0 and not math.isclose(had[name][key], wanted[name], rel_tol=SAME_LIMIT)
        }
        for joint, names in _grouped(wrong, len(had)):
            value, asked = wrong[names[0]], sorted({wanted[name] for name in names})
            advice = (
                f"{_whose(joint)} had {key} {_spelt(value)}, and the robot file says "
                f"{' or '.join(map(_spelt, asked))}: see `servotwin doctor`, or change `limiters.{key}` to "
                "match."
            )
            size = value if value < math.inf else None
            setup = setup.found(joint, cause, size, unit, advice, fit_flags=_FLAGS)
            for name in names:
                limiters = setup.robot.joints[name].limiters.model_copy(update={key: size})
                setup = setup.with_joint(name, limiters=limiters)
    return setup


def as_wired(setup: Setup) -> Setup:
    """With the ids, signs and offsets that the log was recorded with, which the advice must start from."""
    setup = setup.warned(*rewired(setup.log, setup.robot))
    for name, wiring in recorded_wiring(setup.log, setup.robot).items():
        setup = setup.with_joint(name, **wiring)
    return setup


def _grouped(values: dict[str, float], joints: int) -> list[tuple[str | None, list[str]]]:
    """A finding's joint, and the joints that it stands for. A value that nearly all had is one finding."""
    usual = [name for name, value in values.items() if value == mode(values.values())]
    if len(usual) < max(2, _NEARLY_ALL * joints):
        return [(name, [name]) for name in values]
    return [(None, usual), *((name, [name]) for name in values if name not in usual)]


def _whose(joint: str | None) -> str:
    return f"The servo of {joint}" if joint else "The servos"


def _spelt(limit: float) -> str:
    return "open" if limit == math.inf else f"{limit:.3g}"
