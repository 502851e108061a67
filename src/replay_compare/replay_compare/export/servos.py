"""A robot's effective servo parameters, and the steps that reduce them to what a format holds."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass

from mujoco_sim_node.params import Params, ServoParams
from mujoco_sim_node.servo.parameters import IMU_TURN
from servotwin_core.robot import Robot
from servotwin_core.sections.joint import Joint, Limiters

Changes = dict[str, float]
"""New values for some of a servo's parameters."""

MASSES = ("mass_ratio", "payload", "com_x", "com_y")
FLOOR = ("floor_friction", "floor_softness")
IMU = ("imu_delay", *IMU_TURN)
ON_THE_GROUND = (*FLOOR, *IMU)
"""These change nothing while the base is fixed, so their loss has no measure here."""
IN_TABLE = "in ranges.csv"

_NO_EFFECT: Changes = {
    name: field.default for name, field in ServoParams.model_fields.items() if not field.is_required()
} | {"encoder_step": 0.0}
"""A parameter's default switches it off. So a new one is known here as soon as it exists."""
_NEEDS_REGISTER = {"integral_gain": "i", "derivative_filter": "d"}
"""These do nothing while that gain is 0."""
_SHAPES = ("dtheta_stribeck", "alpha", "table_stiffness")
"""These only shape what another parameter switches on."""


@dataclass(frozen=True)
class Servos:
    """What a simulation needs. The base is fixed, and the robot file's limiters are part of `params`."""

    robot: Robot
    params: Params

    @classmethod
    def of(cls, robot: Robot, params: Params) -> "Servos":
        limited = {name: params[name].limited(joint.limiters) for name, joint in robot.joints.items()}
        joints = {
            name: each.model_copy(update={"limiters": Limiters()}) for name, each in robot.joints.items()
        }
        return cls(robot.with_base("fixed").model_copy(update={"joints": joints}), limited)

    def changed(self, change: "Change") -> "Servos":
        params = {
            name: servo.model_copy(update=change(servo, self.robot.joints[name]))
            for name, servo in self.params.items()
        }
        return Servos(self.robot, params)

    def after(self, steps: Iterable["Step"]) -> "Servos":
        servos = self
        for step in steps:
            servos = servos.changed(step.change)
        return servos

    def without_sag(self) -> "Servos":
        supply = self.robot.supply.model_copy(update={"sag": 0.0})
        return Servos(self.robot.model_copy(update={"supply": supply}), self.params)


Change = Callable[[ServoParams, Joint], Changes]


@dataclass(frozen=True)
class Step:
    """One thing that a format cannot hold."""

    name: str
    instead: str
    """What the format has in its place."""
    change: Change


def dropping(names: Iterable[str]) -> Change:
    return lambda servo, joint: {name: _NO_EFFECT[name] for name in names}


def drop_all_but(known: Collection[str], instead: Mapping[str, str]) -> list[Step]:
    """A step for each parameter that is not `known` to a format."""

    def drop(name: str) -> Change:
        if register := _NEEDS_REGISTER.get(name):
            return lambda servo, joint: {name: 0.0} if getattr(joint.gains, register) else {}
        return dropping([name])

    return [
        Step(name, instead.get(name, "left out"), drop(name))
        for name in _NO_EFFECT
        if name not in (*known, *_SHAPES)
    ]
