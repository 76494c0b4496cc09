"""Looks rows up in quantized tables and pools them. Only the rows named are expanded."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from jaxnet.ops.checks import expect, expect_rank
from jaxnet.ops.padding import Rows, buffer_of, counted, with_rows_of
from jaxnet.ops.ragged.families import member
from jaxnet.ops.ragged.list_reducers import pooled
from jaxnet.ops.ragged.lists import Lists
from jaxnet.ops.ragged.masks import boolean_mask, boolean_mask_lengths
from jaxnet.ops.ragged.quantized.conversions import rowwise_8bit_quantized_to_float
from jaxnet.ops.ragged.quantized.layouts import FUSED
from jaxnet.ops.ragged.rows import aligned, nan_unless, take, valid_ids
from jaxnet.ops.registry import operator

__all__ = [
    "gather_fused_8bit_rowwise",
    "sparse_lengths_mean_8bits_rowwise",
    "sparse_lengths_mean_fused_2bit_rowwise",
    "sparse_lengths_mean_fused_4bit_rowwise",
    "sparse_lengths_mean_fused_8bit_rowwise",
    "sparse_lengths_sum_8bits_rowwise",
    "sparse_lengths_sum_fused_2bit_rowwise",
    "sparse_lengths_sum_fused_4bit_rowwise",
    "sparse_lengths_sum_fused_8bit_rowwise",
    "sparse_lengths_sum_sparse_lookup",
    "sparse_lengths_weighted_mean_8bits_rowwise",
    "sparse_lengths_weighted_sum_8bits_rowwise",
    "sparse_lengths_weighted_sum_fused_2bit_rowwise",
    "sparse_lengths_weighted_sum_fused_4bit_rowwise",
    "sparse_lengths_weighted_sum_fused_8bit_rowwise",
]

Pooling = Callable[..., Rows]


def _fused_rows(bits: int, data: jax.Array, indices: Rows) -> jax.Array:
    expect_rank(data, "data", 2)
    at = valid_ids(indices, len(data))
    return nan_unless(at >= 0, FUSED[bits].unpack(take(data, at)))


def _split_rows(data: jax.Array, indices: Rows, scale_bias: jax.Array) -> jax.Array:
    got = f"shapes {data.shape} and {scale_bias.shape}"
    expect(scale_bias.shape == (*data.shape[:1], 2), "each row needs a scale and a bias", got=got)
    at = valid_ids(indices, len(data))
    return rowwise_8bit_quantized_to_float(take(data, at), take(scale_bias, at, jnp.nan))


def _mapped(indices: Rows, mapping: jax.Array) -> jax.Array:
    """The row that holds each id in a pruned table; -1 if it has none."""
    expect_rank(mapping, "mapping", 1)
    return take(mapping, valid_ids(indices, len(mapping)), -1)


def _pruned_rows(bits: int, data: jax.Array, indices: Rows, mapping: jax.Array) -> jax.Array:
    at = _mapped(indices, mapping)
    rows = (
        _fused_rows(bits, data, jnp.maximum(at, 0))
        if len(data)
        else FUSED[bits].unpack(take(data, at))
    )
    known = (buffer_of(indices) >= 0) & (buffer_of(indices) < len(mapping))
    return nan_unless(known, jnp.where(at[:, None] < 0, 0, rows))


def _pooling(name: str, table: str, rows_of: Callable[..., jax.Array], extra: int) -> Pooling:
    """Registers `name`, whose `rows_of(data, indices, *side)` takes `extra` inputs at the side."""
    is_weighted, is_mean = "Weighted" in name, "Mean" in name
    ragged = ("weights", "indices") if is_weighted else ("indices",)

    def pool(data: jax.Array, weights: Rows | None, ids: Rows, lengths: Rows, side: Any) -> Rows:
        expect(len(side) == extra, f"{extra} inputs must follow the lengths", got=str(len(side)))
        expect_rank(ids, "indices", 1)
        lists = Lists.over(lengths, ids, "indices")
        factors = None if weights is None else aligned({"indices": ids, "weights": weights})[1]
        return pooled(rows_of(data, ids, *side), lists, factors, mean=is_mean)

    def plain(data: jax.Array, indices: Rows, lengths: Rows, *side: jax.Array) -> Rows:
        return pool(data, None, indices, lengths, side)

    def weighted(
        data: jax.Array, weights: Rows, indices: Rows, lengths: Rows, *side: jax.Array
    ) -> Rows:
        return pool(data, weights, indices, lengths, side)

    what = "weighted " * is_weighted + ("mean" if is_mean else "sum")
    doc = f"The {what} of each list's rows, [B, D] float32, from a table of {table}."
    register = member(name, doc, wrt=(), padding=counted(*ragged, "lengths"), ragged=ragged)
    return register(weighted) if is_weighted else register(plain)


def _fused(reducer: str, bits: int) -> Pooling:
    """Registers the operator for a whole table, which is returned, and that for a pruned one."""
    _pooling(
        f"SparseLengths{reducer}{bits}BitRowwiseSparse",
        f"fused {bits}-bit rows.\n\nThe last input gives each id's row, or -1 if it was pruned",
        lambda *inputs: _pruned_rows(bits, *inputs),
        extra=1,
    )
    name = f"SparseLengths{reducer}Fused{bits}BitRowwise"
    return _pooling(name, f"fused {bits}-bit rows", lambda *x: _fused_rows(bits, *x), extra=0)


def _split(reducer: str) -> Pooling:
    table = "8-bit codes.\n\nThe last input holds each row's scale and bias, [R, 2]"
    return _pooling(f"SparseLengths{reducer}8BitsRowwise", table, _split_rows, extra=1)


sparse_lengths_sum_fused_8bit_rowwise = _fused("Sum", 8)
sparse_lengths_sum_fused_4bit_rowwise = _fused("Sum", 4)
sparse_lengths_sum_fused_2bit_rowwise = _fused("Sum", 2)
sparse_lengths_mean_fused_8bit_rowwise = _fused("Mean", 8)
sparse_lengths_mean_fused_4bit_rowwise = _fused("Mean", 4)
sparse_lengths_mean_fused_2bit_rowwise = _fused("Mean", 2)
sparse_lengths_weighted_sum_fused_8bit_rowwise = _fused("WeightedSum", 8)
sparse_lengths_weighted_sum_fused_4bit_rowwise = _fused("WeightedSum", 4)
sparse_lengths_weighted_sum_fused_2bit_rowwise = _fused("WeightedSum", 2)
sparse_lengths_sum_8bits_rowwise = _split("Sum")
sparse_lengths_mean_8bits_rowwise = _split("Mean")
sparse_lengths_weighted_sum_8bits_rowwise = _split("WeightedSum")
sparse_lengths_weighted_mean_8bits_rowwise = _split("WeightedMean")


@operator("GatherFused8BitRowwise", wrt=(), padding=counted("indices"))
def gather_fused_8bit_rowwise(data: jax.Array, indices: Rows) -> Rows:
    """The rows `indices` of a fused 8-bit table, as float32: [R, D + 8], [N] -> [N, D]."""
    return with_rows_of(indices, _fused_rows(8, data, indices))


@operator(
    "SparseLengthsSumSparseLookup",
    wrt=("weights",),
    padding=counted("indices", "lengths", "weights"),
    ragged=("indices", "weights"),
)
def sparse_lengths_sum_sparse_lookup(
    indices: Rows, lengths: Rows, mapping: jax.Array, weights: Rows | None = None
) -> tuple[Rows, ...]:
    """Replaces ids by their rows in a pruned table, leaving out those that `mapping` sends to -1.

    Returns the ids, their lengths, and their weights if there are any.
    """
    rows = _mapped(indices, mapping).astype(indices.dtype)
    kept = with_rows_of(indices, rows >= 0)
    columns = [with_rows_of(indices, rows)] + ([] if weights is None else [weights])
    ids, *rest = (boolean_mask(column, kept)[0] for column in columns)
    return ids, boolean_mask_lengths(lengths, kept), *rest
