import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from policy_node.motions import MOTIONS, make_motion
from servotwin_core.errors import InputError
from servotwin_core.robot import Robot
from support import builtin

ARM = builtin("so101")
DT = 0.02
every_motion = pytest.mark.parametrize("name", MOTIONS)


def play(motion, seconds, dt=DT):
    # No reading and no twist: a motion may use neither.
    return np.array([motion.step(t, None, None) for t in np.arange(0, seconds, dt)])


def one_joint(low, high, home):
    joint = {"servo": "sts3215", "id": 1, "limits": [low, high], "home": home, "gains": {"p": 16}}
    return Robot.model_validate({"name": "one", "supply": {"voltage": 12}, "joints": {"a": joint}})


@every_motion
def test_motion_starts_at_home_and_stays_within_its_amplitude(name):
    motion = make_motion(name, ARM, duration=20)
    away = play(motion, 20) - ARM.home
    assert np.array_equal(motion.start_pose, ARM.home)
    assert np.abs(away[:2]).max() < 0.002
    assert np.all(np.abs(away).max(axis=0) > 0.15)
    assert np.abs(away).max() <= 0.2 + 1e-12


@every_motion
def test_motion_depends_on_time_and_seed_alone(name):
    first, again, other = (make_motion(name, ARM, duration=5, seed=seed) for seed in (3, 3, 4))
    again.step(4.0, None, None)[:] = 9
    assert np.array_equal(play(first, 5), play(again, 5))
    assert np.abs(play(first, 5) - play(other, 5)).max() > 0.05


@pytest.mark.parametrize("seed", range(4))
@every_motion
def test_in_three_seconds_every_joint_moves_and_none_mirrors_another(name, seed):
    away = play(make_motion(name, ARM, duration=3, seed=seed), 3) - ARM.home
    assert np.ptp(away, axis=0).min() > 0.2 / 2  # Half the amplitude: 65 ticks.
    for a, b in zip(*np.triu_indices(6, 1), strict=True):
        assert min(np.abs(away[:, a] - away[:, b]).max(), np.abs(away[:, a] + away[:, b]).max()) > 0.05


@pytest.mark.parametrize("frequency", [None, 1.5])
@pytest.mark.parametrize("name", ["sine", "chirp", "multisine"])
def test_smooth_motions_are_within_an_sts3215s_reach(name, frequency):
    targets = play(make_motion(name, ARM, duration=20, frequency=frequency), 21)
    assert np.abs(np.diff(targets, axis=0)).max() / DT < 4.7 / 2  # Half the unloaded speed at 12 V.
    assert np.abs(np.diff(targets, 2, axis=0)).max() / DT**2 < 39  # Its largest acceleration setting.


def test_no_step_exceeds_the_amplitude_however_long_it_runs():
    jumps = np.abs(np.diff(play(make_motion("steps", ARM, duration=None), 600, dt=0.25), axis=0))
    assert jumps.max() == pytest.approx(0.2)
    assert (jumps > 0).sum(axis=0) == pytest.approx(1200, abs=1)


@given(
    name=st.sampled_from(MOTIONS),
    low=st.floats(-3, 2),
    span=st.floats(0.01, 3),
    home=st.floats(0, 1),
    amplitude=st.floats(0.01, 3),
    seed=st.integers(0, 1000),
)
def test_tight_limits_shift_and_scale_a_motion_but_keep_its_shape(name, low, span, home, amplitude, seed):
    robot = one_joint(low, low + span, low + home * span)
    motion = make_motion(name, robot, duration=8, seed=seed, amplitude=amplitude)
    targets = play(motion, 8, dt=0.07)[:, 0]
    free = play(make_motion(name, one_joint(-1, 1, 0), duration=8, seed=seed), 8, dt=0.07)[:, 0]
    assert low < targets.min() < targets.max() < low + span
    assert targets[0] == motion.start_pose[0]
    assert np.corrcoef(targets, free)[0, 1] == pytest.approx(1, abs=1e-9)


def test_sine_has_the_amplitude_and_frequency_asked_for():
    targets = play(make_motion("sine", ARM, duration=None, amplitude=0.3, frequency=1.5), 3)[50:150]
    spectrum = np.abs(np.fft.rfft(targets - ARM.home, axis=0)) / 50
    assert spectrum[3] == pytest.approx(0.3)  # Two seconds, so the bins are 0.5 Hz apart.


@pytest.mark.parametrize(("duration", "lasts"), [(None, 20), (60, 60)])
def test_chirp_spreads_over_its_duration_and_ends_at_home(duration, lasts):
    motion = make_motion("chirp", ARM, duration=duration)
    targets = play(motion, lasts)[:, 0]
    half_cycles = np.count_nonzero(np.diff(targets[1:] > 0))
    assert motion.duration == lasts
    assert half_cycles == pytest.approx(2 * lasts * (2 - 0.2) / np.log(10), abs=1)
    assert np.array_equal(motion.step(lasts + 1e6, None, None), ARM.home)


@pytest.mark.parametrize("name", ["sine", "steps", "multisine"])
def test_other_motions_have_no_end_of_their_own(name):
    assert make_motion(name, ARM, duration=None).duration is None


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"name": "chrip"}, "did you mean 'chirp'"),
        ({"amplitude": 20}, "radians, not degrees"),
        ({"amplitude": 0}, "amplitude: must be"),
        ({"frequency": float("nan")}, "frequency: must be"),
        ({"frequency": 25}, "below 25 Hz"),
        ({"duration": -1}, "duration: must be"),
        ({"seed": -1}, "seed: must be"),
    ],
)
def test_bad_settings_are_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        make_motion(**{"name": "sine", "robot": ARM, "duration": None, **arguments})
