"""The simulator: a live plant that can also run a whole series of targets. See docs/simulator.md."""

import numpy as np

from mujoco_sim_node.live_plant import LivePlant
from mujoco_sim_node.scene.guide import Guided
from mujoco_sim_node.stepping import guiding, loop, profiling
from mujoco_sim_node.stepping.inertial import WIDTH, imu_sample
from servotwin_core.backend import ImuSample
from servotwin_core.errors import InputError
from servotwin_core.log import Series
from servotwin_core.samples.series import interpolated
from servotwin_core.units import Floats

_LONGEST_ROLLOUT_H = 24
_CATCH_UP_S = 1.0


class Plant(LivePlant):
    """A robot in MuJoCo, moved by modelled servos. `LivePlant` has the constructor and the single steps."""

    def rollout(
        self, targets: Series, times: Floats, start: Floats, torque_enabled: Series | None = None
    ) -> tuple[Floats, Floats]:
        """Positions and velocities at the rising `times`, running free from rest at `start` at `times[0]`.

        The same as `reset`, then `command`, `set_torque`, `advance_to` and `sense`, but all compiled.
        """
        samples = self._rollout(targets, times, start, torque_enabled, self._velocities.stop)
        return samples[:, self._positions].copy(), samples[:, self._velocities].copy()

    def rollout_with_imu(
        self, targets: Series, times: Floats, start: Floats, torque_enabled: Series | None = None
    ) -> tuple[Floats, Floats, ImuSample]:
        """As `rollout`, and the IMU's readings, whose arrays have a row for each of `times`."""
        if self._imu is None:
            raise InputError(f"{self.robot.source}: has no `imu` to simulate")
        samples = self._rollout(targets, times, start, torque_enabled, self.sample_width)
        imu = imu_sample(samples[:, -WIDTH:].copy())
        return samples[:, self._positions].copy(), samples[:, self._velocities].copy(), imu

    def rollout_guided(
        self,
        targets: Series,
        times: Floats,
        start: Floats,
        speeds: Floats,
        attitudes: Series,
        torque_enabled: Series | None = None,
    ) -> Guided:
        """As `rollout`, on the floor and from a moving start, while the `guide` follows `attitudes`."""
        if self.guide is None:
            raise InputError(f"{self.robot.source}: its base is fixed, so it cannot stand on the floor")
        width = self._velocities.stop + guiding.WIDTH
        samples = self._rollout(targets, times, start, torque_enabled, width, (attitudes, speeds))
        own = samples[:, -guiding.WIDTH :]
        return Guided(
            samples[:, self._positions],
            samples[:, self._velocities],
            self.guide.from_base_axes(own[:, guiding.ATTITUDE]),
            np.linalg.norm(own[:, guiding.TORQUE], axis=1),
            own[:, guiding.EFFORT],
        )

    def _rollout(
        self,
        targets: Series,
        times: Floats,
        start: Floats,
        torque_enabled: Series | None,
        width: int,
        moving: tuple[Series, Floats] | None = None,
    ) -> Floats:
        samples = np.zeros((len(times), width))
        if len(times) == 0:
            return samples
        if not (np.isfinite(times).all() and np.all(np.diff(times) >= 0)):
            raise InputError("the times to simulate must be finite and in order")
        if (hours := (times[-1] - times[0]) / 3600) > _LONGEST_ROLLOUT_H:
            raise InputError(
                f"{hours:.0f} hours is more than the {_LONGEST_ROLLOUT_H} that can be simulated at once; "
                "are the times in seconds?"
            )
        if moving and self.guide:
            attitudes, speeds = moving
            self.reset(start, interpolated(attitudes, times[:1])[0], speeds)
            self.guide.follow(Series(attitudes.time - times[0], attitudes.values))
        else:
            self.reset(start)
        self._with_noise(samples)
        self._commands.replace(targets.time - times[0], targets.values)
        if moving and len(targets):  # A limiter's internal target is not where the joint is.
            loop.catch_up(
                self.address, int(min(times[0] - targets.time[0], _CATCH_UP_S) / self.model.opt.timestep)
            )
        elapsed = np.asarray(times - times[0], dtype=float)
        done = 0
        for at, switches in _changes(torque_enabled, times[0], times[-1]):
            before = int(np.searchsorted(elapsed, at))
            self._run(elapsed[done:before], samples[done:before])
            self.advance_to(at)
            self.set_torque(np.where(np.isnan(switches), self._joints["enabled"], switches) != 0)
            done = before
        self._run(elapsed[done:], samples[done:])
        self.advance_to(elapsed[-1])
        return samples

    @profiling.paused()
    def _run(self, times: Floats, samples: Floats) -> None:
        while (done := loop.roll(self.address, times, samples)) < len(times):
            self._check(done)
            times, samples = times[done:], samples[done:]


def _changes(series: Series | None, start: float, end: float) -> list[tuple[float, Floats]]:
    """The rows up to `end` that differ from the one before, each with its time since `start`."""
    if series is None or len(series) == 0:
        return []
    changed = np.append(True, np.any(series.values[1:] != series.values[:-1], axis=1))
    rows = np.flatnonzero(changed & (series.time <= end))
    return [(series.time[row] - start, series.values[row]) for row in rows]
