"""The surrogate against the plant, which is MuJoCo."""

from dataclasses import replace

import numpy as np
import pytest

from fitting import chirp_log, hung_quadruped, steps_log
from mujoco_sim_node.params import load_params
from replay_compare.replay import replay
from servotwin_core.log import Pendulum, Series
from servotwin_identify.engine.loads import measure_loads
from servotwin_identify.engine.parameters import SERVO_PARAMETERS
from servotwin_identify.engine.stage import stage
from servotwin_identify.engine.tracks import join_tracks
from support import builtin


def tracks(logs, robot, params=None):
    stages = [stage(log, robot, params or load_params(robot)) for log in logs]
    return join_tracks(stages, [measure_loads(each) for each in stages])


def mean_error(track, servo):
    return np.abs(track.simulate(dict(servo)) - track.measured).mean()


@pytest.mark.parametrize(
    "overrides",
    [
        {},
        {"delay": 0.0333, "encoder_bias": 0.1, "dead_band": 0.01},
        {"max_speed": 2, "max_acceleration": 30},
        {"friction_stribeck": 0.05, "alpha": 3, "load_friction_base": 0.2},
        {"load_friction_motor": 0.2, "load_friction_external_quad": 0.1},
        {"derivative_filter": 0.03, "resistance_rise": 0.2, "max_current": 1},
    ],
)
def test_a_pendulum_moves_as_in_the_plant(pendulum, overrides):
    params = load_params(pendulum, overrides={**overrides, "encoder_step": 0})
    track = tracks([steps_log(pendulum, params, 4)], pendulum)["pendulum"]
    assert mean_error(track, params["pendulum"]) < 5e-5


def test_a_bam_bench_with_torque_switched_off_and_on_moves_as_in_the_plant():
    robot = builtin("pendulum_xl330")
    log = steps_log(robot, load_params(robot), 4)
    switches = Series(np.array([0, 1.0, 2.0]), np.array([[1.0], [0], [1]]))
    bench = replace(log, pendulum=Pendulum("xl330", 0.2, 0.02, 0.1, 800, 7.4), torque_enabled=switches)
    track = tracks([replay(bench, robot, overrides={"encoder_step": 0})], robot)["pendulum"]
    assert mean_error(track, load_params(robot)["pendulum"]) < 3e-4


def test_joints_that_load_each_other_move_as_in_the_plant(leg):
    params = load_params(leg, overrides={"encoder_step": 0, "encoder_bias": 0.05})
    for name, track in tracks([chirp_log(leg, params, 5)], leg, params).items():
        assert mean_error(track, params[name]) < 5e-4


def test_the_loads_are_the_same_where_the_mjcf_asks_for_an_inverse_that_mujoco_lacks(tmp_path):
    robot = hung_quadruped(tmp_path, legs=1)
    log = steps_log(robot, load_params(robot), 1)
    plain = measure_loads(stage(log, robot, load_params(robot)))
    option = '<mujoco><option integrator="RK4"><flag invdiscrete="enable"/></option>'
    (tmp_path / "other.xml").write_text(robot.model.read_text().replace("<mujoco>", option))
    other = robot.model_copy(update={"model": tmp_path / "other.xml"})
    assert measure_loads(stage(log, other, load_params(other))).coupling == pytest.approx(plain.coupling)


def test_a_servo_gives_the_same_readings_beside_any_others(pendulum, logs_of):
    track = tracks(logs_of(), pendulum)["pendulum"]
    servos = [load_params(pendulum, overrides={"delay": n * 0.0013})["pendulum"] for n in range(40)]
    servos[4] = servos[4].model_copy(update={"max_acceleration": 30, "max_current": 0.5})
    np.testing.assert_allclose(
        track.simulate(*map(dict, servos))[[3, 37]], track.simulate(dict(servos[3]), dict(servos[37]))
    )


def test_every_bound_in_the_table_is_a_value_that_a_servo_may_have(pendulum):
    for name, parameter in SERVO_PARAMETERS.items():
        for value in (parameter.low, parameter.high):
            assert getattr(load_params(pendulum, overrides={name: value})["pendulum"], name) == value
