"""Quality of service. We publish reliably, so that both reliable and best-effort tools can subscribe."""

from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

COMPLETE = QoSProfile(depth=2000)
"""For publishers, and readers that want every message: ten seconds at 200 Hz. It never blocks a writer."""

NEWEST = QoSProfile(depth=1)
"""For readers that act on a message: an old one is worse than none."""

ANYONES_NEWEST = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)
"""The same for other people's nodes. A reliable reader would hear nothing from a best-effort one."""

ANYONES_COMPLETE = QoSProfile(depth=2000, reliability=ReliabilityPolicy.BEST_EFFORT)

RECENT = QoSProfile(depth=64)
"""For a reader that takes all that is waiting, and acts once."""

ANYONES_RECENT = QoSProfile(depth=64, reliability=ReliabilityPolicy.BEST_EFFORT)

LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)

LATCHED_COMPLETE = QoSProfile(depth=2000, durability=DurabilityPolicy.TRANSIENT_LOCAL)
"""For a reader that wants each change of a latched topic."""
