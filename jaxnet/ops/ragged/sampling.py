"""Draws ids at random, and drops them at random. `rng` is a JAX key, which a net supplies."""

from __future__ import annotations

import math

import jax
import jax.numpy as jnp
import numpy as np

from jaxnet.ops.checks import expect, expect_floats, expect_integers, expect_rank, require
from jaxnet.ops.dense.fillers import filled_shape, filler
from jaxnet.ops.dtypes import dtype_of_code
from jaxnet.ops.padding import Padded, Rows, buffer_of, counted, live, rowwise, with_rows_of
from jaxnet.ops.ragged.id_sets import last_positions
from jaxnet.ops.ragged.lists import Lists
from jaxnet.ops.ragged.rows import iota, selection, sorted_runs, take, widened
from jaxnet.ops.registry import operator

__all__ = [
    "sparse_dropout_with_replacement",
    "sparse_itemwise_dropout_with_replacement",
    "unique_uniform_fill",
    "weighted_multi_sampling",
    "weighted_sample",
]


def _cumulative(weights: jax.Array) -> jax.Array:
    expect_floats(weights, "weights")
    got = "'{blob[weights]}'[{at}] is {weight}"
    require(weights >= 0, "a weight is negative or NaN", got=got, weight=weights)
    sums = jnp.cumsum(widened(weights), axis=-1)
    # Sums in a tree need not be equal across a weight of 0, which must never be drawn.
    return jax.lax.cummax(jnp.where(weights > 0, sums, 0), axis=weights.ndim - 1)


def _up_to(rng: jax.Array, shape: tuple[int, ...], total: jax.Array) -> jax.Array:
    """Uniform on (0, total]."""
    return (1 - jax.random.uniform(rng, shape, total.dtype)) * total


@operator("WeightedSample", wrt=(), padding=rowwise(when=lambda weights: weights.shape[-1] > 0))
def weighted_sample(
    weights: jax.Array, values: jax.Array | None = None, *, rng: jax.Array
) -> jax.Array | tuple[jax.Array, jax.Array]:
    """Draws a column of each row in proportion to `weights`: [B, D] -> [B, 1] int32.

    Given `values` [B, D], it also returns those drawn.
    """
    expect_rank(weights, "weights", 2)
    expect(values is None or values.shape == weights.shape, "each weight needs a value")
    if weights.size == 0:
        nothing = jnp.zeros(0, jnp.int32)
        return nothing if values is None else (nothing, values.ravel())
    sums = _cumulative(weights)
    passed = sums < _up_to(rng, (len(sums), 1), sums[:, -1:])
    drawn = jnp.sum(passed, axis=1, keepdims=True, dtype=jnp.int32)
    return drawn if values is None else (drawn, jnp.take_along_axis(values, drawn, axis=1))


@operator("WeightedMultiSampling", wrt=(), shape_only=("like",))
def weighted_multi_sampling(
    weights: jax.Array, like: jax.Array | None = None, *, num_samples: int = 0, rng: jax.Array
) -> jax.Array:
    """Draws positions of `weights` [D] in proportion to them, with replacement, as int32.

    The result has the shape of `like`, or is [num_samples].
    """
    expect_rank(weights, "weights", 1)
    expect(num_samples >= 0 and not (num_samples and like is not None), "give `like` or a count")
    if weights.size == 0:
        return jnp.zeros(0, jnp.int32)
    sums, shape = _cumulative(weights), (num_samples,) if like is None else like.shape
    return jnp.searchsorted(sums, _up_to(rng, shape, sums[-1])).astype(jnp.int32)


def _distinct_by_shuffle(rng: jax.Array, ids: jax.Array, avoid: jax.Array, size: int) -> jax.Array:
    shuffled = jax.random.permutation(rng, ids)
    allowed = selection(last_positions(avoid, shuffled) < 0)
    require(allowed.count >= size, f"{size} ids are wanted", got="{n} allowed", n=allowed.count)
    return take(shuffled, allowed.buffer[:size])


