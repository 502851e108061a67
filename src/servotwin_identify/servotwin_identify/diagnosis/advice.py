"""Findings in words: what was seen, what to change, and which motion would tell two causes apart."""

import math
from collections.abc import Mapping

from servotwin_core.robot import Robot
from servotwin_identify.diagnosis.case import Case
from servotwin_identify.diagnosis.changes import Change
from servotwin_identify.diagnosis.explanation import Explanation
from servotwin_identify.diagnosis.result import Finding
from servotwin_identify.diagnosis.sizes import Size
from servotwin_identify.engine.faults import FAULTS
from servotwin_identify.engine.parameters import NEUTRAL

_LIMIT_CURE = "Look for it in the registers with `servotwin doctor`, and correct the program that wrote it"
WORDS = {
    "delay": ("targets act {milli:.0f} ms {later} than simulated", "Check the bus and the control loop"),
    "gain": ("it is {size:.2f} times as stiff as simulated", "Check its P gain and its supply"),
    "friction": ("it has {size:.3f} N m more friction than simulated", "Check its gears and cables"),
    "drag": (
        "it has {size:.3f} N m more friction at 1 rad/s than simulated",
        "Check its grease, and its temperature",
    ),
    "inertia": ("it has {size:.2g} kg m^2 more inertia than simulated", "Check the servo's gear ratio"),
    "dead_band": ("it ignores {milli:.0f} mrad more error than simulated", "Check its dead band registers"),
    "backlash": ("it has {milli:.0f} mrad more play than simulated", "Tighten its horn"),
    "speed": ("its speed is limited to {size:.3g} rad/s", _LIMIT_CURE),
    "acceleration": ("its acceleration is limited to {size:.3g} rad/s^2", _LIMIT_CURE),
    "torque": ("its drive is limited to {size:.0%} of the supply", _LIMIT_CURE),
    "winding": (
        "its motor has {size:.2f} times the simulated torque constant, as another winding or gear ratio has",
        "Check the voltage and gear ratio on its label",
    ),
    "strength": (
        "its motor gives {size:.2f} times the simulated torque",
        "Check the servo's model and its heat",
    ),
    "offset": (
        "it reads {size:+.3f} rad from its target, which its load does not explain",
        "Unless something blocked it, give targets and readings the same zero",
    ),
    "scale": (
        "it moves {size:.3f} times as far as its target",
        "Give targets and readings the same scale where they are converted",
    ),
}
"""By key of `FAULTS`: what was seen, and what to do."""
_KEYS = {fault: key for key, fault in FAULTS.items()}
_OPEN_REGISTERS = "The registers allowed more, so no setting lifts it. Try other firmware"
_RIGHT_REGISTER = "The register was right, so check the servo's model, gear ratio and supply"
_WITH_A_WEIGHT = "the same motion with a known weight added"
SEPARATING = {
    frozenset(("gain", "motor")): "steps large enough to reach full speed",
    frozenset(("friction", "motor")): "steps large enough to reach full speed",
    frozenset(("gain", "model")): _WITH_A_WEIGHT,
    frozenset(("motor", "model")): _WITH_A_WEIGHT,
    frozenset(("inertia", "model")): _WITH_A_WEIGHT,
    frozenset(("friction", "dead_band")): "the same slow sweep at two P gains",
    frozenset(("gain", "friction")): "the same chirp at two P gains",
    frozenset(("rate_limit", "torque_limit")): "large steps up and down against gravity",
}
USUALLY_SEPARATING = "a chirp and steps of several sizes, as `--motion identify` has"
_NEXT_TO_NOTHING = 0.05
"""A rival at this `Size.distance` fits by its healthy differences, and not by the fault that it set free."""
_SOUND = "it differs only as a sound servo may"
_CALIBRATE = "or run `servotwin calibrate`"


