"""A servo's register, and how its value is laid out in bytes."""

from collections.abc import Iterable
from dataclasses import dataclass

Values = dict[str, int]
"""One servo's registers by name, in the servo's own units."""


@dataclass(frozen=True, slots=True)
class Register:
    """Low byte first. Unsigned, unless `signed` (two's complement) or `sign_bit` (sign and magnitude)."""

    name: str
    address: int
    size: int = 1
    signed: bool = False
    sign_bit: int | None = None

    def encode(self, value: int) -> bytes:
        """Raises OverflowError for a value that does not fit, rather than wrap it."""
        if self.sign_bit is not None:
            if abs(value) >> self.sign_bit:
                raise OverflowError(f"{value} does not fit in {self.name}")
            value = abs(value) | (value < 0) << self.sign_bit
        return value.to_bytes(self.size, "little", signed=self.signed)

    def decode(self, data: bytes) -> int:
        """The inverse of `encode`."""
        return Block(self).decode(data)[self.name]


class Block:
    """Registers that one request reads, with whatever lies between them."""

    def __init__(self, *registers: Register) -> None:
        self.registers = registers
        self.address = min(each.address for each in registers)
        self.size = max(each.address + each.size for each in registers) - self.address
        self._fields = [_field(each, 8 * (each.address - self.address)) for each in registers]

    def decode(self, data: bytes) -> Values:
        """`data` is `size` bytes from `address`."""
        bits, values = int.from_bytes(data, "little"), {}
        for name, shift, mask, sign, signed in self._fields:
            value = bits >> shift & mask
            if value & sign:
                value = value - 2 * sign if signed else -(value ^ sign)
            values[name] = value
        return values


def _field(register: Register, shift: int) -> tuple[str, int, int, int, bool]:
    """Name, shift, mask, the sign's bit as a mask, and whether it is two's complement."""
    width = 8 * register.size
    sign_bit = width - 1 if register.signed else register.sign_bit
    return register.name, shift, (1 << width) - 1, 0 if sign_bit is None else 1 << sign_bit, register.signed


def by_name(blocks: Iterable[Block]) -> dict[str, Register]:
    """Every register of these blocks."""
    return {register.name: register for block in blocks for register in block.registers}
