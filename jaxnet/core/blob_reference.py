"""Names of blobs."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from jaxnet.core import operator_table
from jaxnet.core.scope import CurrentNameScope

__all__ = ["BlobReference", "ScopedBlobReference", "ScopedName"]


def text_of(name: object) -> str:
    return name.decode() if isinstance(name, bytes) else str(name)


class BlobReference:
    """A blob's full name, which name scopes leave alone. It compares and hashes as that string.

    One that came from a net adds operators to it: `x.Relu([], "y")` is `net.Relu([x], "y")`.
    """

    def __init__(self, name: object, net: Any = None) -> None:
        self._name = text_of(name)
        self._from_net = net
        self.meta: dict[str, Any] = {}

    def __str__(self) -> str:
        return self._name

    def __repr__(self) -> str:
        return f'BlobReference("{self._name}")'

    def __format__(self, spec: str) -> str:
        return format(self._name, spec)

    def __hash__(self) -> int:
        return hash(self._name)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, str | bytes | BlobReference) and self._name == text_of(other)

    def __add__(self, suffix: str) -> BlobReference:
        if not isinstance(suffix, str):
            return NotImplemented
        return BlobReference(self._name + suffix, self._from_net)

    def __radd__(self, prefix: str) -> BlobReference:
        if not isinstance(prefix, str):
            return NotImplemented
        return BlobReference(prefix + self._name, self._from_net)

    def Net(self) -> Any:
        """The net that this reference came from, or None."""
        return self._from_net

    def GetNameScope(self) -> str:
        return self._name[: self._name.rfind("/") + 1]

    def GetUnscopedName(self) -> str:
        return self._name.rpartition("/")[2]

    def __getattr__(self, op_type: str) -> Callable[..., Any]:
        operator_table.require_attribute("BlobReference", op_type)
        if self._from_net is None:
            raise AttributeError(f"blob '{self}' belongs to no net: call net.{op_type}(...)")
        return functools.partial(self._add_to_net, op_type)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *operator_table.RegisteredOperators()]

    def _add_to_net(self, op_type: str, /, inputs: Any = None, *args: Any, **kwargs: Any) -> Any:
        others = [inputs] if isinstance(inputs, str | bytes | BlobReference) else inputs or []
        return getattr(self._from_net, op_type)([self, *others], *args, **kwargs)


def ScopedName(name: str) -> str:
    return CurrentNameScope() + name


def ScopedBlobReference(name: object, net: Any = None) -> BlobReference:
    return BlobReference(CurrentNameScope() + text_of(name), net)


def blob_references(blobs: object, net: Any = None) -> list[BlobReference]:
    """One blob or a list of them, as references. Strings take the current name scope."""
    references = []
    for blob in blobs if isinstance(blobs, list | tuple) else [blobs]:
        if isinstance(blob, str | bytes):
            blob = ScopedBlobReference(blob, net)
        elif not isinstance(blob, BlobReference):
            hint = "; pass record.field_blobs()" if hasattr(blob, "field_blobs") else ""
            raise TypeError(f"a blob is named by a string or BlobReference, not {blob!r:.80}{hint}")
        references.append(blob)
    return references
