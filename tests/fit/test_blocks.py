"""Blocks of time, and the windows that a search simulates."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fitting import steps_log
from mujoco_sim_node.params import load_params
from servotwin_core.log import Series
from servotwin_identify.engine import blocks
from servotwin_identify.engine.loads import measure_loads
from servotwin_identify.engine.stage import stage
from servotwin_identify.engine.tracks import join_tracks


def test_even_a_few_readings_have_some_held_out_and_some_to_fit():
    for seed in range(5):
        held_out = blocks.held_out_blocks(0.2, seed)
        for count in range(5, 120):
            (block,) = blocks.number_blocks([count])
            assert 0 < held_out[block].sum() < count / 2


def test_the_held_out_windows_of_a_long_log_move_alone_as_they_do_among_the_others(pendulum):
    params = load_params(pendulum)
    log, servo = steps_log(pendulum, params, 200), dict(params["pendulum"]) | {"delay": 0.03}
    staged = stage(log, pendulum, params)
    track = join_tracks([staged], [measure_loads(staged)])["pendulum"]
    whole = blocks.cut(track, blocks.number_blocks([len(log.positions)]), blocks.held_out_blocks(0.2, 0))
    brief = whole.for_search(np.random.default_rng(0), blocks.SEARCH_STEP_S, joints=6)
    for readings in (brief.training, (brief.block >= 0) & ~brief.training):
        part = brief.runs_with(readings)
        scored = part.block >= 0
        assert_array_equal(part.block[scored], brief.block[readings])
        assert_array_equal(part.track.simulate(servo)[0, scored], brief.track.simulate(servo)[0, readings])


@pytest.mark.parametrize(
    "limits",
    [{"max_speed": 1.2}, {"max_acceleration": 6}, {"max_speed": 1.5, "max_acceleration": 10, "delay": 0.1}],
)
@pytest.mark.parametrize(
    "commands", [slice(None), slice(None, None, 30), slice(5000, None)], ids=["all", "changes", "late"]
)
def test_a_window_moves_as_the_whole_log_does_though_a_limit_leaves_the_servo_far_behind(
    pendulum, limits, commands
):
    params = load_params(pendulum, overrides=limits)
    log = steps_log(pendulum, params, 200)
    log = replace(log, targets=Series(log.targets.time[commands], log.targets.values[commands]))
    log = replace(log, positions=Series(log.positions.time, stage(log, pendulum, params).run()[0]))
    staged = stage(log, pendulum, params)
    track = join_tracks([staged], [measure_loads(staged)])["pendulum"]
    whole = blocks.cut(track, blocks.number_blocks([len(log.positions)]), blocks.held_out_blocks(0.2, 0))
    brief = whole.for_search(np.random.default_rng(0), 0, joints=6)
    errors = brief.track.simulate(dict(params["pendulum"]))[0] - brief.track.measured
    assert np.abs(errors[brief.block >= 0]).mean() < 5e-3
