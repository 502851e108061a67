"""Check the servos against the robot file and give them its settings. Torque is not touched."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from servo_hw_interface.angles import LAST_TICK, Angles, Ticks
from servo_hw_interface.bus.exchange import BusError
from servo_hw_interface.bus.servos import Servos
from servo_hw_interface.control.sampler import RESTARTED
from servo_hw_interface.control.settle import Bounds, settle
from servo_hw_interface.control.supply import voltage_problem
from servo_hw_interface.families.family import RETURN_DELAY_S, ServoFamily
from servo_hw_interface.families.registers import Difference, Values, rounded_down
from servotwin_core.errors import ServotwinError
from servotwin_core.sections.joint import Joint
from servotwin_core.units import TICK_RAD

# The settings that outlast a power cycle, and where they differ from what the robot file needs.


def differences(servos: Servos, index: int, values: Values) -> list[Difference]:
    """For the robot's joint at `index`, whose servo holds `values`. In the order in which to write them."""
    family = servos.family
    joint = servos.joints[servos.ids[index]]
    own = family.differences(joint, values)
    # Position limits mean nothing until the zero is right.
    travel = [*_homing_offset(joint, values)] or _position_limits(family, servos.angles, index, values)
    return [*_shared(family, values), *own, *travel]


def _homing_offset(joint: Joint, values: Values) -> Iterator[Difference]:
    if joint.homing_offset is not None and (off := values["homing_offset"] - joint.homing_offset):
        yield Difference(
            "homing_offset",
            values["homing_offset"],
            joint.homing_offset,
            f"its zero is {math.degrees(abs(off) * TICK_RAD):.1f} degrees from the robot file's",
            blocks_torque=True,
            otherwise="if another program has calibrated it since, run `servotwin calibrate`",
            question="That moves its zero for every program. Store it?",
        )


def _shared(family: ServoFamily, values: Values) -> Iterator[Difference]:
    if values["mode"] != family.position_mode:
        yield Difference("mode", values["mode"], family.position_mode, "not position control", True)
    if delay := values["return_delay"]:
        effect = "every reply waits that long, which delays readings and lowers the top control rate"
        yield Difference("return_delay", delay, 0, effect, False, unit=_milliseconds)


def _position_limits(family: ServoFamily, angles: Angles, index: int, values: Values) -> Iterator[Difference]:
    lowest, highest = family.travel(values)
    # A range across the seam is the robot file's mistake, and no reason to change a servo.
    low, high = int(angles.lowest[index]), int(angles.highest[index])
    if low < 0 or high > LAST_TICK:
        return

    def angle(tick: int) -> float:
        return float(angles.position(tick)[index])

    overlap = max(lowest, low), min(highest, high)
    ends = sorted(map(angle, overlap))
    advice = "run `servotwin calibrate`"
    effect = "it follows only goals outside its limits in the robot file"
    if overlap[0] < overlap[1]:
        inside = -rounded_down(-ends[0]), rounded_down(ends[1])
        advice = f"if the joint ends there, narrow its limits to [{inside[0]:g}, {inside[1]:g}]"
        effect = "goals beyond that are silently clipped"
    for register, end, needed in (("min_position", 0, low), ("max_position", 1, high)):
        inwards = 1 - 2 * end
        if inwards * ((lowest, highest)[end] - needed) <= 0:
            continue
        if family.travel(values | {register: needed})[end] == needed:
            yield Difference(
                register, values[register], needed, effect, True, advice, lambda at: f"{angle(at):.3f} rad"
            )
        else:
            seam = (
                f"it moves the encoder's seam to {angle((lowest, highest)[end]):.3f} rad, inside the limits"
            )
            yield Difference("homing_offset", values["homing_offset"], None, seam, True, advice)


def _milliseconds(counts: int) -> str:
    return f"{counts * RETURN_DELAY_S * 1e3:g} ms"


_STORED = "That is stored in the servo and changes its motion, so torque is refused. A run never changes it."


@dataclass(frozen=True, slots=True)
class Prepared:
    """In the order of the robot's joints."""

    registers: list[Values]
    """As read back at the end."""
    warnings: list[list[str]]
    lowest: Ticks
    """The servos follow no goal below this."""
    highest: Ticks


