"""Checks each servo's supply, temperature, alarms and position."""

from collections.abc import Iterator, Mapping

from servo_hw_interface.bus.servos import Servos
from servo_hw_interface.control.drive import pose_problem
from servo_hw_interface.control.supply import misstated_supplies, voltage_problem
from servo_hw_interface.doctor.report import Finding, ServoState
from servo_hw_interface.families.family import VOLTAGE_UNIT
from servo_hw_interface.families.registers import Values
from servotwin_core.catalogue import find_model
from servotwin_core.sections.joint import Joint

_WARM_MARGIN_C = 10
_CLEAR_HOME_RAD = 0.3
_MIRRORED = 0.25
"""A reading within this share of the way from zero to home counts as home's mirror image."""
_REMEDIES = {
    "temperature": "let it cool, and lighten its load",
    "overload": "free the joint or lighten its load, then switch the power off and on",
    "current": "free the joint or lighten its load, then switch the power off and on",
}


def describe(servos: Servos, index: int, values: Values, status: int) -> ServoState:
    family = servos.family
    tick = family.powered_position(values["position"], values)
    return ServoState(
        id=servos.ids[index],
        model=servos.model_name(values["model"]),
        firmware=family.firmware(values),
        voltage_v=round(values["voltage"] * VOLTAGE_UNIT, 1),
        temperature_c=values["temperature"],
        position_rad=float(servos.angles.position(tick)[index]),
        torque_on=bool(values["torque_enable"]),
        alarms=[each.removesuffix(" alarm") for each in family.alarms(status, values)],
        registers=values,
    )


def check_servo(servos: Servos, name: str, state: ServoState) -> Iterator[Finding]:
    values, joint = state.registers, servos.robot.joints[name]
    if unsafe := voltage_problem(servos, joint.id, values):
        yield Finding("fail", "supply", name, *unsafe)
    yield from (each for each in _alarms(servos, name, state) if each.level == "fail" or not unsafe)
    limit = values["temperature_limit"]
    if "temperature" not in state.alarms and state.temperature_c >= limit - _WARM_MARGIN_C:
        problem = f"is at {state.temperature_c} C, and cuts out above {limit} C"
        yield Finding("warn", "temperature", name, problem, _REMEDIES["temperature"])
    for caution in () if joint.id in servos.grippers else servos.family.cautions(joint, values):
        yield Finding("warn", caution.register, name, caution.problem, caution.fix)
    yield from check_pose(servos, name, state)
    yield from _mirrored(name, joint, state.position_rad)


def check_pose(servos: Servos, name: str, state: ServoState) -> Iterator[Finding]:
    tick = servos.family.powered_position(state.registers["position"], state.registers)
    if problem := pose_problem(servos, state.id, state.registers, tick, state.position_rad):
        yield Finding("fail", "pose", name, *problem)


def check_together(servos: Servos, states: Mapping[str, ServoState]) -> Iterator[Finding]:
    for misstated in misstated_supplies(servos, {state.id: state.registers for state in states.values()}):
        yield Finding("warn", "supply", None, *misstated)
    for model in dict.fromkeys(state.model for state in states.values()):
        if len(versions := sorted({state.firmware for state in states.values() if state.model == model})) > 1:
            problem = f"the servos' firmware differs: {', '.join(versions)}"
            yield Finding("warn", "firmware", None, problem, "update the older ones with the maker's tool")
    for name, state in states.items():
        yield from _other_variant(servos, name, state, states)


def _other_variant(
    servos: Servos, name: str, state: ServoState, states: Mapping[str, ServoState]
) -> Iterator[Finding]:
    """One that a run accepts, but that is not what the simulator has, or not like its neighbours."""
    row, is_high = servos.joints[state.id].servo_type, servos.family.high_voltage
    if (model := state.registers["model"]) != row.models[0] and (own := find_model(row.protocol, model)):
        problem = f"is an {state.model}, but the simulator has an {servos.model_name(row.models[0])}"
        yield Finding("warn", "model", name, problem, f"write `servo: {own.name}` for it in the robot file")
    if (high := is_high(state.registers)) is None:
        return
    alike = [is_high(each.registers) for each in states.values() if servos.joints[each.id].servo == row.name]
    volts, limit = ("12 V", "7.4 V")[:: 1 if high else -1], state.registers["max_voltage"] * VOLTAGE_UNIT
    if row.high_voltage == (not high):
        unlike = f"the robot file says {row.name}"
    elif row.high_voltage is None and alike.count(high) <= len(alike) / 2:
        unlike = f"{alike.count(not high)} of the other {row.name} look like the {volts[1]} one"
    else:
        return
    problem = f"looks like the {volts[0]} winding, by its max_voltage of {limit:g} V, but {unlike}"
    fix = (
        f"read its label. If it is that, write `servo: sts3215_{'12v' if high else '7v4'}` for it, or "
        "change it"
    )
    yield Finding("warn", "winding", name, problem, fix)


def _mirrored(name: str, joint: Joint, position: float) -> Iterator[Finding]:
    """Only a hint: a limp joint may be anywhere."""
    home, read = joint.home - joint.offset, position - joint.offset
    if abs(home) > _CLEAR_HOME_RAD and abs(read + home) < _MIRRORED * abs(home):
        problem = f"reads {position:.3f} rad, which mirrors its home of {joint.home:g}: it may be inverted"
        fix = (
            f"if the joint is at home, set its sign to {-joint.sign} in the robot file, or run "
            f"`servotwin calibrate --joint {name}`"
        )
        yield Finding("warn", "sign", name, problem, fix)


def _alarms(servos: Servos, name: str, state: ServoState) -> Iterator[Finding]:
    values = state.registers
    for alarm in state.alarms:
        masked = f"{alarm} alarm" in servos.family.tolerated(values, state.id in servos.grippers)
        if alarm != "voltage":
            fix = _REMEDIES.get(alarm, "switch the power off and on; if it comes back, replace the servo")
            yield Finding("warn" if masked else "fail", "alarm", name, f"{alarm} alarm", fix)
            continue
        low, high = (values[each] * VOLTAGE_UNIT for each in ("min_voltage", "max_voltage"))
        fix = f"supply it with {low:.1f} to {high:.1f} V, then switch the power off and on"
        problem = f"voltage alarm, at {state.voltage_v} V" + (", which it is set to run on" if masked else "")
        yield Finding("warn" if masked else "fail", "alarm", name, problem, fix)
