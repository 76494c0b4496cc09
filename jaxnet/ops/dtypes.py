"""Caffe2's numbers for element types."""

from __future__ import annotations

import jax
import numpy as np
from jax.typing import DTypeLike

from jaxnet.ops.checks import expect

NUMPY_TYPES: dict[int, np.dtype] = {
    1: np.dtype(np.float32),
    2: np.dtype(np.int32),
    3: np.dtype(np.uint8),
    4: np.dtype(object),  # strings
    5: np.dtype(np.bool_),
    6: np.dtype(np.uint8),
    7: np.dtype(np.int8),
    8: np.dtype(np.uint16),
    9: np.dtype(np.int16),
    10: np.dtype(np.int64),
    12: np.dtype(np.float16),
    13: np.dtype(np.float64),
}
TYPE_CODES = {dtype: code for code, dtype in NUMPY_TYPES.items()}


def usable(dtype: DTypeLike) -> np.dtype:
    """`dtype`, or its 32-bit form under a caller's `jit` with JAX's default settings."""
    return jax.dtypes.canonicalize_dtype(dtype)


def dtype_of_code(code: int) -> np.dtype:
    """The usable numeric type for a `TensorProto.DataType`."""
    expect(code in NUMPY_TYPES and code != 4, "the type is not a numeric one", got=str(code))
    return usable(NUMPY_TYPES[code])
