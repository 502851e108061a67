"""Serialises what a run's channels are sent as ROS would, with no ROS."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from servotwin_core import topics
from servotwin_core.backend import ImuSample
from servotwin_core.outlet import Diagnostics, Joints
from servotwin_core.skeleton import Transform
from servotwin_core.units import Floats, stamp_parts
from servotwin_logs.bag.cdr import jazzy
from servotwin_logs.bag.sensors import SENSORS, message

TF_MESSAGE = "tf2_msgs/msg/TFMessage"
_NOTHING = np.empty(0)


def encoded(kind: str, stamp: float, content: Any) -> bytes:
    """A message of the type `kind`. `content` is as a `Channel` takes it, or for tf a list of `Transform`."""
    return bytes(jazzy().serialize_cdr(message(kind, *_FIELDS[kind](stamp, content)), kind))


def _header(stamp: float, frame: str = "") -> Any:
    time = message("builtin_interfaces/msg/Time", *stamp_parts(stamp))
    return message("std_msgs/msg/Header", time, frame)


def _joints(stamp: float, joints: Joints) -> tuple[Any, ...]:
    arrays = (_NOTHING if each is None else np.ascontiguousarray(each) for each in joints[1:4])
    return _header(stamp, joints.frame), list(joints.names), *arrays


def _imu(stamp: float, sample: ImuSample) -> tuple[Any, ...]:
    row = np.concatenate([sample.orientation, sample.gyro, sample.acceleration])
    return _header(stamp, "imu"), *SENSORS[topics.TYPES[topics.IMU]].encode(row)


def _sensor(topic: str) -> Callable[[float, Floats | float], tuple[Any, ...]]:
    return lambda stamp, values: (_header(stamp), *SENSORS[topics.TYPES[topic]].encode(np.ravel(values)))


def _placed(kind: str, point: str, pose: Sequence[float]) -> Any:
    turn = message("geometry_msgs/msg/Quaternion", *pose[4:], pose[3])
    return message(f"geometry_msgs/msg/{kind}", message(f"geometry_msgs/msg/{point}", *pose[:3]), turn)


def _transforms(stamp: float, transforms: Sequence[Transform]) -> tuple[Any, ...]:
    kind = "geometry_msgs/msg/TransformStamped"
    return (
        [
            message(kind, _header(stamp, parent), child, _placed("Transform", "Vector3", pose))
            for parent, child, pose in transforms
        ],
    )


def _diagnostics(stamp: float, content: Diagnostics) -> tuple[Any, ...]:
    def values(row: dict[str, str]) -> list[Any]:
        return [message("diagnostic_msgs/msg/KeyValue", *pair) for pair in row.items()]

    kind = "diagnostic_msgs/msg/DiagnosticStatus"
    rows = [
        message(kind, int(row.level), row.name, row.message, content.hardware_id, values(row.values))
        for row in content.rows
    ]
    return _header(stamp), rows


_FIELDS: dict[str, Callable[[float, Any], tuple[Any, ...]]] = {
    topics.JOINTS: _joints,
    topics.TEXT: lambda _, text: (text,),
    topics.TYPES[topics.IMU]: _imu,
    topics.TYPES[topics.BATTERY]: _sensor(topics.BATTERY),
    topics.TYPES[topics.CMD_VEL_USED]: _sensor(topics.CMD_VEL_USED),
    topics.TYPES[topics.BASE_POSE]: lambda stamp, pose: (
        _header(stamp, topics.WORLD_FRAME),
        _placed("Pose", "Point", pose),
    ),
    topics.TYPES[topics.DIAGNOSTICS]: _diagnostics,
    TF_MESSAGE: _transforms,
}
