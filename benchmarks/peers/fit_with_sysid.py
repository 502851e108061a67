"""`mujoco.sysid` on a robot's logs, for fit_peers.py."""

import sys
import time
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import partial

import mujoco
import numpy as np
from mujoco import minimize, sysid
from peers.result import Result

from mujoco_sim_node.params import Params
from replay_compare.export.mjcf import Extra, native, set_servos
from replay_compare.export.plain_mujoco import PlainMuJoCo
from servotwin_core.log import Log
from servotwin_core.robot import Robot
from servotwin_identify.engine.stage import Stage, stage

_RANGE = 20
"""Each parameter may be this many times smaller or larger than at the start."""
_DIFFERENCE = 1e-3
"""Its default, 1.5e-8, sees only the roughness of sticking and slipping, and then it finds no step at all."""
_NEARLY = 1.05
"""It is timed until its loss is within this factor of its last one."""


def sysid_fit(
    robot: Robot,
    start: Params,
    logs: list[list[Log]],
    joints: int,
    iterations: int,
    meanwhile: Callable[[], None],
) -> Result:
    """Fit the first `joints` on the first list of logs, and score them on both.

    `meanwhile` is called after each iteration, and its time does not count.
    """
    spec, names = mujoco.MjSpec.from_file(str(robot.model)), robot.names[:joints]
    volts = robot.supply.voltage
    natives = {name: native(start[name], each.gains, volts, Extra()) for name, each in robot.joints.items()}
    set_servos(spec, robot, natives)
    spec.option.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_ISLAND)  # As our plant does for one tree.
    parameters = sysid.ParameterDict()
    for name in names:
        spec.add_sensor(
            name=name, type=mujoco.mjtSensor.mjSENS_JOINTPOS, objtype=mujoco.mjtObj.mjOBJ_JOINT, objname=name
        )
        for kind in ("armature", "viscous_damping", "frictionloss", "stiffness"):
            value, modifier = getattr(natives[name], kind), partial(_set, name, kind)
            parameters.add(
                sysid.Parameter(f"{name}.{kind}", value, value / _RANGE, value * _RANGE, modifier=modifier)
            )
    model = spec.compile()
    stages = [[stage(log, robot, start) for log in part] for part in logs]
    states, controls, readings = zip(*(_sequence(model, each, names) for each in stages[0]), strict=True)
    sources = [log.source for log in logs[0]]
    sequences = sysid.ModelSequences(robot.name, spec, sources, states, controls, readings)
    residual = sysid.build_residual_fn(models_sequences=[sequences], n_threads=1)

    began, reached = time.process_time(), []

    def note(trace: list[minimize.IterLog]) -> None:
        nonlocal began
        spent = time.process_time() - began
        if trace[-1].reduction > 0:  # It is also called at the end, with or without a step.
            reached.append((spent, trace[-1].objective - trace[-1].reduction))
            print("mujoco.sysid after {:.0f} s: a loss of {:.4g}".format(*reached[-1]))
        meanwhile()
        began = time.process_time() - spent

    with redirect_stdout(sys.stderr):  # Its progress.
        fitted, _ = sysid.optimize(
            parameters,
            residual,
            max_iters=iterations,
            verbose=False,
            eps=_DIFFERENCE,
            x_scale="jac",
            iter_callback=note,
        )
    if not reached:
        raise RuntimeError(
            "mujoco.sysid found no step that lowers its loss, so it is no peer as it is set up"
        )
    seconds = min(spent for spent, loss in reached if loss <= _NEARLY * reached[-1][1])

    for parameter in fitted.values():
        parameter.apply_modifier(spec)
    plain = PlainMuJoCo(robot, spec)
    errors = [
        [np.nanmean(abs(plain.run(s) - s.positions.values)[:, :joints]) for s in part] for part in stages
    ]
    return Result(f"mujoco.sysid, up to {iterations} iterations", seconds, *map(np.mean, errors))


def _set(joint: str, kind: str, spec: mujoco.MjSpec, parameter: sysid.Parameter) -> None:
    (value,) = parameter.value
    if kind == "stiffness":
        spec.actuator(joint).gainprm[0], spec.actuator(joint).biasprm[1] = value, -value
    elif kind == "viscous_damping":
        spec.joint(joint).damping[0] = value
    else:
        setattr(spec.joint(joint), kind, value)


def _sequence(
    model: mujoco.MjModel, log: Stage, names: tuple[str, ...]
) -> tuple[np.ndarray, sysid.TimeSeries, sysid.TimeSeries]:
    """The targets go on the grid of steps, held: `sysid` would interpolate between them."""
    origin = log.positions.time[0]
    times = log.positions.time - origin
    steps = np.arange(0, times[-1], model.opt.timestep)
    sent = np.searchsorted(log.targets.time - origin, steps + model.opt.timestep / 2) - 1
    targets = np.vstack([log.targets.values, log.start])[sent]
    measured = log.positions.values[:, : len(names)]
    known = np.isfinite(measured).all(axis=1)
    return (
        sysid.create_initial_state(model, log.start),
        sysid.TimeSeries(steps, targets),
        sysid.TimeSeries.from_names(times[known], measured[known], model),
    )
