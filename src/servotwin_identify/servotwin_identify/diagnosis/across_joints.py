"""Holds the joints' faults against each other, for those that repeat and those that are no faults."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from servotwin_identify.diagnosis.explanation import Explanation
from servotwin_identify.diagnosis.sizes import Size
from servotwin_identify.engine.faults import FAULTS

_GAIN, _WINDING, _STRENGTH = FAULTS["gain"], FAULTS["winding"], FAULTS["strength"]
_FEWEST_JOINTS = 4
"""Whose gains and motors make one finding."""


def merge_repeats(sizes: Sequence[Size], joints: int) -> list[Size]:
    """With one size for a fault of most `joints`, though their fits gave it several names or sizes."""
    merged = _with_one_gain(sizes, joints)
    for shared in [each for each in merged if each.everywhere]:
        repeats = [each for each in merged if _repeats(each, shared)]
        wider = replace(shared, joints=(*shared.joints, *(each.joints[0] for each in repeats)))
        merged = [wider if each is shared else each for each in merged if each not in repeats]
    return merged


def misloaded_joints(explanations: Mapping[str, Explanation], sizes: Sequence[Size]) -> list[str]:
    """The joints whose fit only hides that the simulator has their load wrong, so that it names no fault.

    Such a fit makes the motor stronger, or scales up the drive, the inertia and a third value together. No
    fault of one servo does that. Where most joints have it, it may be the supply or the gains.
    """
    shared = {size.fault for size in sizes if size.everywhere}

    def is_scaled_up(found: Explanation) -> bool:
        raised = {each for each, distance in found.distances().items() if distance > 1} - shared
        driven_harder = bool(raised & {_GAIN, _WINDING})
        return _STRENGTH in raised or (driven_harder and FAULTS["inertia"] in raised and len(raised) > 2)

    return [name for name, each in explanations.items() if len(explanations) > 1 and is_scaled_up(each)]


def _with_one_gain(sizes: Sequence[Size], joints: int) -> list[Size]:
    """A gain and a motor stand in for each other, so one fault of most joints can be either on each."""
    several = [each for each in sizes if each.fault in (_GAIN, _WINDING, _STRENGTH) and not each.everywhere]
    names = tuple(dict.fromkeys(each.joints[0] for each in several))
    named = [own for each in several for own in (each, *each.rivals)]
    gains = [each for each in named if each.fault is _GAIN]
    one_way = len(gains) > 1 and len({each.value > 1 for each in gains}) == 1
    if not (one_way and len(names) >= _FEWEST_JOINTS and len(names) > joints / 2):
        return list(sizes)
    value, distance = np.median([(each.value, each.distance) for each in gains], axis=0).tolist()
    interval = min(each.interval[0] for each in gains), max(each.interval[1] for each in gains)
    motors = tuple(each for each in named if each.fault.cause == "motor")
    one = Size(_GAIN, names, value, interval, distance, motors[:1], everywhere=True)
    return [one, *(each for each in sizes if each not in several)]


def _repeats(size: Size, shared: Size) -> bool:
    same = (each for each in (size, *size.rivals) if each.fault is shared.fault)
    alone = not size.everywhere and size.joints[0] not in shared.joints
    return alone and any(each.agrees_with(shared.value) for each in same)
