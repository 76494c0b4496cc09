"""Checks what a caller passes to a model against the inputs that it declares."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np
import onnx

from jaxnet.errors import DataError
from jaxnet.onnx.tensors import dtype_of, map_elements
from jaxnet.ops.signature import nearest


def by_name(inputs: Any, required: Sequence[str], allowed: Sequence[str]) -> dict[str, Any]:
    """A mapping, a list in the order of the inputs, or the only input."""
    takes = f"the inputs are {', '.join(required) or 'none'}"
    if not isinstance(inputs, Mapping):
        values = inputs if isinstance(inputs, list | tuple) else [inputs]
        if len(values) not in (len(required), len(allowed)):
            raise DataError("the number of inputs is wrong", got=str(len(values)), fix=takes)
        return dict(zip(required if len(values) == len(required) else allowed, values))
    for name in inputs:
        if name not in allowed:
            raise DataError(f"the model has no input '{name}'", fix=nearest(name, allowed) or takes)
    if missing := [name for name in required if name not in inputs]:
        raise DataError(f"input '{missing[0]}' is missing", fix=takes)
    return dict(inputs)


def conformed(value: Any, kind: onnx.TypeProto, name: str) -> Any:
    """`value` as a blob of the declared type."""
    if kind.HasField("optional_type"):
        return None if value is None else conformed(value, kind.optional_type.elem_type, name)
    if kind.HasField("sequence_type"):
        return [conformed(item, kind.sequence_type.elem_type, name) for item in value]
    array = value if isinstance(value, jax.Array) else np.array(value)
    tensor = kind.tensor_type
    if tensor.HasField("shape"):
        sizes = [d.dim_value if d.dim_value > 0 else d.dim_param or "?" for d in tensor.shape.dim]
        differs = any(
            isinstance(size, int) and size != got for size, got in zip(sizes, array.shape)
        )
        if differs or len(sizes) != array.ndim:
            what = f"input '{name}' must have shape [{', '.join(map(str, sizes))}]"
            raise DataError(what, got=f"shape {array.shape}")
    return _converted(array, dtype_of(tensor.elem_type), name) if tensor.elem_type else array


def _converted(array: Any, dtype: np.dtype, name: str) -> Any:
    """Numbers may be rounded to a float type. Nothing else may change its value."""
    if dtype.hasobject:
        if all(isinstance(x, str | bytes) for x in np.asarray(array).flat):
            return map_elements(lambda x: x.encode() if isinstance(x, str) else x, array)
    elif array.dtype == dtype:
        return array
    elif array.dtype.kind not in "OSUTMmc":
        with np.errstate(invalid="ignore"):
            result = array.astype(dtype)
        unchecked = dtype.kind not in "iub" or isinstance(array, jax.core.Tracer)
        if unchecked or np.array_equal(result, array):
            return result
    wanted = "strings" if dtype.hasobject else dtype
    raise DataError(f"input '{name}' must hold {wanted}", got=f"other values, as {array.dtype}")


def presented(value: Any) -> Any:
    """A blob as ONNX's interface gives it: a new NumPy array, with text as `str`."""
    if value is None or isinstance(value, list):
        return value and [presented(item) for item in value]
    array = np.array(value)
    return map_elements(bytes.decode, array) if array.dtype == object else array
