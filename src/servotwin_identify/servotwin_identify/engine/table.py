"""Finds a table that an arm's last two links pressed on. Left out, it would bend friction and gains."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from mujoco_sim_node.params import Params, ServoParams
from mujoco_sim_node.plant import Plant
from mujoco_sim_node.scene.table import lowest_point
from servotwin_core.errors import InputError
from servotwin_core.robot import Robot
from servotwin_core.units import Floats
from servotwin_identify.engine.loads import Loads
from servotwin_identify.engine.parameters import TABLE
from servotwin_identify.engine.problem import Problem, Subject, Values, block_losses

_DEPTHS_M = np.linspace(0.003, 0.039, 10)
"""Of the lowest pose below the table. By the encoders, a pressing arm sinks in as far as its links bend."""
_STIFFNESSES = (200.0, 500.0, 1200.0)
_NEAR_M = 0.08
"""Poses higher than this above the lowest are worked out only at every `_STRIDE`th reading."""
_STRIDE = 10
_CLEAR = 0.04
"""A table must lower the loss of all joints together by this share."""
FAR_BELOW_M = -10.0


def links(robot: Robot, start: Params) -> list[str]:
    """The joints whose links can touch."""
    return [name for name in robot.names if start[name].table_height > -math.inf] or list(robot.names[-2:])


def given(robot: Robot, start: Params) -> Values | None:
    """The table that the parameters already have, if any."""
    touching = start[links(robot, start)[0]]
    return {name: getattr(touching, name) for name in TABLE} if touching.table_height > -math.inf else None


def lowest_by_readings(robot: Robot, start: Params) -> Callable[[Floats], tuple[Floats, Floats, Floats]]:
    """`lowest_point` of the links that can touch, for rows of the encoders' readings."""
    names, touching = list(robot.names), links(robot, start)
    tabled = {name: start[name].model_copy(update={"table_height": FAR_BELOW_M}) for name in touching}
    model, biases = Plant(robot, start | tabled).model, [start[name].encoder_bias for name in names]

    def lowest(readings: Floats) -> tuple[Floats, Floats, Floats]:
        distinct, rows = np.unique(readings, axis=0, return_inverse=True)
        heights, slopes, bends = lowest_point(model, names, touching, distinct - biases)
        return heights[rows], slopes[rows], bends[rows]

    return lowest


def with_heights(robot: Robot, start: Params, loads: Sequence[Loads]) -> list[Loads] | None:
    """The loads with the height of the links' lowest point, or None if this robot cannot have a table."""
    try:
        lowest = lowest_by_readings(robot, start)
    except InputError:  # Its base can float, or its links have no shapes.
        return None

    poses, touching = [each.position for each in loads], links(robot, start)
    rough = [lowest(each[::_STRIDE])[0] for each in poses]
    near = max(min(map(min, rough)), *(start[name].table_height for name in touching)) + _NEAR_M
    changed = []
    for load, angles, some in zip(loads, poses, rough, strict=True):
        rows = np.arange(len(angles))
        height, lift = np.interp(rows, rows[::_STRIDE], some), np.zeros(angles.shape)
        low = height < near
        height[low], lift[low], _ = lowest(angles[low])
        changed.append(replace(load, height=height, lift=lift))
    return changed


def candidates(subjects: Sequence[Subject]) -> list[Values]:
    """No table, and then a grid of them."""
    lowest = min(float(subject.data.track.samples["height"].min()) for subject in subjects)
    first = subjects[0]
    stiffnesses = (first.start.table_stiffness,) if "table_stiffness" in first.rules.fixed else _STIFFNESSES
    grid = [(lowest + depth, each) for depth in _DEPTHS_M for each in stiffnesses]
    return [dict(zip(TABLE, each, strict=True)) for each in [(-math.inf, stiffnesses[0]), *grid]]


def losses_by_table(subject: Subject, values: Values, tables: Sequence[Values]) -> Floats:
    simulated = subject.data.track.simulate(*(values | table for table in tables))
    return np.asarray(block_losses(subject, simulated)[:, ~subject.data.held_out].sum(axis=1))


def best_table(tables: Sequence[Values], losses: Floats) -> Values | None:
    best = int(np.argmin(losses))
    return tables[best] if losses[best] < (1 - _CLEAR) * losses[0] else None


def at_any_height(subject: Subject) -> Subject:
    """Without the user's bounds on the table's height."""
    bounds = {name: ends for name, ends in subject.rules.bounds.items() if name != "table_height"}
    return replace(subject, rules=replace(subject.rules, bounds=bounds))


def is_needless(finished: Problem) -> bool:
    """Whether a fit is as good without its table, which then only made up for the first look."""
    subjects = [at_any_height(each) for each in finished.subjects]
    problem = Problem(subjects, finished.values(finished.point), finished.variables)
    lowered = np.where(
        [each.name == "table_height" for each in problem.variables], problem.lower, problem.point
    )
    without, with_it = problem.losses(np.array([lowered, problem.point]))[:, :, problem.training].sum(
        axis=(0, 2)
    )
    return bool(with_it > (1 - _CLEAR) * without)


def with_table(subjects: Sequence[Subject], table: Values | None) -> list[Subject]:
    """In the surrogate, every joint has the table, since it feels the contact."""
    return [subject.with_start(table or {}) for subject in subjects]


def on_links_only(params: Params, start: Params, touching: Sequence[str]) -> Params:
    """In the plant, only the joints whose links touch have it."""
    table = {name: getattr(next(iter(params.values())), name) for name in TABLE}
    return {
        joint: params.get(joint, servo).model_copy(
            update=table if joint in touching else {name: getattr(servo, name) for name in TABLE}
        )
        for joint, servo in start.items()
    }


def describe(servo: ServoParams) -> str:
    return (
        f"the robot seems to press on a surface at a height of {1e3 * servo.table_height:z.0f} mm in the "
        "MJCF, so the fit includes one. To simulate without it, add --set table_height=-inf; to fit "
        "without it, --fix table_height"
    )
