"""The recorder's node: every topic of a run, as it arrived, into one bag."""

import struct
import sys
import time
from functools import partial
from pathlib import Path
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import Twist
from sensor_msgs.msg import BatteryState, Imu, JointState
from std_msgs.msg import String

from replay_compare.recorder import Recorder
from servotwin_core import topics
from servotwin_core.ros import qos
from servotwin_core.ros.host import Host, run_node
from servotwin_core.schema import Section

_FLUSH_S = 0.25
_TOPICS = {
    topics.COMMANDS: JointState,
    topics.APPLIED: JointState,
    topics.STATES: JointState,
    topics.TORQUE: JointState,
    topics.IMU: Imu,
    topics.CONTACTS: JointState,
    topics.BATTERY: BatteryState,
    topics.CMD_VEL: Twist,
    topics.DIAGNOSTICS: DiagnosticArray,
    topics.RUN_INFO: String,
    topics.TWIN + topics.APPLIED: JointState,
    topics.TWIN + topics.STATES: JointState,
    topics.TWIN + topics.RUN_INFO: String,
}
_STAMP = struct.Struct("<4xiI")
"""The start of a serialised message that has a header."""


class RecorderSettings(Section):
    bag: Path
    """The folder to record into. It must not exist yet."""
    fast: bool = False
    """File messages under simulated time, so that a lockstep run plays back at its natural speed."""


class RecorderNode:
    def __init__(self, host: Host, recorder: Recorder, simulated_time: bool) -> None:
        self._recorder, self._simulated_time = recorder, simulated_time
        self._now = 0
        for topic, kind in _TOPICS.items():
            latched = topic.endswith(topics.RUN_INFO)
            name = host.node.resolve_topic_name(topic)
            recorder.expect(name, f"{kind.__module__.split('.')[0]}/msg/{kind.__name__}", latched)
            callback = partial(self._on_message, name, hasattr(kind, "header"))
            host.node.create_subscription(
                kind, topic, callback, qos.LATCHED if latched else qos.COMPLETE, raw=True
            )
        host.every(_FLUSH_S, recorder.flush)

    def _on_message(self, topic: str, stamped: bool, raw: Any) -> None:
        if not self._simulated_time:
            self._now = time.time_ns()
        elif stamped:
            seconds, nanoseconds = _STAMP.unpack_from(raw)
            self._now = seconds * 10**9 + nanoseconds
        self._recorder.write(topic, raw, self._now)


def _run(host: Host) -> None:
    settings = host.settings(RecorderSettings)
    with Recorder(settings.bag) as recorder:
        RecorderNode(host, recorder, settings.fast)
        host.spin()
        host.drain(lambda: recorder.count)
    if recorder.has_motion:
        print(f"recorded {settings.bag}", file=sys.stderr)


def main() -> int:
    return run_node("recorder", _run)


if __name__ == "__main__":
    sys.exit(main())
