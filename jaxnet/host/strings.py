"""Operators that make or inspect strings, which are object arrays of bytes."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from jaxnet.core.tensors import DataType
from jaxnet.engine import arguments_of, host_operator
from jaxnet.host.blobs import describe, holding
from jaxnet.ops.checks import expect


def _mapped(function: Callable[[Any], Any], array: np.ndarray, dtype: DTypeLike) -> np.ndarray:
    return np.fromiter(map(function, array.ravel().tolist()), dtype, array.size).reshape(
        array.shape
    )


def _each_string(function: Callable[[bytes], Any], strings: Any, dtype: DTypeLike) -> np.ndarray:
    is_text = holding(strings, np.ndarray).dtype.hasobject or not strings.size
    expect(is_text, "the input must hold strings", got=describe(strings))
    return _mapped(function, strings, dtype)


@host_operator("StringPrefix")
def string_prefix(strings: np.ndarray, *, length: int = 3) -> np.ndarray:
    """The first `length` bytes of each string."""
    return _each_string(lambda s: s[:length], strings, object)


@host_operator("StringSuffix")
def string_suffix(strings: np.ndarray, *, length: int = 3) -> np.ndarray:
    """The last `length` bytes of each string."""
    return _each_string(lambda s: s[max(len(s) - length, 0) :], strings, object)


@host_operator("StringStartsWith")
def string_starts_with(strings: np.ndarray, *, prefix: bytes = b"") -> np.ndarray:
    """Whether each string starts with `prefix`."""
    return _each_string(lambda s: s.startswith(prefix), strings, bool)


@host_operator("StringEndsWith")
def string_ends_with(strings: np.ndarray, *, suffix: bytes = b"") -> np.ndarray:
    """Whether each string ends with `suffix`."""
    return _each_string(lambda s: s.endswith(suffix), strings, bool)


@host_operator("StringEquals")
def string_equals(strings: np.ndarray, *, text: bytes = b"") -> np.ndarray:
    """Whether each string is `text`."""
    return _each_string(lambda s: s == text, strings, bool)


def _as_text(array: np.ndarray, float_format: bytes) -> np.ndarray:
    pattern = {"O": b"%b", "f": float_format}.get(holding(array, np.ndarray).dtype.kind, b"%d")
    return _mapped(lambda item: pattern % item, array, object)


@host_operator("StringJoin")
def string_join(x: np.ndarray, *, delimiter: bytes = b",", axis: int = 0) -> np.ndarray:
    """One string for each row (axis 0) or column (axis 1). Every element ends with `delimiter`."""
    text = _as_text(x, b"%g")
    expect(text.ndim in (1, 2), "the input must have rank 1 or 2", got=describe(x))
    expect(axis in (0, 1), "axis must be 0 or 1", got=str(axis))
    rows = text[:, None] if text.ndim == 1 else text
    lines = [b"".join(item + delimiter for item in row) for row in (rows.T if axis else rows)]
    return np.array(lines, object)


def _asks_for_strings(argument: str) -> Callable[[Any], bool]:
    def when(op: Any) -> bool:
        given = arguments_of(op)
        if argument not in given:
            return isinstance(given.get("value"), bytes)
        return given[argument] in (DataType.STRING, b"string", b"STRING")

    return when


@host_operator("Cast", when=_asks_for_strings("to"), ignore=("to", "from_type"))
def cast_to_string(x: np.ndarray) -> np.ndarray:
    """Numbers as decimal text."""
    return _as_text(x, b"%f")


def _fill_shape(
    like: np.ndarray | None, shape: Sequence[int], extra_shape: Sequence[int], input_as_shape: bool
) -> tuple[int, ...]:
    if like is not None:
        shape = [*(like.tolist() if input_as_shape else like.shape), *extra_shape]
    expect(min(shape, default=0) >= 0, "the shape must not be negative", got=str(shape))
    return tuple(shape)


@host_operator("ConstantFill", when=_asks_for_strings("dtype"), ignore=("dtype",))
def constant_string_fill(
    like: np.ndarray | None = None,
    *,
    value: bytes = b"",
    shape: Sequence[int] = (),
    extra_shape: Sequence[int] = (),
    input_as_shape: bool = False,
) -> np.ndarray:
    """A tensor of one string."""
    strings = np.empty(_fill_shape(like, shape, extra_shape, input_as_shape), object)
    strings.fill(value)
    return strings


@host_operator("GivenTensorStringFill", ignore=("dtype",))
@host_operator("GivenTensorFill", when=_asks_for_strings("dtype"), ignore=("dtype",))
def given_tensor_string_fill(
    like: np.ndarray | None = None,
    *,
    values: Sequence[bytes] = (),
    shape: Sequence[int] = (),
    extra_shape: Sequence[int] = (),
    input_as_shape: bool = False,
) -> np.ndarray:
    """A tensor of the given strings."""
    shape = _fill_shape(like, shape, extra_shape, input_as_shape)
    expect(len(values) == math.prod(shape), f"the values must fill {shape}", got=str(len(values)))
    return np.array(values, object).reshape(shape)
