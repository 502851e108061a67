"""What can be asked of a run. Each field is both a flag of `servotwin run` and a launch argument."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from policy_node.motions import MOTIONS
from servotwin_core.files import expanded
from servotwin_core.policy_files import PolicyList
from servotwin_core.ros.environment import Network
from servotwin_core.schema import Number, Positive
from servotwin_core.sections.simulation import Base
from servotwin_core.settings import Commas, Parameters, Seed

EMULATED = "emulated"

_Path = Annotated[Path, AfterValidator(expanded)]


class RunOptions(Parameters):
    robot: str = "so101"
    """A built-in robot's name, or a robot file."""
    backend: Literal["sim", "real", "both"] = "sim"
    """sim: MuJoCo. real: the servo bus. both: the bus, a simulated twin and their comparison."""
    policy: PolicyList = ()
    """An ONNX file or a built-in policy's name; or several, as walk=FILE,stand=FILE,recovery=FILE."""
    motion: str | None = None
    """In place of a policy: identify, chirp, sine, steps, multisine, or a log whose targets to play."""
    amplitude: Positive | None = None
    """Of a test motion, in rad."""
    frequency: Positive | None = None
    """Of a test motion, in Hz."""
    command: Commas[tuple[Number, Number, Number]] | None = None
    """VX,VY,WZ for the policy, in m/s and rad/s."""
    script: _Path | None = None
    """In place of that, a CSV or YAML file of timed velocities."""
    replay: _Path | None = None
    """In place of a policy: a log whose targets the simulator follows, beside the recorded motion."""
    control: Literal["direct", "ros2_control"] = "direct"
    """ros2_control puts controller_manager between the policy and the backend, through a topic bridge."""
    controller: _Path | None = None
    """With ros2_control, a YAML file with a position controller of yours, to run in place of a policy."""
    port: str | None = None
    """The servo bus's serial port, or `emulated` to start the emulator."""
    duration: Positive | None = None
    """Seconds to run for, after the starting ramp. Without it, until Ctrl-C or the motion's end."""
    bag: _Path | None = None
    """The folder to record into. Without it, a new one under runs/."""
    record: bool = True
    """Whether to record a bag."""
    json_file: _Path | None = None
    """Where a `both` run writes its comparison as JSON; - is standard output."""
    model: _Path | None = None
    """An MJCF file, in place of the robot file's."""
    base: Base | None = None
    """fixed or free, in place of the robot file's simulation.base."""
    params: _Path | None = None
    """Servo parameters for the simulator, twin and emulator: a fit, or one of BAM's files."""
    set: Commas[tuple[str, ...]] = ()
    """Single servo parameters on top of those, as NAME=VALUE or JOINT.NAME=VALUE."""
    emulator_set: Commas[tuple[str, ...]] = ()
    """The same for the emulator alone, to make it differ from the twin."""
    fault: Commas[tuple[str, ...]] = ()
    """Faults for the emulator to inject, as [JOINT.]KIND[=VALUE][@START[-END]]."""
    autostart: bool = True
    """Whether the backend configures and activates itself, or waits for lifecycle transitions."""
    fast: bool = False
    """Simulate in lockstep with the policy, as fast as possible and repeatably."""
    viewer: bool = False
    """Open MuJoCo's viewer on the simulator or twin."""
    seed: Seed = 0
    """Seeds everything random."""
    namespace: Annotated[str, Field(pattern=r"^(/?[A-Za-z_]\w*(/[A-Za-z_]\w*)*)?$")] = ""
    """A ROS namespace for every node and topic."""
    role: Literal["all", "robot", "laptop"] = "all"
    """On two machines, robot runs the driver and the policy; laptop the twin, comparison and recorder."""
    network: Network = "loopback"
    """loopback: this machine only. lan: anyone on the network can see and command the robot."""

    @property
    def driven(self) -> bool:
        return bool(self.policy or self.motion)

    @property
    def twinned(self) -> bool:
        return self.backend == "both" or self.replay is not None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        shaped = self.amplitude or self.frequency
        driven = self.driven
        conflicts = {
            "give a policy or a motion, not both": self.policy and self.motion,
            "give a command or a script, not both": self.command and self.script,
            "script needs a policy to follow it": self.script and not self.policy,
            "fast needs the sim backend: servos keep real time": self.fast and self.backend != "sim",
            "fast needs a policy or a motion to step with": self.fast and not driven,
            "port needs the real or both backend": self.port and self.backend == "sim",
            "viewer needs the sim or both backend": self.viewer and self.backend == "real",
            "json needs the both backend or a replay, which compare": self.json_file and not self.twinned,
            "emulator_set needs the port `emulated`": self.emulator_set and self.port != EMULATED,
            "fault needs the port `emulated`": self.fault and self.port != EMULATED,
            "amplitude and frequency need a test motion; a log plays as it is": shaped
            and self.motion not in MOTIONS,
            "replay plays a log alone: leave out policy, motion, backend, control and role": self.replay
            and (driven or (self.backend, self.control, self.role) != ("sim", "direct", "all")),
            "controller needs the control ros2_control": self.controller and self.control == "direct",
            "a controller runs in place of a policy or motion": self.controller and driven,
            "fast cannot step ros2_control, which keeps its own time": self.fast and self.control != "direct",
            "a role needs the network lan, to reach the other machine": self.role != "all"
            and self.network != "lan",
            "bag, json and viewer belong to the laptop's role": self.role == "robot"
            and (self.bag or self.json_file or self.viewer),
            "policy, motion, command, script, duration and port belong to the robot's role": self.role
            == "laptop"
            and (driven or self.command or self.script or self.duration or self.port),
            "fast needs one machine": self.fast and self.role != "all",
            "a bag was named, but recording is off": self.bag and not self.record,
        }
        if found := [message for message, conflict in conflicts.items() if conflict]:
            raise ValueError("; ".join(found))
        return self
