"""Which terms a network reads: the robot file's, completed from the metadata, or else the metadata's."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from policy_node._findings import Findings
from policy_node._metadata import ROUNDING, Metadata
from servotwin_core.errors import InputError
from servotwin_core.policy_spec import IMU_TERMS, Frame, TermSpec, term_named
from servotwin_core.robot import Robot

OVERRIDDEN = "; the robot file's is used"
"""How a disagreement ends."""

_NEUTRAL = {"scale": (1.0,), "clip": (-math.inf, math.inf), "history": 1}


def resolve_terms(robot: Robot, metadata: Metadata, found: Findings) -> tuple[TermSpec, ...]:
    """Every IMU term comes back with its frame."""
    terms = robot.policy.observation or _fallback(robot, metadata) or metadata.observation()
    names, settings = metadata.term_names(), metadata.term_settings()
    partners = _partners(terms, names)
    if names and partners != list(range(len(names))):
        ours = [term.term for term in terms]
        found.conflicts.append(disagreement(robot, metadata, "observation", ours, names))
    resolved = []
    for term, partner in zip(terms, partners, strict=True):
        _require_sensor(term, robot, metadata)
        if partner is not None and term_named(names[partner]) != term.term:
            found.stand_ins.append(f"{term.term} for {names[partner]}")
        update: dict[str, Any] = {}
        for key, theirs in ({} if partner is None else settings[partner]).items():
            if (own := getattr(term, key)) is None or not robot.policy.observation:
                update[key] = None if theirs == _NEUTRAL.get(key) else theirs
            elif differ(own, theirs):
                found.conflicts.append(
                    disagreement(robot, metadata, f"observation: {term.term}'s {key}", own, theirs)
                )
        if term.term in IMU_TERMS and term.frame is None:
            update["frame"] = _frame(term, robot, metadata, found.remarks)
        resolved.append(term.model_copy(update=update))
    if found.stand_ins:
        found.remarks.append(
            f"{metadata.path}: policy.observation of {robot.source} puts in {', '.join(found.stand_ins)}; "
            "check that the network was trained on the same quantity"
        )
    return tuple(resolved)


def differ(ours: Any, theirs: Any) -> bool:
    """Whether two numbers or lists differ by more than the metadata's rounding. One number stands for all."""
    sizes = {np.size(ours), np.size(theirs)}
    return len(sizes - {1}) > 1 or not np.allclose(ours, theirs, rtol=0, atol=ROUNDING)


def disagreement(robot: Robot, metadata: Metadata, key: str, ours: Any, theirs: Any) -> str:
    ours, theirs = (", ".join(map(str, np.ravel(each).tolist())) for each in (ours, theirs))
    return (
        f"{robot.source}: policy.{key} is {ours}, but the metadata of {metadata.path.name} says {theirs}"
        f"{OVERRIDDEN}"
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


def _fallback(robot: Robot, metadata: Metadata) -> tuple[TermSpec, ...]:
    """Empty if the metadata names other terms."""
    terms = robot.policy.fallback_observation or ()
    theirs = [term_named(name) for name in metadata.term_names()]
    return terms if theirs in ([], [term.term for term in terms]) else ()


def _frame(term: TermSpec, robot: Robot, metadata: Metadata, warnings: list[str]) -> Frame:
    if term.term == "gravity":
        return "trunk"
    if robot.policy.imu_frame:
        return robot.policy.imu_frame
    frame: Frame = "sensor" if metadata.term_names() and not robot.policy.observation else "trunk"
    if robot.imu and not np.allclose(robot.imu.mounting[1:], 0, atol=ROUNDING):
        warnings.append(
            f"{metadata.path}: the IMU is turned and nothing says which axes the {term.term} has, so the "
            f"{frame}'s are used; mjlab trains on the IMU site's. "
            f"Set policy.imu_frame to sensor or trunk in {robot.source}"
        )
    return frame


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
