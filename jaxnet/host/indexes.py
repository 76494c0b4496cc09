"""Indexes, which number keys as they arrive, and maps between integers."""

from __future__ import annotations

import functools
import itertools
import re
import threading
from typing import Any

import jax
import numpy as np
from numpy.typing import DTypeLike

from jaxnet.core.tensors import DataType, array_of, tensor_proto
from jaxnet.engine import host_operator
from jaxnet.errors import DataError
from jaxnet.host.blobs import describe, holding
from jaxnet.host.serialization import saved_as
from jaxnet.ops.checks import expect
from jaxnet.ops.dtypes import NUMPY_TYPES
from jaxnet.proto import caffe2_pb2
from jaxnet.proto.reading import parse_binary

_UNLIMITED = 2**31 - 1


@saved_as("std::unique_ptr<caffe2::IndexBase>")
class Index:
    """Keys, numbered from 1. Once frozen it adds none, and an unknown key gets 0."""

    def __init__(self, dtype: DTypeLike, max_elements: int) -> None:
        self.dtype, self.max_elements = np.dtype(dtype), max_elements
        self.frozen = False
        self._numbers: dict[Any, int] = {}
        self._lock = threading.Lock()

    def size(self) -> int:
        return len(self._numbers) + 1

    def stored(self) -> np.ndarray:
        with self._lock:
            return np.array(list(self._numbers), self.dtype)

    def _listed(self, keys: np.ndarray) -> list[Any]:
        fits = keys.dtype == self.dtype or (
            not self.dtype.hasobject and np.can_cast(keys.dtype, self.dtype)
        )
        wanted = "strings" if self.dtype.hasobject else self.dtype
        expect(fits or not keys.size, f"the index holds {wanted}", got=describe(keys))
        return keys.ravel().tolist()

    def _expect_room(self, count: int) -> None:
        what = f"the index is full: it numbers at most {self.max_elements - 1} keys"
        expect(count < self.max_elements, what, got=f"{count} keys", fix="raise max_elements")

    def numbers_of(self, keys: np.ndarray) -> np.ndarray:
        listed = self._listed(keys)
        with self._lock:
            if not self.frozen:
                new = dict.fromkeys(key for key in listed if key not in self._numbers)
                self._expect_room(len(self._numbers) + len(new))
                self._numbers.update(zip(new, itertools.count(self.size())))
            numbers = map(self._numbers.get, listed, itertools.repeat(0))
            return np.fromiter(numbers, np.int64, len(listed)).reshape(keys.shape)

    def load(self, keys: np.ndarray) -> None:
        numbers = dict(zip(self._listed(keys), itertools.count(1)))
        expect(len(numbers) == keys.size, "the keys of an index must be distinct")
        self._expect_room(len(numbers))
        with self._lock:
            self._numbers = numbers

    def to_proto(self, proto: caffe2_pb2.BlobProto) -> None:
        proto.tensor.CopyFrom(tensor_proto(self.stored()))
        proto.content = b"%d %d" % (self.max_elements, self.frozen)

    @classmethod
    def from_proto(cls, proto: caffe2_pb2.BlobProto) -> Index:
        keys, settings = array_of(proto.tensor), re.fullmatch(rb"(\d{1,18}) ([01])", proto.content)
        if not settings or len(set(keys.flat)) != keys.size or keys.size >= int(settings[1]):
            raise DataError("an index's keys and settings do not fit together")
        index = cls(keys.dtype, int(settings[1]))
        index.load(keys)
        index.frozen = settings[2] == b"1"
        return index


def create_index(dtype: DTypeLike, *, max_elements: int = _UNLIMITED) -> Index:
    """An empty index, whose numbers stay below `max_elements`."""
    return Index(dtype, max_elements)


for _kind, _dtype in {"Int": np.int32, "Long": np.int64, "String": object}.items():
    host_operator(f"{_kind}IndexCreate")(functools.partial(create_index, _dtype))


def _index(value: Any) -> Index:
    return holding(value, Index, "LongIndexCreate, IntIndexCreate or StringIndexCreate")


@host_operator("IndexGet", shapes=lambda index, keys: jax.ShapeDtypeStruct(keys.shape, np.int64))
def index_get(index: Index, keys: np.ndarray) -> np.ndarray:
    """The number of each key, as int64."""
    return _index(index).numbers_of(holding(keys, np.ndarray))


@host_operator("IndexFreeze")
def index_freeze(index: Index) -> Index:
    """Stops the index from taking new keys."""
    _index(index).frozen = True
    return index


@host_operator("IndexLoad")
def index_load(index: Index, keys: np.ndarray, *, skip_first_entry: bool = False) -> Index:
    """Replaces the index's keys."""
    _index(index).load(holding(keys, np.ndarray).ravel()[int(skip_first_entry) :])
    return index


@host_operator("IndexStore")
def index_store(index: Index) -> np.ndarray:
    """The keys, in the order of their numbers."""
    return _index(index).stored()


@host_operator("IndexSize")
def index_size(index: Index) -> np.ndarray:
    """The count of numbers in use, 0 included."""
    return np.array(_index(index).size(), np.int64)


def _map_type(key: str, value: str) -> str:
    return f"(std::unordered_map<{key}_t, {value}_t>)"


_WIDTHS = ("int32", "int64")


@saved_as(*itertools.starmap(_map_type, itertools.product(_WIDTHS, _WIDTHS)))
class Map(dict[int, int]):
    """A dictionary that remembers the integer types of its keys and values."""

    def __init__(self, keys: np.ndarray, values: np.ndarray) -> None:
        self.dtypes = keys.dtype, values.dtype
        if keys.size != values.size or not all(dtype.name in _WIDTHS for dtype in self.dtypes):
            what = "a map needs as many keys as values, each int32 or int64"
            raise DataError(what, got=f"{describe(keys)} and {describe(values)}")
        for key, value in zip(keys.ravel().tolist(), values.ravel().tolist()):
            self.setdefault(key, value)

    def arrays(self) -> tuple[np.ndarray, np.ndarray]:
        return np.array([*self], self.dtypes[0]), np.array([*self.values()], self.dtypes[1])

    def to_proto(self, proto: caffe2_pb2.BlobProto) -> None:
        proto.type = _map_type(*(dtype.name for dtype in self.dtypes))
        pair = caffe2_pb2.TensorProtos(protos=map(tensor_proto, self.arrays()))
        proto.content = pair.SerializeToString()

    @classmethod
    def from_proto(cls, proto: caffe2_pb2.BlobProto) -> Map:
        pair = parse_binary(caffe2_pb2.TensorProtos, proto.content, "a map").protos
        if len(pair) != 2:
            raise DataError("a map lacks its keys or values")
        return cls(*map(array_of, pair))


@host_operator("CreateMap")
def create_map(*, key_dtype: int = DataType.INT32, value_dtype: int = DataType.INT32) -> Map:
    """An empty map."""
    return Map(*(np.zeros(0, NUMPY_TYPES.get(code)) for code in (key_dtype, value_dtype)))


@host_operator("KeyValueToMap")
def key_value_to_map(keys: np.ndarray, values: np.ndarray) -> Map:
    """A map. The first value of a repeated key counts."""
    return Map(holding(keys, np.ndarray), holding(values, np.ndarray))


@host_operator("MapToKeyValue")
def map_to_key_value(mapping: Map) -> tuple[np.ndarray, np.ndarray]:
    """A map's keys and values."""
    return holding(mapping, Map, "CreateMap or KeyValueToMap").arrays()
