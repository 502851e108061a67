"""rosbag2 recordings of servotwin's own topics."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from rosbags.typesys import Stores, get_typestore

from replay_compare.formats import _joint_state, _run_info
from replay_compare.formats._bag_storage import METADATA, BagStorage
from replay_compare.formats._bag_storage import recognises as recognises
from replay_compare.formats._joint_state import JointStates
from replay_compare.formats._sensors import SENSORS, SensorMessages, messages
from replay_compare.formats._series import side_by_side
from replay_compare.formats.bag_writer import BagWriter
from replay_compare.read_options import ReadOptions
from servotwin_core.errors import InputError
from servotwin_core.log import Log, Series
from servotwin_core.robot import Robot
from servotwin_core.topics import APPLIED, COMMANDS, RUN_INFO, STATES, TORQUE, TWIN

OPTIONS: tuple[str, ...] = ("state_topic", "target_topic", "joint_order", "angle_unit")

_JOINT_TOPICS = (STATES, APPLIED, COMMANDS, TORQUE)
_SENSORS = {(sensor.topic, sensor.type): sensor for sensor in SENSORS}
_MAX_STAMP_S = 2**31 - 1
"""A header's seconds are an int32."""


def read(path: Path, robot: Robot | None, options: ReadOptions) -> Log:
    """The run in a bag; of a `both` run, the hardware's side."""
    bag = _Bag(path)
    return bag.log(bag.namespace(), str(path))


def read_pair(path: Path, robot: Robot | None, options: ReadOptions) -> tuple[Log, Log] | None:
    """The twin and the hardware, if the bag is of a `both` run."""
    bag = _Bag(path)
    namespace = bag.namespace()
    if namespace + TWIN + STATES not in bag.types:
        return None
    return bag.log(namespace + TWIN, f"{path} (twin)"), bag.log(namespace, str(path))


class _Bag:
    """The topics of ours that a bag holds, under any namespace."""

    def __init__(self, path: Path) -> None:
        path = path.parent if path.name == METADATA else path
        storage = BagStorage(path)
        self._path = path
        self._joints: dict[str, JointStates] = {}
        self._sensors: dict[str, SensorMessages] = {}
        self._run_info: dict[str, bytes] = {}
        self.types = storage.types
        for topic, raw, received_ns in storage:
            if topic in self._joints:
                self._joints[topic].add(raw, received_ns)
            elif topic in self._sensors:
                self._sensors[topic].add(raw, received_ns)
            elif sensor := _SENSORS.get((_leaf(topic), self.types[topic])):
                self._sensors[topic] = SensorMessages(sensor)
                self._sensors[topic].add(raw, received_ns)
            elif _leaf(topic) in _JOINT_TOPICS and self.types[topic] == _joint_state.TYPE:
                self._joints[topic] = JointStates(f"{path}: {topic}")
                self._joints[topic].add(raw, received_ns)
            elif _leaf(topic) == RUN_INFO and self.types[topic] == _run_info.TYPE:
                self._run_info[topic] = raw
        for states in self._joints.values():
            states.finish()
        self._warnings = storage.warnings

    def namespace(self) -> str:
        """What stands before the topic names of the bag's one robot."""
        spaces = {t.removesuffix(_leaf(t)) for t in self.types if _leaf(t) in (*_JOINT_TOPICS, RUN_INFO)}
        spaces -= {space + TWIN for space in spaces}
        robots = sorted(space for space in spaces if self._joints.get(space + STATES))
        driven = [space for space in robots if self._targets_topic(space)]
        if len(driven) > 1:
            raise InputError(
                f"{self._path}: holds several robots, under {', '.join(driven)}; record one a bag"
            )
        if not robots:
            raise self._lacks(STATES)
        return (driven or robots)[0]

    def log(self, space: str, source: str) -> Log:
        states, commands = self._joints.get(space + STATES), self._targets_topic(space)
        if not states:
            raise self._lacks(space + STATES)
        if not commands:
            raise self._lacks(f"{space}{APPLIED} or {space}{COMMANDS}")
        used = {t: self._joints[t] for t in (space + STATES, commands, space + TORQUE) if t in self._joints}
        joints = tuple({name: None for topic in used.values() for name in topic.names})
        sensors = {topic: each for topic, each in self._sensors.items() if topic == space + each.sensor.topic}
        warnings = self._warnings + [
            f"dropped {topic.unreadable} unreadable messages of {name}"
            for name, topic in (used | sensors).items()
            if topic.unreadable
        ]
        if commands != space + APPLIED:
            warnings.append(f"no {APPLIED}: the targets are {COMMANDS}, from before the safety gate")
        if unstamped := [name for name, topic in used.items() if not topic.stamped]:
            warnings.append(f"{unstamped[0]} has no header stamps, so all times are those of reception")
        torque = used.get(space + TORQUE)
        sensed = {each.sensor.field: each.series(not unstamped) for each in sensors.values()}
        log = Log(
            source=source,
            joints=joints,
            targets=used[commands].series("position", joints, not unstamped),
            positions=states.series("position", joints, not unstamped),
            velocities=states.series("velocity", joints, not unstamped) if states.has("velocity") else None,
            torque_enabled=torque.series("position", joints, not unstamped) if torque else None,
            imu=sensed.get("imu"),
            voltage=sensed.get("voltage"),
            twist=sensed.get("twist"),
            warnings=tuple(warnings),
        )
        if space + RUN_INFO in self._run_info:
            return _run_info.described(log, self._run_info[space + RUN_INFO])
        return replace(log, origin="sim") if space.endswith(f"/{TWIN}") else log

    def _targets_topic(self, space: str) -> str | None:
        return next((space + name for name in (APPLIED, COMMANDS) if self._joints.get(space + name)), None)

    def _lacks(self, topic: str) -> InputError:
        found = f"its topics are {', '.join(sorted(self.types))}" if self.types else "it has no topics"
        causes = [f"no readable JointState messages on {topic}", found, *self._warnings]
        return InputError(f"{self._path}: {'; '.join(causes)}")


