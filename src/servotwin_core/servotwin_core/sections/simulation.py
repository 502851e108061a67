"""The robot file's `simulation` section."""

from typing import Annotated, Literal

from pydantic import Field

from servotwin_core.schema import NearbyPath, Number, Section

Base = Literal["fixed", "free"]


class Simulation(Section):
    """What only the simulator reads. Times are in seconds."""

    base: Base = "fixed"
    timestep: Annotated[Number, Field(ge=1e-5, le=0.02)] = 0.002
    friction: Literal["stiff", "soft"] = "stiff"
    """`soft` is MuJoCo's default, which creeps under load; most policies were trained on it."""
    imu_delay: Annotated[Number, Field(ge=0, le=2)] = 0.0
    """Seconds by which the IMU's readings are old."""
    params: NearbyPath | None = None
    """A servo parameter file: a fit, or one of BAM's."""
    set: dict[str, Number] = Field(default_factory=dict)
    """Single servo parameters on top of that, as `NAME` or `JOINT.NAME`."""
    unknown_limiters: tuple[Literal["max_speed", "max_acceleration"], ...] = ()
    """The limiters that a log may have been recorded without. In a replay, servo parameters decide them."""
