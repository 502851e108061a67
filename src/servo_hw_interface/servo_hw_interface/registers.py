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
        value = int.from_bytes(data, "little", signed=self.signed)
        if self.sign_bit is not None and value >> self.sign_bit & 1:
            return -(value ^ 1 << self.sign_bit)
        return value


class Block:
    """Registers that one request reads, with whatever lies between them."""

    def __init__(self, *registers: Register) -> None:
        self.registers = registers
        self.address = min(each.address for each in registers)
        self.size = max(each.address + each.size for each in registers) - self.address

    def decode(self, data: bytes) -> Values:
        values = {}
        for register in self.registers:
            start = register.address - self.address
            values[register.name] = register.decode(data[start : start + register.size])
        return values


def by_name(blocks: Iterable[Block]) -> dict[str, Register]:
    return {register.name: register for block in blocks for register in block.registers}
