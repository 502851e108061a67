import pytest

from fitting import chirp_log, hung_quadruped, steps_log
from mujoco_sim_node.params import load_params
from support import builtin


@pytest.fixture(scope="session")
def pendulum():
    return builtin("pendulum_sts3215")


@pytest.fixture(scope="session")
def leg(tmp_path_factory):
    return hung_quadruped(tmp_path_factory.mktemp("leg"), legs=1)


@pytest.fixture(scope="session")
def logs_of(pendulum):
    """A chirp and some steps of the pendulum, with these parameters changed."""

    def logs(**overrides):
        params = load_params(pendulum, overrides=overrides)
        return [chirp_log(pendulum, params, 10), steps_log(pendulum, params, 6)]

    return logs
