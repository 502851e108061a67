"""What to do after a diagnosis."""

from collections.abc import Iterable

from replay_compare.diagnosis._finding import Finding

_IN_THE_LOG = ("degrees", "swapped", "inverted", "offset")
_PARAMETERS = {
    ("gain", "ratio"): "error_gain_ratio",
    ("rate_limit", "rad/s"): "max_speed",
    ("rate_limit", "rad/s^2"): "max_acceleration",
    ("torque_limit", "share"): "max_pwm",
    ("torque_limit", "duty"): "max_pwm",
}


def must_record_again(findings: Iterable[Finding]) -> bool:
    """Whether the log's angles are wrong, so that a fit of it would be too."""
    return any(each.mistake and each.cause in _IN_THE_LOG for each in findings)


def fit_flags(findings: Iterable[Finding], early: Iterable[Finding]) -> tuple[str, ...]:
    """With these, a fit looks for what was found, and no joint's dead time stands in for it.

    `early` are the findings that need no motion, among them those from a bag's registers.
    """
    registers = {each.advice for each in early if (each.cause, each.unit) in _PARAMETERS}
    flags: dict[tuple[str, ...], None] = {}
    for each in findings:
        if each.advice in registers:
            flags["--recorded-settings",] = None
        elif (each.joint, each.cause) == (None, "delay"):
            flags["--share", "delay"] = None
        elif name := _PARAMETERS.get((each.cause, each.unit)):
            flags[("--free", f"{each.joint}.{name}") if each.joint else ("--share", name)] = None
    return tuple(word for flag in flags for word in flag)
