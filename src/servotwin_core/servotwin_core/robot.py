"""The robot file: one description for the simulator and the servo bus. See docs/robot-file.md."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, PrivateAttr, field_validator, model_validator

from servotwin_core.errors import InputError, unknown
from servotwin_core.schema import (
    Angle,
    NearbyPath,
    Number,
    Positive,
    Section,
    Whole,
    read_yaml,
    validate,
)
from servotwin_core.sections.joint import Joint
from servotwin_core.sections.policy import PolicySpec
from servotwin_core.sections.safety import Safety
from servotwin_core.sections.sensors import Foot, Imu
from servotwin_core.sections.simulation import Base, Simulation
from servotwin_core.sections.switching import Switching
from servotwin_core.units import Floats

MAX_JOINTS = 253


class Supply(Section):
    """The servos' power."""

    voltage: Annotated[Number, Field(gt=0, le=30)]
    """Volts, unloaded."""
    sag: Annotated[Number, Field(ge=0)] = 0.0
    """Volts lost for each N m of the summed absolute motor torques."""
    floor: Annotated[Number, Field(ge=0)] = 0.0
    """Volts below which it does not sag."""
    max_current: Positive | None = None
    """Amperes of all servos together, as estimated, at which the driver cuts their torque."""


class Bus(Section):
    """A serial line to servos of one protocol."""

    port: str | None = None
    """The default for `--port`."""
    baud_rate: Annotated[Whole, Field(gt=0)] = 1_000_000


class Thresholds(Section):
    """How far a joint may be from its twin, either way, before a live run warns. None never warns."""

    window_s: Annotated[Number, Field(ge=1, le=60)] = 5.0
    """How much of the run's past the figures are taken over."""
    delay_ms: Positive | None = 30.0
    mae_rad: Annotated[Angle, Field(gt=0)] | None = 0.05
    phase_deg: Positive | None = 20.0


