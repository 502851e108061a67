"""BAM's parameter files. What its actuators have is from Rhoban/bam 1.0.2."""

import json
from collections.abc import Collection, Sequence
from pathlib import Path
from statistics import fmean, geometric_mean
from urllib.parse import quote

from mujoco_sim_node.params import ServoParams
from mujoco_sim_node.servo.friction import COMPLETE, TERMS, simplest_model
from mujoco_sim_node.servo.parameters import defaults
from replay_compare.export.servos import (
    IN_TABLE,
    MASSES,
    ON_THE_GROUND,
    Change,
    Changes,
    Servos,
    Step,
    drop_all_but,
    dropping,
)
from servotwin_core.catalogue import SERVOS
from servotwin_core.sections.joint import Joint

_SIDES = ("motor", "external")
_IN_FILE = {*COMPLETE["m6"], *TERMS, "error_gain_ratio"}
_OPEN_SPEED = 1000.0
"""rad/s. Stands for no limit, which BAM's file cannot say."""
_FACTORS = ("kt", "R", "error_gain_ratio", "dtheta_stribeck", "alpha")
"""Pooled by their geometric mean, which keeps products such as the stiffness."""
NO_BIAS = Step("encoder_bias", IN_TABLE, dropping(["encoder_bias"]))
"""It belongs to one joint, so a pooled file has none."""


def steps(volts: float) -> list[Step]:
    """From any servo to one that BAM can run."""

    def derivative(servo: ServoParams, joint: Joint) -> Changes:
        damping = servo.stall_torque(volts) * joint.gains.d * servo.derivative_gain
        return (
            {"derivative_gain": 0.0, "friction_viscous": servo.friction_viscous + damping} if damping else {}
        )

    def built_in(name: str) -> Change:
        """What BAM's code fixes is the servo's default here too."""
        return lambda servo, joint: (
            {} if name == "max_speed" and _fits_firmware(joint) else {name: getattr(_in_bam(joint), name)}
        )

    limits = ("max_pwm", "max_current", "max_speed")
    known = {*_IN_FILE, *limits, "derivative_gain", "encoder_bias", "supply_share"}
    elsewhere = dict.fromkeys(("delay", "max_acceleration", *ON_THE_GROUND), IN_TABLE)
    elsewhere |= dict.fromkeys(MASSES, "in model.xml")
    return [
        Step("derivative_gain", "added to friction_viscous", derivative),
        Step("error_gain_ratio", "put into kt and R", _gain),
        Step("load_friction_base", "added to the directional terms", _directional),
        *(Step(name, "fixed in BAM's code", built_in(name)) for name in limits),
        *drop_all_but(known, elsewhere),
    ]


def _gain(servo: ServoParams, joint: Joint) -> Changes:
    """Where BAM has no gain to set, another motor gives the same stiffness and back-EMF damping."""
    ratio = _gain_ratio(servo, joint)
    if _fits_firmware(joint) or ratio == 1:
        return {}
    gain = {"error_gain": _in_bam(joint).error_gain, "error_gain_ratio": 1.0}
    return {"kt": servo.kt / ratio, "R": servo.R / ratio**2, **gain}


def _in_bam(joint: Joint) -> ServoParams:
    """The defaults of the actuator that BAM runs this joint's servo as."""
    return defaults(SERVOS[joint.servo_type.bam])


def _fits_firmware(joint: Joint) -> bool:
    """Whether BAM's parameter file holds the gain and the top speed. Otherwise BAM's code fixes them."""
    return joint.servo_type.bam == "sts3215"


def _gain_ratio(servo: ServoParams, joint: Joint) -> float:
    return servo.error_gain_ratio * servo.error_gain / _in_bam(joint).error_gain


def _directional(servo: ServoParams, joint: Joint) -> Changes:
    """No model of BAM's has both kinds of load friction. The sum is exact while the motor fights the load."""
    if simplest_model(servo):
        return {}
    changes = {"load_friction_base": 0.0, "load_friction_stribeck": 0.0}
    for side in _SIDES:
        for kind, both in (("", servo.load_friction_base), ("_stribeck", servo.load_friction_stribeck)):
            name = f"load_friction_{side}{kind}"
            changes[name] = getattr(servo, name) + both
    return changes


def pooled(held: Servos, fitted: Collection[str]) -> Servos:
    """Every joint with the mean servo of its family: over the `fitted` joints, if the family has any."""
    joints = held.robot.joints
    means = {}
    for family in {joint.servo for joint in joints.values()}:
        members = [name for name in joints if joints[name].servo == family]
        members = [name for name in members if name in fitted] or members
        means[family] = _mean([held.params[name] for name in members], joints[members[0]])
    return held.changed(lambda servo, joint: means[joint.servo]).changed(_directional).changed(NO_BIAS.change)


def _mean(servos: Sequence[ServoParams], joint: Joint) -> Changes:
    rows = [dict(servo) | {"error_gain_ratio": _gain_ratio(servo, joint)} for servo in servos]
    mean = {"error_gain": _in_bam(joint).error_gain, "max_speed": max(row["max_speed"] for row in rows)}
    for name in _IN_FILE:
        values = [row[name] for row in rows]
        mean[name] = (
            values[0] if len(set(values)) == 1 else (geometric_mean if name in _FACTORS else fmean)(values)
        )
    return mean


def write_each(held: Servos, folder: Path) -> list[Path]:
    """A file for each joint. Its name is percent-encoded, since a joint's may hold a slash."""
    return [
        _write(held.params[name], joint, folder / f"{quote(name, safe='')}.json")
        for name, joint in held.robot.joints.items()
    ]


def write_pooled(pool: Servos, folder: Path) -> list[Path]:
    """A file for each family."""
    families = {joint.servo: (pool.params[name], joint) for name, joint in pool.robot.joints.items()}
    return [_write(*each, folder / f"{family}.json") for family, each in families.items()]


def _write(servo: ServoParams, joint: Joint, path: Path) -> Path:
    model = simplest_model(servo)
    assert model
    content = {name: getattr(servo, name) for name in COMPLETE[model]}
    if _fits_firmware(joint):
        content["error_gain_ratio"] = _gain_ratio(servo, joint)
        content["max_velocity"] = min(servo.max_speed, _OPEN_SPEED)
    content |= {"q_offset": 0.0 - servo.encoder_bias, "model": model, "actuator": joint.servo_type.bam}
    if joint.servo != joint.servo_type.bam:
        content["servo"] = joint.servo
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content, indent=2) + "\n", encoding="utf-8")
    return path
