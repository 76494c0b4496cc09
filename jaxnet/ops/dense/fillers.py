"""Operators that make a tensor from their arguments.

Most take their shape from `shape`, or else from the first input: its shape, or with
`input_as_shape` its values, followed by `extra_shape`.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from jaxnet.ops.checks import expect
from jaxnet.ops.dense.common import described, integers_of, scalar_of
from jaxnet.ops.dense.conversions import dtype_named
from jaxnet.ops.dtypes import usable
from jaxnet.ops.padding import Padded, Rows, counted
from jaxnet.ops.registry import operator

__all__ = [
    "constant_fill", "diagonal_fill", "float16_constant_fill",
    "given_tensor_bool_fill", "given_tensor_double_fill",
    "given_tensor_fill", "given_tensor_int16_fill", "given_tensor_int64_fill",
    "given_tensor_int_fill", "range_", "range_fill",
]  # fmt: skip

F = TypeVar("F", bound=Callable[..., Any])
# A list of integers, unconverted, so that a lone number is refused as it is in Caffe2.
Sizes: TypeAlias = Any


def filler(name: str, *, padded: bool = False) -> Callable[[F], F]:
    """Registers a filler. With `padded` it can fill the rows of a padded input."""
    rule = counted("like", when=lambda input_as_shape: not input_as_shape)
    return operator(
        name,
        wrt=(),
        padding=rule if padded else None,
        static=lambda input_as_shape: ("like",) if input_as_shape else (),
        shape_only=lambda input_as_shape: () if input_as_shape else ("like",),
        ignore=("run_once",),
        strings=True,
    )


def filled_shape(
    like: Any, shape: Sizes, extra_shape: Sequence[int], input_as_shape: bool
) -> tuple[int, ...]:
    expect(np.ndim(shape) == 1, "'shape' must be a list", got=f"{shape!r:.80}")
    if like is None:
        expect(
            not extra_shape and not input_as_shape, "extra_shape and input_as_shape need an input"
        )
        sizes = integers_of(shape, "'shape'")
    else:
        expect(len(shape) == 0, "give either 'shape' or an input", fix="see 'extra_shape'")
        sizes = (*(integers_of(like, "the input") if input_as_shape else like.shape), *extra_shape)
    expect(all(size >= 0 for size in sizes), "a size is negative", got=f"shape {sizes}")
    return sizes


def padded_as(like: Any, values: jax.Array) -> Rows:
    return Padded(values, like.count) if isinstance(like, Padded) else values


def _converted(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    if dtype.kind in "iu" and values.size:
        limits, got = np.iinfo(dtype), f"from {values.min()} to {values.max()}"
        fits = limits.min <= values.min().item() and values.max().item() <= limits.max
        expect(fits, f"the values must fit {dtype}", got=got)
    return values.astype(dtype)


def _constant(value: Any, dtype: int | str | None) -> np.ndarray:
    is_number = isinstance(value, int | float | np.number | np.bool_)
    expect(is_number, "'value' must be a number", got=f"{value!r:.80}")
    default = "int64" if isinstance(value, int) else "float"
    return _converted(np.asarray(value), dtype_named(default if dtype is None else dtype))


@filler("ConstantFill", padded=True)
def constant_fill(
    like: Rows | None = None,
    value_input: jax.Array | None = None,
    *,
    value: Any = 0.0,
    dtype: int | str | None = None,
    shape: Sizes = (),
    extra_shape: Sequence[int] = (),
    input_as_shape: bool = False,
) -> Rows:
    """A tensor full of `value`, or of the second input's one element.

    Without `dtype` it is float32, or int64 if `value` is an integer.
    """
    sizes = filled_shape(like, shape, extra_shape, input_as_shape)
    constant = _constant(value, dtype)
    fill = constant if value_input is None else scalar_of(value_input, "the value")
    return padded_as(like, jnp.full(sizes, fill, fill.dtype if dtype is None else constant.dtype))


@operator("Float16ConstantFill")
def float16_constant_fill(*, value: float = 0.0, shape: Sizes = ()) -> Rows:
    """A float16 tensor full of `value`."""
    return constant_fill(value=value, dtype="float16", shape=shape)


@filler("DiagonalFill")
def diagonal_fill(
    like: jax.Array | None = None,
    *,
    value: Any = 0.0,
    dtype: int | str | None = None,
    shape: Sizes = (),
    extra_shape: Sequence[int] = (),
    input_as_shape: bool = False,
) -> jax.Array:
    """Zeros, with `value` where all indices are equal: a matrix, or axes of one size.

    In a tall matrix the diagonal starts again, as with `numpy.fill_diagonal(wrap=True)`.
    """
    sizes = filled_shape(like, shape, extra_shape, input_as_shape)
    is_valid = len(sizes) == 2 or (len(sizes) > 2 and len(set(sizes)) == 1)
    expect(is_valid, "the shape must be a matrix's, or have equal sizes", got=str(sizes))
    constant = _constant(value, dtype)
    step = sum(math.prod(sizes[axis + 1 :]) for axis in range(len(sizes)))
    return jnp.zeros(math.prod(sizes), constant.dtype).at[::step].set(constant).reshape(sizes)


def _given(name: str, python_name: str, default_type: str) -> Callable[..., np.ndarray]:
    # The result is NumPy's, so a net needs no program for it.
    def fill(
        like: jax.Array | None = None,
        *,
        values: Any = (),
        dtype: int | str = default_type,
        shape: Sizes = (),
        extra_shape: Sequence[int] = (),
        input_as_shape: bool = False,
    ) -> np.ndarray:
        sizes = filled_shape(like, shape, extra_shape, input_as_shape)
        array = np.asarray(values)
        expect(array.dtype.kind in "bfiu", "'values' must be numbers", got=str(array.dtype))
        got = f"{array.size} values for shape {sizes}"
        expect(array.size == math.prod(sizes), "'values' must fill the shape", got=got)
        chosen = dtype_named(dtype if name == "GivenTensorFill" else default_type)
        return _converted(array, chosen).reshape(sizes)

    doc = f"The numbers `values` as a tensor of type {default_type}."
    doc += " `dtype` can name another." if name == "GivenTensorFill" else ""
    return filler(name)(described(fill, python_name, doc, __name__))


given_tensor_fill = _given("GivenTensorFill", "given_tensor_fill", "float")
given_tensor_double_fill = _given("GivenTensorDoubleFill", "given_tensor_double_fill", "double")
given_tensor_bool_fill = _given("GivenTensorBoolFill", "given_tensor_bool_fill", "bool")
given_tensor_int16_fill = _given("GivenTensorInt16Fill", "given_tensor_int16_fill", "int16")
given_tensor_int_fill = _given("GivenTensorIntFill", "given_tensor_int_fill", "int32")
given_tensor_int64_fill = _given("GivenTensorInt64Fill", "given_tensor_int64_fill", "int64")


@filler("RangeFill", padded=True)
def range_fill(
    like: Rows | None = None,
    *,
    shape: Sizes = (),
    extra_shape: Sequence[int] = (),
    input_as_shape: bool = False,
) -> Rows:
    """0, 1, 2, ... as float32, in row-major order."""
    sizes = filled_shape(like, shape, extra_shape, input_as_shape)
    return padded_as(like, jnp.arange(math.prod(sizes), dtype=jnp.float32).reshape(sizes))


@operator("Range", static=("bounds",))
def range_(*bounds: np.ndarray) -> jax.Array:
    """`numpy.arange` of the inputs `stop`, or `start, stop`, or `start, stop, step`."""
    expect(1 <= len(bounds) <= 3, "the inputs must be ([start], stop, [step])")
    expect(all(np.size(x) == 1 for x in bounds), "each input must have one element")
    numbers = [np.asarray(x).item() for x in bounds]
    expect(numbers[2:] != [0], "Step size cannot be 0")
    expect(np.isfinite(numbers).all(), "the inputs must be finite", got=str(numbers))
    return jnp.asarray(np.arange(*numbers).astype(usable(np.asarray(bounds[0]).dtype)))
