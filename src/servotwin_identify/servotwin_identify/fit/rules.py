"""What the user asks of a fit: its model, and which parameters are shared, fixed, freed or bounded."""

import math
from collections.abc import Iterable, Mapping, Sequence

from mujoco_sim_node.params import Params, ServoParams
from mujoco_sim_node.servo import friction
from mujoco_sim_node.servo.parameters import WHOLE_ROBOT
from servotwin_core.errors import InputError, unknown
from servotwin_core.robot import Robot
from servotwin_identify.engine.parameters import GROUND_PARAMETERS, SERVO_PARAMETERS, TABLE
from servotwin_identify.engine.problem import Rules, Subject
from servotwin_identify.engine.table import links

_FITTABLE = SERVO_PARAMETERS | GROUND_PARAMETERS
_MODELS = ("auto", "pace", *friction.MODELS)

PACE = ("armature", "friction_viscous", "friction_base", "encoder_bias", "delay")
"""Always fitted."""

SKETCH = (
    *("armature", "friction_viscous", "friction_base", "delay"),
    *("max_speed", "max_acceleration", "error_gain_ratio", "load_friction_base"),
)
"""Enough for a first look at the logs."""

EXTRAS = (
    ("max_acceleration",),
    ("max_speed",),
    ("error_gain_ratio",),
    ("kt", "R"),
    ("resistance_rise",),
    ("derivative_gain", "derivative_filter"),
    ("dead_band",),
    ("backlash",),
)
"""Where a simple model explains the logs, each group is fitted only if that predicts unseen data better."""


def extras(subject: Subject) -> list[tuple[str, ...]]:
    """The groups of parameters that may join the joint's model."""
    rules = subject.rules
    idle = set() if subject.data.track.runs["d"].any() else {"derivative_gain", "derivative_filter"}
    groups = (tuple(name for name in group if name not in rules.fixed | idle) for group in EXTRAS)
    return [group for group in groups if group and rules.model != "pace"]


def resolve(
    robot: Robot,
    model: str,
    share: Sequence[str],
    fix: Sequence[str],
    free: Sequence[str],
    bounds: Mapping[str, tuple[float, float]],
) -> dict[str, Rules]:
    """Each joint's rules. A key is `NAME` for every joint, or `JOINT.NAME` for one, which wins."""
    if model not in _MODELS:
        raise InputError(unknown("servo model", model, _MODELS))
    rules = {
        joint: Rules(model, shared={*TABLE, "delay"} if model == "pace" else {*TABLE})
        for joint in robot.names
    }
    if both := set(map(_meant, fix)) & set(map(_meant, [*free, *share, *bounds])):
        raise InputError(f"{min(both)} cannot be fixed and also freed, shared or bounded")
    for key in sorted([*share, *free, *bounds, *fix], key=lambda key: "." in key):
        owner, dot, name = key.rpartition(".")
        known = ServoParams.model_fields if key in fix else _FITTABLE
        if name not in known:
            raise InputError(unknown("parameter to fit", name, _FITTABLE))
        if dot and name in WHOLE_ROBOT:
            raise InputError(f"{key}: {name} is of the whole robot, so give it without a joint")
        named = [robot.names[robot.index(owner)]] if dot else robot.names
        for joint in robot.names if name in TABLE else named:  # All joints feel one table.
            own = rules[joint]
            if key in fix:
                own.fixed.add(name)
                continue
            own.fixed.discard(name)
            own.free.add(name)
            if key in share:
                own.shared.add(name)
            if key in bounds:
                own.bounds[name] = _checked(key, name, *bounds[key])
    return rules


def with_one_table(robot: Robot, start: Params, fix: Sequence[str]) -> Params:
    """The start, in which a table's value that is fixed for one joint is that of every link that touches."""
    for name in TABLE:
        joints = [robot.names[robot.index(key.rpartition(".")[0])] for key in fix if key.endswith(f".{name}")]
        if len(values := {getattr(start[joint], name) for joint in joints}) > 1:
            raise InputError(
                f"{name} is fixed at different values for {', '.join(joints)}, but a fit has one table"
            )
        hand = robot.names[-2:] if set(joints) & set(robot.names[-2:]) else ()
        touching = {*links(robot, start), *hand} if name == "table_height" else robot.names
        start = start | {
            joint: start[joint].model_copy(update={name: value}) for joint in touching for value in values
        }
    return start


def _meant(key: str) -> str:
    """The key without its joint, if it is of the table."""
    name = key.rpartition(".")[2]
    return name if name in TABLE else key


def parse_bounds(settings: Iterable[str]) -> dict[str, tuple[float, float]]:
    """Read `[JOINT.]NAME=LOW,HIGH`, as typed on a command line."""
    bounds = {}
    for setting in settings:
        key, _, values = setting.partition("=")
        try:
            low, high = map(float, values.split(","))
        except ValueError:
            raise InputError(f"{setting!r}: write NAME=LOW,HIGH in SI units, such as delay=0,0.05") from None
        bounds[key.strip()] = low, high
    return bounds


def _checked(key: str, name: str, low: float, high: float) -> tuple[float, float]:
    parameter = _FITTABLE[name]
    within = max(low, parameter.low), min(high, parameter.high)
    if math.isnan(low) or math.isnan(high) or within[0] >= within[1]:
        raise InputError(
            f"{key}={low:g},{high:g}: give the lower bound first, and a range that overlaps "
            f"{parameter.low:g} to {parameter.high:g} {parameter.unit}".rstrip()
        )
    return within