class Robot(Section):
    """A whole robot file. Every per-joint array in servotwin follows the order of `joints`."""

    format_version: Literal[1] = 1
    name: str
    model: NearbyPath | None = None
    """The MJCF file."""
    rate_hz: Annotated[Number, Field(ge=1, le=1000)] = 50.0
    supply: Supply
    bus: Bus = Bus()
    buses: Annotated[dict[str, Bus], Field(max_length=7)] = Field(default_factory=dict)
    """More of them, by the name that a joint gives as its `bus`."""
    safety: Safety = Safety()
    simulation: Simulation = Simulation()
    thresholds: Thresholds = Thresholds()
    imu: Imu | None = None
    feet: Annotated[dict[str, Foot], Field(max_length=8)] = Field(default_factory=dict)
    policy: PolicySpec = PolicySpec()
    switching: Switching = Switching()
    defaults: dict[str, Any] = Field(default_factory=dict, exclude=True)
    """Keys that every joint has unless it gives its own."""
    joints: Annotated[dict[str, Joint], Field(min_length=1, max_length=MAX_JOINTS)]

    _path: Path | None = PrivateAttr(default=None)

    @field_validator("joints", mode="before")
    @classmethod
    def _apply_defaults(cls, joints: Any, info: Any) -> Any:
        if not isinstance(joints, Mapping):
            return joints
        return {name: _merged(info.data.get("defaults", {}), joint) for name, joint in joints.items()}

    @field_validator("joints")
    @classmethod
    def _distinct(cls, joints: dict[str, Joint]) -> dict[str, Joint]:
        owners: dict[tuple[str | None, int], str] = {}
        for name, joint in joints.items():
            if (owner := owners.setdefault((joint.bus, joint.id), name)) != name:
                raise ValueError(f"{owner} and {name} both have id {joint.id}")
        names = Counter(each for name, joint in joints.items() for each in _spellings(name, joint))
        if repeated := [name for name, count in names.items() if count > 1]:
            raise ValueError(f"{repeated[0]!r} is a name or alias of two joints")
        return joints

    @model_validator(mode="after")
    def _imu_has_its_own_id(self) -> Self:
        for name, joint in self.joints.items():
            if self.imu and self.imu.id == joint.id:
                raise ValueError(f"imu.id: {name} has id {joint.id} too")
        return self

    @model_validator(mode="after")
    def _current_can_be_estimated(self) -> Self:
        protocols = {each.servo_type.protocol for each in self.joints.values()}
        if self.supply.max_current and protocols != {"dynamixel"}:
            raise ValueError(
                "supply.max_current: the current can be estimated only for xl330 servos and their kin"
            )
        return self

    @model_validator(mode="after")
    def _buses_are_listed(self) -> Self:
        for name, joint in self.joints.items():
            if joint.bus is not None and joint.bus not in self.buses:
                raise ValueError(f"joints.{name}.bus: add {joint.bus!r} to `buses`, with its port")
        return self

    @property
    def path(self) -> Path | None:
        """The file that this was read from."""
        return self._path

    @property
    def source(self) -> str:
        """What to call this robot's file in a message."""
        return str(self._path or self.name)

    @property
    def names(self) -> tuple[str, ...]:
        """Of the joints."""
        return tuple(self.joints)

    @property
    def grippers(self) -> tuple[str, ...]:
        """The joints that may hold something. LeRobot too knows a gripper by its name."""
        return tuple(name for name, joint in self.joints.items() if any(map(grips, _spellings(name, joint))))

    @property
    def period(self) -> float:
        """Seconds for one control cycle."""
        return 1 / self.rate_hz

    @property
    def ramp_periods(self) -> int:
        """How many control cycles the starting ramp takes."""
        return round(self.safety.ramp_s * self.rate_hz)

    @property
    def home(self) -> Floats:
        """Radians, in a new array."""
        return np.array([joint.home for joint in self.joints.values()])

    @property
    def lower(self) -> Floats:
        """The lower limits in radians, in a new array."""
        return np.array([joint.limits[0] for joint in self.joints.values()])

    @property
    def upper(self) -> Floats:
        """The upper limits in radians, in a new array."""
        return np.array([joint.limits[1] for joint in self.joints.values()])

    def find(self, name: str) -> str | None:
        """The joint that a log means by `name`: its own name or an alias, in any letter case."""
        wanted = name.casefold()
        return next((own for own, joint in self.joints.items() if wanted in _spellings(own, joint)), None)

    def index(self, name: str) -> int:
        """The place of the joint that `find` gives. Raises `InputError` if there is none."""
        found = self.find(name)
        if found is None:
            raise InputError(f"{self.source}: {unknown('joint', name, self.joints)}")
        return self.names.index(found)

    def voltage_of(self, joint: str) -> float:
        """The unloaded volts that this joint's servo has."""
        return self.joints[joint].voltage or self.supply.voltage

    def on_each_bus(self) -> list[Self]:
        """A robot of one bus for each that has joints, in the file's order. The first has the sensors."""
        if not self.buses:
            return [self]
        parts: list[Self] = []
        for key, bus in [(None, self.bus), *self.buses.items()]:
            own = {name: each for name, each in self.joints.items() if each.bus == key}
            joints = {name: each.model_copy(update={"bus": None}) for name, each in own.items()}
            sensors: dict[str, Any] = {"imu": None, "feet": {}} if parts else {}
            if joints:
                parts.append(self.model_copy(update={"bus": bus, "buses": {}, "joints": joints, **sensors}))
        return parts

    @property
    def port(self) -> str | None:
        """The default for `--port`: that of each bus, joined by commas. None unless all have one."""
        ports = [part.bus.port or "" for part in self.on_each_bus()]
        return ",".join(ports) if all(ports) else None

    def wired_to(self, port: str) -> list[tuple[Self, str]]:
        """`on_each_bus`, each with its part of `port`."""
        parts = self.on_each_bus()
        ports = [each.strip() for each in port.split(",")] if len(parts) > 1 else [port]
        if len({*ports} - {""}) != len(parts) or len(ports) != len(parts):
            first = ", ".join(part.names[0] for part in parts)
            raise InputError(
                f"{self.source}: has {len(parts)} buses, so --port takes as many ports, joined by commas: "
                f"those of {first}"
            )
        return list(zip(parts, ports, strict=True))

    def protocols(self) -> list[str]:
        """That of each bus. Raises `InputError` if only the simulator can run its servos."""
        for name, joint in self.joints.items():
            if not joint.servo_type.driven:
                lack = " Its servo file has no `model_number`." if joint.described else ""
                raise InputError(
                    f"{self.source}: joints: {name} is an {joint.servo}, which can only be simulated: use "
                    f"`run --backend sim`, `replay` or `fit`.{lack}"
                )
        protocols: list[str] = []
        for part in self.on_each_bus():
            examples = {joint.servo_type.protocol: name for name, joint in reversed(part.joints.items())}
            if len(examples) > 1:
                mix = " and ".join(
                    sorted(f"{name} is an {self.joints[name].servo}" for name in examples.values())
                )
                raise InputError(
                    f"{self.source}: joints: {mix}, but one bus carries one family of servos. "
                    "Put the others on a second, with `buses`"
                )
            protocols += examples
        return protocols

    def supply_warnings(self) -> list[str]:
        """One for each of its kinds of servo that cannot take its voltage."""
        warnings = []
        for name, joint in self.joints.items():
            (low, high), volts = joint.servo_type.volts, self.voltage_of(name)
            if not low <= volts <= high:
                key = f"joints.{name}.voltage" if joint.voltage else "supply.voltage"
                warnings.append(
                    f"{self.source}: {key} is {volts:g} V, but an {joint.servo} takes {low:g} to {high:g} V. "
                    "Unless the servo parameters are another motor's, the simulation is of no real servo"
                )
        return list(dict.fromkeys(warnings))

    def with_base(self, base: Base) -> Self:
        """A copy with that `simulation.base`."""
        return self.model_copy(update={"simulation": self.simulation.model_copy(update={"base": base})})


def load_robot(path: Path, model: Path | None = None, base: Base | None = None) -> Robot:
    """Read and check a robot file. `model` replaces its MJCF, and `base` its `simulation.base`."""
    robot = validate(Robot, read_yaml(path), path)
    robot._path = path
    if model is not None:
        robot = robot.model_copy(update={"model": model.absolute()})
    return robot.with_base(base) if base else robot


def grips(joint: str) -> bool:
    """Whether a joint of this name may hold something."""
    return "gripper" in joint.casefold() or "jaw" in joint.casefold()


def _spellings(name: str, joint: Joint) -> set[str]:
    return {each.casefold() for each in (name, *joint.aliases)}


def _merged(defaults: Any, own: Any) -> Any:
    """`own` on top of `defaults`, also inside a section such as `gains`."""
    if not (isinstance(defaults, Mapping) and isinstance(own, Mapping)):
        return own
    merged = {**defaults, **own}
    for key in defaults.keys() & own.keys():
        if isinstance(defaults[key], Mapping) and isinstance(own[key], Mapping):
            merged[key] = {**defaults[key], **own[key]}
    return merged
