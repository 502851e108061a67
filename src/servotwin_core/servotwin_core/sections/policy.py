"""The `policy` section of the robot file: what a network reads, and what its output means.

See docs/policies.md.
"""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from servotwin_core.errors import unknown
from servotwin_core.schema import Number, Positive, Section, Whole, not_a_switch

_TermName = Literal[
    "joint_pos",
    "joint_vel",
    "actions",
    "targets",
    "gyro",
    "gravity",
    "accelerometer",
    "contacts",
    "command",
    "head_command",
    "body_command",
    "phase",
    "constant",
]
Frame = Literal["trunk", "sensor"]
Distribution = Literal["normal", "tanh_normal"]

_MAX_STEPS = 1000
"""Of a term's delay, and of its history."""
EVERY_JOINT = "*"
"""In a mapping by joint, the joints that it does not name."""
IMU_TERMS = ("gyro", "gravity", "accelerometer")

_SYNONYMS = {
    "base_ang_vel": "gyro",
    "imu_ang_vel": "gyro",
    "projected_gravity": "gravity",
    "imu_lin_acc": "accelerometer",
    "joint_pos_rel": "joint_pos",
    "joint_vel_rel": "joint_vel",
    "last_action": "actions",
    "foot_contact": "contacts",
    "velocity_commands": "command",
    "twist": "command",
}
"""What mjlab and Isaac Lab call the terms."""
_OWNERS = {
    "frame": IMU_TERMS,
    "joints": ("joint_pos", "joint_vel", "targets"),
    "relative": ("joint_pos", "targets"),
    "period_s": ("phase",),
    "values": ("constant", "head_command", "body_command"),
}
"""Keys that only some terms take."""
_REQUIRED = {"phase": "period_s", "constant": "values"}


def term_named(name: str) -> str | None:
    """The term that `name` or a synonym of it means."""
    return name if name in get_args(_TermName) else _SYNONYMS.get(name)


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else (value,)


def _around_zero(value: Any) -> Any:
    return (-value, value) if type(value) in (int, float) else value


def _rising(ends: tuple[float, float]) -> tuple[float, float]:
    if not ends[0] < ends[1]:
        raise ValueError(f"write the lower end first, got [{ends[0]:g}, {ends[1]:g}]")
    return ends


def _with_rest(ends: tuple[float, float]) -> tuple[float, float]:
    if not ends[0] <= 0 <= ends[1]:
        raise ValueError(f"write [lower, upper] with 0 between them, got [{ends[0]:g}, {ends[1]:g}]")
    return ends


def _by_joint(value: Any) -> Any:
    if isinstance(value, list | tuple):
        raise ValueError(
            f'expected one number, or numbers by joint such as {{"{EVERY_JOINT}": 1, head: 0.5}}'
        )
    return value if isinstance(value, Mapping) else {EVERY_JOINT: value}


_Share = Annotated[Number, Field(gt=0, le=1)]
_Numbers = Annotated[tuple[Number, ...], Field(min_length=1), BeforeValidator(_listed)]
_End = Annotated[float, Field(allow_inf_nan=True), BeforeValidator(not_a_switch)]
_Clip = Annotated[tuple[_End, _End], BeforeValidator(_around_zero), AfterValidator(_rising)]
_Speeds = Annotated[tuple[Number, Number], BeforeValidator(_around_zero), AfterValidator(_with_rest)]
_Names = Annotated[tuple[str, ...], Field(min_length=1)]


