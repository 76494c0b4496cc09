"""Copies whole runs of rows, given by start and length or by list."""

from __future__ import annotations

import jax
import jax.numpy as jnp
import numpy as np

from jaxnet.ops.checks import expect, expect_integers, expect_rank, require
from jaxnet.ops.padding import (
    Padded,
    Rows,
    buffer_of,
    capacity_for,
    count_of,
    counted,
    masked,
    with_rows_of,
)
from jaxnet.ops.ragged.lists import Lists
from jaxnet.ops.ragged.rows import aligned, iota, nan_unless, take, valid_ids, within
from jaxnet.ops.registry import operator

__all__ = ["gather_ranges", "gather_ranges_to_dense", "lengths_gather", "split_by_lengths"]


def _checked_ranges(data: Rows, ranges: Rows) -> tuple[jax.Array, jax.Array, jax.Array]:
    """The starts and lengths, [B, K] each, and whether they all lie within `data`."""
    expect_integers(ranges, "ranges")
    expect(data.ndim > 0, "data must have rows", got="a scalar")
    expect(ranges.shape[2:] == (2,), "ranges must have shape [B, K, 2]", got=str(ranges.shape))
    starts, sizes = jnp.moveaxis(masked(ranges), -1, 0)
    ok = (sizes == 0) | ((starts >= 0) & (sizes > 0) & (sizes <= count_of(data) - starts))
    require(
        ok,
        "a range does not lie within the data",
        got="range {at} of '{blob[ranges]}' has {size} rows from {start}, of {rows}",
        start=starts,
        size=sizes,
        rows=count_of(data),
    )
    return starts.astype(jnp.int32), sizes.astype(jnp.int32), jnp.all(ok)


def _capacity_for_ranges(ranges: np.ndarray) -> int:
    return capacity_for(int(ranges[..., -1].sum()))


@operator(
    "GatherRanges",
    wrt=("data",),
    padding=counted(),
    ragged=("data",),
    sizes={"capacity": _capacity_for_ranges},
    strings=True,
)
def gather_ranges(data: Rows, ranges: Rows, *, capacity: int) -> tuple[Padded, Rows]:
    """Joins the K runs (start, length) of each example into a list.

    [N, ...], [B, K, 2] -> the values, and their lengths [B].
    """
    starts, sizes, ok = _checked_ranges(data, ranges)
    runs = Lists(sizes.ravel(), capacity)
    values = nan_unless(ok, take(buffer_of(data), runs.reading(starts.ravel())))
    return within(values, runs.total), with_rows_of(ranges, jnp.sum(sizes, 1, dtype=jnp.int32))


def _require_share(count: jax.Array, of: jax.Array, limit: float, what: str) -> None:
    require(
        count <= limit * of,
        f"more than {limit:g} of a feature's ranges {what}",
        got="{count} of {of} for feature {at}",
        count=count,
        of=of,
    )


@operator("GatherRangesToDense", wrt=("data",), padding=counted(), ragged=("data", "key"))
def gather_ranges_to_dense(
    data: Rows,
    ranges: Rows,
    key: Rows | None = None,
    *,
    lengths: tuple[int, ...],
    min_observation: int = 10000,
    max_mismatched_ratio: float = 0.01,
    max_empty_ratio: float = 1.0,
) -> tuple[Rows, ...]:
    """For each feature k, every example's run as a row: [N], [B, K, 2] -> K of [B, lengths[k]].

    With `key` [N], each row is sorted by it. A run that is empty or of another length gives zeros.
    The two ratios limit how often that may happen in a batch, which for this purpose has at least
    `min_observation` examples.
    """
    expect_rank(data, "data", 1)
    starts, sizes, ok = _checked_ranges(data, ranges)
    expect(len(lengths) == ranges.shape[1], "there must be a length for each feature")
    fits = sizes == np.array(lengths, np.int32)
    seen = jnp.maximum(count_of(ranges), min_observation)
    misfits = jnp.sum(~fits & (sizes > 0), axis=0)
    _require_share(misfits, seen, max_mismatched_ratio, "have the wrong length")
    _require_share(
        count_of(ranges) - jnp.sum(sizes > 0, axis=0), seen, max_empty_ratio, "are empty"
    )
    keys = None if key is None else aligned({"data": data, "key": key})[1]

    def feature(k: int) -> Rows:
        source = jnp.where(fits[:, k, None], starts[:, k, None] + iota(lengths[k]), -1)
        if keys is not None:
            source = jax.lax.sort_key_val(take(keys, source), source)[1]
        return with_rows_of(ranges, nan_unless(ok, take(buffer_of(data), source)))

    return tuple(map(feature, range(len(lengths))))


def _capacity_for_chosen(lengths: np.ndarray, indices: np.ndarray) -> int:
    sizes, at = np.asarray(lengths), np.asarray(indices)
    return capacity_for(int(sizes[at[(at >= 0) & (at < len(sizes))]].sum()))


@operator(
    "LengthsGather",
    wrt=("items",),
    padding=counted(),
    ragged=("items",),
    sizes={"capacity": _capacity_for_chosen},
    strings=True,
)
def lengths_gather(items: Rows, lengths: Rows, indices: Rows, *, capacity: int) -> Padded:
    """The values of the lists `indices`, end to end: [N, ...], [B], [K] -> [M, ...]."""
    lists = Lists.over(lengths, items, "items")
    expect_rank(indices, "indices", 1)
    at = valid_ids(indices, count_of(lengths))
    chosen = Lists(take(lists.lengths, at), capacity)
    values = take(buffer_of(items), chosen.reading(take(lists.starts, at)))
    return within(nan_unless(jnp.sum(at >= 0) == count_of(indices), values), chosen.total)


@operator("SplitByLengths", wrt=("data",), static=("lengths",), strings=True)
def split_by_lengths(
    data: jax.Array,
    lengths: np.ndarray,
    *,
    axis: int | None = None,
    order: str = "NCHW",
    use_scaling_lengths: bool = False,
    num_outputs: int = 0,
) -> tuple[jax.Array, ...]:
    """Splits `data` along `axis` (default: the channels), giving each output as many lists.

    With `use_scaling_lengths` the lengths are proportions. They must be known while tracing, and
    without `num_outputs` each list is an output.
    """
    axis = (1 if order == "NCHW" else 3) if axis is None else axis
    expect(-data.ndim <= axis < data.ndim, f"there is no axis {axis}", got=f"shape {data.shape}")
    parts, total = num_outputs or len(lengths), int(np.sum(lengths))
    expect(parts and len(lengths) % parts == 0, "the outputs must share the lengths equally")
    scale = data.shape[axis] // total if use_scaling_lengths and total else 1
    expect(
        np.all(np.asarray(lengths) >= 0) and total * scale == data.shape[axis],
        "the lengths do not add up to the size of the axis",
        got=f"{total} and {data.shape[axis]}",
    )
    sizes = np.reshape(lengths, (parts, len(lengths) // parts)).sum(axis=1) * scale
    return tuple(jax.lax.split(jnp.asarray(data), sizes.tolist(), axis % data.ndim))
