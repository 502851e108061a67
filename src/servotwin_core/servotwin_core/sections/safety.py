"""The robot file's `safety` section."""

from typing import Annotated, Literal

from pydantic import Field

from servotwin_core.schema import Number, Positive, Section


class Safety(Section):
    """How a run starts, moves and stops. Times are in seconds."""

    ramp_s: Annotated[Number, Field(ge=0, le=60)] = 2.0
    """How long targets take to go from the measured pose to what is asked."""
    command_timeout_s: Positive = 0.5
    """How long commands may stop before the pose is held."""
    max_step_rad: Positive | None = None
    """The largest jump of a target that passes at once. By default it follows from each joint's gain."""
    table_height: Number | None = None
    """Metres above the MJCF's origin of the surface that a bolted robot's planned motions must clear."""
    on_stop: Literal["hold", "relax"] = "hold"
    """At the end of a run, on a signal and on an error."""
    on_emergency: Literal["hold", "relax"] = "relax"
    """When the emergency stop is called."""
