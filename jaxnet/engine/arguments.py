"""Reads the arguments of an `OperatorDef` as Python values."""

from __future__ import annotations

from typing import Any

_REPEATED = frozenset({"floats", "ints", "strings", "nets", "tensors", "qtensors"})


def _value_of(argument: Any) -> Any:
    for field, value in argument.ListFields():
        if field.name != "name":
            return list(value) if field.name in _REPEATED else value
    return []  # an empty list sets no field


def arguments_of(op: Any) -> dict[str, Any]:
    """Each argument as an int, a float, bytes, a message, or a list of one of those."""
    return {argument.name: _value_of(argument) for argument in op.arg}
