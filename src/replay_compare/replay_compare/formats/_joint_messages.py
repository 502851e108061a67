"""What each type of message says of joints."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from replay_compare.formats._bag_topic import OverLimitError, Topic
from replay_compare.formats._cdr import TOO_MANY_JOINTS, Bytes, Layout, Types, types_of
from servotwin_core.robot import MAX_JOINTS
from servotwin_core.units import Floats

JOINT_STATE = "sensor_msgs/msg/JointState"
ARRAY = "std_msgs/msg/Float64MultiArray"
TRAJECTORY = "trajectory_msgs/msg/JointTrajectory"
CONTROLLER_STATE = "control_msgs/msg/JointTrajectoryControllerState"

_CONTROLLER_POINTS = (
    ("reference", "feedback", "error", "output", "desired", "actual"),
    ("reference", "feedback"),
)
"""For bags with no definitions: how Humble's message starts, and how every release's does."""


@dataclass(frozen=True)
class Block:
    """Messages of one layout. `rows` are their places in the topic."""

    rows: NDArray[np.intp]
    names: list[str]
    """Empty where the values have none."""
    stamps: Floats
    """Zero where there is no header."""
    fields: dict[str, Floats]
    """Any of `position`, `velocity` and `target`: shape (messages, joints)."""
    points: dict[str, Floats] = field(default_factory=dict)
    """A trajectory's `time` (messages, points) and `motion` (messages, points, 3 derivatives, joints)."""

    @property
    def width(self) -> int:
        return len(self.names) or max((values.shape[1] for values in self.fields.values()), default=0)


def layout_of(raw: bytes, topic: Topic) -> Layout:
    """Raises `ValueError` if the message is not of its topic's type."""
    types = types_of(topic.type, topic.definition)
    if topic.type in types:
        return Layout(raw, topic.type, types)
    humble, common = (_controller_types(points) for points in _CONTROLLER_POINTS)
    layout = Layout(raw, topic.type, common)
    filled = layout.values("reference.positions", np.frombuffer(raw, np.uint8)[None]).size
    return layout if filled else Layout(raw, topic.type, humble)


def _controller_types(points: tuple[str, ...]) -> Types:
    lines = [f"trajectory_msgs/JointTrajectoryPoint {name}" for name in points]
    return types_of(CONTROLLER_STATE, "\n".join(["std_msgs/Header header", "string[] joint_names", *lines]))


def decode(kind: str, layout: Layout, rows: NDArray[np.intp], messages: Bytes) -> Block:
    """Raises `ValueError` unless there is one value for each joint."""
    names = layout.names.get("name" if kind == JOINT_STATE else "joint_names", [])
    if len(set(names)) < len(names):
        raise ValueError("a joint is named twice")
    stamps = next(iter(layout.seconds("header.stamp", messages)), np.zeros(len(rows))).ravel()
    if kind == TRAJECTORY:
        return Block(rows, names, stamps, {}, _points(layout, messages, len(names)))
    fields = {name: each for name, each in _FIELDS[kind](layout, messages).items() if each.size}
    block = Block(rows, names, stamps, fields)
    if block.width > MAX_JOINTS:
        raise OverLimitError(TOO_MANY_JOINTS)
    if any(each.shape[1] != block.width for each in fields.values()):
        raise ValueError("not one value a joint")
    return block


def _joint_state(layout: Layout, messages: Bytes) -> dict[str, Floats]:
    return {name: layout.values(name, messages) for name in ("position", "velocity")}


def _array(layout: Layout, messages: Bytes) -> dict[str, Floats]:
    return {"target": layout.values("data", messages)}


def _controller_state(layout: Layout, messages: Bytes) -> dict[str, Floats]:
    current = layout.values("reference.positions", messages).size
    wanted, measured = ("reference", "feedback") if current else ("desired", "actual")
    return {
        "target": layout.values(f"{wanted}.positions", messages),
        "position": layout.values(f"{measured}.positions", messages),
        "velocity": layout.values(f"{measured}.velocities", messages),
    }


def _points(layout: Layout, messages: Bytes, joints: int) -> dict[str, Floats]:
    time = np.hstack([np.empty((len(messages), 0)), *layout.seconds("points.time_from_start", messages)])
    motion = np.full((*time.shape, 3, joints), np.nan)
    for order, name in enumerate(("positions", "velocities", "accelerations")):
        for point, values in enumerate(layout.each(f"points.{name}", messages)):
            if values.shape[1] == joints > 0:
                motion[:, point, order] = values
            elif values.size or not order:
                raise ValueError("not one value a joint")
    return {"time": time, "motion": motion}


_FIELDS: dict[str, Callable[[Layout, Bytes], dict[str, Floats]]] = {
    JOINT_STATE: _joint_state,
    ARRAY: _array,
    CONTROLLER_STATE: _controller_state,
}
TYPES = (*_FIELDS, TRAJECTORY)
