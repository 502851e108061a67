"""MuJoCo's C interface for compiled code. Addresses travel as integers, so Numba's cache stays valid."""

import ctypes
from itertools import count
from typing import Any

import mujoco
import numpy as np
from llvmlite import ir  # type: ignore[import-untyped]
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

# A symbol is also looked up in the libraries that an extension links to, wherever they are installed.
MJ_STEP = ctypes.cast(ctypes.CDLL(mujoco._functions.__file__).mj_step, ctypes.c_void_p).value


def pointer_address(data: mujoco.MjData, array: NDArray[Any]) -> int:
    """Where `data` keeps its pointer to `array`, one of its own that is not empty.

    The constraint arrays move at every step, so compiled code has to follow the pointer each time.
    """
    start: int = data._address
    wanted = array.ctypes.data
    slots = count(start, ctypes.sizeof(ctypes.c_void_p))
    return next(slot for slot in slots if ctypes.c_void_p.from_address(slot).value == wanted)


def _call(typing_context: Any, function: Any, model: Any, data: Any) -> Any:
    """Call the C function `void function(model*, data*)`."""

    def generate(context: Any, builder: Any, signature: Any, addresses: Any) -> None:
        pointer = context.get_value_type(types.voidptr)
        kind = ir.FunctionType(ir.VoidType(), [pointer, pointer])
        arguments = [builder.inttoptr(address, pointer) for address in addresses[1:]]
        builder.call(builder.inttoptr(addresses[0], kind.as_pointer()), arguments)

    return types.void(types.int64, types.int64, types.int64), generate


def _reader(dtype: type[np.generic]) -> Any:
    """A compiled `read(address, index)` for a C array of `dtype`."""
    element = getattr(types, dtype.__name__)

    def read(typing_context: Any, address: Any, index: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            start = builder.inttoptr(arguments[0], context.get_value_type(element).as_pointer())
            return builder.load(builder.gep(start, [arguments[1]]))

        return element(types.int64, types.int64), generate

    return intrinsic(read)


call: Any = intrinsic(_call)
read_pointer = _reader(np.int64)
read_int = _reader(np.int32)
read_float = _reader(np.float64)
