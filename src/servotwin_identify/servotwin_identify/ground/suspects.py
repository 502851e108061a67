"""What can be wrong with a robot on its feet: the servos' faults, and those that show only there."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise

from mujoco_sim_node.servo.parameters import WHOLE_ROBOT
from servotwin_identify.engine.faults import (
    FAULTS,
    HEALTHY_SPREAD,
    Fault,
    added,
    either_way,
    factor,
    more_than,
    ratio,
)
from servotwin_identify.engine.parameters import DRIFT, PARAMETERS
from servotwin_identify.engine.problem import Simulated, Values, Variable
from servotwin_identify.ground.problem import Evidence

_OF_SERVOS = ("delay", "error_gain_ratio", "armature", "friction_base", "friction_viscous")
_OF_THE_BODY = {"mass_ratio": 0.1, "com_x": 0.7, "com_y": 0.5}
"""As `HEALTHY_SPREAD`: 5 % of the mass, and 2 % of its centre's height, for each metre of that height."""
_OF_THE_IMU = {"imu_roll": 0.12, "imu_pitch": 0.12, "imu_delay": 0.12}
"""1.4 degrees and 5 ms."""
_OF_A_ZERO = 0.2
"""10 mrad. With both feet down, zeros that are a little off make the legs push against each other."""
_ONE_JOINT = 2.0
"""Added to the cost of a fault that could as well have been on any other joint."""
_WIRING_COST = 10.0
_MOVES = {
    **dict.fromkeys(("offset", "scale", "tilt"), (-1.2, 1.2)),
    **dict.fromkeys(("drag", "inertia", "strength"), (1.3,)),
    "friction": (0.9, 1.8),
    "centre": (-0.6, 0.6),
    "zero": (4.0, 7.5),
}
"""To start from, on the parameter's axis, for the faults that have no `tries`."""
_MILD_GAIN = 0.77
"""One more ratio to start from: from the others, a fit takes part of so small a loss of gain for mass."""
_NEED_AN_IMU = (
    "sensor_delay",
    "give",
    "imu_delay",
    "tilt",
    "heading",
    "drift",
    "mass",
    "payload",
    "centre",
    "slip",
    "soft",
)


def _apart(*names: str) -> Callable[[Values, Simulated], float]:
    return lambda values, joint: math.hypot(*(values[name] - joint.values[name] for name in names))


def _only_here(cause: str, unit: str, names: tuple[str, ...], notable: float, cost: float) -> Fault:
    size = added(names[0]) if len(names) == 1 else _apart(*names)
    return Fault(cause, unit, (names,), size, either_way(notable), cost, PARAMETERS[names[0]].tries)


def ground_faults(mass: float, height: float, seconds: float) -> dict[str, Fault]:
    """For a robot of this many kg, whose centre of mass is this many metres above the floor.

    A drift counts from 4 degrees in the `seconds` for which it was watched.
    """
    return {
        "sensor_delay": Fault(
            "sensor_delay",
            "s",
            (("sensor_delay",),),
            added("sensor_delay"),
            either_way(0.01),
            6.0,
            (0.03, 0.08),
        ),
        "give": Fault(
            "give",
            "rad/(N m)",
            (("give",),),
            added("give"),
            more_than(lambda joint: 0.1 / joint.stall_torque),
            6.0,
        ),
        "imu_delay": _only_here("imu_delay", "s", ("imu_delay",), 0.015, 4.0),
        "tilt": _only_here("imu_mounting", "rad", ("imu_roll", "imu_pitch"), math.radians(4), 4.0),
        "heading": Fault(
            "imu_mounting",
            "rad",
            (("imu_yaw",),),
            added("imu_yaw"),
            either_way(math.radians(15)),
            6.0,
            (-1.57, 1.57, 3.14),
        ),
        "drift": _only_here("estimator_drift", "rad/s", DRIFT, 0.07 / max(seconds, 3), 4.0),
        "mass": Fault(
            "model", "ratio", (("mass_ratio",),), ratio("mass_ratio"), factor(1.15), 5.0, (0.75, 1.35)
        ),
        "payload": Fault(
            "model", "kg", (("payload",),), added("payload"), either_way(0.12 * mass), 5.0, (0.3 * mass,)
        ),
        "centre": _only_here("model", "m", ("com_x", "com_y"), 0.05 * height, 4.5),
        "slip": Fault(
            "floor",
            "",
            (("floor_friction",),),
            lambda values, joint: values["floor_friction"],
            lambda size, joint: 0.45 / size,
            5.0,
            (0.08, 0.16, 0.3),
        ),
        "soft": _only_here("floor", "s", ("floor_softness",), 0.025, 6.0),
        "zero": Fault(
            "offset", "rad", (("encoder_bias",),), added("encoder_bias"), either_way(0.08), 6.0, mistake=True
        ),
    }


