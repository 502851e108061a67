"""Takes over an MJCF: our servos replace its actuators, and its base is held or let go."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import mujoco
import numpy as np

from mujoco_sim_node.scene.imu import add_imu
from mujoco_sim_node.scene.joint_ranges import check_ranges
from mujoco_sim_node.scene.table import add_tables, set_tables
from mujoco_sim_node.servo.friction import STIFF_SOLIMP, STIFF_SOLREF
from mujoco_sim_node.servo.parameters import Params, ServoParams
from servotwin_core.errors import InputError, unknown
from servotwin_core.robot import Robot
from servotwin_core.units import Bools, Floats

_HINGE, _BALL, _FREE = mujoco.mjtJoint.mjJNT_HINGE, mujoco.mjtJoint.mjJNT_BALL, mujoco.mjtJoint.mjJNT_FREE

GROUNDS = mujoco.mjtGeom.mjGEOM_PLANE, mujoco.mjtGeom.mjGEOM_HFIELD
LEAST_FRICTION = 1e-12
"""N m. Above 0, so that MuJoCo always keeps a constraint row for each servo."""
# The backlash hinge of pollen-robotics/microduck_rl.
_PLAY_ARMATURE = 0.001  # kg m^2
_PLAY_DAMPING = 0.01  # N m s/rad
_PLAY_SOLIMP = (0.95, 0.999, 0.0001, 0.5, 2.0)
_LOCKED_FRICTION = 1000.0  # N m, far beyond any hobby servo
_CHANGING = (
    *("body_inertia", "body_mass", "body_pos", "eq_data", "jnt_range"),
    *("geom_conaffinity", "geom_contype", "geom_friction", "pair_friction", "geom_solref", "pair_solref"),
    *("body_ipos", "body_sameframe", "geom_sameframe", "site_sameframe", "bvh_aabb"),
)
"""The model's arrays that placing the robot or tuning the model changes."""


class Added(NamedTuple):
    """Which parts of ours the model needs at one joint."""

    backlash: bool
    give: bool
    table: bool


@dataclass(frozen=True)
class Mechanism:
    """A compiled model, and the ids of the robot's parts in it."""

    model: mujoco.MjModel
    hinges: list[int]
    """For each servo."""
    plays: list[int | None]
    """Each servo's backlash hinge."""
    gives: list[int | None]
    """The hinge in which each servo's link bends."""
    base: int
    """The body at the root of the robot."""
    floating_body: int | None
    """The body that the MJCF lets float, even if it is now held."""
    grip: int | None
    """For a free base: a weld to the world, which starts switched off."""
    added: dict[str, Added] | None
    """As `added_parts` gave them. None with a `springdamper`, whose values only the compiler derives."""
    in_degrees: set[int]
    """The backlash hinges whose range the compiler read in degrees."""
    compiled: dict[str, Floats]
    """Copies of the model's arrays that change later, by name."""


def added_parts(params: Params) -> dict[str, Added]:
    """By joint."""
    return {
        name: Added(servo.backlash > 0, servo.give > 0, servo.table_height > -math.inf)
        for name, servo in params.items()
    }


def spec_source(robot: Robot, spec: mujoco.MjSpec | None, drawn: bool) -> Callable[[Params], mujoco.MjSpec]:
    """Gives a new copy of `spec` as it is now, or of the robot's MJCF, each time that a model is compiled.

    Unless `drawn`, the MJCF loses the shapes that are only drawn, which are most of the cost of compiling.
    A table meets those too, so parameters that have one keep those of the links that touch it.
    """
    if spec is not None:
        kept = spec.copy()
        return lambda params: kept.copy()
    if drawn:
        return lambda params: read_spec(robot)
    bare = _undrawn(robot)
    compile_spec(bare, robot)  # Drops them for good.
    bare.compiler.discardvisual = False
    return lambda params: (
        _undrawn(robot) if any(each.table for each in added_parts(params).values()) else bare.copy()
    )


def _undrawn(robot: Robot) -> mujoco.MjSpec:
    """Compiling it drops the shapes that nothing touches."""
    spec = read_spec(robot)
    spec.compiler.discardvisual, spec.compiler.fusestatic = True, False
    return spec


def read_spec(robot: Robot) -> mujoco.MjSpec:
    if robot.model is None:
        raise InputError(
            f"{robot.source}: names no MJCF to simulate; give --model, or set `model`. "
            "If the robot has none, docs/log-formats.md has a small one to start from"
        )
    if not robot.model.is_file():
        raise InputError(f"{robot.model}: no such MJCF file")
    try:
        return mujoco.MjSpec.from_file(str(robot.model))
    except ValueError as error:
        raise _broken(robot, error) from error


