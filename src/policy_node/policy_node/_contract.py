"""What a network reads and drives: the robot file's `policy` section on top of the ONNX file's metadata."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from policy_node._findings import Findings
from policy_node._metadata import ROUNDING, Metadata
from policy_node._terms import differ, disagreement, resolve_terms
from servotwin_core.errors import InputError, unknown
from servotwin_core.policy_spec import IMU_TERMS, TermSpec
from servotwin_core.robot import Robot
from servotwin_core.units import Floats


@dataclass(frozen=True)
class Contract:
    """How to run one network on one robot. Angles are in radians."""

    path: Path
    joints: NDArray[np.intp]
    """For each output, the robot's joint that it drives."""
    default_pose: Floats
    """Of all the robot's joints, in its order."""
    observation: tuple[TermSpec, ...]
    action_scale: Floats
    """One number, or one for each output."""
    needs: frozenset[str]
    findings: Findings


def resolve(robot: Robot, metadata: Metadata) -> Contract:
    """Raises `InputError` if the two together do not say how to run the network."""
    spec = robot.policy
    found = Findings()
    observation = resolve_terms(robot, metadata, found)
    trained_scale = metadata.action_scale()
    scale = spec.action.scale or trained_scale or spec.action.fallback_scale
    # Neither has a safe default: a scale of 1 for a trained 0.25 would throw the robot about.
    stated = {"policy.observation": observation, "policy.action.scale": scale}
    if missing := [key for key, value in stated.items() if not value]:
        raise InputError(
            f"{metadata.path}: its metadata does not say how to run it; "
            f"give {' and '.join(missing)} in {robot.source}"
        )
    if trained_scale and differ(scale, trained_scale):
        found.remarks.append(disagreement(robot, metadata, "action.scale", scale, trained_scale))
    joints, pose = _joints(robot, metadata, found.conflicts), _default_pose(robot, metadata, found.remarks)
    terms = {term.term for term in observation}
    uses = {
        "imu": terms.intersection(IMU_TERMS),
        "contacts": "contacts" in terms,
        "voltage": spec.action.voltage_scaling,
    }
    needs = frozenset(name for name, used in uses.items() if used)
    return Contract(metadata.path, np.array(joints), pose, observation, np.array(scale), needs, found)


def _joints(robot: Robot, metadata: Metadata, conflicts: list[str]) -> list[int]:
    spec, listed = robot.policy, metadata.joints()
    key = "joints" if spec.joints else "fallback_joints"
    joints = indices(robot, spec.joints or spec.fallback_joints or (), f"{robot.source}: policy.{key}")
    if joints and not listed:
        return joints
    # The metadata also lists joints that are not driven.
    ours = [robot.names[index] for index in joints]
    theirs = [own for name in listed if (own := robot.find(name)) and own in ours]
    if spec.joints:
        if theirs != ours:
            conflicts.append(disagreement(robot, metadata, key, ours, listed))
        return joints
    names = theirs if ours and set(theirs) == set(ours) else listed or robot.names
    return indices(robot, names, f"{metadata.path}: metadata joint_names")


def _default_pose(robot: Robot, metadata: Metadata, warnings: list[str]) -> Floats:
    # A model may have joints with no servo, such as backlash hinges.
    trained = {name: angle for name, angle in metadata.default_pose().items() if robot.find(name)}
    if strangers := _unplaced(robot, metadata, trained):
        raise InputError(
            f"{metadata.path}: metadata joint_names lacks {', '.join(strangers)}, so the pose it was trained "
            f"about is unknown; in {robot.source}, add the file's names as aliases, or give "
            f"policy.default_pose. The file has {', '.join(metadata.joints())}"
        )
    pose = robot.home
    origins = [f"{metadata.path}: metadata default_joint_pos"] * len(pose)
    placed = indices(robot, trained, f"{metadata.path}: metadata joint_names")
    pose[placed] = list(trained.values())
    own = f"{robot.source}: policy.default_pose"
    given = robot.policy.default_pose
    for index, angle in zip(indices(robot, given, own), given.values(), strict=True):
        if index in placed and differ(angle, pose[index]):
            key = f"default_pose.{robot.names[index]}"
            warnings.append(disagreement(robot, metadata, key, angle, pose[index]))
        pose[index], origins[index] = angle, own
    for name, angle, origin in zip(robot.names, pose, origins, strict=True):
        if abs(angle) > math.tau:
            raise InputError(f"{origin}: {name}: {angle:g} is more than a turn; angles are in radians")
    for index in np.flatnonzero(abs(pose - pose.clip(robot.lower, robot.upper)) > ROUNDING).tolist():
        warnings.append(
            f"{origins[index]}: {robot.names[index]} is {pose[index]:g}, outside its limits of "
            f"{robot.lower[index]:g} to {robot.upper[index]:g}, so the robot cannot take the default pose"
        )
    return pose


def _unplaced(robot: Robot, metadata: Metadata, trained: Iterable[str]) -> list[str]:
    """The driven joints whose default angle the file may hold under a name that we cannot match."""
    if not metadata.default_pose():
        return []
    placed = {robot.find(name) for name in (*trained, *robot.policy.default_pose)}
    return [name for name in robot.policy.joints or () if robot.find(name) not in placed]


def indices(robot: Robot, names: Iterable[str], origin: str) -> list[int]:
    """The places of these joints in the robot's order. `origin` starts the message of an `InputError`."""
    found: list[int] = []
    for name in names:
        if robot.find(name) is None:
            raise InputError(f"{origin}: {unknown('joint', name, robot.names)}")
        if (index := robot.index(name)) in found:
            raise InputError(f"{origin}: {robot.names[index]} is listed twice")
        found.append(index)
    return found
