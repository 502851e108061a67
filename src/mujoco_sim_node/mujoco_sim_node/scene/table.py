"""A level surface that an arm's links can press on. See docs/simulator.md."""

import math

import mujoco
import numpy as np

from mujoco_sim_node.servo.parameters import Params
from servotwin_core.errors import InputError
from servotwin_core.units import Floats

_IMPEDANCE = 0.1
"""Low and constant, which makes MuJoCo's contact a plain spring."""
_DAMPING_S = 0.01
"""Damping over stiffness. Assumed: enough to stop a bounce."""
_HIDDEN_GROUP = 5
_FAR_M = 100.0


def add_tables(spec: mujoco.MjSpec, hinges: list[mujoco.MjsJoint], params: Params) -> None:
    """Give each link whose joint has a `table_height` a plane there, which nothing else touches."""
    for hinge in hinges:
        height, name = params[hinge.name].table_height, _name(hinge.name)
        if height == -math.inf:
            continue
        if any(joint.type == mujoco.mjtJoint.mjJNT_FREE for joint in spec.joints):
            raise InputError(f"{hinge.name}.table_height: only for a robot whose base is bolted down")
        plane = spec.worldbody.add_geom(name=name, type=mujoco.mjtGeom.mjGEOM_PLANE, size=(0, 0, 1))
        plane.pos, plane.group, plane.contype, plane.conaffinity = (0, 0, height), _HIDDEN_GROUP, 0, 0
        shapes = hinge.parent.geoms
        if not shapes:
            raise InputError(f"{hinge.name}.table_height: the MJCF gives that link no shape to touch it with")
        for index, shape in enumerate(
            [each for each in shapes if each.contype or each.conaffinity] or shapes
        ):
            shape.name = shape.name or f"{name}_shape_{index}"
            pair = spec.add_pair(geomname1=name, geomname2=shape.name)
            pair.condim, pair.margin, pair.gap = 1, 0, 0
            pair.solimp[:2] = _IMPEDANCE


def set_tables(model: mujoco.MjModel, params: Params) -> None:
    """Set heights and stiffnesses. MuJoCo takes the latter per unit of a mass that only the model knows."""
    for joint, servo in params.items():
        if servo.table_height > -math.inf:
            plane = model.geom(_name(joint)).id
            model.geom_pos[plane, 2], model.geom_sameframe[plane] = servo.table_height, 0
            mobility = model.body_invweight0[model.joint(joint).bodyid[0], 0]
            spring = servo.table_stiffness * (1 - _IMPEDANCE) * mobility
            pairs = (model.pair_geom1 == plane) | (model.pair_geom2 == plane)
            model.pair_solref[pairs] = -spring, -spring * _DAMPING_S


def lowest_point(
    model: mujoco.MjModel, joints: list[str], links: list[str], angles: Floats
) -> tuple[Floats, Floats, Floats]:
    """How high the lowest point of the joints' `links` is, for each row of `angles` of `joints`.

    Returns metres, their slope with each angle, and how each slope changes with each angle. A table's force
    times the slope is the joint's load.
    The model must have been built with the same `table_height` for all `links`; its value does not matter.
    """
    data, planes = mujoco.MjData(model), [model.geom(_name(link)).id for link in links]
    pairs = np.array([model.pair_geom1, model.pair_geom2])
    shapes = pairs[::-1][np.isin(pairs, planes)]
    ids = [model.joint(name).id for name in joints]
    places, dofs, bodies = model.jnt_qposadr[ids], model.jnt_dofadr[ids], model.geom_bodyid.tolist()
    poses = np.tile(model.qpos0, (len(angles), 1))
    poses[:, places] = angles
    heights, (jacobians, axes) = np.empty(len(angles)), np.empty((2, len(angles), 3, model.nv))
    qpos, level, ends = data.qpos, planes[0], {shape: np.zeros(6) for shape in shapes.tolist()}
    for row, qpos[:] in enumerate(poses):
        mujoco.mj_kinematics(model, data)
        mujoco.mj_comPos(model, data)
        nearest = min(
            ends, key=lambda each: mujoco.mj_geomDistance(model, data, level, each, _FAR_M, ends[each])
        )
        point = ends[nearest][3:]
        mujoco.mj_jac(model, data, jacobians[row], axes[row], point, bodies[nearest])
        heights[row] = point[2]
    moves, axes = jacobians[:, :, dofs], axes[:, :, dofs]
    # Of two joints, the one nearer the base turns the way in which the other moves the point.
    turned = axes[:, 0, :, None] * moves[:, 1, None] - axes[:, 1, :, None] * moves[:, 0, None]
    return heights, moves[:, 2], np.where(dofs[:, None] <= dofs, turned, turned.swapaxes(1, 2))


def _name(joint: str) -> str:
    return f"{joint}_table"
