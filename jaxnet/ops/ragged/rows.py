"""Reading, lining up and selecting the rows of arrays that may be padded or empty."""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxnet.ops.checks import expect, require, require_ids, require_same_rows
from jaxnet.ops.dtypes import usable
from jaxnet.ops.padding import Padded, Rows, buffer_of, count_of, live, masked, resized


def iota(size: int) -> jax.Array:
    return jnp.arange(size, dtype=jnp.int32)


def running_total(x: jax.Array) -> jax.Array:
    """The int32 cumulative sum along the last axis."""
    return jnp.cumsum(x, axis=-1, dtype=jnp.int32)


def is_float(x: Rows) -> bool:
    return bool(jnp.issubdtype(x.dtype, jnp.floating))


def widened(x: jax.Array) -> jax.Array:
    """Half-precision values as float32, in which they can be added up safely."""
    return x.astype(jnp.float32) if is_float(x) and x.dtype.itemsize < 4 else x


def per_row(x: jax.Array, ndim: int) -> jax.Array:
    """`x` with trailing axes of size 1, to broadcast over the rows of an array of rank `ndim`."""
    return jnp.expand_dims(x, range(x.ndim, ndim))


def scalar(x: jax.Array, name: str) -> jax.Array:
    expect(np.size(x) == 1, f"{name} must hold one number", got=f"shape {np.shape(x)}")
    return jnp.reshape(x, ())


def nan_unless(ok: jax.Array, x: jax.Array) -> jax.Array:
    """Spoils the rows of `x` that are not `ok`: under a bare `jit` nothing else can object."""
    return jnp.where(per_row(ok, x.ndim), x, jnp.nan) if is_float(x) else x


def take(x: jax.Array, at: jax.Array, fill: Any = 0) -> jax.Array:
    """`x[at]`, with `fill` where `at` is outside `x`, which may have no rows."""
    x, fill = buffer_of(x), np.asarray(fill).astype(x.dtype).item()
    if x.size == 0:
        return jnp.full((*at.shape, *x.shape[1:]), fill, x.dtype)
    return x.at[at].get(mode="fill", fill_value=fill, wrap_negative_indices=False)


def valid_ids(ids: Rows, rows: Any, name: str = "indices") -> jax.Array:
    """Requires ids in `[0, rows)`; returns them as int32, with -1 for padding and bad ids."""
    require_ids(ids, rows, name)
    values = buffer_of(ids)
    values = values.astype(jnp.int32) if values.dtype.itemsize < 4 else values
    # Compared before narrowing, since JAX would read row 1 for the id 2**32 + 1.
    ok = (values >= 0) & (values < rows)
    ok = ok & live(ids, ids.ndim) if isinstance(ids, Padded) else ok
    return jnp.where(ok, values.astype(jnp.int32), -1)


def look_up(table: Rows, ids: Rows, name: str = "indices") -> jax.Array:
    """`table[ids]`, checked. A bad id, or one in the padding, gives NaN (0 from integers)."""
    expect(table.ndim > 0, "the table must have rows", got="a scalar")
    at = valid_ids(ids, count_of(table), name)
    return take(buffer_of(table), at, np.nan if is_float(table) else 0)


def flattened(x: Rows, axes: int) -> Rows:
    """`x` with its first `axes` axes as one."""
    if axes == 1:
        return x
    flat = buffer_of(x).reshape(math.prod(x.shape[:axes]), *x.shape[axes:])
    return Padded(flat, x.count * math.prod(x.shape[1:axes])) if isinstance(x, Padded) else flat


def aligned(inputs: Mapping[str, Rows]) -> list[jax.Array]:
    """Inputs, by parameter name, that must have the same rows: masked, at the first's capacity."""
    shapes = ", ".join(f"{name} {x.shape}" for name, x in inputs.items())
    expect(all(x.ndim > 0 for x in inputs.values()), "these inputs must have rows", got=shapes)
    exact = {x.shape[0] for x in inputs.values() if not isinstance(x, Padded)}
    expect(len(exact) <= 1, "these inputs must have as many rows as each other", got=shapes)
    require_same_rows(inputs)
    capacity = next(iter(inputs.values())).shape[0]
    return [resized(masked(x), capacity) for x in inputs.values()]


def slices_for(ids: Rows, values: Rows, name: str, ids_name: str = "indices") -> tuple[Rows, Rows]:
    """Ids of any rank and a slice of `values` for each, as [N] and [N, ...] of one capacity."""
    expect(
        values.ndim >= ids.ndim and values.shape[1 : ids.ndim] == ids.shape[1:],
        f"{name} must have a slice for each of {ids_name}",
        got=f"shapes {values.shape} and {ids.shape}",
    )
    ids, values = flattened(ids, ids.ndim), flattened(values, ids.ndim)
    return ids, aligned({ids_name: ids, name: values})[1]


def selection(keep: jax.Array) -> Padded:
    """The positions at which `keep` is true, in order; -1 after them."""
    size = max(1, len(keep))
    places = jnp.where(keep, running_total(keep) - 1, size)
    positions = jnp.full(size, -1, jnp.int32).at[places].set(iota(len(keep)), mode="drop")
    return Padded(positions, jnp.sum(keep, dtype=jnp.int32))


def sorted_runs(*keys: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The stable order by `keys`, first key first, and where in it a new combination begins."""
    size = len(keys[0])
    *ranked, order = jax.lax.sort((*keys, iota(size)), num_keys=len(keys))
    changed = [key != jnp.roll(key, 1) for key in ranked]
    return order, functools.reduce(jnp.logical_or, changed, iota(size) == 0)


def expect_mask(x: Rows, name: str) -> None:
    expect(x.dtype == bool, f"{name} must hold booleans", got=str(x.dtype), fix="Cast it first")


def as_int64(x: Padded) -> Padded:
    return Padded(x.buffer.astype(usable(np.int64)), x.count)


def picked(x: Rows, positions: Padded) -> Padded:
    return Padded(take(buffer_of(x), positions.buffer), positions.count)


def within(buffer: jax.Array, count: ArrayLike) -> Padded:
    """The result of an operator that was given a `capacity`, which must suffice."""
    count = jnp.asarray(count, jnp.int32)
    require(
        count <= len(buffer),
        "the result does not fit",
        got=f"{{count}} rows, for capacity={len(buffer)}",
        fix="pass a larger capacity",
        count=count,
    )
    return Padded(nan_unless(count <= len(buffer), buffer), jnp.minimum(count, len(buffer)))
