"""Why a servo could not be read, and what to do about it."""

from collections.abc import Iterator

from servo_hw_interface._difference import FIX
from servo_hw_interface._servos import Servos
from servo_hw_interface.doctor._report import Finding
from servo_hw_interface.doctor._search import FACTORY_ID, Census, Stray


def whereabouts(servos: Servos, census: Census) -> dict[int, Stray]:
    """For each silent id, the only stray that could be its servo."""
    sound = [each for each in census.strays if each.model in servos.family.models]
    if len(census.silent) == len(census.strays) == len(sound) == 1 and not census.garbled:
        return {census.silent[0]: sound[0]}
    ids = [each.id for each in census.strays]
    # The factory's id says nothing about whose servo it is, unless all the others kept theirs too.
    all_kept = sorted(ids) == sorted(census.silent)
    kept = [each for each in sound if each.id in census.silent and ids.count(each.id) == 1]
    return {each.id: each for each in kept if each.id != FACTORY_ID or all_kept}


def check_presence(servos: Servos, census: Census) -> Iterator[Finding]:
    family, rate = servos.family, servos.robot.bus.baud_rate
    if len(census.silent) == len(servos.ids) and not census.strays:
        fix = (
            "switch the servos' own power on (USB does not supply them), check the cable and the adapter's "
            f"jumpers, and that this is their port and they are {family.name} servos"
        )
        yield Finding("fail", "presence", None, "no servo answers at any baud rate", fix)
        return
    found = whereabouts(servos, census)
    for name, servo_id in zip(servos.robot.names, servos.ids, strict=True):
        assign = f"connect that servo alone and run `servotwin doctor --fix --assign {name}`"
        if stray := found.get(servo_id):
            problem = f"no reply at id {servo_id}, {rate} baud, but a servo answers at {_where(stray)}"
            fix = f"if that is its servo, {FIX} gives it id {servo_id} and {rate} baud"
            yield Finding("fail", "address", name, problem, fix)
        elif servo_id in census.silent:
            fix = f"check the cable to it, which also feeds the servos after it. If it is new, {assign}"
            yield Finding("fail", "presence", name, f"no reply at id {servo_id}", fix)
        elif servo_id in census.garbled:
            problem = f"id {servo_id} gives {census.garbled[servo_id]} each time: two servos may share it"
            fix = (
                f"a new servo has id {FACTORY_ID}: connect it alone and run `servotwin doctor --fix --assign "
                "JOINT`. If a servo alone gives this too, replace the cable"
            )
            yield Finding("fail", "duplicate", name, problem, fix)
        elif servo_id in census.other_models:
            known = " or ".join(f"{label} ({number})" for number, label in family.models.items())
            problem = f"id {servo_id} is model {census.other_models[servo_id]}, not an {known}"
            yield Finding("fail", "model", name, problem, "correct its id in the robot file, or the servo")
    for stray in census.strays:
        if stray not in found.values():
            fix = (
                "if it is a missing joint's, connect it alone and run `servotwin doctor --fix --assign JOINT`"
            )
            problem = f"a servo that the robot file does not list answers at {_where(stray)}"
            yield Finding("warn", "address", None, problem, fix)


def _where(stray: Stray) -> str:
    return f"id {stray.id}, {stray.baud_rate} baud"
