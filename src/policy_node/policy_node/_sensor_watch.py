"""Notices when a measurement that a policy reads has stopped."""

import math
from collections.abc import Iterable

from policy_node.onnx_policy import OnnxPolicy
from servotwin_core import topics
from servotwin_core.backend import Reading

ORIENTATION, _GYRO, _ACCELERATION, CONTACTS = "orientation", "angular velocity", "acceleration", "contacts"
_PART_OF_TERM = {"gravity": ORIENTATION, "gyro": _GYRO, "accelerometer": _ACCELERATION, "contacts": CONTACTS}


def parts_read_by(policy: OnnxPolicy) -> set[str]:
    """The measurements in its observation, as `SensorWatch.lack` takes them."""
    return {part for term, part in _PART_OF_TERM.items() if term in policy.terms}


class SensorWatch:
    """When each measurement was last finite, in seconds on the readings' clock."""

    def __init__(self, timeout_s: float) -> None:
        self._timeout_s = timeout_s
        self._seen = dict.fromkeys((ORIENTATION, _GYRO, _ACCELERATION, CONTACTS), -math.inf)
        self._now = 0.0

    def note(self, reading: Reading) -> None:
        """Call it for every reading."""
        self._now = now = reading.time
        if imu := reading.imu:
            measured = (ORIENTATION, imu.orientation), (_GYRO, imu.gyro), (_ACCELERATION, imu.acceleration)
            for part, values in measured:
                if math.isfinite(sum(values.tolist())):
                    self._seen[part] = now
        if reading.contacts is not None and math.isfinite(sum(reading.contacts.tolist())):
            self._seen[CONTACTS] = now

    def lack(self, parts: Iterable[str]) -> str | None:
        """Which of `parts` were too old at the last reading, in words."""
        oldest = self._now - self._timeout_s
        if not (old := sorted(part for part in parts if self._seen[part] < oldest)):
            return None
        of_imu = [part for part in old if part != CONTACTS]
        causes = [f"`{topics.IMU}` gives no {' or '.join(of_imu)}"] if of_imu else []
        causes += [f"`{topics.CONTACTS}` gives no reading"] if CONTACTS in old else []
        return ", and ".join(causes)
