"""What gets from controller_manager's endless repeats to the safety gate."""

import numpy as np
import pytest

from servotwin.bridge.valve import Valve
from servotwin_core.gate import HOLD, NOT_FINITE, WAITING, SafetyGate
from support import builtin

ROBOT = builtin("so101")
NAN, ZERO, GOAL = np.full(6, np.nan), np.zeros(6), np.full(6, 0.1)
CYCLE = 0.005


class Chain:
    def __init__(self, heartbeat):
        self.valve, self.gate = Valve(ROBOT, heartbeat), SafetyGate(ROBOT, ZERO)
        self.now = 0.0

    def run(self, seconds, written, asking=False, state=ZERO):
        """The targets applied. States, and asks, come in every fourth cycle."""
        applied = []
        for cycle in range(round(seconds / CYCLE)):
            self.now += CYCLE
            if cycle % 4 == 0 and state is not None:
                self.valve.measured(state, self.now)
            if cycle % 4 == 0 and asking:
                self.valve.asked(written)
            if passed := self.valve.written(written, self.now):
                applied.append(self.gate.admit(*passed, self.now))
            self.gate.idle(self.now)
        return applied

    @property
    def reasons(self):
        return set(self.gate.reasons().values())


@pytest.mark.parametrize("heartbeat", [True, False])
def test_the_ramp_starts_with_the_first_real_command_not_with_the_nan_before_it(heartbeat):
    chain = Chain(heartbeat)
    assert chain.run(5, NAN) == []
    assert chain.reasons == {WAITING}
    applied = chain.run(ROBOT.safety.ramp_s + 0.1, GOAL, asking=True)
    assert applied[0] == pytest.approx(ZERO)
    assert applied[-1] == pytest.approx(GOAL)


def test_a_steady_target_passes_once_for_each_time_that_it_is_asked():
    assert len(Chain(True).run(1, GOAL, asking=True)) == 50


def test_repeats_of_a_dead_policys_command_do_not_keep_the_gate_open():
    chain = Chain(True)
    chain.run(3, GOAL, asking=True)
    assert chain.run(ROBOT.safety.command_timeout_s + 0.05, GOAL) == []
    assert chain.reasons == {HOLD}


def test_when_the_policy_returns_its_old_command_is_not_taken_for_the_new_one():
    chain = Chain(True)
    chain.run(3, GOAL, asking=True)
    chain.run(1, GOAL)
    chain.valve.asked(2 * GOAL)
    assert chain.run(0.1, GOAL) == []
    assert chain.run(0.02, 2 * GOAL) == [pytest.approx(GOAL)]


@pytest.mark.parametrize("heartbeat", [True, False])
def test_nothing_passes_while_states_have_stopped(heartbeat):
    chain = Chain(heartbeat)
    assert chain.run(1, GOAL, asking=True, state=None) == []
    assert chain.run(1, GOAL, asking=True)
    chain.run(ROBOT.safety.command_timeout_s, GOAL, asking=True, state=None)
    assert chain.run(1, GOAL, asking=True, state=None) == []


def test_a_lasting_missing_reading_stops_a_controller_but_is_left_to_a_policy():
    missing = np.array([0, np.nan, 0, 0, 0, 0])
    controller, policy = Chain(False), Chain(True)
    controller.run(1, GOAL)
    assert len(controller.run(0.1, GOAL, state=missing)) == 20
    controller.run(2 * ROBOT.safety.command_timeout_s, GOAL, state=missing)
    assert controller.reasons == {HOLD}
    assert len(policy.run(2, GOAL, asking=True, state=missing)) == 100


def test_a_controller_of_one_joint_leaves_the_others_held_and_its_own_nan_is_refused():
    chain = Chain(False)
    assert chain.run(3, np.array([np.nan, 0.2, *NAN[2:]]))[-1] == pytest.approx([0, 0.2, 0, 0, 0, 0])
    assert chain.run(CYCLE, NAN) == [None]
    assert chain.reasons == {NOT_FINITE}
