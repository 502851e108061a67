"""The servo families that a robot file may name, and what has to be known of them without the driver."""

from typing import Literal, NamedTuple

Family = Literal["sts3215", "xl330"]


class _Traits(NamedTuple):
    protocol: Literal["feetech", "dynamixel"]
    max_id: int
    max_gain: int
    """Of P, I and D, in register counts."""


TRAITS: dict[Family, _Traits] = {
    "sts3215": _Traits("feetech", max_id=253, max_gain=254),
    "xl330": _Traits("dynamixel", max_id=252, max_gain=16383),
}
