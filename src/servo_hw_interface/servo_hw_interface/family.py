"""What the driver needs to know of a kind of servo. A family holds facts and does no I/O."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from servo_hw_interface.angles import LAST_TICK
from servo_hw_interface.framing import Framing
from servo_hw_interface.registers import Block, Register, Values
from servotwin_core.errors import InputError
from servotwin_core.robot import Joint

Physical = dict[str, float | None]
"""What shapes a servo's motion: `p`, `i` and `d` as stored, `max_pwm` (a share), `max_speed` (rad/s),
`max_acceleration` (rad/s^2) and `dead_band` (rad). None is no limit."""


@dataclass(frozen=True, slots=True)
class Setting:
    """A value to write that is lost at power-off."""

    register: str
    value: int
    required: bool = True
    """If not, a servo that keeps its own value only earns a warning."""
    least: int = 0
    """Unless that value is a limit below this."""
    otherwise: str = ""
    """What to do then."""


@dataclass(frozen=True, slots=True)
class Packing:
    """Once `to` is written to `pointers`, `block` holds what a cycle reads, side by side."""

    pointers: Register
    to: int
    block: Block


class ServoFamily(Protocol):
    """Every table has `model`, `torque_enable`, `goal_position`, `position`, `velocity` and `voltage`."""

    name: str
    controller: Framing
    """What a `Bus` needs in order to speak its protocol."""
    models: Mapping[int, str]
    baud_rates: tuple[int, ...]
    max_servos: int
    """How many goals fit in one sync write."""
    velocity_unit: float
    """rad/s for one count of `velocity`."""
    blocks: tuple[Block, ...]
    """The register table, in the pieces in which it is read."""
    registers: Mapping[str, Register]
    sampled: Block
    """What a cycle reads."""
    audited: Block | None
    """The settings that betray a restart, unless `sampled` does."""

    def packing(self, found: Sequence[Values]) -> Packing | None:
        """A shorter way to read `sampled` from all of these servos, if they have one."""

    def settings(self, joint: Joint, found: Values | None = None) -> list[Setting]:
        """In order: each must be confirmed before the next is written. `found` is what the servo holds."""

    def physical(self, values: Values) -> Physical: ...

    def travel(self, values: Values) -> tuple[int, int]:
        """The lowest and highest goal that the servo follows, in ticks."""

    def seams(self, values: Values) -> tuple[int, int]:
        """The lowest and highest tick of one turn."""

    def powered_position(self, tick: int, values: Values) -> int:
        """What a servo that reports `tick` will report once its torque is on."""

    def alarms(self, status: int, values: Values | None = None) -> list[str]:
        """The meaning of a reply's status byte, which `values` may make more exact."""

    def shuts_down(self, status: int, values: Values) -> bool:
        """Whether the servo is set to cut its torque on these alarms."""


def reach(family: ServoFamily, values: Values) -> tuple[int, int]:
    """The ticks that a servo can both report and be sent to. A homing offset can only narrow them."""
    first, last = family.seams(values)
    return max(first, 0), min(last, LAST_TICK)


def limiter_counts(key: str, value: float | None, unit: float, most: int) -> int:
    """A limiter in a register's counts. Both families take 0 as no limit, so nothing may round to it."""
    if value is None:
        return 0
    counts = round(value / unit)
    if not 1 <= counts <= most:
        raise InputError(f"limiters.{key}: this servo takes {unit:.3g} to {most * unit:.3g}, got {value:g}")
    return counts
