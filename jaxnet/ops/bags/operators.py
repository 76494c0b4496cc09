"""The definitions of the pooled lookups."""

from __future__ import annotations

import jax
import jax.numpy as jnp

from jaxnet.ops.bags.layout import averaged, list_of_each_id
from jaxnet.ops.checks import expect, expect_rank, require_ids, require_lengths, require_same_rows
from jaxnet.ops.padding import Rows, buffer_of, counted, masked, resized, with_rows_of
from jaxnet.ops.registry import Lookup, operator

_TABLE = Lookup("data", "indices")


def check_lookup(data: Rows, indices: Rows, lengths: Rows, weights: Rows | None = None) -> None:
    expect(data.ndim > 0, "data must have rows", got="a scalar")
    expect_rank(indices, "indices", 1)
    require_ids(indices, data.shape[0])
    require_lengths(lengths, indices, "indices")
    if weights is not None:
        expect_rank(weights, "weights", 1)
        require_same_rows({"indices": indices, "weights": weights})


def pooled_rows(
    data: jax.Array, ids: jax.Array, lengths: jax.Array, weights: jax.Array | None, mean: bool
) -> jax.Array:
    """Ids past `sum(lengths)` are passed over. One that is out of range makes its list NaN."""
    data = jnp.asarray(data)
    is_float = jnp.issubdtype(data.dtype, jnp.floating)
    dtype = jnp.promote_types(data.dtype, jnp.float32) if is_float else data.dtype
    if 0 in (data.shape[0], ids.shape[0], lengths.shape[0]):
        return jnp.zeros((lengths.shape[0], *data.shape[1:]), dtype)
    lists = list_of_each_id(lengths, ids.shape[0])
    trailing = range(1, data.ndim)
    used, known = lists < lengths.shape[0], (ids >= 0) & (ids < data.shape[0])
    rows = data.at[jnp.where(known, ids, 0)].get(mode="promise_in_bounds").astype(dtype)
    if weights is not None:
        rows *= jnp.expand_dims(jnp.where(used, weights, 0).astype(dtype), trailing)
    if is_float:
        rows = jnp.where(jnp.expand_dims(known, trailing), rows, jnp.nan)
    sums = jax.ops.segment_sum(rows, lists, lengths.shape[0], indices_are_sorted=True)
    return averaged(sums, lengths).astype(dtype) if mean else sums


def _pool(data: jax.Array, indices: Rows, lengths: Rows, weights: Rows | None, mean: bool) -> Rows:
    check_lookup(data, indices, lengths, weights)
    factors = None if weights is None else resized(buffer_of(weights), indices.shape[0])
    pooled = pooled_rows(data, buffer_of(indices), masked(lengths), factors, mean)
    return with_rows_of(lengths, pooled)


@operator(
    "SparseLengthsSum",
    wrt=("data",),
    padding=counted("indices", "lengths"),
    ragged=("indices",),
    lookup=_TABLE,
)
def sparse_lengths_sum(data: jax.Array, indices: Rows, lengths: Rows) -> Rows:
    """Sums the rows of each list: out[b] = sum of data[i] for i in list b.

    data [R, ...], indices [N], lengths [B] -> [B, ...]. An empty list gives zeros. A float16
    table is summed in, and gives, float32.
    """
    return _pool(data, indices, lengths, None, mean=False)


@operator(
    "SparseLengthsMean",
    wrt=("data",),
    padding=counted("indices", "lengths"),
    ragged=("indices",),
    lookup=_TABLE,
)
def sparse_lengths_mean(data: jax.Array, indices: Rows, lengths: Rows) -> Rows:
    """Averages the rows of each list: out[b] = mean of data[i] for i in list b.

    data [R, ...], indices [N], lengths [B] -> [B, ...]. An empty list gives zeros.
    """
    return _pool(data, indices, lengths, None, mean=True)


@operator(
    "SparseLengthsWeightedSum",
    wrt=lambda grad_on_weights: ("data", "weights") if grad_on_weights else ("data",),
    padding=counted("weights", "indices", "lengths"),
    ragged=("weights", "indices"),
    lookup=_TABLE,
)
def sparse_lengths_weighted_sum(
    data: jax.Array, weights: Rows, indices: Rows, lengths: Rows, *, grad_on_weights: bool = False
) -> Rows:
    """Sums weighted rows: out[b] = sum of weights[n] * data[indices[n]] for n in list b.

    data [R, ...], weights [N], indices [N], lengths [B] -> [B, ...]. In a net, the weights get a
    gradient only with `grad_on_weights`.
    """
    return _pool(data, indices, lengths, weights, mean=False)
