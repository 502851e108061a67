"""The user's MJCF with native servos, as files beside copies of its assets."""

import math
import re
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

import mujoco

from mujoco_sim_node.params import ServoParams
from mujoco_sim_node.scene.mjcf import GROUNDS
from mujoco_sim_node.servo import friction
from mujoco_sim_node.servo.friction import STIFF_SOLIMP, STIFF_SOLREF
from mujoco_sim_node.servo.parameters import WHOLE_ROBOT
from replay_compare.export.keyframes import keeping_keyframes
from replay_compare.export.mechanics import Mechanics
from replay_compare.export.rivals import ON_JOINT, remove_rivals
from replay_compare.export.servos import FLOOR, IMU, IN_TABLE, Servos, Step, drop_all_but, dropping
from servotwin_core.errors import InputError
from servotwin_core.log import Pendulum
from servotwin_core.robot import Robot
from servotwin_core.sections.joint import Gains

# A servo as MuJoCo's own position actuator and joint.

READOUT = ("sensor_delay", "velocity_delay", "encoder_bias", "encoder_noise", "encoder_step", "velocity_step")
"""What changes the readings and not the mechanics. A training environment adds these to its observations."""

_KNOWN = (
    *("error_gain_ratio", "derivative_gain", "max_pwm", "max_current", "delay"),
    *friction.COEFFICIENTS,
    *WHOLE_ROBOT,
)
_ABSORBED = "frictionloss, damping"
_HINGES = ("backlash", "give")


@dataclass(frozen=True)
class Extra:
    """What is added to a joint to stand in for the physics that MuJoCo lacks."""

    frictionloss: float = 0.0
    """N m."""
    viscous_damping: float = 0.0
    """N m s/rad."""


@dataclass(frozen=True)
class Native:
    """In SI units, and named as in mjlab's `BuiltinPositionActuatorCfg`."""

    stiffness: float
    damping: float
    """The actuator's `kv`, which counts towards `effort_limit` as the firmware's D term does to the duty."""
    effort_limit: float
    viscous_damping: float
    """The joint's. It includes the back-EMF, which goes on braking when the duty saturates."""
    armature: float
    frictionloss: float
    delay: float


def native(servo: ServoParams, gains: Gains, volts: float, extra: Extra) -> Native:
    stall = servo.stall_torque(volts)
    return Native(
        stiffness=servo.stiffness(volts, gains.p),
        damping=stall * gains.d * servo.derivative_gain,
        effort_limit=min(stall * servo.max_pwm, servo.kt * servo.max_current),
        viscous_damping=max(servo.friction_viscous + servo.back_emf_damping + extra.viscous_damping, 0.0),
        armature=servo.armature,
        frictionloss=max(servo.friction_base + extra.frictionloss, 0.0),
        delay=servo.delay,
    )


def natives(servos: Servos, extras: Mapping[str, Extra], bench: Pendulum | None = None) -> dict[str, Native]:
    """By joint, at the robot file's gains and voltage or at those of `bench`."""
    volts = bench.voltage if bench else servos.robot.supply.voltage
    found = {}
    for name, joint in servos.robot.joints.items():
        gains = joint.gains.model_copy(update={"p": bench.p_gain, "d": 0} if bench else {})
        found[name] = native(servos.params[name], gains, volts, extras.get(name, Extra()))
    return found


def mechanical_steps() -> list[Step]:
    """The mechanics and firmware that MuJoCo lacks."""
    return [
        Step("load and Stribeck friction", _ABSORBED, dropping(friction.TERMS)),
        *drop_all_but({*_KNOWN, *READOUT}, {"dead_band": _ABSORBED, "max_acceleration": IN_TABLE}),
    ]


@dataclass(frozen=True)
class Variant:
    """What a file has beyond model.xml, which keeps the user's joints and loads in MuJoCo 3.3."""

    hinges: bool = False
    """For backlash and give. They lengthen `qpos`."""
    delay: bool = False
    """Older versions refuse its attributes."""

    @property
    def name(self) -> str:
        return "mjcf" + "_hinges" * self.hinges + "_delay" * self.delay

    @property
    def file(self) -> str:
        return f"model{self.name.removeprefix('mjcf')}.xml"


