"""The parameters that several nodes have in common."""

from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import BeforeValidator, ConfigDict, Field

from servotwin_core.policy_files import PolicyList
from servotwin_core.robot import Robot, load_robot
from servotwin_core.schema import Positive, Section
from servotwin_core.sections.simulation import Base

_Item = TypeVar("_Item")


def _split(value: Any) -> Any:
    return [each.strip() for each in value.split(",") if each.strip()] if isinstance(value, str) else value


Commas = Annotated[_Item, BeforeValidator(_split)]
"""A list that may also be written as one text with commas, as flags and launch arguments are."""

Seed = Annotated[int, Field(ge=0, lt=2**32)]


class Parameters(Section):
    """What a node or the launch file takes. ROS tools show each field's docstring as its description."""

    # Reading them from the source is slow, so other sections go without.
    model_config = ConfigDict(use_attribute_docstrings=True)


class RobotSettings(Parameters):
    """For every node that reads the robot file."""

    robot: Path
    """The robot file."""
    model: Path | None = None
    """An MJCF file, in place of the robot file's."""
    base: Base | None = None
    """`fixed` or `free`, in place of the robot file's simulation.base."""
    seed: Seed = 0
    """Seeds everything random."""

    def load(self) -> Robot:
        """The robot, with `model` and `base` applied. Raises `InputError`."""
        return load_robot(self.robot, self.model, self.base)


class BackendSettings(RobotSettings):
    """For the simulator's node and the driver's."""

    policy: PolicyList = ()
    """The ONNX files that drive this run, for run_info."""
    motion: str | None = None
    """The test motion that drives this run, for run_info."""
    duration: Positive | None = None
    """Seconds to go on for, after the first command's ramp."""
    wait_for: Commas[tuple[str, ...]] = ()
    """Nodes that must be subscribed to the states and the applied targets before anything moves."""
    planned_step: Annotated[float, Field(ge=0)] = 0.0
    """The largest jump in rad of the checked motion that drives this run, which the safety gate lets pass."""
    autostart: bool = True
    """Configure and activate by itself. Otherwise it waits for lifecycle transitions."""
    commander: str | None = None
    """A node that must be subscribed to the states before anything moves."""
