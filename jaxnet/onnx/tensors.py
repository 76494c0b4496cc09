"""ONNX's tensors and element types as NumPy's, and back."""

from __future__ import annotations

from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper

from jaxnet.errors import DataError
from jaxnet.ops.checks import expect
from jaxnet.ops.dtypes import usable


def dtype_of(code: int) -> np.dtype:
    """The NumPy type for a `TensorProto.DataType`."""
    known = code in onnx.TensorProto.DataType.values() and code != onnx.TensorProto.UNDEFINED
    expect(known, "ONNX has no such element type", got=str(code))
    return np.dtype(onnx.helper.tensor_dtype_to_np_dtype(code))


def usable_dtype(code: int) -> np.dtype:
    """`dtype_of`, narrowed to 32 bits where JAX's settings allow no more."""
    return usable(dtype_of(code))


def code_of(dtype: Any) -> int:
    dtype = np.dtype(dtype)
    return onnx.helper.np_dtype_to_tensor_dtype(np.dtype(object) if dtype.kind in "SU" else dtype)


def to_array(tensor: onnx.TensorProto | onnx.SparseTensorProto | bytes) -> np.ndarray:
    """The values of a tensor, which may be serialised. Strings are bytes, as in a workspace."""
    if isinstance(tensor, bytes):
        tensor = onnx.TensorProto.FromString(tensor)
    if isinstance(tensor, onnx.SparseTensorProto):
        values, indices = to_array(tensor.values), to_array(tensor.indices)
        dense = np.full(tuple(tensor.dims), b"" if values.dtype == object else 0, values.dtype)
        places = indices if indices.ndim == 1 else np.ravel_multi_index(indices.T, dense.shape)
        dense.flat[places] = values
        return dense
    # Left to itself, `numpy_helper` would look for the file in the working directory.
    if tensor.data_location == onnx.TensorProto.EXTERNAL:
        what = f"the values of tensor '{tensor.name}' are in a file beside the model"
        raise DataError(what, fix="pass the model's path instead of the loaded message")
    if tensor.data_type == onnx.TensorProto.STRING:
        return np.array(list(tensor.string_data), object).reshape(tuple(tensor.dims))
    return numpy_helper.to_array(tensor)


def to_tensor(array: Any, name: str = "") -> onnx.TensorProto:
    array = np.asarray(array)
    return numpy_helper.from_array(array.astype(object) if array.dtype.kind == "S" else array, name)


def map_elements(function: Any, *arrays: np.ndarray, dtype: Any = object) -> np.ndarray:
    """Applies a Python function to each element, with broadcasting."""
    return np.array(np.frompyfunc(function, len(arrays), 1)(*arrays), dtype)
