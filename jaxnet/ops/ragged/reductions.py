"""Reductions over the rows that share a segment id, on which all reducers are built.

Each maps rows [N, ...] and int32 ids [N] to [segments, ...]. A row whose id is out of range is
passed over whatever it holds, and a segment without rows gives 0.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TypeAlias

import jax
import jax.numpy as jnp

from jaxnet.ops.checks import expect_floats
from jaxnet.ops.ragged.rows import per_row, take, widened

Reduction: TypeAlias = Callable[[jax.Array, jax.Array, int], jax.Array]


def sizes_of(ids: jax.Array, segments: int) -> jax.Array:
    return jax.ops.segment_sum(jnp.ones_like(ids), ids, segments)


def total(rows: jax.Array, ids: jax.Array, segments: int) -> jax.Array:
    if segments == 0:  # JAX cannot differentiate a scatter into nothing
        return widened(rows[:0])
    return jax.ops.segment_sum(widened(rows), ids, segments)


def divided(sums: jax.Array, sizes: jax.Array) -> jax.Array:
    expect_floats(sums, "data")
    return sums / per_row(jnp.maximum(sizes, 1), sums.ndim).astype(sums.dtype)


def mean(rows: jax.Array, ids: jax.Array, segments: int) -> jax.Array:
    return divided(total(rows, ids, segments), sizes_of(ids, segments))


def weighted(rows: jax.Array, weights: jax.Array, real: jax.Array) -> jax.Array:
    """Each `real` row times its weight. Both factors are masked, or NaN would reach a gradient."""
    rows = jnp.where(per_row(real, rows.ndim), widened(rows), 0)
    return rows * per_row(jnp.where(real, weights, 0), rows.ndim)


@functools.partial(jax.custom_jvp, nondiff_argnums=(2,))
def largest(rows: jax.Array, ids: jax.Array, segments: int) -> jax.Array:
    """Each row that ties for the maximum gets the whole gradient, as in Caffe2."""
    filled = per_row(sizes_of(ids, segments) > 0, rows.ndim)
    return jnp.where(filled, jax.ops.segment_max(rows, ids, segments), 0)


@largest.defjvp
def _largest_jvp(
    segments: int, primals: tuple[jax.Array, ...], tangents: tuple[jax.Array, ...]
) -> tuple[jax.Array, jax.Array]:
    rows, ids = primals
    top = largest(rows, ids, segments)
    moved = jnp.where(rows == take(top, ids), tangents[0], 0)
    return top, total(moved, ids, segments).astype(top.dtype)


def shifted_exp(rows: jax.Array, ids: jax.Array, segments: int) -> tuple[jax.Array, jax.Array]:
    """exp(row - shift), which cannot overflow, and each segment's shift."""
    expect_floats(rows, "data")
    real = per_row((ids >= 0) & (ids < segments), rows.ndim)
    rows = jnp.where(real, widened(rows), 0)
    shift = jax.ops.segment_max(jax.lax.stop_gradient(rows), ids, segments)
    shift = jnp.where(jnp.isfinite(shift), shift, 0)
    return jnp.exp(rows - take(shift, ids)), shift


def _log_of(reduction: Reduction, rows: jax.Array, ids: jax.Array, segments: int) -> jax.Array:
    powers, shift = shifted_exp(rows, ids, segments)
    filled = per_row(sizes_of(ids, segments) > 0, rows.ndim)
    return shift + jnp.log(jnp.where(filled, reduction(powers, ids, segments), 1))


log_sum_exp: Reduction = functools.partial(_log_of, total)
log_mean_exp: Reduction = functools.partial(_log_of, mean)
