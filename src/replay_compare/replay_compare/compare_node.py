"""The comparison node of a `both` run: the hardware against its twin."""

import json
import sys
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sensor_msgs.msg import JointState
from std_msgs.msg import String

from replay_compare.comparison import compare
from replay_compare.output import Output
from replay_compare.table import print_comparison
from servotwin_core import topics
from servotwin_core.log import Log, Series
from servotwin_core.ros import qos
from servotwin_core.ros.host import Host, run_node
from servotwin_core.ros.messages import seconds_of
from servotwin_core.schema import Section


class CompareSettings(Section):
    report: Path | None = None
    """A JSON file for the final comparison, or - for standard output."""


class Listener:
    """Collects one side's topics into a `Log`."""

    def __init__(self, node: Any, prefix: str, source: str) -> None:
        self._source = source
        self._joints: tuple[str, ...] = ()
        self._info: dict[str, Any] = {}
        self._rows: dict[str, list[Any]] = {topics.APPLIED: [], topics.STATES: []}
        for topic, rows in self._rows.items():
            node.create_subscription(JointState, prefix + topic, partial(self._on_joints, rows), qos.COMPLETE)
        node.create_subscription(String, prefix + topics.RUN_INFO, self._on_info, qos.LATCHED)

    @property
    def count(self) -> int:
        return min(len(rows) for rows in self._rows.values())

    def log(self) -> Log:
        targets, positions = (np.array(self._rows[topic]) for topic in (topics.APPLIED, topics.STATES))
        return Log(
            source=self._source,
            joints=self._joints,
            targets=Series(targets[:, 0], targets[:, 1:]),
            positions=Series(positions[:, 0], positions[:, 1:]),
            origin=self._info.get("backend"),
            run_info=self._info,
        )

    def _on_joints(self, rows: list[Any], message: Any) -> None:
        self._joints = tuple(message.name)
        rows.append(np.array([seconds_of(message), *message.position]))

    def _on_info(self, message: Any) -> None:
        self._info = json.loads(message.data)


def _run(host: Host) -> None:
    output = Output(host.settings(CompareSettings).report)
    twin, hardware = Listener(host.node, topics.TWIN, "twin"), Listener(host.node, "", "hardware")
    host.spin()
    host.drain(lambda: twin.count + hardware.count)
    if min(twin.count, hardware.count) > 1:
        comparison = compare(twin.log(), hardware.log(), same_clock=True)
        output.emit("compare", comparison.to_json(), partial(print_comparison, comparison))


def main() -> int:
    return run_node("compare", _run)


if __name__ == "__main__":
    sys.exit(main())
