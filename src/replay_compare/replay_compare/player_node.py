"""The player's node: takes the hardware's place beside the twin, and publishes a log at its own pace.

It has no publisher of `joint_commands`, so it can move nothing.
"""

import json
import sys
import time
from pathlib import Path

from replay_compare.playback import Playback
from servotwin_core import topics
from servotwin_core.outlet import Joints
from servotwin_core.ros.host import Host, run_node
from servotwin_core.ros.outlet import RosOutlet
from servotwin_core.schema import Positive
from servotwin_core.settings import Commas, RobotSettings
from servotwin_logs import formats

_NAP_S = 0.1
"""The longest that a signal goes unheeded in a gap of the log."""


class _PlayerSettings(RobotSettings):
    log: Path
    """The recording to play, in any format that servotwin reads."""
    duration: Positive | None = None
    """Seconds of the log to play. Otherwise all of it."""
    wait_for: Commas[tuple[str, ...]] = ()
    """Nodes that must be subscribed to the states and the applied targets before it starts."""


def _run(host: Host) -> None:
    settings = host.settings(_PlayerSettings)
    robot = settings.load()
    playback = Playback(formats.load(settings.log, robot), robot, settings.duration)
    own = topics.TORQUE, topics.APPLIED, topics.STATES, topics.RUN_INFO
    send = {topic: RosOutlet(host).channel(topic) for topic in own}
    host.require_sole_publisher(topics.APPLIED)
    for warning in playback.warnings:
        print(f"warning: {warning}", file=sys.stderr)
    host.wait_for(dict.fromkeys((topics.APPLIED, topics.STATES), settings.wait_for), serving=True)
    send[topics.RUN_INFO](0, json.dumps(playback.run_info()))
    with host.spinning():
        epoch, start = time.time(), time.monotonic()
        for event in playback.events():
            while not host.stopping and (early := start + event.time - time.monotonic()) > 0:
                time.sleep(min(early, _NAP_S))
            if host.stopping:
                break
            send[event.topic](epoch + event.time, Joints(robot.names, event.position, event.velocity))
    send[topics.RUN_INFO](0, json.dumps(playback.run_info(ended=True)))


def main() -> int:
    """Run the node, and give its exit status."""
    return run_node("player", _run)


if __name__ == "__main__":
    sys.exit(main())
