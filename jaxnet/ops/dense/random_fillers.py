"""Fillers that draw from a distribution. Shapes are given as for the other fillers."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp

from jaxnet.ops.checks import expect, require
from jaxnet.ops.dense.common import scalar_of
from jaxnet.ops.dense.conversions import dtype_named
from jaxnet.ops.dense.fillers import Sizes, filled_shape, filler, padded_as
from jaxnet.ops.padding import Padded, Rows, buffer_of, count_of, resized
from jaxnet.ops.random_bits import unit_uniform
from jaxnet.ops.registry import operator

__all__ = [
    "float16_uniform_fill", "gaussian_fill", "msra_fill", "uniform_fill", "uniform_int_fill",
    "xavier_fill",
]  # fmt: skip


def _bounds(low: Any, high: Any, low_input: Any, high_input: Any) -> tuple[Any, Any]:
    expect((low_input is None) == (high_input is None), "give both bounds as inputs, or neither")
    if low_input is None:
        expect(low <= high, "'min' must not exceed 'max'", got=f"{low} and {high}")
        return low, high
    return scalar_of(low_input, "min"), scalar_of(high_input, "max")


def _unless_crossed(values: Rows, low: Any, high: Any) -> Rows:
    """`values`, or no rows of them if the lower bound exceeds the upper."""
    is_ordered = low <= high
    if not isinstance(is_ordered, jax.core.Tracer) and is_ordered:
        return values
    if values.ndim == 0:
        require(is_ordered, "min must not exceed max", got="{low} and {high}", low=low, high=high)
        return values
    count = jnp.where(is_ordered, count_of(values), 0).astype(jnp.int32)
    return Padded(resized(buffer_of(values), max(1, values.shape[0])), count)


def _uniform(rng: jax.Array, shape: tuple[int, ...], low: Any, high: Any) -> jax.Array:
    return (low + (high - low) * unit_uniform(rng, shape)).astype(jnp.float32)


@filler("UniformFill", padded=True)
def uniform_fill(
    like: Rows | None = None,
    min_input: jax.Array | None = None,
    max_input: jax.Array | None = None,
    *,
    rng: jax.Array,
    min: float = 0.0,
    max: float = 1.0,
    dtype: int | str = "float",
    shape: Sizes = (),
    extra_shape: Sequence[int] = (),
    input_as_shape: bool = False,
) -> Rows:
    """Floats, uniform between `min` and `max`.

    The bounds may be given as inputs; if those are the wrong way round, the result has no rows.
    """
    sizes = filled_shape(like, shape, extra_shape, input_as_shape)
    expect(dtype_named(dtype).kind == "f", "'dtype' must be a float type", fix="see UniformIntFill")
    low, high = _bounds(min, max, min_input, max_input)
    values = _uniform(rng, sizes, low, high).astype(dtype_named(dtype))
    return _unless_crossed(padded_as(like, values), low, high)


@operator("Float16UniformFill")
def float16_uniform_fill(
    *, rng: jax.Array, shape: Sizes = (), min: float = 0.0, max: float = 1.0
) -> Rows:
    """float16 values, uniform between `min` and `max`."""
    return uniform_fill(rng=rng, shape=shape, min=min, max=max, dtype="float16")


@filler("UniformIntFill", padded=True)
def uniform_int_fill(
    like: Rows | None = None,
    min_input: jax.Array | None = None,
    max_input: jax.Array | None = None,
    *,
    rng: jax.Array,
    min: int = 0,
    max: int = 1,
    shape: Sizes = (),
    extra_shape: Sequence[int] = (),
    input_as_shape: bool = False,
) -> Rows:
    """int32 values, uniform from `min` to `max` inclusive. Otherwise as `uniform_fill`."""
    sizes = filled_shape(like, shape, extra_shape, input_as_shape)
    expect(min >= -(2**31) and max < 2**31, "the bounds must fit int32", got=f"{min} and {max}")
    bounds = _bounds(min, max, min_input, max_input)
    low, high = (jnp.asarray(bound, jnp.int32) for bound in bounds)
    # Drawn from one lower where high + 1 would overflow.
    shift = (high == 2**31 - 1) & (low > -(2**31))
    top = jnp.where(high == 2**31 - 1, high, high + 1)
    values = jax.random.randint(rng, sizes, low - shift, top, jnp.int32) + shift
    return _unless_crossed(padded_as(like, values), *bounds)


@filler("GaussianFill", padded=True)
def gaussian_fill(
    like: Rows | None = None,
    *,
    rng: jax.Array,
    mean: float = 0.0,
    std: float = 1.0,
    shape: Sizes = (),
    extra_shape: Sequence[int] = (),
    input_as_shape: bool = False,
) -> Rows:
    """float32 values, normal with `mean` and standard deviation `std`."""
    sizes = filled_shape(like, shape, extra_shape, input_as_shape)
    expect(std >= 0, "'std' must not be negative", got=str(std))
    # Half a step inwards, since the inverse is infinite at -1 and 1.
    open_interval = jnp.clip(2 * unit_uniform(rng, sizes) - 1, -1 + 2**-24, 1 - 2**-24)
    return padded_as(like, mean + std * math.sqrt(2) * jax.lax.erf_inv(open_interval))


@filler("XavierFill")
def xavier_fill(
    like: jax.Array | None = None,
    *,
    rng: jax.Array,
    shape: Sizes = (),
    extra_shape: Sequence[int] = (),
    input_as_shape: bool = False,
) -> jax.Array:
    """float32 values, uniform within `sqrt(3 / fan_in)` of 0; `fan_in` is the size of a row."""
    sizes = filled_shape(like, shape, extra_shape, input_as_shape)
    expect(sizes, "the shape must have an axis")
    bound = math.sqrt(3 / (math.prod(sizes[1:]) or 1))
    return _uniform(rng, sizes, -bound, bound)


@filler("MSRAFill")
def msra_fill(
    like: jax.Array | None = None,
    *,
    rng: jax.Array,
    shape: Sizes = (),
    extra_shape: Sequence[int] = (),
    input_as_shape: bool = False,
) -> Rows:
    """float32 values, normal with variance `2 / fan_out`; `fan_out` is the size over axis 1's."""
    sizes = filled_shape(like, shape, extra_shape, input_as_shape)
    expect(len(sizes) > 1, "the shape must have at least two axes", got=str(sizes))
    fan_out = sizes[0] * math.prod(sizes[2:])
    return gaussian_fill(rng=rng, std=math.sqrt(2 / (fan_out or 1)), shape=sizes)
