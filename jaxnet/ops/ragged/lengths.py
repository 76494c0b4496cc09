"""Conversions between ways to describe lists, and between rows per list and rows per value."""

from __future__ import annotations

import jax
import jax.numpy as jnp
import numpy as np

from jaxnet.ops.checks import expect, expect_integers, expect_rank, require
from jaxnet.ops.padding import Padded, Rows, buffer_of, counted, live, with_rows_of
from jaxnet.ops.ragged import reductions
from jaxnet.ops.ragged.lists import A_ROW_PER_VALUE, Lists
from jaxnet.ops.ragged.rows import aligned, iota, per_row, valid_ids, within
from jaxnet.ops.registry import operator

__all__ = [
    "lengths_broadcast",
    "lengths_positions",
    "lengths_range_fill",
    "lengths_split",
    "lengths_tile",
    "lengths_to_offsets",
    "lengths_to_ranges",
    "lengths_to_segment_ids",
    "lengths_to_shape",
    "lengths_to_weights",
    "segment_ids_to_lengths",
    "segment_ids_to_ranges",
]


@operator("LengthsToSegmentIds", wrt=(), padding=counted(), sizes=A_ROW_PER_VALUE)
def lengths_to_segment_ids(lengths: Rows, *, capacity: int) -> Padded:
    """The list that each value belongs to: [2, 0, 1] -> [0, 0, 2]."""
    lists = Lists.alone(lengths, capacity)
    return within(lists.owners, lists.total)


@operator("LengthsRangeFill", wrt=(), padding=counted(), sizes=A_ROW_PER_VALUE)
def lengths_range_fill(lengths: Rows, *, capacity: int) -> Padded:
    """Each value's place within its list: [2, 0, 3] -> [0, 1, 0, 1, 2]."""
    lists = Lists.alone(lengths, capacity)
    return within(lists.positions, lists.total)


@operator("LengthsPositions", wrt=(), padding=counted(), ragged=("like",), strings=True)
def lengths_positions(lengths: Rows, like: Rows) -> Rows:
    """`LengthsRangeFill` that takes its size from `like`, the lists' values: [B], [N, ...] -> [N].

    Caffe2 has no such operator. It needs no `capacity`.
    """
    return with_rows_of(like, Lists.over(lengths, like, "like").positions)


@operator("LengthsToWeights", wrt=(), padding=counted(), sizes=A_ROW_PER_VALUE)
def lengths_to_weights(lengths: Rows, *, power: float = 0.5, capacity: int) -> Padded:
    """For each value, 1 / (the length of its list) ** power: [B] -> [N] float32."""
    lists = Lists.alone(lengths, capacity)
    weights = jnp.maximum(lists.lengths, 1).astype(jnp.float32) ** -power
    return within(lists.spread(weights), lists.total)


@operator(
    "LengthsTile",
    "LengthsSumGradient",
    "SparseLengthsSumGradient",
    wrt=("data",),
    padding=counted(),
    sizes=A_ROW_PER_VALUE,
    strings=True,
)
def lengths_tile(data: Rows, lengths: Rows, *, capacity: int) -> Padded:
    """Repeats row b `lengths[b]` times: [B, ...], [B] -> [N, ...]."""
    lists = Lists.alone(lengths, capacity)
    return within(lists.spread(aligned({"lengths": lengths, "data": data})[1]), lists.total)


@operator("LengthsBroadcast", wrt=("data",), padding=counted(), ragged=("like",), strings=True)
def lengths_broadcast(data: Rows, lengths: Rows, like: Rows) -> Rows:
    """`LengthsTile` that takes its size from `like`, the lists' values.

    [B, ...], [B], [N, ...] -> [N, ...]. Caffe2 has no such operator. It needs no `capacity`, and
    sets a candidate beside each item of its history.
    """
    lists = Lists.over(lengths, like, "like")
    rows = aligned({"lengths": lengths, "data": data})[1]
    return with_rows_of(like, lists.spread(buffer_of(lists.per_list(rows))))


@operator("LengthsToRanges", wrt=(), padding=counted())
def lengths_to_ranges(lengths: Rows) -> Rows:
    """The start and length of each list: [B] -> [B, 2] int32."""
    lists = Lists.alone(lengths)
    return with_rows_of(lengths, jnp.stack([lists.starts, lists.lengths], axis=1))