def variants(servos: Servos) -> list[Variant]:
    """Those that differ for these servos, the plainest first."""
    step, params = servos.robot.simulation.timestep, servos.params.values()
    hinges = {False, any(servo.backlash or servo.give for servo in params)}
    delay = {False, any(_held_delay(servo.delay, step) for servo in params)}
    return [Variant(*each) for each in product(sorted(hinges), sorted(delay))]


def lost_steps(servos: Servos, variant: Variant, spec: mujoco.MjSpec) -> list[Step]:
    """All that a file lacks, with where to find it. `spec` is the file's."""
    steps = [step for step in mechanical_steps() if step.name not in _HINGES]
    if not variant.hinges:
        steps += [
            Step(name, f"in {replace(variant, hinges=True).file}", dropping([name])) for name in _HINGES
        ]
    if not variant.delay:
        delayed = replace(variant, delay=True)
        where = f"in {delayed.file}" if delayed in variants(servos) else IN_TABLE
        steps.append(Step("delay", where, dropping(["delay"])))
    floor = () if any(geom.type in GROUNDS for geom in spec.geoms) else FLOOR
    return [*steps, *(Step(name, IN_TABLE, dropping([name])) for name in (*READOUT, *floor, *IMU))]


def _held_delay(delay: float, timestep: float) -> float:
    """Any delay above 0 lasts at least a step in MuJoCo."""
    return delay if delay >= timestep / 2 else 0.0


_LINEAR = 1
"""An actuator's `interp`, which makes its delay finer than a step."""
_ASSETS = "assets"


def set_variant(
    spec: mujoco.MjSpec, robot: Robot, mechanics: Mechanics, natives: Mapping[str, Native], variant: Variant
) -> list[str]:
    """Put into `spec` all of the fit that `variant` holds. Returns the actuators that had to go."""
    if not variant.delay:
        natives = {name: replace(each, delay=0.0) for name, each in natives.items()}
    mechanics.set_whole_robot(spec)
    mechanics.name_backlash_hinges(spec)
    with keeping_keyframes(spec):
        rivals = remove_rivals(spec, robot.names)
        set_servos(spec, robot, natives)
        if variant.hinges:
            mechanics.add_hinges(spec)
    return rivals


def set_servos(spec: mujoco.MjSpec, robot: Robot, natives: Mapping[str, Native]) -> None:
    """Give each joint its values and a position actuator. An existing actuator keeps its name and place."""
    option, stiff = spec.option, robot.simulation.friction == "stiff"
    option.timestep = robot.simulation.timestep
    off = mujoco.mjtDisableBit
    for needed in (off.mjDSBL_ACTUATION, off.mjDSBL_CONSTRAINT, off.mjDSBL_FRICTIONLOSS, off.mjDSBL_DAMPER):
        option.disableflags &= ~int(needed)
    if stiff:
        option.iterations = max(option.iterations, mujoco.MjOption().iterations)
        option.ls_iterations = max(option.ls_iterations, mujoco.MjOption().ls_iterations)
    for name, native in natives.items():
        hinge = spec.joint(name)
        hinge.armature, hinge.frictionloss = native.armature, native.frictionloss
        hinge.damping = (native.viscous_damping, 0, 0)
        if hinge.actfrcrange.any():
            hinge.actfrclimited = mujoco.mjtLimited.mjLIMITED_FALSE
        if stiff:
            hinge.solref_friction, hinge.solimp_friction = STIFF_SOLREF, STIFF_SOLIMP
        _make_position(_actuator(spec, robot, name), native, option.timestep)


def actuators_of(spec: mujoco.MjSpec, joint: str) -> list[mujoco.MjsActuator]:
    return [each for each in spec.actuators if each.trntype in ON_JOINT and each.target == joint]


