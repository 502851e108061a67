"""What the rest of the robot does to each joint along a measured motion."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass

import mujoco
import numpy as np
from scipy.interpolate import CubicSpline

from mujoco_sim_node.plant import Plant
from mujoco_sim_node.scene.legs import carried_by
from mujoco_sim_node.scene.tuning import scale_links
from mujoco_sim_node.stepping.inverse import inverse_dynamics
from servotwin_core.units import Bools, Floats
from servotwin_identify.engine.stage import Stage
from servotwin_logs.cleaning.false_samples import false_positions

_CLOSEST_KNOTS_S = 0.008
"""Over less than this, a second difference of encoder ticks is mostly rounding."""


@dataclass(frozen=True)
class Loads:
    """Each array has a row for each reading and a column for each of the robot's joints. Torques in N m."""

    position: Floats
    """The readings, with missing and false ones filled in."""
    velocity: Floats
    acceleration: Floats
    false: Bools
    """The readings that no servo could have reached."""
    inertia: Floats
    """Of the links, without the rotor."""
    gravity: Floats
    tilt: Floats
    """A third axis: how much `gravity` rises for each radian that each joint turns."""
    coriolis: Floats
    coupling: Floats
    """From the other joints' acceleration, and from springs."""
    effort: Floats
    """Roughly the size of each motor's torque: all of the above, and its own inertia and friction."""
    height: Floats | None = None
    """Metres, of the point that can touch a table. It has no columns."""
    lift: Floats | None = None
    """How much `height` rises for each radian."""


def measure_loads(staged: Stage, masses: Mapping[str, float] | None = None) -> Loads:
    """One pass of MuJoCo's inverse dynamics along the log, with no contacts, and with `masses` scaled."""
    time = staged.positions.time
    false = false_positions(staged.positions, staged.targets)
    motion = np.zeros((3, *false.shape))
    for place, readings in enumerate(staged.positions.values.T):
        known = np.isfinite(readings) & ~false[:, place]
        if known.sum() > 1:
            motion[:, :, place] = _differentiate(time[known], readings[known], time)
        else:
            motion[0, :, place] = staged.start[place]
    return _along(staged.plant, motion, false, masses or {})


def measure_again(staged: Stage, loads: Loads) -> Loads:
    """`measure_loads` of the same log as `loads`, staged with other parameters."""
    return _along(
        staged.plant, np.array([loads.position, loads.velocity, loads.acceleration]), loads.false, {}
    )


def _along(plant: Plant, motion: Floats, false: Bools, masses: Mapping[str, float]) -> Loads:
    """`motion` is positions, velocities and accelerations."""
    model = _with_masses(plant.model, masses)
    hinges = np.array([model.joint(name).id for name in plant.robot.names])
    dofs, bodies = model.jnt_dofadr[hinges], model.jnt_bodyid[hinges]
    model.dof_damping[dofs] = 0
    qpos, qvel, qacc = np.tile(model.qpos0, (len(false), 1)), *np.zeros((2, len(false), model.nv))
    qpos[:, model.jnt_qposadr[hinges]] = motion[0] - [plant.params[n].encoder_bias for n in plant.robot.names]
    qvel[:, dofs], qacc[:, dofs] = motion[1:]
    wanted = "qfrc_inverse", "qfrc_bias", "M", "xaxis", "xanchor", "subtree_com"
    needed, bias, mass, axes, anchors, centres = inverse_dynamics(model, qpos, qvel, qacc, wanted)

    inertia = mass[:, (model.M_rowadr + model.M_rownnz - 1)[dofs]]
    axes, weights = axes[:, hinges], model.body_subtreemass[bodies, None] * model.opt.gravity
    swing = np.cross(axes, centres[:, bodies] - anchors[:, hinges])
    gravity = np.sum(swing * weights, axis=2)
    by_carrier = np.cross(swing, weights) @ axes.swapaxes(1, 2) * carried_by(model, dofs)
    servos = [plant.params[name] for name in plant.robot.names]
    viscous, dry = np.array([(each.friction_viscous, each.friction_base) for each in servos]).T
    return Loads(
        effort=np.abs(needed[:, dofs] + viscous * motion[1] + dry * np.sign(motion[1])),
        position=motion[0],
        velocity=motion[1],
        acceleration=motion[2],
        false=false,
        inertia=inertia - model.dof_armature[dofs],
        gravity=gravity,
        tilt=by_carrier + by_carrier.swapaxes(1, 2) * (1 - np.eye(len(dofs))),
        coriolis=-bias[:, dofs] - gravity,
        coupling=bias[:, dofs] + inertia * motion[2] - needed[:, dofs],
    )


def gravity_torques(plant: Plant, angles: Floats, masses: Mapping[str, float]) -> Floats:
    """`Loads.gravity` alone, for each row of the encoders' `angles`."""
    model = _with_masses(plant.model, masses) if masses else plant.model
    data, hinges = mujoco.MjData(model), [model.joint(name).id for name in plant.robot.names]
    qpos, holding = np.tile(model.qpos0, (len(angles), 1)), np.empty((len(angles), model.nv))
    qpos[:, model.jnt_qposadr[hinges]] = angles - [plant.params[n].encoder_bias for n in plant.robot.names]
    pose = data.qpos
    for pose[:], torques in zip(qpos, holding, strict=True):
        mujoco.mj_kinematics(model, data)
        mujoco.mj_comPos(model, data)
        mujoco.mj_rne(model, data, 0, torques)
    return np.asarray(-holding[:, model.jnt_dofadr[hinges]])


def _with_masses(model: mujoco.MjModel, masses: Mapping[str, float]) -> mujoco.MjModel:
    """A copy, with these factors on the masses of the joints' links."""
    model = copy.copy(model)
    if masses:
        scale_links(model, masses)
        mujoco.mj_setConst(model, mujoco.MjData(model))
    return model


def _differentiate(known: Floats, readings: Floats, time: Floats) -> list[Floats]:
    """Position, velocity and acceleration at `time`."""
    position = np.interp(time, known, readings)
    spacing = max(float(np.median(np.diff(known))), _CLOSEST_KNOTS_S)
    knots = np.linspace(time[0], time[-1], max(round((time[-1] - time[0]) / spacing), 1) + 1)
    spline = CubicSpline(knots, np.interp(knots, known, readings))
    half = spacing / 2
    return [position, spline(time, 1), (spline(time + half, 1) - spline(time - half, 1)) / spacing]
