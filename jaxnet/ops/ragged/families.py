"""Registers operators that are made by a function of their family."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any, TypeVar

from jaxnet.ops.registry import operator

F = TypeVar("F", bound=Callable[..., Any])


def member(name: str, doc: str, **declared: Any) -> Callable[[F], F]:
    """`operator`, for a closure: also gives it a docstring, and `name` in snake case."""

    def register(function: F) -> F:
        snake = re.sub(r"(?<=[a-z])(?=[A-Z0-9])", "_", name).lower()
        function.__name__ = function.__qualname__ = snake
        function.__doc__ = doc
        return operator(name, **declared)(function)

    return register
