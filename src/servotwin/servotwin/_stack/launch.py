"""The same processes as a launch description."""

import atexit
import posixpath
import shutil
import tempfile
from pathlib import Path
from typing import Any

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, ExecuteProcess, OpaqueFunction, Shutdown
from launch_ros.substitutions import ExecutableInPackage

from servotwin._stack.description import describe, reserve
from servotwin._stack.options import RunOptions
from servotwin._stack.process import Process
from servotwin_core.ros.environment import network_environment, require_ros
from servotwin_core.schema import validate

_ARGUMENTS = {name.removesuffix("_file"): name for name in RunOptions.model_fields}


def launch_description() -> Any:
    declared = []
    for argument, name in _ARGUMENTS.items():
        field = RunOptions.model_fields[name]
        default = "" if field.default in (None, ()) else str(field.default).lower()
        declared.append(DeclareLaunchArgument(argument, default_value=default, description=field.description))
    return LaunchDescription([*declared, OpaqueFunction(function=_start)])


def _start(context: Any) -> list[Any]:
    given = {
        name: value
        for argument, name in _ARGUMENTS.items()
        if (value := context.launch_configurations[argument])
    }
    if pushed := context.launch_configurations.get("ros_namespace", "").strip("/"):
        given["namespace"] = posixpath.join("/", pushed, given.get("namespace", "")).rstrip("/")
    options = validate(RunOptions, given, "launch arguments")
    require_ros()
    atexit.register(reserve(options).close)
    scratch = tempfile.mkdtemp(prefix="servotwin-")
    atexit.register(shutil.rmtree, scratch, ignore_errors=True)
    environment = network_environment(options.network)
    return [_execute(process, environment) for process in describe(options, Path(scratch))]


def _execute(process: Process, environment: dict[str, str]) -> Any:
    program = process.executable
    return ExecuteProcess(
        cmd=[
            str(program) if program else ExecutableInPackage(process.name, process.package),
            *process.arguments,
        ],
        # Even if `ros2 launch` is killed outright, the robot must not go on.
        prefix="setpriv --pdeathsig TERM",
        name=process.name,
        output="screen",
        additional_env={"OPENBLAS_NUM_THREADS": "1", "PYTHONUNBUFFERED": "1", **environment},
        sigterm_timeout="20",
        on_exit=lambda event, context: _on_exit(process.name, event.returncode, context),
    )


def _on_exit(name: str, status: int, context: Any) -> Any:
    if context.is_shutdown:
        return None
    if status:
        # An exception is the one way to make `ros2 launch` stop everything and exit with a failure.
        raise RuntimeError(f"{name} failed with exit status {status}")
    return Shutdown(reason=f"{name} has finished")