@dataclass(frozen=True)
class Suspect:
    """A fault of one joint or of all, or a mistake in the wiring."""

    key: str
    joints: tuple[str, ...]
    fault: Fault | None = None
    """None for a joint that is `inverted`, or two that are `swapped`."""

    @property
    def variables(self) -> list[Variable]:
        """What it sets free."""
        return [Variable(name, self.joints) for name in self.fault.hypotheses[0]] if self.fault else []

    @property
    def cause(self) -> str:
        """As a finding names it."""
        return self.fault.cause if self.fault else self.key

    @property
    def cost(self) -> float:
        """As `Fault.cost`."""
        return self.fault.cost + _ONE_JOINT * (len(self.joints) == 1) if self.fault else _WIRING_COST


class Lineup:
    """The suspects for some evidence, less any whose parameters the user has fixed."""

    def __init__(self, evidence: Evidence) -> None:
        self._evidence, stance = evidence, evidence.stances[0]
        plant, self._legs = stance.staged.plant, stance.legs
        self._faults = FAULTS | ground_faults(
            float(plant.model.body_subtreemass[plant.base]),
            stance.legs.height,
            stance.time[-1] - stance.attitude.time[0],
        )
        spreads = {name: HEALTHY_SPREAD[name] for name in _OF_SERVOS} | _OF_THE_BODY
        spreads |= {name: spreads[name] * stance.legs.height for name in ("com_x", "com_y")}
        spreads |= _OF_THE_IMU if evidence.has_imu else {}
        self.healthy = {
            Variable(name, joints): each for name, each in spreads.items() if (joints := self.having(name))
        }
        """How a sound robot differs from the simulator: a standard deviation for each of these variables."""
        self.healthy |= {each.variables[0]: _OF_A_ZERO for each, _ in self.zeros()}

    def having(self, name: str) -> tuple[str, ...]:
        """The joints on which a parameter may move."""
        servos = self._evidence.servos
        free = tuple(joint for joint, servo in servos.items() if name not in servo.rules.fixed)
        if name in (*WHOLE_ROBOT, *DRIFT) and len(free) < len(servos):
            return ()
        return tuple(each for each in free if each in self._legs.joints) if name == "give" else free

    def shared(self, key: str) -> Suspect:
        """A fault on all joints."""
        return Suspect(key, self.having(self._faults[key].parameters[0]), self._faults[key])

    def of_all(self) -> Iterator[tuple[Suspect, list[dict[Variable, float]]]]:
        """Each fault on all joints, with the moves to start from."""
        for key, fault in self._faults.items():
            suspect = self.shared(key)
            unseen = key in _NEED_AN_IMU and not self._evidence.has_imu
            if key == "drift" and not unseen:  # Only one that the gyro has seen too is tried.
                seen, servo = self._evidence.stances[0].drift, self._evidence.servos[suspect.joints[0]]
                if fault.distance(math.hypot(*seen), servo) > 0.5:
                    yield (
                        suspect,
                        [
                            {
                                each: servo.move_to(each.name, rate)
                                for each, rate in zip(suspect.variables, seen, strict=True)
                            }
                        ],
                    )
            elif key not in ("winding", "zero") and suspect.joints and not unseen:
                moves = self._tries(key, fault, suspect.joints[0])
                yield suspect, [{variable: each} for variable in suspect.variables for each in moves]

    def of_one(self, shared: Suspect, joint: str) -> Suspect | None:
        """The same fault on one joint, if a joint can have it alone."""
        alone = shared.key in FAULTS and joint in shared.joints
        alone &= shared.variables[0].name not in self._evidence.servos[joint].rules.shared
        return Suspect(shared.key, (joint,), shared.fault) if alone else None

    def zeros(self) -> Iterator[tuple[Suspect, list[dict[Variable, float]]]]:
        """A wrong zero on each joint of the legs, with the moves to start from: the small ones first."""
        for joint in self.having("encoder_bias") if self._evidence.has_imu else ():
            if joint in self._legs.joints:
                suspect = Suspect("zero", (joint,), self._faults["zero"])
                yield (
                    suspect,
                    [{suspect.variables[0]: way * each} for each in _MOVES["zero"] for way in (1, -1)],
                )

    def wirings(self) -> list[Suspect]:
        """Each joint of the legs inverted, or swapped with the next or with its match on another leg."""
        limbs = self._legs.limbs
        pairs = [pair for limb in limbs for pair in pairwise(limb)]
        pairs += [pair for one, other in pairwise(limbs) for pair in zip(one, other, strict=False)]
        return [Suspect("inverted", (each,)) for each in self._legs.joints] + [
            Suspect("swapped", each) for each in pairs if each[0] != each[1]
        ]

    def _tries(self, key: str, fault: Fault, joint: str) -> list[float]:
        servo, name = self._evidence.servos[joint], fault.parameters[0]
        if key in _MOVES:
            return list(_MOVES[key])
        values = fault.tries[::2] if len(fault.tries) > 5 else fault.tries or servo.axes[name].tries
        if key == "gain":
            values = (*values, _MILD_GAIN)
        if key in ("gain", "mass"):
            values = tuple(each * servo.values[name] for each in values)
        return [servo.move_to(name, each) for each in values]
