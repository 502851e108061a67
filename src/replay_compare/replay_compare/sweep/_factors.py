"""What a sweep can vary."""

from collections.abc import Mapping
from dataclasses import dataclass

from servotwin_core.errors import InputError, unknown

Condition = Mapping[str, float]
"""Values by factor. A factor that is left out stays as the robot's files have it."""


@dataclass(frozen=True)
class Factor:
    """The values that a factor may take, in the unit that ends its name, and how to word one."""

    lowest: float
    highest: float
    unit: str
    """As it follows a number."""
    noun: str
    """As it follows the unit."""


FACTORS = {
    "delay_ms": Factor(0, 2000, " ms", "of delay"),
    "sensor_delay_ms": Factor(0, 2000, " ms", "of sensor delay"),
    "imu_delay_ms": Factor(0, 2000, " ms", "of IMU delay"),
    "gain_scale": Factor(0.01, 20, " times", "the P gain"),
    "acceleration_rad_s2": Factor(0.1, 10_000, " rad/s^2", "of acceleration"),
    "voltage_v": Factor(1, 30, " V", "of supply"),
    "sag_v_per_nm": Factor(0, 10, " V/Nm", "of sag"),
    "servo_friction_scale": Factor(0, 20, " times", "the servo friction"),
    "backlash_deg": Factor(0, 28, " deg", "of backlash"),
    "floor_friction": Factor(0.01, 10, "", "of floor friction"),
    "mass_scale": Factor(0.1, 10, " times", "the mass"),
}
"""By name. docs/sweep.md says what each changes."""


def check(name: str, value: float) -> None:
    if name not in FACTORS:
        longer = [each for each in FACTORS if name and each.startswith(f"{name}_")]
        raise InputError(f"{name}: write {longer[0]}" if longer else unknown("factor", name, FACTORS))
    factor = FACTORS[name]
    if not factor.lowest <= value <= factor.highest:
        raise InputError(f"{name} must be from {factor.lowest:g} to {factor.highest:g}, got {value:g}")
