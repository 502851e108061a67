"""The numbers that describe one servo, and each servo's defaults. See docs/simulator.md."""

import math
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, PlainSerializer

from servotwin_core.catalogue import ServoType
from servotwin_core.schema import Number, Positive, Section, validate
from servotwin_core.sections.joint import Limiters
from servotwin_core.units import TICK_RAD

_Size = Annotated[Number, Field(ge=0)]
_Delay = Annotated[Number, Field(ge=0, le=2)]
_SmallAngle = Annotated[Number, Field(ge=0, le=0.5)]
_Turn = Annotated[Number, Field(ge=-math.tau, le=math.tau)]
_Shift = Annotated[Number, Field(ge=-0.2, le=0.2)]
_Limit = Annotated[
    float,
    Field(gt=0, allow_inf_nan=True, strict=True),
    BeforeValidator(lambda value: math.inf if value is None else value),
    PlainSerializer(lambda value: None if value == math.inf else value, when_used="json"),
]
"""Infinite when there is no limit, which JSON spells null."""
_Height = Annotated[
    float,
    Field(le=2, allow_inf_nan=True, strict=True),
    BeforeValidator(lambda value: -math.inf if value is None else value),
    PlainSerializer(lambda value: None if value == -math.inf else value, when_used="json"),
]
"""Infinitely far down when there is nothing there, which JSON spells null."""


class ServoParams(Section):
    """One servo's physics, in SI units at the output shaft. What BAM also has keeps BAM's name."""

    kt: Positive
    """N m/A, which is also the back-EMF in V s/rad."""
    R: Positive
    """Ohms."""
    resistance_rise: Annotated[Number, Field(ge=0, le=10)] = 0.0
    """Share by which `R` grows for each ampere that `R` alone would let through."""
    armature: Positive
    """kg m^2 that the rotor adds to the joint."""
    supply_share: Annotated[Positive, Field(exclude=True)] = 1.0
    """Its joint's `voltage` over `supply.voltage`. It always comes from the robot file."""

    error_gain: Positive
    """Duty for each radian of error and unit of the P register."""
    error_gain_ratio: Positive = 1.0
    """A fit's correction to `error_gain`."""
    derivative_gain: _Size = 0.0
    """Duty for each rad/s and unit of the D register."""
    derivative_filter: Annotated[Number, Field(ge=0, le=1)] = 0.0
    """Seconds: the time constant with which the firmware smooths the speed for its D term."""
    integral_gain: _Size = 0.0
    """Duty for each rad s of error and unit of the I register."""
    dead_band: _SmallAngle = 0.0
    """Radians of error, each way, that the firmware ignores."""
    max_pwm: Annotated[Number, Field(gt=0, le=1)] = 1.0
    max_current: _Limit = math.inf
    """Amperes."""
    max_speed: _Limit = math.inf
    """rad/s of the internal target."""
    max_acceleration: _Limit = math.inf
    """rad/s^2 of the internal target."""

    friction_base: _Size = 0.0
    friction_viscous: _Size = 0.0
    friction_stribeck: _Size = 0.0
    dtheta_stribeck: Positive = 0.2
    alpha: Positive = 1.35
    load_friction_base: _Size = 0.0
    load_friction_stribeck: _Size = 0.0
    load_friction_motor: _Size = 0.0
    load_friction_external: _Size = 0.0
    load_friction_motor_stribeck: _Size = 0.0
    load_friction_external_stribeck: _Size = 0.0
    load_friction_motor_quad: _Size = 0.0
    load_friction_external_quad: _Size = 0.0
    backlash: _SmallAngle = 0.0
    """Radians of play, from one side to the other."""
    give: Annotated[Number, Field(ge=0, le=2)] = 0.0
    """Radians for each N m by which horn and link bend beyond the encoder, which does not see it."""

    table_height: _Height = -math.inf
    """Metres above the MJCF's origin of a level surface that stops this joint's link."""
    table_stiffness: Annotated[Number, Field(ge=10, le=5000)] = 400.0
    """N/m at each point of contact. It stands for the give of the whole arm."""

    delay: _Delay = 0.0
    """Seconds from sending a target until the servo acts on it."""
    sensor_delay: _Delay = 0.0
    """Seconds by which a reading is old."""
    velocity_delay: _Delay = 0.0
    """Seconds by which the velocity is older than the position."""
    encoder_bias: Annotated[Number, Field(ge=-math.pi, le=math.pi)] = 0.0
    """Radians that the encoder reads above the true angle."""
    encoder_noise: _SmallAngle = 0.0
    """Standard deviation in radians."""
    encoder_step: _SmallAngle = TICK_RAD
    """Radians; 0 switches the rounding off."""
    velocity_step: _Size = 0.0
    """rad/s; 0 switches the rounding off."""

    # The rest is of the whole robot, so every joint has the same value.
    mass_ratio: Annotated[Number, Field(ge=0.1, le=10)] = 1.0
    """A factor on all of the MJCF's masses."""
    payload: Annotated[Number, Field(ge=0, le=50)] = 0.0
    """kg more in the trunk."""
    com_x: _Shift = 0.0
    """Metres by which the trunk's mass puts the robot's centre further forward than the MJCF has it."""
    com_y: _Shift = 0.0
    """The same, to the left."""
    floor_friction: _Limit = math.inf
    """The most that a contact's friction coefficient is."""
    floor_softness: Annotated[Number, Field(ge=0, le=0.5)] = 0.0
    """Seconds that are added to the time constant of the floor's contacts, which is 0.02 in MuJoCo."""
    imu_delay: Annotated[Number, Field(ge=0, le=0.5)] = 0.0
    """Seconds by which the IMU's readings are old, on top of the robot file's `simulation.imu_delay`."""
    imu_roll: _Turn = 0.0
    """Radians by which the IMU is turned from where `imu.mounting` says, about the trunk's x axis."""
    imu_pitch: _Turn = 0.0
    """Then about y."""
    imu_yaw: _Turn = 0.0
    """Then about z."""

    def stall_torque(self, volts: float) -> float:
        """N m at rest and at full duty, before `max_pwm` and `max_current`. `volts` is the robot's supply."""
        return self.kt * self.supply_share * volts / self.R

    def duty_per_rad(self, p: float) -> float:
        """The duty for each radian of error, with `p` in the P register."""
        return p * self.error_gain * self.error_gain_ratio

    def stiffness(self, volts: float, p: float) -> float:
        """N m for each radian of error, with `p` in the P register."""
        return self.stall_torque(volts) * self.duty_per_rad(p)

    @property
    def back_emf_damping(self) -> float:
        """N m s/rad with which the powered motor brakes itself."""
        return self.kt**2 / self.R

    def limited(self, limiters: Limiters) -> Self:
        """A copy that has the lower of each of its own limits and a robot file's."""
        lower = {name: min(getattr(self, name), limit or math.inf) for name, limit in limiters}
        return self.model_copy(update=lower)


Params = dict[str, ServoParams]
"""By joint name."""
IMU_TURN = ("imu_roll", "imu_pitch", "imu_yaw")
WHOLE_ROBOT = (
    *("mass_ratio", "payload", "com_x", "com_y", "floor_friction", "floor_softness"),
    *("imu_delay", *IMU_TURN),
)
"""The parameters that are the same for every joint."""


def defaults(servo: ServoType) -> ServoParams:
    """Those of a row of the catalogue."""
    values = {"encoder_step": math.tau / servo.ticks, **servo.physics}
    return validate(ServoParams, values, f"the servo file of {servo.name}: physics")
