"""Gives compiled code MuJoCo's memory and functions as integer addresses, which Numba can cache.

Whoever hands over an address keeps what it points to alive and in place.
"""

import ctypes
from collections.abc import Callable
from typing import Any

import mujoco
import numpy as np
from llvmlite import ir  # type: ignore[import-untyped]
from numba import from_dtype, njit, types
from numba.extending import intrinsic

LIBRARY = ctypes.CDLL(mujoco._functions.__file__)
"""A symbol is also looked up in the libraries that an extension links to, wherever they are installed."""
MJ_STEP = ctypes.cast(LIBRARY.mj_step, ctypes.c_void_p).value

part: Callable[[Any], Any] = njit(  # type: ignore[call-overload]
    error_model="numpy", forceinline=True, no_cpython_wrapper=True
)
"""Cached only as part of its caller: on its own, it would outlive a change to what it calls."""


def record_reader(dtype: np.dtype[np.void]) -> Any:
    """A compiled `record(address, index)` for a C array of `dtype`. Its fields can be written."""
    kind = from_dtype(dtype)

    def record(typing_context: Any, address: Any, index: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            offset = builder.mul(arguments[1], arguments[1].type(dtype.itemsize))
            return builder.inttoptr(builder.add(arguments[0], offset), context.get_value_type(kind))

        return kind(types.int64, types.int64), generate

    return intrinsic(record)


def _caster(element: Any) -> Any:
    """A compiled `cast(address)`, which gives a C pointer to be indexed."""

    def cast(typing_context: Any, address: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return builder.inttoptr(arguments[0], context.get_value_type(signature.return_type))

        return types.CPointer(element)(types.int64), generate  # type: ignore[no-untyped-call]

    return intrinsic(cast)


def _call(typing_context: Any, function: Any, model: Any, data: Any) -> Any:
    """Call the C function `void function(model*, data*)`."""

    def generate(context: Any, builder: Any, signature: Any, addresses: Any) -> None:
        pointer = context.get_value_type(types.voidptr)
        kind = ir.FunctionType(ir.VoidType(), [pointer, pointer])
        arguments = [builder.inttoptr(address, pointer) for address in addresses[1:]]
        builder.call(builder.inttoptr(addresses[0], kind.as_pointer()), arguments)

    return types.void(types.int64, types.int64, types.int64), generate


def _count_up(typing_context: Any, address: Any) -> Any:
    """Add 1 to the 64-bit integer at `address`, and return what it was. No two threads get the same."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        integer = arguments[0].type
        counter = builder.inttoptr(arguments[0], integer.as_pointer())
        return builder.atomic_rmw("add", counter, integer(1), "monotonic")

    return types.int64(types.int64), generate


call: Any = intrinsic(_call)
count_up: Any = intrinsic(_count_up)
floats, ints, pointers = _caster(types.float64), _caster(types.int32), _caster(types.int64)
