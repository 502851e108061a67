"""Calibration by hand. It switches torque off, with consent, and writes nothing else to a servo."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from servo_hw_interface.angles import LAST_TICK, TURN_TICKS
from servo_hw_interface.bench import Person, agrees, connect, relax
from servo_hw_interface.bus.servos import Servos
from servo_hw_interface.calibration.robot_file import (
    RobotFile,
    applied_homing,
    limits_within,
    offset_for,
    turned,
)
from servo_hw_interface.families.family import reach
from servo_hw_interface.families.registers import FIX, Values
from servotwin_core.errors import ServotwinError
from servotwin_core.sections.joint import Joint

_LEAST_TURN_RAD = math.radians(5)
"""Well beyond backlash and a hand's tremor."""
_MOST_TURN_RAD = math.radians(120)
"""Near half a turn, the direction is in doubt."""
_ROOM_RAD = math.radians(20)


class Guide(NamedTuple):
    """A joint's geometry in words, each the end of a sentence."""

    pose: str = "the pose that your model or policy gives that angle"
    positive: str = "the way that your model or policy calls positive"
    negative: str = "the way that your model or policy calls negative"


def reference_angle(joint: Joint) -> float:
    """Radians at which the joint is held: zero, or the limit nearest to it if the joint cannot get there."""
    return min(max(0.0, joint.limits[0]), joint.limits[1])


def calibrate_by_hand(
    file: RobotFile, port: str, names: Sequence[str], guides: Mapping[str, Guide], person: Person
) -> None:
    """Have `person` hold and turn each of the joints `names`. Each is saved as soon as it is measured."""
    unsaved = []
    for part, own_port in file.robot.wired_to(port):
        if not (own := [name for name in names if name in part.joints]):
            continue
        with connect(part, own_port) as servos:
            registers = {name: _check(servos, name) for name in own}
            if not relax(servos, [part.joints[name].id for name in own], person):
                raise ServotwinError("torque is still on, so nothing was calibrated on this bus")
            for name in own:
                person.tell(f"\n{name} ({names.index(name) + 1} of {len(names)})")
                tick, sign = _measure(servos, registers, name, guides.get(name, Guide()), person)
                if not _save(file, servos, registers[name], name, tick, sign, person):
                    unsaved.append(name)
    if unsaved:
        raise ServotwinError(f"not saved, as the encoder's seam lies inside the limits: {', '.join(unsaved)}")


def _check(servos: Servos, name: str) -> Values:
    servo_id, family = servos.robot.joints[name].id, servos.family
    try:
        values = servos.dump(servo_id)
    except ServotwinError as error:
        raise ServotwinError(f"{error}. `servotwin doctor` finds out why") from None
    if not servos.accepts(servo_id, values["model"]):
        raise ServotwinError(f"{servos.label(servo_id)}: {servos.other_model(servo_id, values['model'])}")
    if values["mode"] != family.position_mode:
        raise ServotwinError(f"{servos.label(servo_id)}: its mode can shift its zero. Run {FIX} first")
    return values | {"torque_enable": 0}


def _measure(
    servos: Servos, registers: Mapping[str, Values], name: str, guide: Guide, person: Person
) -> tuple[int, int]:
    """The tick at the joint's reference angle, and its sign."""
    joint = servos.robot.joints[name]
    angle = reference_angle(joint)
    forwards = joint.limits[1] - angle >= min(_ROOM_RAD, angle - joint.limits[0])
    person.ask(f"  Hold it at {math.degrees(angle):.0f} degrees: {guide.pose}.\n  Press Enter.")
    start = _ticks(servos, registers)
    while True:
        way = guide.positive if forwards else guide.negative
        person.ask(f"  Turn it by about 30 degrees, {way}.\n  Hold it there and press Enter.")
        turns = {each: turned(start[each], tick) for each, tick in _ticks(servos, registers).items()}
        if _LEAST_TURN_RAD <= abs(turns[name]) <= _MOST_TURN_RAD:
            return start[name], 1 if (turns[name] > 0) == forwards else -1
        person.tell(f"  It turned {abs(math.degrees(turns[name])):.0f} degrees; 5 to 120 are needed.")
        most = max(turns, key=lambda each: abs(turns[each]))
        if most != name and abs(turns[most]) >= _LEAST_TURN_RAD:
            person.tell(f"  The servo of {most} turned. If you moved {name}, their ids are swapped.")


def _ticks(servos: Servos, registers: Mapping[str, Values]) -> dict[str, int]:
    """What each servo will report in a run, when it has forgotten its whole turns."""
    replies = servos.read([servos.robot.joints[name].id for name in registers], servos.block("position"))
    return {
        name: servos.family.powered_position(reply.values["position"] % TURN_TICKS, values)
        for (name, values), reply in zip(registers.items(), replies, strict=True)
    }


def _save(
    file: RobotFile, servos: Servos, values: Values, name: str, tick: int, sign: int, person: Person
) -> bool:
    joint = file.robot.joints[name]
    offset = offset_for(tick, reference_angle(joint), sign)
    person.tell(f"  sign {joint.sign} -> {sign}, offset {joint.offset:g} -> {offset:g} rad")
    ends = reach(servos.family, values)
    limits = limits_within(joint.limits, ends, sign, offset)
    if limits != joint.limits:
        middle = sum(joint.limits) / 2
        person.tell(
            f"  The encoder's seam lies inside its limits {list(joint.limits)}. For the whole range, remount "
            f"the horn by about {abs(math.degrees(middle - offset)):.0f} degrees and calibrate it again."
        )
        if ends != (0, LAST_TICK):
            person.tell(
                f"  Its homing offset of {values['homing_offset']} leaves it ticks {ends[0]} to {ends[1]}. "
                "Setting that to 0 with the maker's tool frees the whole turn."
            )
        usable = limits[0] <= joint.home <= limits[1] and limits[0] < limits[1]
        if not (usable and agrees(person, f"  Or narrow the limits to {list(limits)} now?")):
            return False
    homing = applied_homing(joint, values["homing_offset"])
    file.save({name: {"sign": sign, "offset": offset, "limits": limits, "homing_offset": homing}})
    person.tell(f"  Saved in {file.path}")
    return True