def _actuator(spec: mujoco.MjSpec, robot: Robot, joint: str) -> mujoco.MjsActuator:
    found = actuators_of(spec, joint)
    if len(found) > 1:
        raise InputError(f"{robot.model}: {joint} has {len(found)} actuators, and a servo is one; keep one")
    if found:
        return found[0]
    name = joint if spec.actuator(joint) is None else f"{joint}_servo"
    return spec.add_actuator(name=name, trntype=ON_JOINT[0], target=joint)


def _make_position(actuator: mujoco.MjsActuator, native: Native, timestep: float) -> None:
    takes_angles = actuator.gear[0] == 1 and actuator.gainprm[0] == -actuator.biasprm[1] != 0
    if not takes_angles and actuator.ctrlrange.any():  # Its range is one of torques or speeds.
        actuator.ctrllimited = mujoco.mjtLimited.mjLIMITED_FALSE
    inherit = actuator.inheritrange if takes_angles else 0
    actuator.gainprm[:] = actuator.biasprm[:] = actuator.damping[:] = actuator.armature = 0
    actuator.dyntype, actuator.actlimited = mujoco.mjtDyn.mjDYN_NONE, mujoco.mjtLimited.mjLIMITED_FALSE
    actuator.gear = (1, 0, 0, 0, 0, 0)
    actuator.set_to_position(kp=native.stiffness, kv=native.damping)
    actuator.inheritrange = inherit
    actuator.forcerange = (-native.effort_limit, native.effort_limit)
    actuator.forcelimited = mujoco.mjtLimited.mjLIMITED_TRUE
    actuator.delay = _held_delay(native.delay, timestep)
    actuator.nsample = math.ceil(actuator.delay / timestep) + 1 if actuator.delay else 0
    actuator.interp = _LINEAR if actuator.delay else 0


def write_mjcf(spec: mujoco.MjSpec, robot: Robot, path: Path) -> None:
    spec.compiler.savecompiled = spec.compiler.savecanonical = False  # As the user wrote it.
    try:
        path.write_text(_in_old_words(spec.to_xml()), encoding="utf-8")
        mujoco.MjModel.from_xml_path(str(path))
    except ValueError as error:
        raise InputError(f"{robot.model}: MuJoCo cannot save it: {' '.join(str(error).split())}") from error


def _in_old_words(xml: str) -> str:
    """MuJoCo saves a light's `directional` as `type`, which 3.3.0 refuses. Every version reads the former."""
    for kind, directional in (("directional", "true"), ("spot", "false")):
        xml = re.sub(rf'(<light\b[^>]*) type="{kind}"', rf'\1 directional="{directional}"', xml)
    return xml


def copy_assets(spec: mujoco.MjSpec, folder: Path) -> None:
    """Files keep their names, which an unnamed asset takes as its own. Namesakes get a folder each."""
    copies: dict[Path, str] = {}

    def copy(directory: str, file: str) -> str:
        source = Path(spec.modelfiledir, directory, Path(file).name if spec.strippath else file)
        if source not in copies:
            taken = (folder / _ASSETS / source.name).exists()
            copies[source] = f"{len(copies)}/{source.name}" if taken else source.name
            target = folder / _ASSETS / copies[source]
            target.parent.mkdir(parents=True, exist_ok=True)
            try:
                shutil.copyfile(source, target)
            except OSError as error:
                raise InputError(f"{source}: cannot copy this asset: {error.strerror}") from error
        return copies[source]

    for asset in (*spec.meshes, *spec.hfields, *spec.skins):
        asset.file = asset.file and copy(asset.compiler.meshdir, asset.file)
    for texture in spec.textures:
        texture.file = texture.file and copy(texture.compiler.texturedir, texture.file)
        texture.cubefiles = [file and copy(texture.compiler.texturedir, file) for file in texture.cubefiles]
    spec.strippath = False
    spec.meshdir = spec.texturedir = _ASSETS if copies else ""
    spec.modelfiledir = str(folder)
