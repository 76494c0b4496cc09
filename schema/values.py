"""Turns what a user gives a field into an array of the field's type."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from jaxnet.errors import BuildError


def as_column(value: Any, dtype: np.dtype, label: Callable[[], str]) -> np.ndarray:
    """`value` with the elements of `dtype`. An array keeps its shape; `label` names the field."""
    if isinstance(value, str | bytes):
        raise BuildError(
            f"a string given to {label()} could be a value or the name of a blob",
            got=f"{value!r:.80}",
            fix="pass np.array([text]) or core.BlobReference(name)",
        )
    is_array = hasattr(value, "__array__") and not isinstance(value, np.generic)
    if dtype.base.kind == "V" and dtype.base.names is None:
        if not is_array:
            raise BuildError(
                f"{label()} has no type, so it takes only a blob or an array",
                got=f"{value!r:.80}",
                fix="give the field a type, or pass np.array(values, dtype)",
            )
        return np.asarray(value)
    try:
        array = _converted(value, dtype.base)
    except (TypeError, ValueError, OverflowError) as error:
        raise BuildError(f"{label()} cannot hold these values", got=str(error)) from None
    if is_array:
        return array
    return array.reshape(0, *dtype.shape) if array.size == 0 else np.atleast_1d(array)


def _converted(value: Any, base: np.dtype) -> np.ndarray:
    if base.kind == "U":
        return _text(np.asarray(value, object))
    if base.kind == "S":  # NumPy's own byte strings lose trailing zeros
        return np.asarray(value, object)
    array = np.asarray(value, base)
    source = getattr(value, "dtype", base)
    narrowed = source != base and source.kind in "iu" and base.kind in "iu"
    if narrowed and (changed := np.asarray(value) != array).any():
        raise OverflowError(f"{np.asarray(value)[changed].flat[0]} does not fit {base}")
    return array


def _text(strings: np.ndarray) -> np.ndarray:
    """Decodes UTF-8. Strings that NumPy's text type would damage stay as they are."""
    try:
        texts = [s.decode() if isinstance(s, bytes) else str(s) for s in strings.flat]
    except UnicodeDecodeError:
        return strings
    if any(text.endswith("\0") for text in texts):
        return strings
    return np.array(texts, str).reshape(strings.shape)
