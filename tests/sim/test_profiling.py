"""Rollouts pause MuJoCo's profiler, and a user's own steps are still timed."""

import mujoco
import numpy as np

from mujoco_sim_node.plant import Plant
from mujoco_sim_node.stepping import profiling
from servotwin_core.log import Series
from support import builtin


def test_the_profiler_rests_in_a_rollout_and_runs_again_once_the_last_pause_has_ended():
    plant, time = Plant(builtin("pendulum_sts3215")), np.arange(10) * 0.02
    step = plant.data.timer[mujoco.mjtTimer.mjTIMER_STEP]
    plant.rollout(Series(time, np.ones((10, 1))), time, np.zeros(1))
    assert step.number > 0 and step.duration == 0
    with profiling.paused():
        plant.rollout(Series(time, np.ones((10, 1))), time, np.zeros(1))
        mujoco.mj_step(plant.model, plant.data)
    assert step.duration == 0
    mujoco.mj_step(plant.model, plant.data)
    assert step.duration > 0
