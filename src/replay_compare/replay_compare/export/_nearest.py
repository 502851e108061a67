"""The constant friction and damping with which plain MuJoCo moves most like the full servo model."""

import mujoco
import numpy as np

from replay_compare.export._mjcf import set_servos
from replay_compare.export._motions import synthetic
from replay_compare.export._native import READOUT, Extra, mechanical_steps, native
from replay_compare.export._plain import PlainMuJoCo
from replay_compare.export._servos import Servos, dropping
from replay_compare.replay import stage

_DURATION_S = 8.0
_ROUNDS = 4
_PROBE_RAD = 0.002
"""Friction is probed with the torque of this much error: about a tick, to get past sticking."""
_PROBE_SHARE = 0.05
"""Of the damping."""
_WORTHWHILE = 0.95
"""A change is kept only if it leaves at most this share of the error, so exact values stay exact."""


def nearest(servos: Servos) -> dict[str, Extra]:
    """Gauss-Newton on a multisine. Joints hardly disturb each other, so one run probes all of them."""
    robot = servos.robot
    reduced = [servos.changed(step.change).params for step in mechanical_steps()]
    lacking = np.array([any(each[name] != servos.params[name] for each in reduced) for name in robot.names])
    natives = {
        name: native(servos.params[name], joint.gains, robot.supply.voltage, Extra())
        for name, joint in robot.joints.items()
    }
    motion = stage(
        synthetic("multisine", robot, _DURATION_S), robot, servos.changed(dropping(READOUT)).params
    )
    wanted, _ = motion.run()
    spec = mujoco.MjSpec.from_file(str(robot.model))
    set_servos(spec, robot, natives)
    plain = PlainMuJoCo(robot, spec)

    start = np.array([(each.frictionloss, each.viscous_damping) for each in natives.values()])
    probes = np.array(
        [(each.stiffness * _PROBE_RAD, each.viscous_damping * _PROBE_SHARE) for each in natives.values()]
    )
    best, now, least = start.copy(), start.copy(), np.full(len(start), np.inf)
    for remaining in range(_ROUNDS, -1, -1):
        moved = plain.run(motion, now)
        error = np.abs(wanted - moved).mean(axis=0)
        better = error < _WORTHWHILE * least
        best[better], least[better] = now[better], error[better]
        if not (remaining and (better & lacking).any()):
            break
        slopes = np.stack([plain.run(motion, now + probes * one) - moved for one in np.eye(2)], axis=-1)
        for index in np.flatnonzero(lacking):
            change = np.linalg.lstsq(slopes[:, index], (wanted - moved)[:, index])[0] * probes[index]
            now[index] = np.maximum(now[index] + change, start[index] / 2)
    return {name: Extra(*map(float, added)) for name, added in zip(robot.names, best - start, strict=True)}