def of_size(size: Size, explanations: Mapping[str, Explanation], registers_read: bool) -> Finding:
    """The finding for a fault of one joint or of nearly all."""
    fault, joint = size.fault, None if size.everywhere else size.joints[0]
    left_out = [name for name in explanations if name not in size.joints] if size.everywhere else []
    where = f"On all joints but {', '.join(left_out)}" if left_out else f"On {joint or 'every joint'}"
    cure = WORDS[_KEYS[fault]][1]
    if registers_read:
        cure = {_LIMIT_CURE: _OPEN_REGISTERS, WORDS["gain"][1]: _RIGHT_REGISTER}.get(cure, cure)
    own = explanations[size.joints[0]]
    freed = [name for each in fault.hypotheses if each in own.free for name in each if name not in NEUTRAL]
    flags = [
        word for name in freed for word in (("--free", f"{joint}.{name}") if joint else ("--share", name))
    ]
    if size.rivals:
        motions = (
            SEPARATING.get(frozenset((fault.cause, each.fault.cause)), USUALLY_SEPARATING)
            for each in size.rivals
        )
        rivals = (_seen(each) if each.distance > _NEXT_TO_NOTHING else _SOUND for each in size.rivals)
        advice = (
            f"{where}, either {', or '.join((_seen(size), *dict.fromkeys(rivals)))}. "
            "This log cannot tell which. "
            f"To tell, record {'; and '.join(dict.fromkeys(motions))}."
        )
    else:
        advice = f"{where}, {_seen(size)}. {cure}{', or fit it' if freed else ''}."
    return Finding(
        joint,
        fault.cause,
        size.value,
        fault.unit,
        None,
        advice,
        mistake=fault.mistake and not size.rivals,
        size_ci=size.interval,
        alternatives=tuple(each.fault.cause for each in size.rivals if each.distance > _NEXT_TO_NOTHING),
        distance=size.distance,
        fit_flags=tuple(flags),
    )


def of_change(change: Change, case: Case) -> Finding:
    """The finding for a wrong sign, zero, id or mass, or for a table."""
    joint = change.joints[0] if len(change.joints) == 1 or change.kind == "swapped" else None
    size, low, high = (_size(change, case, way * change.half_width) for way in (0, -1, 1))
    unit = {"contact": "m", "masses": "ratio", "payload": "kg", "offset": "rad"}.get(change.kind, "")
    advice = f"The robot moves as if {_as_if(change, case)}. {_cure(change, case.robot)}."
    if change.rivals:
        others = ", or if ".join(_as_if(each, case) for each in change.rivals)
        motion = _WITH_A_WEIGHT if change.cause == "model" else "slow sweeps over a wider range"
        advice += f" The log fits about as well if {others}. To tell, record {motion}."
    distance = {"contact": 1.0, "masses": max(abs(change.size) / math.log(1.25), 1.0)}.get(change.kind, 2.0)
    return Finding(
        joint,
        change.cause,
        size if unit else None,
        unit,
        None,
        advice,
        mistake=bool(change.sources(case)),
        size_ci=(low, high) if unit else None,
        alternatives=tuple(dict.fromkeys(each.cause for each in change.rivals if each.cause != change.cause)),
        distance=distance,
    )


def _seen(size: Size) -> str:
    later = "later" if size.value > 0 else "sooner"
    return WORDS[_KEYS[size.fault]][0].format(size=size.value, milli=1e3 * abs(size.value), later=later)


def _size(change: Change, case: Case, more: float = 0.0) -> float:
    """In the finding's unit, with `more` added to the change's own size."""
    if change.surface:
        return change.surface["table_height"] + more
    if change.kind == "payload":
        return case.link_mass(change.joints[0]) * math.expm1(change.size + more)
    return math.exp(change.size + more) if change.kind in ("masses", "motor") else change.size + more


def _as_if(change: Change, case: Case) -> str:
    size, names = _size(change, case), " and ".join(change.joints)
    if change.kind == "motor":
        return f"its motors gave {1 / size:.2f} times the torque, as on another supply"
    return {
        "contact": f"it met a surface at a height of {1e3 * size:.0f} mm in the MJCF",
        "inverted": f"{names} turned the other way",
        "offset": f"{names} were {size:+.2f} rad from its reading",
        "swapped": f"{names} had each other's servo",
        "masses": f"its links had {size:.2f} times the MJCF's masses",
        "payload": f"the link of {names} had {1e3 * size:.0f} g more than in the MJCF",
    }[change.kind]


def _cure(change: Change, robot: Robot) -> str:
    joint = robot.joints[(change.joints or robot.names)[0]]
    return {
        "contact": "Record clear of it, or let `servotwin fit` model it",
        "inverted": f"So set its `sign` to {-joint.sign} in the robot file, {_CALIBRATE}",
        "offset": f"So set its `offset` to about {joint.offset + change.size:.2f}, {_CALIBRATE}",
        "swapped": f"So exchange their `id`s in the robot file, {_CALIBRATE}",
        "masses": "Weigh the robot, and correct the MJCF",
        "payload": "Add what it carries to the MJCF",
    }[change.kind]
