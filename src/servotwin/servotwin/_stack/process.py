"""One process of a run."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Process:
    name: str
    """The node's name, which is also its executable's in a colcon build."""
    module: str
    arguments: tuple[str, ...]
    reports: bool = False
    """Whether its standard output is meant for the user."""
    executable: Path | None = None
    """Another ROS package's program, to run in place of a module of ours."""

    @property
    def package(self) -> str:
        return self.module.split(".")[0]


def ros_arguments(
    namespace: str, parameters: Mapping[str, Any], remaps: Mapping[str, str] | None = None
) -> tuple[str, ...]:
    """A parameter that is None is left out."""
    arguments = ["--ros-args"]
    if namespace:
        arguments += ["-r", f"__ns:=/{namespace.lstrip('/')}"]
    for old, new in (remaps or {}).items():
        arguments += ["-r", f"{old}:={new}"]
    for key, value in parameters.items():
        if value is not None:
            arguments += ["-p", f"{key}:={_as_yaml(value)}"]
    return tuple(arguments)


def _as_yaml(value: Any) -> str:
    """Text is quoted, so that ROS does not take a file called `on` or `1e3` for anything else."""
    if isinstance(value, tuple):
        value = ",".join(map(str, value))
    return json.dumps(str(value) if isinstance(value, Path) else value, ensure_ascii=False)