class TermSpec(Section):
    """One stretch of the network's input: `clip(value + offset) * scale`, delayed and stacked.

    A bare name stands for `{term: NAME}`.
    """

    term: _TermName
    frame: Frame | None = None
    """The axes of an IMU term."""
    joints: _Names | None = None
    """The joints that it covers, if not the driven ones."""
    relative: bool | None = None
    """Whether the default pose is subtracted. By default it is from `joint_pos`, and not from `targets`."""
    period_s: Positive | None = None
    """Length of one cycle of `phase`."""
    values: Annotated[tuple[Number, ...], Field(min_length=1)] | None = None
    """What `constant`, `head_command` or `body_command` holds."""
    offset: _Numbers = (0.0,)
    clip: _Clip | None = None
    scale: _Numbers | None = None
    delay_steps: Annotated[Whole, Field(ge=0, le=_MAX_STEPS)] = 0
    history: Annotated[Whole, Field(ge=1, le=_MAX_STEPS)] | None = None
    """How many steps' values are stacked."""
    order: Literal["oldest_first", "newest_first"] = "oldest_first"

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, data: Any) -> Any:
        return data if isinstance(data, Mapping | TermSpec) else {"term": data}

    @field_validator("term", mode="before")
    @classmethod
    def _known_term(cls, name: Any) -> Any:
        if (term := term_named(str(name))) is None:
            raise ValueError(unknown("term", name, get_args(_TermName)))
        return term

    @model_validator(mode="after")
    def _has_own_keys(self) -> Self:
        if (key := _REQUIRED.get(self.term)) and getattr(self, key) is None:
            raise ValueError(f"{self.term} needs `{key}`: write {{term: {self.term}, {key}: ...}}")
        for key, owners in _OWNERS.items():
            if self.term not in owners and getattr(self, key) is not None:
                raise ValueError(f"`{key}` belongs to {', '.join(owners)}, not to {self.term}")
        return self


class VoltageScaling(Section):
    """Multiplies the action's scale by `nominal / supply`, so that a flat battery pushes as hard."""

    nominal: Positive
    range: Annotated[tuple[Positive, Positive], AfterValidator(_rising)]
    """Volts between which the measured supply is clamped."""
    smoothing_s: Annotated[Number, Field(ge=0)] = 0.0
    """The time constant of a low-pass on the measured supply, so that a step's sag does not feed back."""


class ActionSpec(Section):
    """How the output becomes targets: `default_pose + scale * clip(action)`, filtered, then rate-limited."""

    output: str | None = None
    """Which of a network's outputs is the action, if it has several and none is named `actions`."""
    distribution: Distribution | None = None
    """For an output that has the means and then the deviations. `tanh_normal` squashes the means."""
    scale: _Numbers | None = None
    """Radians for each unit of output: one number, or one for each of `joints`."""
    fallback_scale: _Numbers | None = None
    """The scale for a file whose metadata gives none."""
    clip: _Clip | None = None
    voltage_scaling: VoltageScaling | None = None
    low_pass: Annotated[dict[str, _Share], BeforeValidator(_by_joint)] = Field(default_factory=dict)
    """The new target's share in `a * new + (1 - a) * previous`."""
    rate_limit: Annotated[dict[str, Positive], BeforeValidator(_by_joint)] = Field(default_factory=dict)
    """rad/s."""


class CommandLimits(Section):
    """The velocities that a policy may be asked for. The defaults take in those of the built-in robots."""

    vx: _Speeds = (-1.0, 1.0)
    """m/s."""
    vy: _Speeds = (-0.5, 0.5)
    """m/s."""
    wz: _Speeds = (-2.0, 2.0)
    """rad/s."""


class ContractSpec(Section):
    """Whatever is left out here comes from the ONNX file's metadata."""

    joints: _Names | None = None
    """The joints that the network reads and drives, in its order."""
    fallback_joints: _Names | None = None
    """As `joints`, but the metadata's order wins."""
    default_pose: dict[str, Number] = Field(default_factory=dict)
    """The angles that `joint_pos` and the actions are measured from, by joint."""
    imu_frame: Frame | None = None
    """The axes of `gyro` and `accelerometer`, unless a term gives its own."""
    observation: Annotated[tuple[TermSpec, ...], Field(min_length=1)] | None = None
    """The network's input, in order."""
    fallback_observation: Annotated[tuple[TermSpec, ...], Field(min_length=1)] | None = None
    """As `observation`, but the metadata's terms and their settings win."""
    action: ActionSpec = ActionSpec()


class PolicySpec(ContractSpec):
    """The contract of every policy, and where single ones depart from it."""

    command_limits: CommandLimits = CommandLimits()
    by_name: dict[Annotated[str, AfterValidator(str.lower)], ContractSpec] = Field(default_factory=dict)
    """Keys that differ for the policy given as `--policy NAME=FILE`."""

    def named(self, name: str) -> Self:
        """`action` and `default_pose` are overridden key by key, and any other key as a whole."""
        own = self.by_name.get(name, ContractSpec())
        merged = {
            "action": self.action.model_copy(update=_given(own.action)),
            "default_pose": self.default_pose | own.default_pose,
        }
        return self.model_copy(update=_given(own) | merged)


def _given(section: Section) -> dict[str, Any]:
    return {key: getattr(section, key) for key in section.model_fields_set}
