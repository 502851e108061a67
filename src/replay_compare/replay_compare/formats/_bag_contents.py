"""One pass over a bag, which keeps every topic that a `Log` may be made of."""

from collections.abc import Callable
from pathlib import Path

from replay_compare.formats import _joint_messages, _run_info
from replay_compare.formats._bag_storage import METADATA, BagStorage
from replay_compare.formats._bag_topic import Topic, split
from replay_compare.formats._joint_topic import JointTopic
from replay_compare.formats._sensors import SENSORS, SensorMessages
from servotwin_core.topics import RUN_INFO

_SENSORS = {(sensor.topic, sensor.type): sensor for sensor in SENSORS}
_Collector = Callable[[bytes, int], None]
"""Takes a message and its time of reception in ns."""


class BagContents:
    """The topics of joints, sensors and `run_info` in the bag at `path`, each by its full name."""

    def __init__(self, path: Path) -> None:
        self.path = path.parent if path.name == METADATA else path
        self.joints: dict[str, JointTopic] = {}
        self.sensors: dict[str, SensorMessages] = {}
        self.run_info: dict[str, bytes] = {}
        storage = BagStorage(self.path)
        collectors: dict[Topic, _Collector | None] = {}
        for topic, raw, received_ns in storage:
            if topic not in collectors:
                collectors[topic] = self._collector(topic)
            if collect := collectors[topic]:
                collect(storage.plain(raw), received_ns)
        for joints in self.joints.values():
            joints.finish()
        self.topics, self.warnings = storage.topics, storage.warnings

    def _collector(self, topic: Topic) -> _Collector | None:
        leaf = split(topic.name)[1]
        if topic.type in _joint_messages.TYPES:
            return self.joints.setdefault(topic.name, JointTopic(topic)).add
        if sensor := _SENSORS.get((leaf, topic.type)):
            return self.sensors.setdefault(topic.name, SensorMessages(sensor)).add
        if (leaf, topic.type) == (RUN_INFO, _run_info.TYPE):
            return lambda raw, _: self.run_info.update({topic.name: raw})
        return None
