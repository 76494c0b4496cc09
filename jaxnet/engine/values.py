"""What a blob may hold, and how each kind reaches the host."""

from __future__ import annotations

import weakref
from typing import Any

import jax
import numpy as np

from jaxnet.ops.dtypes import Int8Tensor
from jaxnet.ops.padding import Padded

# Blobs that the engine keeps for itself have this in their names, and are never listed.
HIDDEN = "\0"


class Lazy:
    """A value in a cheap form, which is worked out only if something reads it."""

    __slots__ = ()

    def resolve(self) -> Any:
        raise NotImplementedError


def resolved(value: Any) -> Any:
    while isinstance(value, Lazy):
        value = value.resolve()
    return value


def to_host(value: Any) -> Any:
    """An exact, read-only NumPy view of a tensor. Other objects pass unchanged."""
    if type(value) is not np.ndarray:
        value = resolved(value)
    if type(value) is not np.ndarray:
        if isinstance(value, Padded):
            value = np.asarray(value.buffer)[: int(value.count)]
        elif isinstance(value, jax.Array):
            return np.asarray(value)
        elif type(value) is list and any(isinstance(item, jax.Array) for item in value):
            return [to_host(item) for item in value]
        elif type(value) is Int8Tensor:
            return jax.tree.map(to_host, value)
        else:
            return value
    if value.flags.writeable:
        value = value.view()
        value.flags.writeable = False
    return value


def is_text(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.hasobject


def is_numeric(value: Any) -> bool:
    """Whether a compiled program can take it."""
    if type(value) is list:
        return all(map(is_numeric, value))
    is_tensor = isinstance(value, np.ndarray | jax.Array | Padded | Lazy | Int8Tensor)
    return value is None or (is_tensor and not is_text(value))


def is_concrete(value: Any) -> bool:
    return not any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(value))


# Device arrays that something besides their blob refers to. Donating one would pull it from under
# that other holder, so it is copied first.
_shared: weakref.WeakValueDictionary[int, jax.Array] = weakref.WeakValueDictionary()


# Types that `share` has met and had nothing to do for: `isinstance` is slow to say no.
host_kinds: set[type] = {np.ndarray}


def share(*values: Any) -> None:
    for value in values:
        if type(value) not in host_kinds:
            if isinstance(value, jax.Array):
                _shared[id(value)] = value
            elif not isinstance(value, np.generic):  # which a blob holds as an array
                host_kinds.add(type(value))


def is_donatable(value: Any) -> bool:
    return type(value) is not np.ndarray and id(value) not in _shared
