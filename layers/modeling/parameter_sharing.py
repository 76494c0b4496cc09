"""Lets name scopes stand for one another when parameters are named."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import AbstractContextManager

from jaxnet import core
from jaxnet.errors import BuildError
from jaxnet.layers.scoped import Scoped

__all__ = ["ParameterSharing", "parameter_sharing_context"]

_stands_for = Scoped("shared scopes")


def ParameterSharing(shared_scopes: Mapping[str, str]) -> AbstractContextManager[None]:
    """Within the block, parameters made in each key's scope are those of its value's scope.

    Both are relative to the current scope. A layer's name is a scope, so
    `ParameterSharing({"candidate": "history"})` gives two layers of those names one table.
    """
    here = core.ScopedName("")
    return _stands_for.extended(
        {here + as_scope(name): here + as_scope(other) for name, other in shared_scopes.items()}
    )


def as_scope(name: str) -> str:
    return name if not name or name.endswith("/") else name + "/"


def _resolved(scope: str, followed: tuple[str, ...] = ()) -> str:
    rules = _stands_for.get()
    starts = [start for start, end in rules.items() if scope.startswith(start) and start != end]
    if not starts:
        return scope
    longest = max(starts, key=len)
    if longest in followed:
        raise BuildError("ParameterSharing goes round in a circle.", got=" -> ".join(followed))
    return _resolved(rules[longest], (*followed, longest)) + scope.removeprefix(longest)


class ParameterSharingContext:
    def get_parameter_name(self, name: str) -> str:
        """The full name of the parameter called `name` in the current scope."""
        return _resolved(core.ScopedName("")) + name


parameter_sharing_context = ParameterSharingContext()