def prepare(servos: Servos) -> Prepared:
    """Nothing is written to any servo until all have passed the checks."""
    _identify(servos)
    found = [servos.dump(each) for each in servos.ids]
    _check_supply(servos, found)
    warnings = _check_stored(servos, found)
    lowest, highest = np.array([servos.family.travel(values) for values in found]).T
    _settle_first(servos, found)
    _apply_settings(servos, found, warnings)
    return Prepared([servos.dump(each) for each in servos.ids], warnings, lowest, highest)


def restarted(servos: Servos, prepared: Prepared) -> dict[int, str]:
    """A complaint for each id that no longer holds what `prepare` gave it."""
    wanted = [
        {each.register: each.value for each in servos.family.settings(joint, values) if each.required}
        for joint, values in zip(servos.robot.joints.values(), prepared.registers, strict=True)
    ]
    complaints = {}
    for servo_id, settings in zip(servos.ids, wanted, strict=True):
        held = servos.read([servo_id], servos.block(*settings))[0].values
        if lost := [f"{name} is {got}" for name, got in held.items() if got != settings[name]]:
            complaints[servo_id] = f"{servos.label(servo_id)}: {RESTARTED} ({', '.join(lost)})"
    return complaints


def _identify(servos: Servos) -> None:
    problems = []
    silent = 0
    for servo_id in servos.ids:
        try:
            model = servos.read_one(servo_id, "model")
        except BusError as error:
            problems.append(str(error))
            silent += 1
            continue
        if not servos.accepts(servo_id, model):
            problems.append(f"{servos.label(servo_id)}: {servos.other_model(servo_id, model)}")
    if silent == len(servos.ids):
        problems.append(
            f"No servo answers. Check their power and the cable, and that they are {servos.kinds} servos "
            f"set to {servos.robot.bus.baud_rate} baud."
        )
    elif silent:
        problems.append(
            "Check the cable to the first of these, and its id and baud rate: a new servo has id 1."
        )
    if problems:
        raise ServotwinError("\n".join([*problems, "`servotwin doctor` looks further."]))


def _check_supply(servos: Servos, found: list[Values]) -> None:
    labels: dict[tuple[str, str], list[str]] = {}
    for servo_id, values in zip(servos.ids, found, strict=True):
        if problem := voltage_problem(servos, servo_id, values):
            labels.setdefault(problem, []).append(servos.label(servo_id))
    if labels:
        lines = (
            f"{', '.join(names)}: {'each ' if len(names) > 1 else ''}{problem}. To fix: {fix}"
            for (problem, fix), names in labels.items()
        )
        raise ServotwinError("\n".join([*lines, "Torque is refused on a supply that a servo cannot take."]))


def _check_stored(servos: Servos, found: list[Values]) -> list[list[str]]:
    refusals = []
    warnings: list[list[str]] = [[] for _ in found]
    for index, values in enumerate(found):
        for difference in differences(servos, index, values):
            text = f"{difference.problem}. To fix: {difference.fix}"
            if difference.blocks_torque:
                refusals.append(f"{servos.label(servos.ids[index])}: {text}")
            else:
                warnings[index].append(text)
    if refusals:
        raise ServotwinError("\n".join([*refusals, _STORED]))
    return warnings


def _settle_first(servos: Servos, found: list[Values]) -> None:
    """A wider limiter or a higher gain would throw a joint at the goal that an earlier run left."""
    family = servos.family
    bounds = {
        joint.id: Bounds(family.travel(values), family.travel(values))
        for joint, values in zip(servos.robot.joints.values(), found, strict=True)
        if values["torque_enable"]
        and any(values[each.register] != each.value for each in family.settings(joint, values))
    }
    try:
        settle(servos, bounds)
    except ServotwinError as error:
        raise ServotwinError(
            f"{error}\nIts torque is on and it could not be stopped, so no setting was changed. Support the "
            "robot and switch torque off with `servotwin stop --robot ROBOT --port PORT`."
        ) from None


def _apply_settings(servos: Servos, found: list[Values], warnings: list[list[str]]) -> None:
    for joint, values, notes in zip(servos.robot.joints.values(), found, warnings, strict=True):
        for setting in servos.family.settings(joint, values):
            if values[setting.register] == setting.value:
                continue
            if setting.required:
                servos.require(setting.register, {joint.id: setting.value})
            elif servos.set(setting.register, {joint.id: setting.value}):
                kept = f"{setting.register} stays at {values[setting.register]}, not {setting.value}"
                if 0 < values[setting.register] < setting.least:
                    raise ServotwinError(f"{servos.label(joint.id)}: {kept}. {setting.otherwise}.\n{_STORED}")
                notes.append(kept)
