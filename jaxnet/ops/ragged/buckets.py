"""Turns numeric and categorical columns into bucket numbers or one-hot columns."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from jaxnet.ops.checks import expect, expect_rank, require
from jaxnet.ops.dtypes import usable
from jaxnet.ops.padding import rowwise
from jaxnet.ops.ragged.lists import Lists
from jaxnet.ops.ragged.rows import iota, take, valid_ids
from jaxnet.ops.registry import operator

__all__ = [
    "batch_bucket_one_hot",
    "batch_bucketize",
    "batch_one_hot",
    "bucketize",
    "ngram_from_categorical",
]


class Thresholds:
    """An ascending list of numbers for each of D columns, laid end to end."""

    def __init__(self, values: jax.Array, lengths: jax.Array, columns: int, name: str) -> None:
        expect_rank(values, name, 1)
        got = f"shape {lengths.shape} for {columns} columns"
        expect(lengths.shape == (columns,), "there must be a length for each column", got=got)
        self.values, self.lists = jnp.asarray(values), Lists.over(lengths, values, name)
        rising = (self.values >= jnp.roll(self.values, 1)) | (self.lists.positions == 0)
        require(rising, f"each column's {name} must ascend", got="entry {at} is {x}", x=values)

    def passed(self, x: jax.Array, passes: Callable[..., jax.Array] = jnp.greater) -> jax.Array:
        """How many of its column's thresholds t each of x [B, D] `passes(x, t)`, by bisection."""

        def try_stride(count: jax.Array, stride: jax.Array) -> tuple[jax.Array, None]:
            more = count + stride
            ok = (more <= self.lists.lengths) & passes(x, self.at(self.values, more - 1))
            return jnp.where(ok, more, count), None

        strides = 1 << iota(len(self.values).bit_length())[::-1]
        return jax.lax.scan(try_stride, jnp.zeros(x.shape, jnp.int32), strides)[0]

    def at(self, table: jax.Array, places: jax.Array) -> jax.Array:
        """Entry places[b, d] of column d in `table`, which is laid out like the thresholds."""
        return take(table, self.lists.starts + jnp.clip(places, 0, self.lists.lengths - 1))


@operator("Bucketize", wrt=(), padding=rowwise())
def bucketize(data: jax.Array, *, boundaries: tuple[float, ...]) -> jax.Array:
    """How many of the ascending `boundaries` lie below each element, as int32; 0 for NaN."""
    expect(list(boundaries) == sorted(boundaries), "the boundaries must ascend")
    edges = np.array(boundaries, np.float32)
    below = jnp.searchsorted(edges, data, method="compare_all" if len(edges) < 64 else "scan")
    return jnp.where(jnp.isnan(data), 0, below).astype(jnp.int32)


@operator("BatchBucketize", wrt=(), padding=rowwise("data"))
def batch_bucketize(
    data: jax.Array, indices: jax.Array, boundaries: jax.Array, lengths: jax.Array
) -> jax.Array:
    """`Bucketize` for the columns `indices`, each with its own list of boundaries.

    [B, D], [K], [sum(lengths)], [K] -> [B, K] int32. NaN goes to the last bucket.
    """
    expect_rank(data, "data", 2)
    expect_rank(indices, "indices", 1)
    columns = take(data.T, valid_ids(indices, data.shape[1])).T
    edges = Thresholds(boundaries, lengths, len(indices), "boundaries")
    return edges.passed(columns, lambda x, edge: ~(x <= edge))


@operator("BatchBucketOneHot", wrt=(), padding=rowwise("data"))
def batch_bucket_one_hot(data: jax.Array, lengths: jax.Array, boundaries: jax.Array) -> jax.Array:
    """Each column's bucket, one-hot: [B, D], [D], [sum(lengths)] -> [B, sum(lengths) + D].

    A value on a boundary goes below it, and one on a doubled boundary between the two.
    """
    expect_rank(data, "data", 2)
    edges = Thresholds(boundaries, lengths, data.shape[1], "boundaries")
    bucket = (edges.passed(data) + edges.passed(data, lambda x, edge: ~(x < edge))) // 2
    outputs = Lists(edges.lists.lengths + 1, len(boundaries) + data.shape[1])
    return (outputs.positions == outputs.spread(bucket.T).T).astype(jnp.float32)


@operator("BatchOneHot", wrt=(), padding=rowwise("data"))
def batch_one_hot(data: jax.Array, lengths: jax.Array, values: jax.Array) -> jax.Array:
    """Compares each column with its own list of `values`: [B, D], [D], [K] -> [B, K] of 0 and 1."""
    expect_rank(data, "data", 2)
    expect_rank(values, "values", 1)
    expect(lengths.shape == data.shape[1:], "there must be a length for each column")
    return (values == Lists.over(lengths, values, "values").spread(data.T).T).astype(data.dtype)


@operator("NGramFromCategorical", wrt=(), padding=rowwise())
def ngram_from_categorical(
    data: jax.Array,
    *,
    col_ids: tuple[int, ...],
    categorical_limits: tuple[int, ...],
    vals: tuple[int, ...],
) -> jax.Array:
    """One id for the combination of categories in the columns `col_ids`: [B, D] -> [B] int64.

    Column k has categorical_limits[k] of `vals`. The place of its value among them, 0 if it is
    absent, is digit k of the id, the first being the lowest.
    """
    expect_rank(data, "data", 2)
    expect(len(col_ids) == len(categorical_limits), "there must be a limit for each column")
    expect(sum(categorical_limits) == len(vals), "the limits must add up to the number of vals")
    expect(all(0 <= k < data.shape[1] for k in col_ids), "a column id is out of range")
    dtype = usable(np.int64)
    expect(math.prod(categorical_limits) <= np.iinfo(dtype).max, f"the ids do not fit in {dtype}")
    ids, base, rest = jnp.zeros(len(data), dtype), 1, iter(vals)
    for column, limit in zip(col_ids, categorical_limits):
        found = data[:, column, None] == np.array([*itertools.islice(rest, limit)], data.dtype)
        ids += base * jnp.max(jnp.where(found, iota(limit), 0), axis=1, initial=0).astype(dtype)
        base *= limit
    return ids
