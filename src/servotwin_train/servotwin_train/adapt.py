"""The steps of `adapt`: look for a cure, train, write the file, and test it on runs that it never saw."""

import json
import math
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]

from mujoco_sim_node.params import as_json, load_params
from policy_node.onnx_policy import OnnxPolicy
from policy_node.velocity import excess
from replay_compare.imu_site import site_warnings
from replay_compare.sweep.episode import Experiment
from replay_compare.sweep.figures import LEAST_PROGRESS
from servotwin_core import __version__
from servotwin_core.cores import cores
from servotwin_core.errors import InputError
from servotwin_core.files import naming_os_errors, write_whole
from servotwin_core.units import Twist
from servotwin_train.cures import Cure, find_cures
from servotwin_train.environment.commands import usual_commands
from servotwin_train.environment.conditions import Conditions
from servotwin_train.environment.walkers import Walkers
from servotwin_train.examination import LEAST_SPEED, examine
from servotwin_train.network import Network
from servotwin_train.result import Adaptation
from servotwin_train.training import Progress, Training
from servotwin_train.trial import Trial

RECORD_KEY = "servotwin_adapt"
"""Of the metadata that says what a file was made from."""
_EXAMINATION_SEEDS = 1_000_000
"""Added to the seed. Training and the choice of checkpoint use it and the next."""
_CURE_S = 8.0
_UNPROVEN = 0.6
"""The least to aim for going forward, and under a command that topples it in the robot file's simulator."""


def adapt(
    conditions: Conditions,
    policy: Path,
    out: Path,
    *,
    command: Twist | None = None,
    minutes: float | None = None,
    seed: int = 0,
    jobs: int | None = None,
    progress: Progress = lambda step, done, total: None,
    on_cures: Callable[[Sequence[Cure]], None] = lambda cures: None,
) -> Adaptation:
    """Write `out`, which is `policy` trained on the fitted robot. Ctrl-C keeps the best so far."""
    began, robot, threads = time.process_time(), conditions.robot, jobs or cores()
    _check(conditions, policy, out, command, minutes)
    torch.set_num_threads(threads)
    original, one = OnnxPolicy(policy, robot), Walkers(conditions, policy, 1)
    network = Network(policy, one.contract.inputs, robot.policy.action)
    commands = usual_commands(robot, one.height, command)
    if "forward" not in commands:
        raise InputError(f"{robot.source}: policy.command_limits allows no forward speed; give --command")
    if not any(each.startswith("command") for each in original.observation_labels):
        raise InputError(
            f"{policy}: cannot be trained to walk as it is asked, since it takes no velocity command"
        )
    warnings = [*original.warnings, *site_warnings(robot, [original])]

    progress("Trying the policy", 0, 1)
    own = Trial(Conditions(robot, load_params(robot)), policy, commands, 1, seed + 1, threads, False).run(
        network.act
    )
    if own.falls:
        warnings.append(
            f"{policy.name} falls in the robot file's own simulator too. Unless the robot is unlike the one "
            "that it was trained for, check its contract first"
        )
    floored = {name: max(own.tracking[name], _UNPROVEN) for name in {"forward", *own.fallen} - {"sideways"}}
    own = replace(own, tracking=own.tracking | floored)
    training = Training(conditions, policy, network, commands, own, seed, threads)
    cures: list[Cure] = []
    if not training.walks:
        progress("Looking for a cure that needs no training", 0, 1)
        experiment = Experiment(robot, policy, conditions.params, commands["forward"], _CURE_S)
        on_cures(cures := find_cures(experiment, LEAST_SPEED * math.hypot(*commands["forward"][:2])))
    interrupted = False
    try:
        training.run(minutes, progress)
    except KeyboardInterrupt:
        interrupted = True
    with suppress(KeyboardInterrupt):
        progress("Judging the last checkpoint", 0, 1)
        training.finish()

    best = training.best
    record = {
        "format_version": 1,
        "servotwin": __version__,
        "from": {"file": policy.name, "sha256": original.sha256},
        "robot": robot.name,
        "supply_v": robot.supply.voltage,
        "p_gains": {name: joint.gains.p for name, joint in robot.joints.items()},
        "params": as_json(conditions.params),
        "methods": best.methods,
        "seed": seed,
    }

    def write(path: Path, walks: bool | None) -> None:
        _check_destination(path, policy)  # Something else may have been put there meanwhile.
        write_whole(path, best.network.as_onnx({RECORD_KEY: json.dumps(record | {"walks": walks})}))

    write(unproven := _unproven(out), None)
    tests = []
    for done, file in enumerate((policy, unproven)):
        progress("Testing before and after", done, 2)
        tests.append(examine(conditions, file, commands, one.height, seed + _EXAMINATION_SEEDS))
    result = Adaptation(
        robot=robot.name,
        policy=str(policy),
        out=str(out),
        commands=commands,
        optional=tuple(
            name for name, each in own.tracking.items() if each < 1.25 * LEAST_PROGRESS or name == "sideways"
        ),
        cures=tuple(cures),
        methods=best.methods,
        steps=training.steps,
        cpu_s=time.process_time() - began,
        delay_ms=1e3 * float(np.median([servo.delay for servo in conditions.params.values()])),
        before=tests[0],
        after=tests[1],
        seed=seed,
        interrupted=interrupted,
        warnings=tuple(warnings),
    )
    if not result.walks and _record(out).get("walks"):
        write(unproven, False)
        kept = f"{out} walked when it was made, so it is kept. The new policy is in {unproven}"
        return replace(result, out=str(unproven), warnings=(*warnings, kept))
    write(out, result.walks)
    unproven.unlink()
    return result


def _check(
    conditions: Conditions, policy: Path, out: Path, command: Twist | None, minutes: float | None
) -> None:
    if minutes is not None and not 0 < minutes < math.inf:
        raise InputError(f"--minutes must be above 0, got {minutes:g}")
    if command and (fault := excess(command, conditions.robot) if command[0] > 0 else "it must go forward"):
        raise InputError(f"--command: {fault}")
    _check_destination(out, policy)
    _check_destination(_unproven(out), policy)


def _unproven(out: Path) -> Path:
    """Holds the new policy during its closing test."""
    return out.with_suffix(".unproven.onnx")


def _check_destination(out: Path, policy: Path) -> None:
    """Only what `adapt` wrote may be replaced: any other file could be someone's only policy."""
    with naming_os_errors(out):
        if out.is_dir() or not out.absolute().parent.is_dir():
            raise InputError(f"{out}: give the name of a file, in a folder that exists")
        if out.exists() and policy.exists() and out.samefile(policy):
            raise InputError(f"{out}: is the policy to train; give another name")
        if out.exists() and not (out.is_file() and (not out.stat().st_size or _record(out))):
            raise InputError(f"{out}: exists and was not written by `servotwin adapt`; choose another name")


def _record(path: Path) -> dict[str, Any]:
    """Empty if `adapt` did not write the file."""
    try:
        metadata = {each.key: each.value for each in onnx.load(path, "protobuf", False).metadata_props}
        return dict(json.loads(metadata.get(RECORD_KEY, "{}")))
    except (DecodeError, FileNotFoundError, ValueError):
        return {}
