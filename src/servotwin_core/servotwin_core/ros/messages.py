"""Between arrays and ROS messages."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue

from servotwin_core.backend import Status
from servotwin_core.units import Floats, stamp_parts


def set_stamp(stamp: Any, seconds: float) -> None:
    """Fill in a `builtin_interfaces/Time`."""
    stamp.sec, stamp.nanosec = stamp_parts(seconds)


def seconds_of(message: Any) -> float:
    """Its header's stamp."""
    stamp = message.header.stamp
    return float(stamp.sec + stamp.nanosec * 1e-9)


def floats(values: Any) -> Floats:
    """A message's float64 array, without a copy."""
    return np.frombuffer(values)


def diagnostics(seconds: float, hardware_id: str, rows: Iterable[Status]) -> Any:
    """A DiagnosticArray, stamped at `seconds`."""
    message = DiagnosticArray()
    set_stamp(message.header.stamp, seconds)
    message.status = [
        DiagnosticStatus(
            level=bytes([row.level]),
            name=row.name,
            message=row.message,
            hardware_id=hardware_id,
            values=[KeyValue(key=key, value=value) for key, value in row.values.items()],
        )
        for row in rows
    ]
    return message
