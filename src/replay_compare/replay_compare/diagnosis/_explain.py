"""Finds the simulator that follows a log, once the set-up's mistakes are undone."""

from contextlib import suppress

from replay_compare.diagnosis._checks import GAIN, Checked
from replay_compare.diagnosis._imu import with_sensor_delays
from replay_compare.diagnosis._replays import Replays
from replay_compare.diagnosis._search import search
from replay_compare.diagnosis._stiffness import with_best_gains
from replay_compare.diagnosis._twin import Twin
from replay_compare.fit import fit
from servotwin_core.errors import InputError
from servotwin_core.log import Log
from servotwin_core.units import TICK_RAD, Bools

_WORTH_A_FIT_RAD = 3 * TICK_RAD
_CLEARLY_CLOSER = 0.7
_SOUND_GAIN = (0.9, 1.5)
"""Times the simulated one. The servos of the built-in SO-101 fit have 0.91 to 1.41."""
_MORE_DAMPING = 1 / 6
"""Of the back EMF's. That fit's arm joints have at most a twentieth more than the default."""


def explained(checked: Checked, replays: Replays, start: Twin) -> Twin:
    """The fewest changes that explain the log. Where no few do, a whole fit, if it is clearly closer."""
    found = search(replays, start)
    left = replays.errors([found])[0, replays.counts > 0].mean()
    if left > _WORTH_A_FIT_RAD:
        with suppress(InputError):  # A log too poor to fit keeps what the search found.
            fitted = _fitted(checked.log, start, replays.moved)
            if replays.errors([fitted])[0, replays.counts > 0].mean() < _CLEARLY_CLOSER * left:
                found = fitted
    claimed = [each.joint for each in checked.undone.hidden if each.key == GAIN]
    return with_sensor_delays(replays, with_best_gains(replays, start, found, claimed))


def _fitted(log: Log, start: Twin, moved: Bools) -> Twin:
    """A fit within what a sound servo can be.

    In one log, a free bias stands in for friction or mass, and damping or a low gain for dead time. A wrong
    zero or gain is for the checks to find, and one large change for the search.
    """
    bounds = {}
    for name, servo in start.params.items():
        damping, ratio = servo.kt**2 / servo.R, servo.error_gain_ratio
        bounds[f"{name}.friction_viscous"] = 0.0, servo.friction_viscous + _MORE_DAMPING * damping
        bounds[f"{name}.error_gain_ratio"] = _SOUND_GAIN[0] * ratio, _SOUND_GAIN[1] * ratio
    untimed = [f"{name}.delay" for name, moves in zip(start.robot.names, moved, strict=True) if not moves]
    robot = start.robot.with_base("fixed")
    found = fit([log], robot, start=start.params, fix=["encoder_bias", *untimed], bounds=bounds)
    if found.interrupted:  # A fit keeps its best on Ctrl-C, but half a diagnosis would mislead.
        raise KeyboardInterrupt
    return Twin(start.robot, found.params)
