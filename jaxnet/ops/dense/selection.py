"""Finding the largest, the smallest and the listed elements."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np

from jaxnet.ops.checks import expect, expect_integers, require
from jaxnet.ops.dense.common import axis_in, described, extreme_values, integers_of, true_shape
from jaxnet.ops.dense.shapes import flatten_to_vec
from jaxnet.ops.dtypes import usable
from jaxnet.ops.padding import ELEMENTWISE, Padded, Rows, counted, masked, with_rows_of
from jaxnet.ops.registry import operator

__all__ = ["arg_max", "arg_min", "is_member_of", "top_k"]


def _as_ordered_integers(x: jax.Array, nan_is_highest: bool) -> jax.Array:
    """Integers that compare as `x` does. Comparing floats would take denormals for 0."""
    if not jnp.issubdtype(x.dtype, jnp.floating):
        return x
    bits = jax.lax.bitcast_convert_type(x, np.dtype(f"int{8 * x.dtype.itemsize}"))
    highest = jnp.iinfo(bits.dtype).max
    keys = jnp.where(bits < 0, -(bits & highest), bits)
    return jnp.where(jnp.isnan(x), highest if nan_is_highest else -highest, keys)


def _position_of(name: str, find: Callable[..., jax.Array], what: str) -> Callable[..., Rows]:
    def apply(x: Rows, *, axis: int = -1, keepdims: bool = True) -> Rows:
        axis = axis_in(axis, x.ndim)
        empty = f"axis {axis} must not be empty"
        expect(x.shape[axis], empty, got=f"shape {x.shape}")
        if axis == 0 and isinstance(x, Padded):
            require(x.count > 0, empty)
        loser = extreme_values(x.dtype)[name == "Min"]
        keys = _as_ordered_integers(masked(x, loser), nan_is_highest=name == "Max")
        found = find(keys, axis, jnp.int32).astype(usable(np.int64))
        found = jnp.expand_dims(found, axis) if keepdims else found
        return with_rows_of(x, found) if axis else found

    doc = f"The position along `axis` of the first {what} element, as int64."
    register = operator(f"Arg{name}", wrt=(), padding=counted())
    return register(described(apply, f"arg_{name.lower()}", doc, __name__))


arg_max = _position_of("Max", jax.lax.argmax, "largest")
arg_min = _position_of("Min", jax.lax.argmin, "smallest")


def _without_negative_zeros(x: jax.Array) -> jax.Array:
    """`lax.top_k` puts 0 before -0. Comparing bits keeps denormals, which `x == 0` would not."""
    if not jnp.issubdtype(x.dtype, jnp.floating):
        return x
    bits = jax.lax.bitcast_convert_type(x, np.dtype(f"uint{8 * x.dtype.itemsize}"))
    return jnp.where(bits << 1 == 0, 0, x)


@operator("TopK", static=("k_input",), padding=counted("x"))
def top_k(
    x: Rows, k_input: np.ndarray | None = None, *, k: int | None = None, axis: int = -1
) -> tuple[Rows, Rows, Rows]:
    """The `k` largest elements along `axis`, largest first, and their positions as int64.

    Of equal elements the earlier comes first. If there are fewer than `k`, the rest are 0 at
    position -1. The third output has the positions in the flattened `x`, as a vector.
    """
    given = integers_of(k if k_input is None else k_input, "k") if k or k_input is not None else ()
    expect(len(given) == 1 and given[0] > 0, "k must be one positive integer", got=str(given))
    k, axis = given[0], axis_in(axis, x.ndim)
    values = jnp.moveaxis(masked(x, extreme_values(x.dtype)[0]), axis, -1)
    spare = [(0, 0)] * (x.ndim - 1) + [(0, max(0, k - x.shape[axis]))]
    values = jnp.pad(values, spare, constant_values=extreme_values(x.dtype)[0])
    _, places = jax.lax.top_k(_without_negative_zeros(jax.lax.stop_gradient(values)), k)
    best = jnp.moveaxis(jnp.take_along_axis(values, places, -1), -1, axis)
    places = jnp.moveaxis(places, -1, axis).astype(usable(np.int64))
    coordinates = list(jnp.indices(places.shape, places.dtype, sparse=True))
    coordinates[axis] = places
    flat = sum(c * math.prod(x.shape[at + 1 :]) for at, c in enumerate(coordinates))
    exists = places < true_shape(x)[axis]
    results = jnp.where(exists, best, 0), jnp.where(exists, places, -1), jnp.where(exists, flat, -1)
    first, second, third = (with_rows_of(x, result) if axis else result for result in results)
    return first, second, flatten_to_vec(third)


@operator("IsMemberOf", wrt=(), padding=ELEMENTWISE, ignore=("dtype",))
def is_member_of(x: jax.Array, *, value: Sequence[int] = ()) -> jax.Array:
    """True for each integer or bool that is in the list `value`."""
    x = jnp.asarray(x, jnp.int32 if x.dtype == bool else None)
    expect_integers(x, "x")
    lowest, highest = extreme_values(x.dtype)
    members = np.unique(np.array([v for v in value if lowest <= v <= highest], x.dtype))
    if members.size <= 32:
        return jnp.any(x[..., None] == members, -1)
    return jnp.take(members, jnp.searchsorted(members, x), mode="clip") == x
