"""The changeable view of a blob that Python operators and `Blob.tensor()` give."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from jaxnet.core.tensors import DataType
from jaxnet.engine import Store, to_host
from jaxnet.errors import RunError
from jaxnet.host.blobs import describe
from jaxnet.ops.dtypes import NUMPY_TYPES


class Tensor:
    """A blob's array. Writes to `data` change the blob, until an operator reads or writes it."""

    def __init__(self, store: Store, name: str) -> None:
        self._store, self._name = store, name
        self._own: np.ndarray | None = None

    def _held(self) -> np.ndarray:
        value = to_host(self._store.get(self._name))
        if value is None:
            return np.zeros(0, np.float32)
        if not isinstance(value, np.ndarray):
            raise RunError(f"blob '{self._name}' is not a tensor", got=describe(value))
        return value

    def _replace(self, array: np.ndarray) -> np.ndarray:
        self._store.put(self._name, array)
        self._own = array
        return array

    @property
    def data(self) -> np.ndarray:
        # Other blobs and queues may share the stored array, so writes go to a copy.
        if self._own is None or self._own is not self._store.get(self._name):
            return self._replace(self.fetch())
        return self._own

    @property
    def shape(self) -> tuple[int, ...]:
        return self._held().shape

    def fetch(self) -> np.ndarray:
        return self._held().copy()

    def feed(self, array: np.ndarray) -> None:
        self._store.feed(self._name, array)

    def reshape(self, shape: Sequence[int]) -> None:
        """Keeps the elements if their count stays, else zeroes them. A new blob is float32."""
        held = self._held()
        if held.size == np.prod(shape):
            self._replace(held.reshape(shape).copy())
        else:
            self._replace(np.full(shape, b"" if held.dtype.hasobject else 0, held.dtype))

    def init(self, shape: Sequence[int], data_type: int) -> None:
        """Makes it zeros of a numeric `core.DataType`."""
        if data_type == DataType.STRING or data_type not in NUMPY_TYPES:
            raise RunError("init takes a numeric type", got=str(data_type), fix="call feed(array)")
        self._replace(np.zeros(shape, NUMPY_TYPES[data_type]))