def take_over(spec: mujoco.MjSpec, robot: Robot, params: Params) -> Mechanism:
    """Change `spec` to suit the robot file, and compile it."""
    hinges = find_hinges(spec, robot)
    _set_options(spec, robot)
    drop_keyframes(spec)
    for hinge in hinges:
        _make_servo(hinge, params[hinge.name], stiff=robot.simulation.friction == "stiff")
    plays = [_play(hinge, robot, params[hinge.name].backlash) for hinge in hinges]
    gives = [_beside(hinge, "give") if params[hinge.name].give else None for hinge in hinges]
    add_tables(spec, hinges, params)
    root = _root(hinges[0])
    if robot.imu:
        add_imu(spec, robot, robot.imu, root)
    floating = _set_base(spec, robot, root)
    _lock_others(spec, [*hinges, *filter(None, plays + gives)])
    grip = _add_grip(spec, root) if robot.simulation.base == "free" else None
    model = compile_spec(spec, robot)
    check_ranges(model, robot, walks=floating is not None)
    set_tables(model, params)
    _skip_idle_searches(model)
    plain = not any(joint.springdamper.any() for joint in spec.joints)
    return Mechanism(
        model,
        [hinge.id for hinge in hinges],
        [play.id if play else None for play in plays],
        [give.id if give else None for give in gives],
        root.id,
        floating.id if floating else None,
        grip.id if grip else None,
        added_parts(params) if plain else None,
        {play.id for play in plays if play and play.compiler.degree},
        {name: getattr(model, name).copy() for name in _CHANGING},
    )


def compile_spec(spec: mujoco.MjSpec, robot: Robot) -> mujoco.MjModel:
    """Raises `InputError` with MuJoCo's reason."""
    try:
        return spec.compile()
    except ValueError as error:
        raise _broken(robot, error) from error


def drop_keyframes(spec: mujoco.MjSpec) -> None:
    """They are sized for the joints as they were."""
    for key in list(spec.keys):
        spec.delete(key)


def find_hinges(spec: mujoco.MjSpec, robot: Robot) -> list[mujoco.MjsJoint]:
    """For each of the robot's joints. Raises `InputError` if one is missing."""
    return [_hinge(spec, robot, name) for name in robot.names]


def hold_base(spec: mujoco.MjSpec, joint: mujoco.MjsJoint) -> tuple[mujoco.MjsBody, bool]:
    """Fix the base of the robot that has `joint`. Returns that body, and whether the MJCF let it float."""
    root = _root(joint)
    free = _free_joint(root)
    if free is not None:
        spec.delete(free)
    _keep_parent_filter(spec, root)
    return root, free is not None


def solid_shapes(model: mujoco.MjModel) -> Bools:
    """For each geom, whether it can collide."""
    solid: Bools = (model.geom_contype | model.geom_conaffinity) != 0
    solid[model.pair_geom1] = solid[model.pair_geom2] = True
    return solid


def _broken(robot: Robot, error: ValueError) -> InputError:
    return InputError(f"{robot.model}: MuJoCo cannot load it: {' '.join(str(error).split())}")


def _hinge(spec: mujoco.MjSpec, robot: Robot, name: str) -> mujoco.MjsJoint:
    joint = spec.joint(name)
    if joint is None:
        hinges = [each.name for each in spec.joints if each.name and each.type == _HINGE]
        raise InputError(f"{robot.model}: lacks a joint of {robot.source}: {unknown('joint', name, hinges)}")
    if joint.type != _HINGE:
        raise InputError(f"{robot.model}: {name} is not a hinge, so a servo cannot turn it")
    return joint


def _set_options(spec: mujoco.MjSpec, robot: Robot) -> None:
    option, off = spec.option, mujoco.mjtDisableBit
    option.timestep = robot.simulation.timestep
    option.disableflags |= int(off.mjDSBL_ACTUATION)
    for needed in (off.mjDSBL_CONSTRAINT, off.mjDSBL_FRICTIONLOSS, off.mjDSBL_DAMPER, off.mjDSBL_AUTORESET):
        option.disableflags &= ~int(needed)
    option.enableflags &= ~int(mujoco.mjtEnableBit.mjENBL_SLEEP)
    spec.compiler.fusestatic = False
    for actuator in spec.actuators:
        actuator.armature = 0
        actuator.damping[:] = 0
    if robot.simulation.friction == "stiff":  # Models made for GPUs stop the solver after one iteration.
        usual = mujoco.MjOption()
        option.iterations = max(option.iterations, usual.iterations)
        option.ls_iterations = max(option.ls_iterations, usual.ls_iterations)


def _skip_idle_searches(model: mujoco.MjModel) -> None:
    """Each step would look for islands in a single tree, and for contacts where there are no shapes."""
    if model.ntree == 1:
        model.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_ISLAND)
    if model.ngeom + model.nflex == 0:
        model.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_CONTACT)


def _make_servo(hinge: mujoco.MjsJoint, servo: ServoParams, stiff: bool) -> None:
    hinge.armature = servo.armature
    hinge.damping = (servo.friction_viscous, 0, 0)
    hinge.frictionloss = max(servo.friction_base, LEAST_FRICTION)
    if stiff:
        hinge.solref_friction, hinge.solimp_friction = STIFF_SOLREF, STIFF_SOLIMP


