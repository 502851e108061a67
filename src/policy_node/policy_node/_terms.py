"""Which terms a network reads: the robot file's, completed from the metadata, or else the metadata's."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from policy_node._metadata import ROUNDING, Metadata
from servotwin_core.errors import InputError
from servotwin_core.policy_spec import Frame, TermSpec, term_named
from servotwin_core.robot import Robot

IMU_TERMS = frozenset({"gyro", "gravity", "accelerometer"})

_NEUTRAL = {"scale": (1.0,), "clip": (-math.inf, math.inf), "history": 1}


def resolve_terms(robot: Robot, metadata: Metadata, warnings: list[str]) -> tuple[TermSpec, ...]:
    """Every IMU term comes back with its frame. Disagreements are added to `warnings`."""
    terms = robot.policy.observation or metadata.observation()
    names, settings = metadata.term_names(), metadata.term_settings()
    partners = _partners(terms, names)
    if names and partners != list(range(len(names))):
        ours = [term.term for term in terms]
        warnings.append(disagreement(robot, metadata, "observation", ours, names))
    resolved = []
    for term, partner in zip(terms, partners, strict=True):
        _require_sensor(term, robot, metadata)
        update: dict[str, Any] = {}
        for key, theirs in ({} if partner is None else settings[partner]).items():
            if (own := getattr(term, key)) is None:
                update[key] = None if theirs == _NEUTRAL[key] else theirs
            elif differ(own, theirs):
                warnings.append(
                    disagreement(robot, metadata, f"observation: {term.term}'s {key}", own, theirs)
                )
        if term.term in IMU_TERMS and term.frame is None:
            update["frame"] = _frame(term, robot, metadata, warnings)
        resolved.append(term.model_copy(update=update))
    return tuple(resolved)


def differ(ours: Any, theirs: Any) -> bool:
    """Whether two numbers or lists differ by more than the metadata's rounding. One number stands for all."""
    sizes = {np.size(ours), np.size(theirs)}
    return len(sizes - {1}) > 1 or not np.allclose(ours, theirs, rtol=0, atol=ROUNDING)


def disagreement(robot: Robot, metadata: Metadata, key: str, ours: Any, theirs: Any) -> str:
    ours, theirs = (", ".join(map(str, np.ravel(each).tolist())) for each in (ours, theirs))
    return (
        f"{robot.source}: policy.{key} is {ours}, but the metadata of {metadata.path.name} says {theirs}; "
        "the robot file's is used"
    )


def _partners(terms: Sequence[TermSpec], names: Sequence[str]) -> list[int | None]:
    """For each term, its place in the metadata. Any term may stand in for one that we have no name for."""
    known = [term_named(name) for name in names]
    if len(terms) == len(names) and all(
        theirs in (term.term, None) or term.term == "constant"
        for term, theirs in zip(terms, known, strict=True)
    ):
        return list(range(len(names)))
    return [known.index(term.term) if term.term in known else None for term in terms]


def _frame(term: TermSpec, robot: Robot, metadata: Metadata, warnings: list[str]) -> Frame:
    if term.term == "gravity":
        return "trunk"
    if robot.policy.imu_frame or robot.policy.observation:
        return robot.policy.imu_frame or "trunk"
    if robot.imu and differ(abs(robot.imu.mounting[0]), 1):
        warnings.append(
            f"{metadata.path}: metadata does not say which axes the {term.term} has, so the sensor's are "
            "used, as mjlab uses the IMU site's. "
            f"Set policy.imu_frame to sensor or trunk in {robot.source}"
        )
    return "sensor"


def _require_sensor(term: TermSpec, robot: Robot, metadata: Metadata) -> None:
    if term.term in IMU_TERMS and robot.imu is None:
        lack = "has no `imu`"
    elif term.term == "accelerometer" and robot.imu and robot.imu.device == "bus":
        lack = "has an `imu.device`, bus, that does not report acceleration"
    elif term.term == "contacts" and not robot.feet:
        lack = "has no `feet`"
    else:
        return
    raise InputError(f"{metadata.path}: the observation has the term {term.term}, but {robot.source} {lack}")
