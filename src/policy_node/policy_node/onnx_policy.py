"""A trained network as a controller: observe, infer, scale. See docs/policies.md."""

import math
from pathlib import Path

import numpy as np

from policy_node._contract import resolve
from policy_node._metadata import Metadata
from policy_node._network import Network
from policy_node._observation import Observation, Signals
from servotwin_core.backend import Reading
from servotwin_core.errors import InputError
from servotwin_core.robot import Robot
from servotwin_core.units import Floats


class OnnxPolicy:
    """Loads the file and runs it once, so that whatever does not fit is an `InputError` before any step."""

    duration: float | None = None
    start_pose: Floats
    """The default pose. Joints that the network does not drive stay there."""
    rejected: int
    """How many outputs were not finite. For each, the targets before it were repeated."""

    def __init__(self, path: Path, robot: Robot) -> None:
        self._network = Network(path)
        self._contract = resolve(robot, Metadata(path, self._network.metadata))
        self._signals = Signals(self._contract)
        self._observation = Observation(self._contract, self._signals)
        self._check_input(path, robot)
        self._output = self._network.bind(self._observation.vector)
        self._check_output(path, robot)
        self._default = self._contract.default_pose[self._contract.joints]
        self.start_pose = self._contract.default_pose.copy()
        self.rejected = 0

    def step(self, t: float, reading: Reading, twist: Floats) -> Floats:
        contract, action = self._contract, self._signals.action
        self._signals.update(t, reading, twist)
        self._observation.update()
        self._network.run()
        # Several times quicker than np.isfinite(...).all() at this size.
        if math.isfinite(sum(self._output.tolist())):
            action[...] = self._output
        else:
            self.rejected += 1
        targets = contract.default_pose.copy()
        targets[contract.joints] = self._default + contract.action_scale * action
        return targets

    def _check_input(self, path: Path, robot: Robot) -> None:
        wanted, made = self._network.width, self._observation.vector.size
        if wanted not in (None, made):
            terms = ", ".join(f"{name} {size}" for name, size in self._observation.layout)
            raise InputError(
                f"{path}: the network takes {wanted} inputs, but the observation has {made}: {terms}. "
                f"Set policy.observation or policy.joints in {robot.source}"
            )

    def _check_output(self, path: Path, robot: Robot) -> None:
        names = [robot.names[index] for index in self._contract.joints]
        if self._output.size != len(names):
            raise InputError(
                f"{path}: the network gives {self._output.size} actions for {len(names)} joints: "
                f"{', '.join(names)}. List those that it drives as policy.joints in {robot.source}"
            )
        if (scales := self._contract.action_scale.size) not in (1, len(names)):
            raise InputError(
                f"{path}: {scales} action scales for {len(names)} actions. "
                f"Give one, or one for each, as policy.action.scale in {robot.source}"
            )
        if not np.isfinite(self._output).all():
            raise InputError(f"{path}: the network's output is not finite at the default pose")
