"""Objects that are "the current one" inside a `with` block, separately in each thread."""

from __future__ import annotations

import contextlib
import threading
from collections import defaultdict
from typing import Any, Self

from jaxnet.errors import BuildError

__all__ = ["DefaultManaged", "Managed"]


class _Stacks(threading.local):
    def __init__(self) -> None:
        self.of: defaultdict[type, list[Any]] = defaultdict(list)


_stacks = _Stacks()


class Managed(contextlib.ContextDecorator):
    """A `with` block or decorator makes an instance current, for its class and its bases."""

    @classmethod
    def current(cls, value: Any = None, required: bool = True) -> Any:
        """`value` if given, else the innermost entered instance, else None or an error."""
        if value is not None:
            if not isinstance(value, cls):
                raise BuildError(f"a {cls.__name__} is needed", got=type(value).__name__)
            return value
        stack = _stacks.of[cls]
        if not stack and required:
            if not issubclass(cls, DefaultManaged):
                name = cls.__name__
                raise BuildError(f"no {name} is active", fix=f"do this inside `with {name}(...):`")
            stack.append(cls())
        return stack[-1] if stack else None

    def __enter__(self) -> Self:
        for stack in self._stacks():
            stack.append(self)
        return self

    def __exit__(self, *exception: Any) -> None:
        for stack in self._stacks():
            stack.pop()

    def _stacks(self) -> list[list[Any]]:
        return [_stacks.of[cls] for cls in type(self).__mro__ if issubclass(cls, Managed)]


class DefaultManaged(Managed):
    """As `Managed`, but outside any block `current()` makes an instance and keeps it."""


class NetNamer(Managed):
    """While one is current, new nets are named `<its name>/<their name>`."""

    name: str = ""
