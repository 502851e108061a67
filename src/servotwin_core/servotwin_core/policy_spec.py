"""The `policy` section of the robot file: what a network reads, and what its output means.

See docs/policies.md.
"""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import Field, field_validator, model_validator

from servotwin_core.errors import unknown
from servotwin_core.schema import Number, Section

TermName = Literal["joint_pos", "joint_vel", "actions", "command", "phase", "constant"]
"""mjlab's names, where it has one."""

_OWN_KEYS = {"period_s": "phase", "values": "constant"}
"""Keys that one term needs and no other takes."""


class TermSpec(Section):
    """One stretch of the network's input. A bare name stands for `{term: NAME}`."""

    term: TermName
    period_s: Annotated[Number, Field(gt=0)] | None = None
    """Length of one cycle of `phase`."""
    values: Annotated[tuple[Number, ...], Field(min_length=1)] | None = None
    """What `constant` holds."""

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, data: Any) -> Any:
        return data if isinstance(data, Mapping | TermSpec) else {"term": data}

    @field_validator("term", mode="before")
    @classmethod
    def _known_term(cls, name: Any) -> Any:
        if name not in get_args(TermName):
            raise ValueError(unknown("term", name, get_args(TermName)))
        return name

    @model_validator(mode="after")
    def _has_own_keys(self) -> Self:
        for key, owner in _OWN_KEYS.items():
            given = getattr(self, key) is not None
            if self.term == owner and not given:
                raise ValueError(f"{owner} needs `{key}`: write {{term: {owner}, {key}: ...}}")
            if self.term != owner and given:
                raise ValueError(f"`{key}` belongs to {owner}, not to {self.term}")
        return self


class ActionSpec(Section):
    """How the network's output becomes targets: `default_pose + scale * action`."""

    scale: Annotated[tuple[Number, ...], Field(min_length=1)] | None = None
    """Radians for each unit of output: one number, or one for each of `joints`."""

    @field_validator("scale", mode="before")
    @classmethod
    def _from_number(cls, scale: Any) -> Any:
        return scale if isinstance(scale, list | tuple | None) else (scale,)


class PolicySpec(Section):
    """Whatever is left out here comes from the ONNX file's metadata."""

    joints: Annotated[tuple[str, ...], Field(min_length=1)] | None = None
    """The joints that the network reads and drives, in its order."""
    default_pose: dict[str, Number] = Field(default_factory=dict)
    """The angles that `joint_pos` and the actions are measured from, by joint."""
    observation: Annotated[tuple[TermSpec, ...], Field(min_length=1)] | None = None
    """The network's input, in order."""
    action: ActionSpec = ActionSpec()
