"""Arrays as `TensorProto` messages."""

from __future__ import annotations

import math
from collections.abc import Sequence

import ml_dtypes
import numpy as np

from jaxnet.errors import DataError
from jaxnet.ops.dtypes import NUMPY_TYPES, TYPE_CODES
from jaxnet.proto import caffe2_pb2

__all__ = ["DataType"]


class DataType:
    """The numbers that `dtype=` and `to=` arguments take."""

    UNDEFINED, FLOAT, INT32, BYTE, STRING, BOOL, UINT8, INT8, UINT16, INT16, INT64 = range(11)
    FLOAT16, DOUBLE, ZERO_COLLISION_HASH, REBATCHING_BUFFER = range(12, 16)


# Every other type is widened into `int32_data`.
_FIELDS = {
    DataType.FLOAT: ("float_data", np.float32),
    DataType.DOUBLE: ("double_data", np.float64),
    DataType.INT64: ("int64_data", np.int64),
    DataType.STRING: ("string_data", object),
}
_WIDENED = ("int32_data", np.int32)


def type_code(dtype: np.dtype) -> int:
    if dtype.kind in "SU":
        return DataType.STRING
    if dtype not in TYPE_CODES:
        raise DataError(f"Caffe2's messages have no type for {dtype}", fix="convert the array")
    return TYPE_CODES[dtype]


def tensor_proto(
    array: np.ndarray, name: str | None = None, *, as_bfloat16: bool = False
) -> caffe2_pb2.TensorProto:
    """`as_bfloat16` rounds float32 elements to half their size."""
    code = type_code(array.dtype)
    tensor = caffe2_pb2.TensorProto(dims=array.shape, data_type=code, name=name)
    flat = array.ravel()
    if as_bfloat16 and code == DataType.FLOAT:
        tensor.data_format = caffe2_pb2.TensorProto.FMT_BFLOAT16
        tensor.raw_data = flat.astype(ml_dtypes.bfloat16).tobytes()
    elif code == DataType.STRING:
        tensor.string_data.extend(s.encode() if isinstance(s, str) else s for s in flat.tolist())
    else:
        field, stored = _FIELDS.get(code, _WIDENED)
        flat = flat.view(np.uint16) if code == DataType.FLOAT16 else flat
        getattr(tensor, field).extend(flat.astype(stored, copy=False).tolist())
    return tensor


def _elements(tensor: caffe2_pb2.TensorProto) -> np.ndarray:
    code = tensor.data_type
    if code not in NUMPY_TYPES or tensor.data_format > caffe2_pb2.TensorProto.FMT_BFLOAT16:
        raise DataError(f"a tensor has the unknown type {code} or format {tensor.data_format}")
    dtype = NUMPY_TYPES[code]
    if raw := tensor.raw_data or tensor.byte_data:
        packed = np.dtype(ml_dtypes.bfloat16) if tensor.data_format else dtype
        if code == DataType.STRING or len(raw) % packed.itemsize:
            raise DataError(f"a tensor's {len(raw)} bytes are not whole elements of {packed}")
        return np.frombuffer(raw, packed).astype(dtype)
    field, stored = _FIELDS.get(code, _WIDENED)
    values = getattr(tensor, field)
    flat = np.asarray(list(values) if code == DataType.STRING else values, stored)
    return flat.astype(np.uint16).view(dtype) if code == DataType.FLOAT16 else flat.astype(dtype)


def array_of(*chunks: caffe2_pb2.TensorProto) -> np.ndarray:
    """The array that one message holds, or that several hold a segment of each.

    Memory is sized by the elements that are present, never by what `dims` claims.
    """
    shape, code = tuple(chunks[0].dims), chunks[0].data_type
    if code == DataType.UNDEFINED and shape == (0,):
        return np.zeros(0, np.float32)
    parts: list[np.ndarray] = []
    filled = 0
    for chunk in sorted(chunks, key=lambda chunk: chunk.segment.begin):
        if (tuple(chunk.dims), chunk.data_type) != (shape, code):
            raise DataError("the chunks of a tensor differ in shape or type")
        parts.append(_elements(chunk))
        span = (filled, filled := filled + len(parts[-1]))
        if chunk.HasField("segment") and span != (chunk.segment.begin, chunk.segment.end):
            raise DataError(f"a tensor's chunks are missing, repeated or cut at element {span[0]}")
    return _shaped(np.concatenate(parts), shape)


def _shaped(flat: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    problem = DataError(f"a tensor of shape {shape} holds {len(flat)} elements")
    if min(shape, default=0) < 0 or math.prod(shape) != len(flat):
        raise problem
    try:
        return flat.reshape(shape)
    except ValueError:  # no elements, but more or longer axes than NumPy allows
        raise problem from None
