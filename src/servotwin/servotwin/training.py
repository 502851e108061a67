"""The Python API for training. Its libraries are an optional extra, so they load only when it is called."""

import os
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from servotwin.api import File, RobotLike, open_robot
from servotwin.builtin import params_file, policy_file
from servotwin_core.errors import InputError, shell_command
from servotwin_core.files import expanded
from servotwin_core.policy_files import named_files
from servotwin_core.units import Twist

if TYPE_CHECKING:
    from servotwin_core.robot import Robot
    from servotwin_identify.fit import Fit, Progress
    from servotwin_train.cures import Cure
    from servotwin_train.environment.conditions import Conditions
    from servotwin_train.environment.gym import WalkingEnv, WalkingVectorEnv
    from servotwin_train.result import Adaptation

_PACKAGES = {"torch": "torch", "rsl_rl": "rsl-rl-lib", "onnx": "onnx", "gymnasium": "gymnasium"}
"""Of the extra `train`, by module."""


def adapt(
    policy: File,
    robot: RobotLike,
    out: File,
    *,
    model: File | None = None,
    params: "Fit | File | None" = None,
    set: Mapping[str, float] | None = None,
    command: Twist | None = None,
    minutes: float | None = None,
    seed: int = 0,
    jobs: int | None = None,
    progress: "Progress | None" = None,
    on_cures: "Callable[[Sequence[Cure]], None] | None" = None,
) -> "Adaptation":
    """Train `policy` on the fitted robot, and write it to `out`. Other keywords are as for `replay`.

    Args:
        command: The vx and vy in m/s and wz in rad/s to judge it by first. None is an easy walk forward.
        minutes: The most to train for. None stops as soon as it walks, or after 13 minutes of CPU.
        jobs: Threads. None uses all cores.
        progress: Called with a step's name, how much is done, and of how much.
        on_cures: Called before training, with the changes that would make it walk without.
    """
    _require("torch", "rsl_rl", "onnx")
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")  # Or PyTorch's threads spin while the physics runs.
    from servotwin_train.adapt import adapt as run

    return run(
        *_open(policy, robot, model, params, set),
        expanded(out),
        command=command,
        minutes=minutes,
        seed=seed,
        jobs=jobs,
        progress=progress or (lambda step, done, total: None),
        on_cures=on_cures or (lambda cures: None),
    )


def environment(
    policy: File,
    robot: RobotLike,
    count: int | None = None,
    *,
    model: File | None = None,
    params: "Fit | File | None" = None,
    set: Mapping[str, float] | None = None,
    randomise: bool = True,
    episode_s: float = 20.0,
    jobs: int | None = None,
) -> "WalkingEnv | WalkingVectorEnv":
    """The fitted robot as a Gymnasium vector environment of `count` robots, or without one as a plain one.

    Its observations and actions are those of `policy`, whose weights are not used.
    """
    _require("gymnasium")
    from servotwin_train.environment.gym import WalkingEnv, WalkingVectorEnv
    from servotwin_train.environment.walkers import Walkers

    conditions, file = _open(policy, robot, model, params, set)
    walkers = Walkers(
        conditions,
        file,
        1 if count is None else count,
        randomise=randomise,
        episode_s=episode_s,
        threads=jobs,
    )
    return WalkingEnv(walkers) if count is None else WalkingVectorEnv(walkers)


def _require(*modules: str) -> None:
    if missing := [_PACKAGES[each] for each in modules if find_spec(each) is None]:
        command = shell_command(sys.executable, "-m", "pip", "install", *missing)
        smaller = ". docs/adapt.md says how to get PyTorch's far smaller CPU build" * ("torch" in missing)
        raise InputError(
            "training needs servotwin's extra `train`. Install what is missing with:\n  "
            f"{command}\n{smaller[2:]}".strip()
        )


def _open(
    policy: File,
    robot: RobotLike,
    model: File | None,
    params: "Fit | File | None",
    overrides: Mapping[str, float] | None,
) -> "tuple[Conditions, Path]":
    """The fitted robot, with the contract of that policy, and the policy's file."""
    (name, file), *others = named_files([str(policy)]).items()
    if others:
        raise InputError("policy: give one file to train")
    described = open_robot(robot, model=model)
    described = described.model_copy(update={"policy": described.policy.named(name)})
    return _conditions(described, params, overrides), policy_file(file)


def _conditions(
    described: "Robot", params: "Fit | File | None", overrides: Mapping[str, float] | None
) -> "Conditions":
    from mujoco_sim_node.params import load_params
    from servotwin_identify.fit import Fit, load_fit
    from servotwin_train.environment.conditions import Conditions

    if isinstance(params, Fit):
        return Conditions(described, load_params(described, params.params, overrides), params.estimates)
    file = None if params is None else params_file(str(params))
    conditions = Conditions(described, load_params(described, file, overrides))
    with suppress(InputError):  # Other parameter files have no intervals.
        return Conditions(described, conditions.params, load_fit(file).estimates if file else {})
    return conditions
