"""Reduces the rows that share a segment id. A segment without rows gives zeros.

Outside a net pass `num_segments`; a net takes it from the largest id. Cost follows the number of
rows, and half precision is added up in float32.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from jaxnet.ops.checks import expect_rank
from jaxnet.ops.padding import Rows, count_of, counted, live, with_rows_of
from jaxnet.ops.ragged import reductions
from jaxnet.ops.ragged.families import member
from jaxnet.ops.ragged.lengths import require_sorted, segments_in
from jaxnet.ops.ragged.list_reducers import data_and_maybe_weights
from jaxnet.ops.ragged.reductions import Reduction
from jaxnet.ops.ragged.rows import aligned, look_up, nan_unless, valid_ids
from jaxnet.ops.registry import Lookup

__all__ = [
    "sorted_segment_mean",
    "sorted_segment_range_log_mean_exp",
    "sorted_segment_range_log_sum_exp",
    "sorted_segment_range_max",
    "sorted_segment_range_mean",
    "sorted_segment_range_sum",
    "sorted_segment_sum",
    "sorted_segment_weighted_sum",
    "sparse_sorted_segment_mean",
    "sparse_sorted_segment_sum",
    "sparse_sorted_segment_weighted_sum",
    "sparse_unsorted_segment_mean",
    "sparse_unsorted_segment_sum",
    "sparse_unsorted_segment_weighted_sum",
    "unsorted_segment_mean",
    "unsorted_segment_sum",
    "unsorted_segment_weighted_sum",
]

_REDUCTIONS: dict[str, tuple[str, Reduction]] = {
    "LogMeanExp": ("log of the mean of exp", reductions.log_mean_exp),
    "LogSumExp": ("log of the sum of exp", reductions.log_sum_exp),
    "Max": ("elementwise maximum", reductions.largest),
    "Mean": ("mean", reductions.mean),
    "Sum": ("sum", reductions.total),
}


class _Kind:
    """What an operator's name says: its reduction, and whether it is sorted, sparse or weighted."""

    def __init__(self, name: str) -> None:
        self.name, self.is_sorted = name, "Sorted" in name
        suffix = next(suffix for suffix in _REDUCTIONS if name.endswith(suffix))
        self.words, self.reduction = _REDUCTIONS[suffix]

    def register(self, term: str, shapes: str, *ragged: str) -> Callable[[Any], Any]:
        order = "sorted" if self.is_sorted else "unsorted"
        return member(
            self.name,
            f"The {self.words} of {term} over each segment, by {order} ids.\n\n"
            f"{shapes}, [N] -> [num_segments, ...].",
            wrt=data_and_maybe_weights if "weights" in ragged else ("data",),
            padding=counted(*ragged, "segment_ids"),
            ragged=(*ragged, "segment_ids"),
            sizes={"num_segments": segments_in},
            lookup=Lookup("data", "indices") if "indices" in ragged else None,
        )

    def reduce(
        self, rows: Rows, name: str, weights: Rows | None, segment_ids: Rows, segments: int
    ) -> jax.Array:
        expect_rank(segment_ids, "segment_ids", 1)
        ids = valid_ids(segment_ids, segments, "segment_ids")
        if self.is_sorted:
            require_sorted(segment_ids)
        values = aligned({"segment_ids": segment_ids, name: rows})[1]
        if weights is not None:
            expect_rank(weights, "weights", 1)
            factors = aligned({"segment_ids": segment_ids, "weights": weights})[1]
            values = reductions.weighted(values, factors, live(segment_ids))
        all_placed = jnp.sum(ids >= 0) == count_of(segment_ids)
        return nan_unless(all_placed, self.reduction(values, ids, segments))


def _rows_of(data: jax.Array, indices: Rows) -> Rows:
    expect_rank(indices, "indices", 1)
    return with_rows_of(indices, look_up(data, indices))


def _plain(name: str) -> Callable[..., jax.Array]:
    kind = _Kind(name)

    def reduce(data: Rows, segment_ids: Rows, *, num_segments: int) -> jax.Array:
        return kind.reduce(data, "data", None, segment_ids, num_segments)

    return kind.register("data[i]", "[N, ...]", "data")(reduce)


def _weighted(name: str) -> Callable[..., jax.Array]:
    kind = _Kind(name)

    def reduce(
        data: Rows,
        weights: Rows,
        segment_ids: Rows,
        *,
        num_segments: int,
        grad_on_weights: bool = False,
    ) -> jax.Array:
        return kind.reduce(data, "data", weights, segment_ids, num_segments)

    return kind.register("weights[i] * data[i]", "[N, ...], [N]", "data", "weights")(reduce)


def _sparse(name: str) -> Callable[..., jax.Array]:
    kind = _Kind(name)

    def reduce(
        data: jax.Array, indices: Rows, segment_ids: Rows, *, num_segments: int
    ) -> jax.Array:
        return kind.reduce(_rows_of(data, indices), "indices", None, segment_ids, num_segments)

    return kind.register("data[indices[i]]", "[R, ...], [N]", "indices")(reduce)


def _sparse_weighted(name: str) -> Callable[..., jax.Array]:
    kind = _Kind(name)

    def reduce(
        data: jax.Array,
        weights: Rows,
        indices: Rows,
        segment_ids: Rows,
        *,
        num_segments: int,
        grad_on_weights: bool = False,
    ) -> jax.Array:
        return kind.reduce(_rows_of(data, indices), "indices", weights, segment_ids, num_segments)

    term = "weights[i] * data[indices[i]]"
    return kind.register(term, "[R, ...], [N], [N]", "weights", "indices")(reduce)


sorted_segment_sum = _plain("SortedSegmentSum")
sorted_segment_mean = _plain("SortedSegmentMean")
sorted_segment_weighted_sum = _weighted("SortedSegmentWeightedSum")
sorted_segment_range_sum = _plain("SortedSegmentRangeSum")
sorted_segment_range_mean = _plain("SortedSegmentRangeMean")
sorted_segment_range_max = _plain("SortedSegmentRangeMax")
sorted_segment_range_log_sum_exp = _plain("SortedSegmentRangeLogSumExp")
sorted_segment_range_log_mean_exp = _plain("SortedSegmentRangeLogMeanExp")
unsorted_segment_sum = _plain("UnsortedSegmentSum")
unsorted_segment_mean = _plain("UnsortedSegmentMean")
unsorted_segment_weighted_sum = _weighted("UnsortedSegmentWeightedSum")
sparse_sorted_segment_sum = _sparse("SparseSortedSegmentSum")
sparse_sorted_segment_mean = _sparse("SparseSortedSegmentMean")
sparse_sorted_segment_weighted_sum = _sparse_weighted("SparseSortedSegmentWeightedSum")
sparse_unsorted_segment_sum = _sparse("SparseUnsortedSegmentSum")
sparse_unsorted_segment_mean = _sparse("SparseUnsortedSegmentMean")
sparse_unsorted_segment_weighted_sum = _sparse_weighted("SparseUnsortedSegmentWeightedSum")
