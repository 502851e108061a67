"""Records of 32-bit floats laid out field by field, so that a loop over them compiles to vector instructions.

The law's functions take them as they take any record. They run several times as fast, provided that the
loop calls no library function: hence the series here. Such a float resolves a ten-thousandth of a tick.
"""

import math
from collections.abc import Callable, Iterable
from types import FunctionType
from typing import Any

import numpy as np
from llvmlite.binding import get_host_cpu_features  # type: ignore[import-untyped]
from numba import from_dtype, njit, types
from numba.extending import intrinsic
from numpy.typing import NDArray

Table = NDArray[np.float32]
"""A row for each field, and a column for each lane."""

LANES = 32
"""The most records in one table."""
VECTOR = 16 if get_host_cpu_features().get("avx512f") else 8
"""Floats in the widest register. A multiple of this many lanes is quickest."""

inlined: Callable[[Any], Any] = njit(error_model="numpy", forceinline=True, fastmath={"contract"})

_BYTES = 4
_MANTISSA_BITS = 23
_EXPONENT_OF_ONE = 127
_HALF_TURN = np.float32(math.pi)


def narrow(function: Any) -> Any:
    """As `inlined`, with every number in its text a 32-bit float. Numba would widen for them."""
    code = function.__code__
    numbers = tuple(np.float32(each) if type(each) in (int, float) else each for each in code.co_consts)
    return inlined(FunctionType(code.replace(co_consts=numbers), function.__globals__))


def empty_table(rows: int) -> Table:
    """It starts on a register's boundary: a vector that straddles two cache lines is slow to read back."""
    spare = np.empty(rows * LANES + VECTOR, np.float32)
    first = -(spare.ctypes.data // _BYTES) % VECTOR
    return spare[first : first + rows * LANES].reshape(rows, LANES)


def accessor(fields: Iterable[str], first_row: int) -> Any:
    """A compiled `record(table, lane)`, whose fields are the rows from `first_row` on."""
    names = list(fields)
    offsets = [(first_row + row) * LANES * _BYTES for row in range(len(names))]
    kind = from_dtype(np.dtype({"names": names, "formats": ["f4"] * len(names), "offsets": offsets}))

    def record(typing_context: Any, table: Any, lane: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            data = context.make_array(table)(context, builder, arguments[0]).data
            return builder.bitcast(
                builder.gep(data, [arguments[1]], inbounds=True), context.get_value_type(kind)
            )

        return kind(table, types.int64), generate

    return intrinsic(record)


@inlined
def _power_of_two(whole: np.int32) -> np.float32:
    return np.int32(whole + _EXPONENT_OF_ONE << _MANTISSA_BITS).view(np.float32)


@inlined
def _exponent(value: float) -> np.int32:
    return np.int32((np.float32(value).view(np.int32) >> _MANTISSA_BITS) - _EXPONENT_OF_ONE)


@narrow
def exp2(power: float) -> Any:
    """To 1e-4 of its value. It levels off beyond 2 to the power of 40, each way."""
    power = min(max(power, -40), 40)
    whole = np.rint(power)
    x = (power - whole) * math.log(2)
    square = x * x
    return (1 + x + square * (1 / 2 + x * (1 / 6) + square * (1 / 24))) * _power_of_two(np.int32(whole))


@narrow
def log2(value: float) -> Any:
    """Of a value that is not negative, to 1e-5."""
    whole = _exponent(value * math.sqrt(2))
    rest = value * _power_of_two(-whole)
    x = (rest - 1) / (rest + 1)
    square = x * x
    return np.float32(whole) + 2 / math.log(2) * x * (1 + square * (1 / 3 + square * (1 / 5)))


@narrow
def sine_cosine(angle: Any) -> tuple[float, float]:
    """To 1e-4 within a quarter turn, and levelling off at a half turn."""
    x = min(max(angle, -_HALF_TURN), _HALF_TURN) / 2
    square = x * x
    sine = x * (1 - square * (1 / 6 - square * (1 / 120 - square * (1 / 5040))))
    cosine = 1 - square * (1 / 2 - square * (1 / 24 - square * (1 / 720)))
    return 2 * sine * cosine, 1 - 2 * sine * sine
