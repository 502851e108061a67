"""What the driver needs to know of the servos that share a table of registers.

A family holds facts and does no I/O. To add one, subclass `ServoFamily`, and list it in `wiring.FAMILIES`.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from servo_hw_interface.angles import LAST_TICK
from servo_hw_interface.bus.protocols import Framing
from servo_hw_interface.families.registers import Block, Difference, Register, Values
from servotwin_core.errors import InputError
from servotwin_core.sections.joint import Joint

VOLTAGE_UNIT = 0.1
"""V for one count of `voltage`, `min_voltage` and `max_voltage`."""
RETURN_DELAY_S = 2e-6
"""For one count of `return_delay`."""
VOLTAGE_ALARM = "voltage alarm"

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


class Loop(NamedTuple):
    """The servo's position loop, as far as a stop needs it to tell a loaded joint from a moving one."""

    duty: str
    """The register of the present duty."""
    cap: str
    """The register of its limit."""
    full: int
    """Counts of both at full duty."""
    sign: int = 1
    """-1 if a positive duty turns it towards lower ticks."""


class BusWatchdog(NamedTuple):
    """A register that stops the servo when the bus falls idle. 0 clears it; expired, it is negative."""

    register: str
    unit_s: float
    most: int
    """Counts."""


class Caution(NamedTuple):
    """A stored protection that `doctor` points out and never changes."""

    register: str
    problem: str
    fix: str


class ServoFamily(Protocol):
    """Its encoder has 4096 ticks a turn, and `Values` are in register counts.

    Every table has these registers: `model`, `id`, `baud_code`, `return_delay`, `mode`, `homing_offset`,
    `min_position`, `max_position`, `min_voltage`, `max_voltage`, `temperature_limit` (deg C), `p_gain`,
    `torque_enable`, `goal_position`, `position`, `velocity`, `voltage` and `temperature` (deg C).
    """

    protocol: str
    """As the catalogue names it."""
    framing: Framing
    """What a `Bus` needs in order to speak its protocol."""
    baud_rates: tuple[int, ...]
    baud_codes: tuple[int, ...]
    """The rate of each `baud_code` from 0, as far as it is certain: a wrong one puts a servo out of reach."""
    position_mode: int
    """The value of `mode` for position control."""
    max_servos: int
    """How many goals fit in one sync write."""
    velocity_unit: float
    """rad/s for one count of `velocity`."""
    blocks: tuple[Block, ...]
    """The register table, in the pieces in which it is read."""
    registers: Mapping[str, Register]
    sampled: Block
    """What a cycle reads: at least `position`, `velocity`, `voltage` and the duty."""
    audited: Block | None
    """The settings that betray a restart, unless `sampled` does."""
    loop: Loop
    watchdog: BusWatchdog | None
    """Its register must be in `sampled`."""
    lock: str | None
    """A register that must be 0 for a write to be stored, and is otherwise kept at 1."""
    eeprom: Collection[int]
    """The addresses whose writes may be stored, which takes a while."""
    unsimulated: tuple[str, ...]
    """Registers that the simulator takes as 0, and `settings` therefore clears."""

    def high_voltage(self, values: Values) -> bool | None:
        """Whether it looks like the 12 V winding, if its model comes in two."""
        return None

    def firmware(self, values: Values) -> str:
        """Its version, as the maker writes it."""

    def reads_fast(self, values: Values) -> bool:
        """Whether this servo's firmware should know the fast sync read."""
        return False

    def packings(self, values: Values) -> Sequence[Packing]:
        """The shorter ways to read `sampled` that this servo may have, the likeliest first."""
        return ()

    def settings(self, joint: Joint, found: Values | None = None) -> list[Setting]:
        """In order: each must be confirmed before the next is written. `found` is what the servo holds."""

    def differences(self, joint: Joint, values: Values) -> Iterable[Difference]:
        """Its own stored settings that do not suit `joint`, in the order in which to write them."""

    def cautions(self, joint: Joint, values: Values) -> Iterable[Caution]:
        """Stored protections that may weaken `joint` in an ordinary run."""
        return ()

    def physical(self, values: Values) -> Physical:
        """What these settings mean."""

    def travel(self, values: Values) -> tuple[int, int]:
        """The lowest and highest goal that the servo follows, in ticks."""

    def seams(self, values: Values) -> tuple[int, int]:
        """The lowest and highest tick of one turn."""
        return 0, LAST_TICK

    def powered_position(self, tick: int, values: Values) -> int:
        """What a servo that reports `tick` will report once its torque is on."""
        return tick

    def alarms(self, status: int, values: Values | None = None) -> list[str]:
        """The meaning of a reply's status byte, which `values` may make more exact."""

    def tolerated(self, values: Values, gripper: bool) -> Collection[str]:
        """The `alarms` that this servo is set up to work through. Any other ends a run."""

    def grip_duty(self, values: Values) -> float | None:
        """The duty with which it holds on when stalled, if it is set up so that this cannot overheat it."""
        return None


def reach(family: ServoFamily, values: Values) -> tuple[int, int]:
    """The ticks that a servo can both report and be sent to. A homing offset can only narrow them."""
    first, last = family.seams(values)
    return max(first, 0), min(last, LAST_TICK)


def limiter_counts(key: str, value: float | None, unit: float, most: int) -> int:
    """A limiter in a register's counts. A servo takes 0 as no limit, so nothing may round to it."""
    if value is None:
        return 0
    counts = round(value / unit)
    if not 1 <= counts <= most:
        raise InputError(f"limiters.{key}: this servo takes {unit:.3g} to {most * unit:.3g}, got {value:g}")
    return counts
