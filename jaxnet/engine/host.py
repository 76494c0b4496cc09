"""Operators that run in Python, between compiled programs: queues, files, strings."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, TypeVar

from jaxnet.engine.store import Store
from jaxnet.ops.signature import Signature

F = TypeVar("F", bound=Callable[..., Any])


class _Keep:
    """Returned in an output's place, leaves that blob as it is."""


KEEP: Any = _Keep()


@dataclasses.dataclass(frozen=True)
class HostContext:
    """The workspace, the `OperatorDef`, and a dictionary that lasts as long as the created net."""

    store: Store
    op: Any
    state: dict[Any, Any]


@dataclasses.dataclass(frozen=True, eq=False)
class HostOperator:
    name: str
    function: Callable[..., Any]
    when: Callable[[Any], bool] | None
    ignore: tuple[str, ...]
    gradient: Callable[..., Any] | None
    shapes: Callable[..., Any] | None
    raw: bool

    @functools.cached_property
    def signature(self) -> Signature:
        return Signature(self.function)


HOST_OPERATORS: dict[str, HostOperator] = {}


def host_operator(
    name: str,
    *aliases: str,
    when: Callable[[Any], bool] | None = None,
    ignore: tuple[str, ...] = (),
    gradient: Callable[..., Any] | None = None,
    shapes: Callable[..., Any] | None = None,
    raw: bool = False,
) -> Callable[[F], F]:
    """Registers a Python function as an operator. Its signature is read as for `ops.operator`.

    Inputs arrive as read-only NumPy arrays, as the objects that blobs hold, or as None for an
    empty blob. It returns a value, a tuple of values, or None, and may take the keywords
    `context` (a `HostContext`) and `num_outputs`.

    Args:
        when: Where a numeric operator has the same name, says from the `OperatorDef` whether this
            one runs instead. Without it, this one runs whenever an input is not numeric.
        ignore: Arguments that are accepted because they cannot change the result.
        gradient: `(op, output gradients) -> (operators, input gradients)`, all by name.
        shapes: Gives the outputs' `ShapeDtypeStruct`s from the inputs' and the arguments.
        raw: Hands over the stored values as they are, for operators that only pass them on.
    """

    def register(function: F) -> F:
        for key in (name, *aliases):
            HOST_OPERATORS[key] = HostOperator(key, function, when, ignore, gradient, shapes, raw)
        return function

    return register
