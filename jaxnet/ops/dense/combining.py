"""Operators that combine, or choose between, several tensors of one shape."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp

from jaxnet.ops.checks import expect, expect_floats, expect_rank
from jaxnet.ops.dense.common import expect_alike, expect_shape, scalar_of
from jaxnet.ops.padding import rowwise
from jaxnet.ops.registry import operator

__all__ = ["conditional", "max", "mean", "min", "sum", "weighted_sum", "where"]


def _fold(step: Callable[..., jax.Array], inputs: Sequence[jax.Array]) -> jax.Array:
    expect_alike(inputs)
    return jnp.asarray(functools.reduce(step, inputs))


@operator("Sum", "SumInt", padding=rowwise())
def sum(*inputs: jax.Array) -> jax.Array:
    """The sum of tensors of one shape."""
    return _fold(jnp.add, inputs)


@operator("Mean", padding=rowwise())
def mean(*inputs: jax.Array) -> jax.Array:
    """The mean of tensors of one shape."""
    total = sum(*inputs)
    expect_floats(total, "the inputs")
    return total / len(inputs)


@jax.custom_jvp
def _largest(*inputs: jax.Array) -> jax.Array:
    return _fold(jnp.maximum, inputs)


@_largest.defjvp
def _largest_jvp(
    inputs: Sequence[jax.Array], tangents: Sequence[jax.Array]
) -> tuple[jax.Array, jax.Array]:
    result = _largest(*inputs)
    return result, sum(*(jnp.where(x == result, t, 0) for x, t in zip(inputs, tangents)))


@operator("Max", padding=rowwise())
def max(*inputs: jax.Array) -> jax.Array:
    """The largest of tensors of one shape, by element. Each of a tie gets the whole gradient."""
    are_floats = all(jnp.issubdtype(x.dtype, jnp.floating) for x in inputs)
    return _largest(*inputs) if are_floats else _fold(jnp.maximum, inputs)


@operator("Min", padding=rowwise())
def min(*inputs: jax.Array) -> jax.Array:
    """The smallest of tensors of one shape, by element. Each of a tie gets the whole gradient."""
    are_floats = all(jnp.issubdtype(x.dtype, jnp.floating) for x in inputs)
    return -_largest(*(-x for x in inputs)) if are_floats else _fold(jnp.minimum, inputs)


@operator("WeightedSum", padding=rowwise(when=lambda inputs: range(0, len(inputs), 2)))
def weighted_sum(*inputs: jax.Array, grad_on_w: bool = False) -> jax.Array:
    """`x0 * w0 + x1 * w1 + ...` for inputs `x0, w0, x1, w1, ...`; each weight has one element.

    The weights get a gradient only with `grad_on_w`.
    """
    got = f"{len(inputs)} inputs"
    expect(inputs and len(inputs) % 2 == 0, "each tensor must be followed by its weight", got=got)
    expect_floats(inputs[0], "the inputs")
    weights = [scalar_of(weight, "a weight") for weight in inputs[1::2]]
    weights = weights if grad_on_w else jax.lax.stop_gradient(weights)
    return sum(*(x * weight.astype(x.dtype) for x, weight in zip(inputs[::2], weights)))


@operator("Where", wrt=("a", "b"), padding=rowwise(), strings=True)
def where(
    condition: jax.Array, a: jax.Array, b: jax.Array, *, broadcast_on_rows: bool = False
) -> jax.Array:
    """`a` where `condition` is true, `b` elsewhere. With `broadcast_on_rows`, whole rows."""
    expect(condition.dtype == bool, "condition must hold bools", got=str(condition.dtype))
    expect_alike((a, b))
    expect_shape(condition, "condition", a.shape[:1] if broadcast_on_rows else a.shape)
    return jnp.where(jnp.expand_dims(condition, range(condition.ndim, a.ndim)), a, b)


@operator("Conditional", wrt=("a", "b"), padding=rowwise(), strings=True)
def conditional(condition: jax.Array, a: jax.Array, b: jax.Array) -> jax.Array:
    """Row i of `a` if `condition[i]`, else of `b`: [N], [N, ...], [N, ...] -> [N, ...]."""
    expect_rank(condition, "condition", 1)
    return where(condition, a, b, broadcast_on_rows=True)
