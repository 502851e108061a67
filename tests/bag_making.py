"""Bags as other people have them: serialised by rosbags, and stored by rosbags or the mcap package."""

import io
from functools import cache

import numpy as np
from mcap.writer import CompressionType
from mcap.writer import Writer as McapWriter
from rosbags.rosbag2 import CompressionFormat, CompressionMode, StoragePlugin, Writer
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

STORE = get_typestore(Stores.ROS2_JAZZY)
JOINT_STATE, STRING = "sensor_msgs/msg/JointState", "std_msgs/msg/String"
ARRAY, TRAJECTORY = "std_msgs/msg/Float64MultiArray", "trajectory_msgs/msg/JointTrajectory"
CONTROLLER_STATE = "control_msgs/msg/JointTrajectoryControllerState"
RECEIVED_NS = 1_700_000_000 * 10**9
START = RECEIVED_NS / 1e9
CONTROLLER_POINTS = {
    "foxy": ("desired", "actual", "error"),
    "humble": ("reference", "feedback", "error", "output", "desired", "actual"),
    "jazzy": ("reference", "feedback", "error", "output"),
}


def make(kind, *fields):
    return STORE.types[kind.replace("/", "/msg/")](*fields)


def serialised(message, little_endian=True, store=STORE):
    return bytes(store.serialize_cdr(message, message.__msgtype__, little_endian=little_endian))


def header(time, frame=""):
    return make("std_msgs/Header", make("builtin_interfaces/Time", *divmod(round(time * 1e9), 10**9)), frame)


def floats(*lists):
    return [np.array(list(each), dtype=float) for each in lists]


def state(time, positions, velocities=(), frame="", little_endian=True):
    values = floats(positions.values(), velocities, ())
    message = make("sensor_msgs/JointState", header(time, frame), list(positions), *values)
    return serialised(message, little_endian)


def array(values):
    layout = make("std_msgs/MultiArrayLayout", [], 0)
    return serialised(make("std_msgs/Float64MultiArray", layout, *floats(values)))


def point(after=0.0, positions=(), velocities=(), accelerations=()):
    duration = make("builtin_interfaces/Duration", *divmod(round(after * 1e9), 10**9))
    values = floats(positions, velocities, accelerations, ())
    return make("trajectory_msgs/JointTrajectoryPoint", *values, duration)


def trajectory(time, names, *points):
    return serialised(make("trajectory_msgs/JointTrajectory", header(time), list(names), list(points)))


@cache
def controller_store(release):
    lines = [f"trajectory_msgs/JointTrajectoryPoint {name}" for name in CONTROLLER_POINTS[release]]
    definition = "\n".join(["std_msgs/Header header", "string[] joint_names", *lines])
    store = get_typestore(Stores.EMPTY)
    store.register({name: each for name, each in STORE.fielddefs.items() if name.startswith(_NEEDED)})
    store.register(get_types_from_msg(definition, CONTROLLER_STATE))
    return store


_NEEDED = ("builtin_interfaces", "std_msgs/msg/Header", "trajectory_msgs/msg/JointTrajectoryPoint")


def controller_state(release, time, names, **filled):
    store = controller_store(release)
    points = [point(0, filled.get(name, ())) for name in CONTROLLER_POINTS[release]]
    return serialised(store.types[CONTROLLER_STATE](header(time), list(names), *points), store=store)


def in_order(topics):
    """`topics` is {(name, type): [(seconds of reception, message)]}."""
    rows = [(round(time * 1e9), topic, raw) for topic, each in topics.items() for time, raw in each]
    return sorted(rows, key=lambda row: row[0])


def mcap(topics, definitions=None, compression="NONE", **options):
    """The bytes of one MCAP file."""
    stream = io.BytesIO()
    writer = McapWriter(stream, compression=CompressionType[compression], **options)
    writer.start(profile="ros2")
    channels = {}
    for name, kind in topics:
        schema = writer.register_schema(kind, "ros2msg", (definitions or {}).get(kind, "").encode())
        channels[name, kind] = writer.register_channel(name, "cdr", schema)
    for time_ns, topic, raw in in_order(topics):
        writer.add_message(channels[topic], time_ns, raw, time_ns)
    writer.finish()
    return stream.getvalue()


def rosbag2(path, topics, storage="SQLITE3", mode="NONE", version=9):
    writer = Writer(path, version=version, storage_plugin=StoragePlugin[storage])
    writer.set_compression(CompressionMode[mode], CompressionFormat.ZSTD)
    with writer:
        connections = {topic: writer.add_connection(*topic, typestore=STORE) for topic in topics}
        for time_ns, topic, raw in in_order(topics):
            writer.write(connections[topic], time_ns, raw)
    return path
