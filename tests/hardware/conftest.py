import pytest

from hardware.scripted import Chain, make_robot
from servo_hw_interface.backend import HardwareBackend


@pytest.fixture(params=["sts3215", "xl330"])
def chain(request):
    chain = Chain(request.param)
    yield chain
    chain.unplug()


@pytest.fixture
def connect(chain):
    """Make a configured backend for `chain`, from the arguments of `make_robot`."""
    backends = []

    def connect(**changes):
        backends.append(HardwareBackend(make_robot(chain.servo, **changes), chain.port))
        backends[-1].configure()
        return backends[-1]

    yield connect
    for backend in backends:
        backend.close()
