"""The named blobs of a workspace."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import jax
import numpy as np

from jaxnet.engine.values import HIDDEN, share, to_host
from jaxnet.errors import RunError
from jaxnet.ops.signature import nearest

_NUMERIC_KINDS = "biufc"


def _as_bytes(item: Any, name: str) -> bytes:
    if isinstance(item, str | bytes):
        return item.encode() if isinstance(item, str) else bytes(item)
    raise RunError(
        f"cannot feed '{name}': a tensor holds numbers or strings",
        got=f"an element of type {type(item).__name__}",
        fix="feed a list feature as two arrays, its lengths and its values",
    )


def _private_copy(value: Any, name: str) -> Any:
    if isinstance(value, str | bytes):
        return _as_bytes(value, name)
    array = np.array(value, order="C")
    if array.dtype.kind in "OSUT":
        items = [_as_bytes(item, name) for item in array.flat]
        return np.array(items, object).reshape(array.shape)
    if array.dtype.kind not in _NUMERIC_KINDS and not jax.dtypes.issubdtype(array.dtype, np.number):
        raise RunError(f"cannot feed '{name}': no tensor has this type", got=str(array.dtype))
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder())


class Store:
    """Blobs by name. Stored arrays are never changed, only replaced.

    The blobs of `parent` are visible here and are written there; with `forwarded`, which maps
    names here to names there, only those are.
    """

    def __init__(
        self, parent: Store | None = None, forwarded: Mapping[str, str] | None = None
    ) -> None:
        self._blobs: dict[str, Any] = {}
        self._parent = parent
        self._forwarded = None if forwarded is None else dict(forwarded)
        self._outer = parent._blobs if parent is not None and forwarded is None else {}
        self.own_value = self._blobs.get  # or None, if the blob is absent or a parent's
        # Held from reading a program's inputs to storing its outputs: between the two, a donated
        # table exists in neither.
        self.lock: threading.RLock = parent.lock if parent is not None else threading.RLock()
        self.device: Any = parent.device if parent is not None else None

    def _outer_name(self, name: str) -> str | None:
        return name if self._forwarded is None else self._forwarded.get(name)

    def _home(self, name: str) -> tuple[dict[str, Any], str]:
        """The dictionary that holds `name`, or would, and its key there."""
        if self._parent is not None and name not in self._blobs:
            outer = self._outer_name(name)
            if outer is not None:
                blobs, key = self._parent._home(outer)
                if self._forwarded is not None or key in blobs:
                    return blobs, key
        return self._blobs, name

    def has(self, name: str) -> bool:
        blobs, key = self._home(name)
        return key in blobs

    def local_names(self) -> list[str]:
        return [name for name in list(self._blobs) if HIDDEN not in name]

    def names(self) -> list[str]:
        outer = self._parent.names() if self._parent is not None else []
        if self._forwarded is not None:
            outer = [name for name in self._forwarded if self.has(name)]
        return list(dict.fromkeys(self.local_names() + outer))

    def create(self, name: str, local: bool = False) -> None:
        """Makes an empty blob, unless there is one. `local` hides a parent's of that name."""
        if name not in self._blobs and (local or name not in self._outer):
            blobs, key = (self._blobs, name) if local else self._home(name)
            blobs.setdefault(key, None)

    def remove(self, name: str) -> None:
        self._blobs.pop(name, None)

    def clear(self) -> None:
        self._blobs.clear()

    def missing(self, name: str) -> RunError:
        if HIDDEN in name:
            return RunError(
                f"the value that '{name.split(HIDDEN)[0]}' had in the forward pass is gone",
                fix="run the forward operators first, together and in this workspace",
            )
        fix = nearest(name, self.names()) or "feed it, or first run the net that writes it"
        return RunError(f"there is no blob '{name}'", fix=fix)

    def read(self, names: Sequence[str]) -> list[Any]:
        """Stored values, for the engine, which keeps none of them."""
        own, outer, values = self._blobs, self._outer, []
        for name in names:
            if name in own:
                values.append(own[name])
            else:
                values.append(outer[name] if name in outer else self._read_one(name))
        return values

    def _read_one(self, name: str) -> Any:
        blobs, key = self._home(name)
        if key not in blobs:
            raise self.missing(name)
        return blobs[key]

    def write(self, pairs: Iterable[tuple[str, Any]]) -> None:
        """Stores values that nothing else refers to."""
        if self._parent is None:
            self._blobs.update(pairs)
            return
        for name, value in pairs:
            if name in self._blobs:
                self._blobs[name] = value
            elif name in self._outer:
                self._outer[name] = value
            else:
                blobs, key = self._home(name)
                blobs[key] = value

    def replace(self, name: str, old: Any, new: Any) -> None:
        """Swaps a value for an equal one, unless another thread has fed the blob meanwhile."""
        blobs, key = self._home(name)
        if blobs[key] is old:
            blobs[key] = new

    def get(self, name: str) -> Any:
        """The stored value as it is: maybe on a device, padded or lazy."""
        with self.lock:
            value = self._read_one(name)
            share(value)
        return value

    def put(self, name: str, value: Any) -> None:
        """Stores `value` itself, which the caller must not change afterwards."""
        share(value)
        self.write([(name, value)])

    def feed(self, name: str, value: Any, device: Any = None) -> None:
        """Stores a copy. It stays on the host until a program needs it, unless given a `device`."""
        if type(value) is np.ndarray and value.dtype.char in "fdil?" and value.dtype.isnative:
            value = value.copy()
        else:
            value = _private_copy(value, name)
        if device is not None and isinstance(value, np.ndarray) and not value.dtype.hasobject:
            with jax.enable_x64(True):
                value = jax.device_put(value, device)
        if self._parent is None:
            self._blobs[name] = value
        else:
            self.write([(name, value)])

    def fetch(self, name: str) -> Any:
        """A NumPy copy of a tensor's real rows, or the object that the blob holds."""
        with self.lock:
            value = to_host(self._read_one(name))
            return value.copy() if isinstance(value, np.ndarray) else value