def _play(hinge: mujoco.MjsJoint, robot: Robot, backlash: float) -> mujoco.MjsJoint:
    """The servo's backlash hinge, or None. The MJCF's own is kept, and resized if `backlash` is given."""
    body = hinge.parent
    twins = (
        each
        for each in body.joints
        if each.name not in robot.joints
        and each.type == _HINGE
        and np.allclose([each.axis, each.pos], [hinge.axis, hinge.pos])
    )
    play = next(twins, None)
    if play is not None:
        play.name = play.name or f"{hinge.name}_backlash"
    if backlash == 0:
        return play
    play = play or _beside(hinge, "backlash")
    play.range = np.array([-0.5, 0.5]) * (np.degrees(backlash) if play.compiler.degree else backlash)
    play.limited = mujoco.mjtLimited.mjLIMITED_TRUE
    play.armature, play.damping, play.stiffness = _PLAY_ARMATURE, (_PLAY_DAMPING, 0, 0), (0, 0, 0)
    play.frictionloss = play.ref = play.margin = 0
    play.solref_limit, play.solimp_limit = STIFF_SOLREF, _PLAY_SOLIMP
    return play


def _beside(hinge: mujoco.MjsJoint, purpose: str) -> mujoco.MjsJoint:
    """A free hinge on the same axis."""
    added = hinge.parent.add_joint(
        name=f"{hinge.name}_{purpose}", type=_HINGE, pos=hinge.pos, axis=hinge.axis
    )
    if hinge.frame is not None:
        added.set_frame(hinge.frame)
    added.limited, added.armature = mujoco.mjtLimited.mjLIMITED_FALSE, _PLAY_ARMATURE
    added.frictionloss = added.ref = added.springref = 0
    return added


def _root(hinge: mujoco.MjsJoint) -> mujoco.MjsBody:
    root = hinge.parent
    while root.parent.name != "world":
        root = root.parent
    return root


def _set_base(spec: mujoco.MjSpec, robot: Robot, root: mujoco.MjsBody) -> mujoco.MjsBody:
    """Hold or free `root`. Returns it if the MJCF lets it float, else None."""
    free = _free_joint(root)
    if robot.simulation.base == "free":
        if free is None:
            raise InputError(f"{robot.model}: has no free joint, so its base can only be `fixed`")
        if not any(geom.type in GROUNDS for geom in spec.geoms):
            spec.worldbody.add_geom(type=GROUNDS[0], size=(0, 0, 0.05), contype=1, conaffinity=1, condim=3)
    elif free is not None:
        hold_base(spec, free)
    return root if free else None


def _free_joint(root: mujoco.MjsBody) -> mujoco.MjsJoint:
    return next((joint for joint in root.joints if joint.type == _FREE), None)


def _add_grip(spec: mujoco.MjSpec, root: mujoco.MjsBody) -> mujoco.MjsEquality:
    root.name = root.name or "unnamed_body_base"
    grip = spec.add_equality(
        type=mujoco.mjtEq.mjEQ_WELD, objtype=mujoco.mjtObj.mjOBJ_BODY, name1="world", name2=root.name
    )
    grip.active = False
    grip.data[:3] = 0  # The anchor, at the base's origin.
    grip.solref, grip.solimp = STIFF_SOLREF, STIFF_SOLIMP
    return grip


def _keep_parent_filter(spec: mujoco.MjSpec, root: mujoco.MjsBody) -> None:
    """MuJoCo ignores contact between a body and its parent, but no longer once the parent is fixed."""
    for index, body in enumerate(spec.bodies):
        body.name = body.name or f"unnamed_body_{index}"
    trunk = list(_welded(root))
    limbs = [part for body in trunk for child in body.bodies if child.joints for part in _welded(child)]
    for body in trunk:
        for limb in limbs:
            spec.add_exclude(bodyname1=body.name, bodyname2=limb.name)


def _welded(body: mujoco.MjsBody) -> Iterator[mujoco.MjsBody]:
    yield body
    for child in body.bodies:
        if not child.joints:
            yield from _welded(child)


def _lock_others(spec: mujoco.MjSpec, ours: list[mujoco.MjsJoint]) -> None:
    """Hold the joints that the robot file leaves out, except those that a spring or linkage moves."""
    names = {joint.name for joint in ours}
    driven = {actuator.target for actuator in spec.actuators}
    linkage = bool(spec.equalities or spec.tendons)
    for index, joint in enumerate(spec.joints):
        if joint.type == _FREE or joint.name in names:
            continue
        if joint.name not in driven and (linkage or joint.stiffness.any()):
            continue
        if joint.type == _BALL:
            joint.frictionloss = _LOCKED_FRICTION
            joint.solref_friction, joint.solimp_friction = STIFF_SOLREF, STIFF_SOLIMP
            continue
        joint.name = joint.name or f"unnamed_joint_{index}"
        lock = spec.add_equality(type=mujoco.mjtEq.mjEQ_JOINT, name1=joint.name)
        lock.data[:] = 0
        lock.solref, lock.solimp = STIFF_SOLREF, STIFF_SOLIMP
