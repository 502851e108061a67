"""A pickle as plain data. Nothing is imported or called: what the file asks to have called is only noted."""

import pickletools
from dataclasses import dataclass
from typing import Any

_MAX_DEPTH = 100
_MAX_KEY = 100
_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False}
_EMPTY = {"EMPTY_DICT": dict, "EMPTY_LIST": list, "EMPTY_SET": list, "EMPTY_TUPLE": tuple}
_TUPLES = {"TUPLE", "TUPLE1", "TUPLE2", "TUPLE3", "FROZENSET"}
_LITERALS = {
    *("BININT", "BININT1", "BININT2", "LONG1", "BINFLOAT"),
    *("BINUNICODE", "SHORT_BINUNICODE", "BINBYTES", "SHORT_BINBYTES", "BYTEARRAY8"),
}


@dataclass(frozen=True, eq=False, repr=False)
class Name:
    """A class or function, as `module.name`."""

    text: str


@dataclass(frozen=True, eq=False, repr=False)
class Call:
    function: object
    arguments: object


def parse(content: bytes) -> object:
    """Protocols 2 to 5. A persistent id stands for itself, and only a dict's text keys are kept.

    `pickle.Unpickler`, however restricted, hashes any key and sizes its memo as the file says, so that a
    few bytes can cost hours or gigabytes. Here the cost is that of the length. Raises `ValueError`.
    """
    stacks: list[list[Any]] = [[]]
    memo: dict[Any, Any] = {}
    try:
        for opcode, argument, _ in pickletools.genops(content):
            match opcode.name:
                case "PROTO" | "FRAME" | "STOP":
                    pass
                case "MARK":
                    stacks.append([])
                    if len(stacks) > _MAX_DEPTH:
                        raise ValueError(f"nested deeper than the limit of {_MAX_DEPTH}")
                case "BINPUT" | "LONG_BINPUT" | "MEMOIZE":
                    memo[len(memo) if argument is None else argument] = stacks[-1][-1]
                case "BINGET" | "LONG_BINGET":
                    stacks[-1].append(memo[argument])
                case name:
                    result = _result(name, argument, _operands(opcode, stacks))
                    stacks[-1].append(result)
        return stacks[-1][-1]
    except LookupError as error:
        raise ValueError("its pickle refers to something that is not there") from error


def _operands(opcode: pickletools.OpcodeInfo, stacks: list[list[Any]]) -> list[Any]:
    count, marked = len(opcode.stack_before), []
    if pickletools.markobject in opcode.stack_before:
        count, marked = opcode.stack_before.index(pickletools.markobject), stacks.pop()
    return [*reversed([stacks[-1].pop() for _ in range(count)]), *marked]


def _result(name: str, argument: Any, operands: list[Any]) -> object:
    if name in _LITERALS:
        return argument
    if name in _CONSTANTS:
        return _CONSTANTS[name]
    if name in _EMPTY:
        return _EMPTY[name]()
    if name in _TUPLES:
        return tuple(operands)
    match name, operands:
        case "GLOBAL", _:
            return Name(argument.replace(" ", "."))
        case "STACK_GLOBAL", [str(module), str(member)]:
            return Name(f"{module:.100}.{member:.100}")
        case "REDUCE", [Name(text="collections.OrderedDict"), ()]:
            return {}
        case "REDUCE" | "NEWOBJ", [function, arguments]:
            return Call(function, arguments)
        case "APPEND" | "APPENDS" | "ADDITEMS", [list(items), *more]:
            items.extend(more)
        case "SETITEM" | "SETITEMS", [dict(entries), *flat]:
            pairs = zip(flat[::2], flat[1::2], strict=True)
            entries.update((key[:_MAX_KEY], value) for key, value in pairs if isinstance(key, str))
        case "BINPERSID" | "BUILD" | "APPEND" | "APPENDS" | "SETITEM" | "SETITEMS", _:
            pass
        case _:
            raise ValueError(f"its pickle has an unexpected {name}")
    return operands[0]