@operator("LengthsToOffsets", wrt=(), padding=counted())
def lengths_to_offsets(lengths: Rows, *, include_last_offset: bool = False) -> Rows:
    """The start of each list, and with `include_last_offset` the total: [B] -> [B] or [B + 1]."""
    lists = Lists.alone(lengths)
    if not include_last_offset:
        return with_rows_of(lengths, lists.starts)
    offsets = jnp.pad(lists.ends, (1, 0))
    return Padded(offsets, lengths.count + 1) if isinstance(lengths, Padded) else offsets


@operator("LengthsToShape", wrt=())
def lengths_to_shape(lengths: jax.Array) -> jax.Array:
    """The shape [B, length] that lists of one length would fill."""
    expect(lengths.ndim == 1 and len(lengths), "lengths must be a vector with an entry")
    sizes = Lists.alone(lengths).lengths
    require(
        sizes == sizes[0],
        "the lists must all have one length",
        got="'{blob[lengths]}'[{at}] is {length}, and the first is {first}",
        length=sizes,
        first=sizes[0],
    )
    return jnp.stack([jnp.int32(len(sizes)), sizes[0]])


@operator("LengthsSplit", wrt=(), padding=counted("lengths"), static=("parts",))
def lengths_split(lengths: Rows, parts: np.ndarray | None = None, *, n_split: int = 0) -> Rows:
    """Cuts each list into `n_split` nearly equal ones, longer first: [B] -> [B * n_split].

    The input `parts` overrides the argument.
    """
    expect(parts is None or np.size(parts) == 1, "parts must hold one number")
    n_split = n_split if parts is None else int(np.ravel(parts)[0])
    expect(n_split > 0, "n_split must be positive", got=str(n_split))
    sizes = per_row(Lists.alone(lengths).lengths, 2)
    split = ((sizes + (n_split - 1 - iota(n_split))) // n_split).ravel()
    return Padded(split, lengths.count * n_split) if isinstance(lengths, Padded) else split


def segments_in(segment_ids: np.ndarray) -> int:
    return int(segment_ids.max(initial=-1)) + 1


def _segments_unless_given(segment_ids: np.ndarray, like: object) -> int | None:
    return segments_in(segment_ids) if like is None else None


def require_sorted(segment_ids: Rows) -> None:
    ids = buffer_of(segment_ids)
    require(
        (ids >= jnp.concatenate([ids[:1], ids[:-1]])) | ~live(segment_ids),
        "the segment ids must be sorted",
        got="'{blob[segment_ids]}'[{at}] is {id}",
        id=ids,
    )


_FROM_SEGMENT_IDS: dict = {
    "wrt": (),
    "padding": counted("segment_ids"),
    "ragged": ("segment_ids",),
    "shape_only": ("like",),
    "sizes": {"num_segments": _segments_unless_given},
}


@operator("SegmentIdsToLengths", **_FROM_SEGMENT_IDS)
def segment_ids_to_lengths(
    segment_ids: Rows, like: jax.Array | None = None, *, num_segments: int | None = None
) -> jax.Array:
    """How often each of the sorted ids occurs: [0, 0, 2] -> [2, 0, 1].

    There is a length for each row of `like`, or else `num_segments` of them, which a net takes
    from the largest id.
    """
    expect_integers(segment_ids, "segment_ids")
    expect_rank(segment_ids, "segment_ids", 1, 2)
    expect(segment_ids.shape[1:] in ((), (1,)), "segment_ids must be one column")
    expect(like is not None or num_segments is not None, "give `like` or `num_segments`")
    segments = (num_segments or 0) if like is None else like.shape[0]
    ids = with_rows_of(segment_ids, buffer_of(segment_ids).ravel())
    require_sorted(ids)
    return reductions.sizes_of(valid_ids(ids, segments, "segment_ids"), segments)


@operator("SegmentIdsToRanges", **_FROM_SEGMENT_IDS)
def segment_ids_to_ranges(
    segment_ids: Rows, like: jax.Array | None = None, *, num_segments: int | None = None
) -> Rows:
    """The start and length of each segment, counted as by `SegmentIdsToLengths`: -> [K, 2]."""
    return lengths_to_ranges(segment_ids_to_lengths(segment_ids, like, num_segments=num_segments))
