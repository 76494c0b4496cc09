"""Reduces each list of rows to one row. An empty list gives zeros.

Cost follows the number of values, however they are shared out. Half precision is added up in
float32.
"""

from __future__ import annotations

import jax
import jax.numpy as jnp

from jaxnet.ops.checks import expect_rank
from jaxnet.ops.padding import Rows, buffer_of, counted, with_rows_of
from jaxnet.ops.ragged import reductions
from jaxnet.ops.ragged.lists import Lists
from jaxnet.ops.ragged.rows import aligned, look_up, take
from jaxnet.ops.registry import Lookup, operator

__all__ = [
    "lengths_max",
    "lengths_mean",
    "lengths_softmax",
    "lengths_sum",
    "lengths_weighted_sum",
    "sparse_lengths_max",
    "sparse_lengths_positional_weighted_sum",
]


def data_and_maybe_weights(grad_on_weights: bool) -> tuple[str, ...]:
    return ("data", "weights") if grad_on_weights else ("data",)


def pooled(rows: jax.Array, lists: Lists, weights: jax.Array | None, *, mean: bool) -> Rows:
    """The sum or mean of each list's rows, weighted or not."""
    if weights is not None:
        expect_rank(weights, "weights", 1)
        rows = reductions.weighted(rows, weights, lists.filled)
    sums = reductions.total(rows, lists.owners, lists.size)
    return lists.per_list(reductions.divided(sums, lists.lengths) if mean else sums)


@operator("LengthsSum", wrt=("data",), padding=counted(), ragged=("data",))
def lengths_sum(data: Rows, lengths: Rows) -> Rows:
    """The sum of each list's rows: [N, ...], [B] -> [B, ...]."""
    lists = Lists.over(lengths, data, "data")
    return pooled(buffer_of(data), lists, None, mean=False)


@operator("LengthsMean", wrt=("data",), padding=counted(), ragged=("data",))
def lengths_mean(data: Rows, lengths: Rows) -> Rows:
    """The mean of each list's rows: [N, ...], [B] -> [B, ...]."""
    lists = Lists.over(lengths, data, "data")
    return pooled(buffer_of(data), lists, None, mean=True)


@operator(
    "LengthsWeightedSum", wrt=data_and_maybe_weights, padding=counted(), ragged=("data", "weights")
)
def lengths_weighted_sum(
    data: Rows, weights: Rows, lengths: Rows, *, grad_on_weights: bool = False
) -> Rows:
    """The sum of weights[i] * data[i] over each list: [N, ...], [N], [B] -> [B, ...].

    In a net the weights get a gradient only with `grad_on_weights`.
    """
    rows, factors = aligned({"data": data, "weights": weights})
    return pooled(rows, Lists.over(lengths, data, "data"), factors, mean=False)


@operator("LengthsMax", wrt=("data",), padding=counted(), ragged=("data",))
def lengths_max(data: Rows, lengths: Rows) -> Rows:
    """The elementwise maximum of each list's rows: [N, ...], [B] -> [B, ...].

    Each row that ties for a maximum gets its whole gradient.
    """
    lists = Lists.over(lengths, data, "data")
    return lists.per_list(reductions.largest(buffer_of(data), lists.owners, lists.size))


@operator("LengthsSoftmax", wrt=("data",), padding=counted(), ragged=("data",))
def lengths_softmax(data: Rows, lengths: Rows) -> Rows:
    """exp(data[i]) over its sum within the list, column by column: [N, ...], [B] -> [N, ...].

    Caffe2 has no such operator. It gives the weights of attention over a history.
    """
    lists = Lists.over(lengths, data, "data")
    powers, _ = reductions.shifted_exp(buffer_of(data), lists.owners, lists.size)
    sums = reductions.total(powers, lists.owners, lists.size)
    inverse = buffer_of(lists.per_list(1 / jnp.where(sums == 0, 1, sums)))
    return with_rows_of(data, (powers * lists.spread(inverse)).astype(data.dtype))


@operator(
    "SparseLengthsMax",
    wrt=("data",),
    padding=counted("indices", "lengths"),
    ragged=("indices",),
    lookup=Lookup("data", "indices"),
)
def sparse_lengths_max(data: jax.Array, indices: Rows, lengths: Rows) -> Rows:
    """The elementwise maximum of data[id] over each list of ids: [R, ...], [N], [B] -> [B, ...]."""
    expect_rank(indices, "indices", 1)
    lists = Lists.over(lengths, indices, "indices")
    return lists.per_list(reductions.largest(look_up(data, indices), lists.owners, lists.size))


@operator(
    "SparseLengthsPositionalWeightedSum",
    wrt=("data", "weights"),
    padding=counted("indices", "lengths"),
    ragged=("indices",),
    lookup=Lookup("data", "indices"),
)
def sparse_lengths_positional_weighted_sum(
    data: jax.Array, weights: jax.Array, indices: Rows, lengths: Rows
) -> Rows:
    """The sum of weights[p] * data[id] over each list, where p is the id's place in the list.

    [R, ...], [longest], [N], [B] -> [B, ...].
    """
    expect_rank(indices, "indices", 1)
    lists = Lists.over(lengths, indices, "indices")
    lists.require_at_most(len(weights), "the number of weights")
    factors = take(weights, lists.positions, jnp.nan)
    return pooled(look_up(data, indices), lists, factors, mean=False)