def _distinct_by_redraw(
    rng: jax.Array, low: int, high: int, avoid: jax.Array, size: int
) -> jax.Array:
    def redraw(state: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
        key, ids, clashes = state
        key, draw = jax.random.split(key)
        # Shifted by one, since the bound that `randint` excludes may not fit in the type.
        fresh = jax.random.randint(draw, (size,), low - 1, high, avoid.dtype) + 1
        ids = jnp.where(clashes, fresh, ids)
        order, begins = sorted_runs(jnp.concatenate([avoid, ids]))
        return key, ids, ~jnp.zeros_like(begins).at[order].set(begins)[len(avoid) :]

    start: tuple[jax.Array, ...] = (rng, jnp.zeros(size, avoid.dtype), jnp.ones(size, bool))
    return jax.lax.while_loop(lambda state: jnp.any(state[2]), redraw, start)[1]


@filler("UniqueUniformFill")
def unique_uniform_fill(
    like: np.ndarray | None = None,
    avoid: jax.Array | None = None,
    *,
    min: int,
    max: int,
    shape: tuple[int, ...] = (),
    extra_shape: tuple[int, ...] = (),
    input_as_shape: bool = False,
    dtype: int = 2,
    rng: jax.Array,
) -> jax.Array:
    """Distinct random integers from `min` to `max` inclusive, none of which is in `avoid`.

    Their shape is `shape`, or that of `like` (its values, with `input_as_shape`) and `extra_shape`.
    """
    shape = filled_shape(like, shape, extra_shape, input_as_shape)
    size, span, kind = math.prod(shape), max - min + 1, dtype_of_code(dtype)
    expect(jnp.issubdtype(kind, jnp.integer), "dtype must be a type of integers", got=str(kind))
    expect(np.iinfo(kind).min < min <= max <= np.iinfo(kind).max, f"min and max must fit in {kind}")
    expect(size <= span, f"{size} distinct ids are wanted", got=f"a range of {span}")
    avoided = jnp.zeros(0, kind) if avoid is None else jnp.ravel(avoid).astype(kind)
    # A wide range is never listed, and a narrow one would need many rounds of drawing again.
    if span > 8 * (size + len(avoided)):
        return _distinct_by_redraw(rng, min, max, avoided, size).reshape(shape)
    return _distinct_by_shuffle(rng, min + iota(span).astype(kind), avoided, size).reshape(shape)


def _dropped(rng: jax.Array, ids: Rows, size: int, ratio: float) -> jax.Array:
    expect_integers(ids, "ids")
    expect_rank(ids, "ids", 1)
    expect(0 <= ratio <= 1, "ratio must be from 0 to 1", got=str(ratio))
    return jax.random.uniform(rng, (size,), jnp.float32) < ratio


@operator("SparseDropoutWithReplacement", wrt=(), padding=counted(), ragged=("ids",))
def sparse_dropout_with_replacement(
    ids: Rows, lengths: Rows, *, ratio: float = 0.0, replacement_value: int = 0, rng: jax.Array
) -> tuple[Padded, Rows]:
    """With probability `ratio`, a list becomes [replacement_value]. Returns ids and lengths."""
    lists = Lists.over(lengths, ids, "ids")
    dropped = _dropped(rng, ids, lists.size, ratio) & live(lengths)
    result = Lists(jnp.where(dropped, 1, lists.lengths), lists.capacity + lists.size or 1)
    source = jnp.where(result.spread(dropped), -1, result.reading(lists.starts))
    kept = Padded(take(buffer_of(ids), source, replacement_value), result.total)
    return kept, with_rows_of(lengths, result.lengths)


@operator("SparseItemwiseDropoutWithReplacement", wrt=(), padding=counted(), ragged=("ids",))
def sparse_itemwise_dropout_with_replacement(
    ids: Rows, lengths: Rows, *, ratio: float = 0.0, replacement_value: int = 0, rng: jax.Array
) -> tuple[Rows, Rows]:
    """With probability `ratio`, an id becomes `replacement_value`. Returns ids and lengths."""
    dropped = _dropped(rng, ids, Lists.over(lengths, ids, "ids").capacity, ratio)
    return with_rows_of(ids, jnp.where(dropped, replacement_value, buffer_of(ids))), lengths
