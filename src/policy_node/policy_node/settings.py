"""The policy node's parameters, and the controller that they ask for."""

from pathlib import Path

from policy_node.controller import Controller
from policy_node.motions import Room, WaveMotion, load_targets, make_motion
from policy_node.policy_set import PolicySet
from policy_node.velocity import Velocity, read_script
from servotwin_core.errors import InputError
from servotwin_core.policy_files import PolicyList, named_files
from servotwin_core.robot import Robot
from servotwin_core.schema import Number, Positive
from servotwin_core.settings import Commas, RobotSettings


class PolicySettings(RobotSettings):
    """Of `policy`, `targets` and `motion`, the first that is given drives."""

    policy: PolicyList = ()
    """An ONNX file, or several as NAME=FILE."""
    motion: str | None = None
    """A test motion: identify, chirp, sine, steps or multisine."""
    targets: Path | None = None
    """A log's targets, as the launcher saves them."""
    amplitude: Positive | None = None
    """Of the test motion, in rad."""
    frequency: Positive | None = None
    """Of the test motion, in Hz."""
    room: Commas[tuple[Number, ...]] = ()
    """For the test motion, from the launcher: the joints' lower ends, upper ends and amplitudes."""
    command: Commas[tuple[Number, Number, Number]] = (0.0, 0.0, 0.0)
    """VX,VY,WZ in m/s and rad/s, until cmd_vel says otherwise."""
    script: Path | None = None
    """A YAML file of timed velocities, in place of command and cmd_vel."""
    duration: Positive | None = None
    """Seconds after the ramp at which to stop."""
    fast: bool = False
    """The simulator runs in lockstep, so each state's sensors are waited for."""
    wait_for: Commas[tuple[str, ...]] = ()
    """Nodes that must be subscribed to joint_commands before the first one."""

    def velocity(self, robot: Robot) -> Velocity:
        """Raises `InputError` for a bad script, or a velocity outside the robot's limits."""
        script = read_script(self.script) if self.script else None
        return Velocity(self.command, script, robot)

    def controller(self, robot: Robot) -> Controller:
        """Loads and checks its files. Raises `InputError`."""
        if self.policy:
            return PolicySet({name: Path(file) for name, file in named_files(self.policy).items()}, robot)
        if self.targets:
            return load_targets(self.targets, robot)
        return self.test_motion(robot, Room.from_numbers(self.room, robot) if self.room else Room.of(robot))

    def test_motion(self, robot: Robot, room: Room) -> WaveMotion:
        """Raises `InputError`, also for an amplitude that does not fit in `room`."""
        if not self.motion:
            raise InputError("give one of the parameters policy, motion and targets")
        if self.amplitude:
            room.require(self.amplitude, robot)
        return make_motion(
            self.motion,
            robot,
            duration=self.duration,
            seed=self.seed,
            amplitude=self.amplitude,
            frequency=self.frequency,
            room=room,
        )