def _leaf(topic: str) -> str:
    return topic.rpartition("/")[2]


def write(log: Log, path: Path) -> None:
    topics: dict[str, list[Series]] = {
        APPLIED: [log.targets],
        STATES: [log.positions] if log.velocities is None else [log.positions, log.velocities],
    }
    if log.torque_enabled is not None:
        topics[TORQUE] = [log.torque_enabled]
    tables = {topic: side_by_side(series) for topic, series in topics.items()}
    sensed = {sensor: series for sensor in SENSORS if (series := getattr(log, sensor.field))}
    tables |= {sensor.topic: series for sensor, series in sensed.items()}
    ready = {sensor.topic: messages(sensor, series) for sensor, series in sensed.items()}
    types = dict.fromkeys(topics, _joint_state.TYPE) | {sensor.topic: sensor.type for sensor in sensed}
    rows = sorted(
        (time, topic, row) for topic, table in tables.items() for row, time in enumerate(table.time.tolist())
    )
    if max(-rows[0][0], rows[-1][0]) > _MAX_STAMP_S:
        raise InputError(f"{log.source}: its times do not fit a ROS header, which ends at {_MAX_STAMP_S} s")
    first_ns = round(rows[0][0] * 1e9)
    lift_ns = max(0, -first_ns)  # A stamp may be negative, but a time of reception may not.

    store = get_typestore(Stores.ROS2_JAZZY)
    joint_state, header, stamp, string = (
        store.types[name]
        for name in (_joint_state.TYPE, "std_msgs/msg/Header", "builtin_interfaces/msg/Time", _run_info.TYPE)
    )
    names, count = list(log.joints), len(log.joints)
    with BagWriter(path) as bag:
        bag.add_topic(RUN_INFO, _run_info.TYPE, latched=True)
        for topic, kind in types.items():
            bag.add_topic(topic, kind)
        info = store.serialize_cdr(string(_run_info.to_json(log)), _run_info.TYPE)
        bag.write(RUN_INFO, bytes(info), first_ns + lift_ns)
        for time, topic, row in rows:
            time_ns, values = round(time * 1e9), tables[topic].values[row]
            if topic in ready:
                bag.write(topic, next(ready[topic]), time_ns + lift_ns)
                continue
            message = joint_state(
                header(stamp(*divmod(time_ns, 10**9)), ""), names, values[:count], values[count:], np.empty(0)
            )
            bag.write(topic, bytes(store.serialize_cdr(message, _joint_state.TYPE)), time_ns + lift_ns)
