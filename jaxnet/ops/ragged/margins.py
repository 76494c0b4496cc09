"""Adds rows at the ends of lists, or takes them away.

These rows are data, which Caffe2 calls padding. They have nothing to do with `Padded`.
"""

from __future__ import annotations

import jax
import jax.numpy as jnp

from jaxnet.ops.checks import expect, require
from jaxnet.ops.padding import Padded, Rows, buffer_of, count_of, counted, live, with_rows_of
from jaxnet.ops.ragged.lists import Lists
from jaxnet.ops.ragged.rows import aligned, per_row, take, widened
from jaxnet.ops.registry import operator

__all__ = ["add_padding", "gather_padding", "pad_empty_samples", "remove_padding"]


def _lists(data: Rows, lengths: Rows | None) -> Lists:
    expect(data.ndim > 0, "data must have rows", got="a scalar")
    whole = jnp.full(1, count_of(data), jnp.int32)
    return Lists.over(whole if lengths is None else lengths, data, "data")


def _widths(start: int, end: int) -> tuple[int, int]:
    expect(start >= 0, "padding_width must not be negative", got=str(start))
    return start, start if end < 0 else end


def _require_room(lists: Lists, width: int) -> None:
    require(
        (lists.lengths >= width) | ~live(lists.given),
        f"a list is shorter than its {width} rows of padding",
        got="'{blob[lengths]}'[{at}] is {length}",
        length=lists.lengths,
    )


def _sized(data: Rows, lists: Lists, result: Lists, rows: jax.Array) -> tuple[Rows, Rows]:
    """The new rows and lengths. Exact inputs give exact rows, whose number is then known."""
    exact = not isinstance(data, Padded) and not isinstance(lists.given, Padded)
    return rows if exact else Padded(rows, result.total), with_rows_of(lists.given, result.lengths)


@operator(
    "AddPadding",
    wrt=("data", "start_padding", "end_padding"),
    padding=counted("data", "lengths"),
    ragged=("data",),
    strings=True,
)
def add_padding(
    data: Rows,
    lengths: Rows | None = None,
    start_padding: jax.Array | None = None,
    end_padding: jax.Array | None = None,
    *,
    padding_width: int = 1,
    end_padding_width: int = -1,
) -> tuple[Rows, Rows]:
    """Puts `padding_width` rows before each list and `end_padding_width` (default: as many) after.

    They hold `start_padding` (default: zeros) and `end_padding` (default: the same). Without
    lengths, `data` is one list. Returns the rows and their lengths.
    """
    before, after = _widths(padding_width, end_padding_width)
    lists = _lists(data, lengths)
    first = jnp.zeros(data.shape[1:], data.dtype) if start_padding is None else start_padding
    last = first if end_padding is None else end_padding
    expect(
        first.shape == last.shape == data.shape[1:],
        "the padding must have the shape of a row",
        got=f"{first.shape} and {last.shape}, for data of {data.shape}",
    )
    grown = jnp.where(live(lists.given), lists.lengths + before + after, 0)
    result = Lists(grown, data.shape[0] + lists.size * (before + after))
    place = per_row(result.positions - before, data.ndim)
    inside = place < per_row(result.spread(lists.lengths), data.ndim)
    rows = take(buffer_of(data), result.reading(lists.starts - before))
    return _sized(data, lists, result, jnp.where(place < 0, first, jnp.where(inside, rows, last)))


@operator("RemovePadding", wrt=("data",), padding=counted(), ragged=("data",), strings=True)
def remove_padding(
    data: Rows, lengths: Rows | None = None, *, padding_width: int = 1, end_padding_width: int = -1
) -> tuple[Rows, Rows]:
    """Undoes `AddPadding`. Returns the rows that remain, and their lengths."""
    before, after = _widths(padding_width, end_padding_width)
    lists = _lists(data, lengths)
    _require_room(lists, before + after)
    removed = 0 if isinstance(lengths, Padded) else lists.size * (before + after)
    least = int(isinstance(data, Padded))
    result = Lists(
        jnp.maximum(lists.lengths - before - after, 0), max(least, data.shape[0] - removed)
    )
    return _sized(data, lists, result, take(buffer_of(data), result.reading(lists.starts + before)))


@operator("GatherPadding", wrt=("data",), padding=counted(), ragged=("data",))
def gather_padding(
    data: Rows,
    lengths: Rows | None = None,
    *,
    padding_width: int = 1,
    end_padding_width: int = -1,
    num_outputs: int = 2,
) -> jax.Array | tuple[jax.Array, jax.Array]:
    """The sum of all rows that `AddPadding` put before lists, and of those after: two rows.

    With one output, the sum of both.
    """
    before, after = _widths(padding_width, end_padding_width)
    lists = _lists(data, lengths)
    _require_room(lists, before + after)

    def total(chosen: jax.Array) -> jax.Array:
        rows = jnp.where(per_row(chosen & lists.filled, data.ndim), buffer_of(data), 0)
        return jnp.sum(widened(rows), axis=0).astype(data.dtype)

    start = total(lists.positions < before)
    end = total(lists.positions >= lists.spread(lists.lengths) - after)
    return start + end if num_outputs == 1 else (start, end)


@operator(
    "PadEmptySamples", wrt=("features",), padding=counted(), ragged=("features",), strings=True
)
def pad_empty_samples(lengths: Rows, *features: Rows) -> tuple[Rows, ...]:
    """Gives each empty list one row of zeros. Returns the new lengths, then each feature.

    [B], [N, ...], ... -> [B], [N + the number of empty lists, ...], ...
    """
    lists = Lists.over(lengths, features[0], "features") if features else Lists.alone(lengths)
    grown = jnp.where(live(lengths), jnp.maximum(lists.lengths, 1), 0)
    result = Lists(grown, max(1, lists.capacity + lists.size))
    source = jnp.where(result.spread(lists.lengths > 0), result.reading(lists.starts), -1)
    columns = aligned({f"feature {at}": x for at, x in enumerate(features)}) if features else []
    padded = (Padded(take(column, source), result.total) for column in columns)
    return with_rows_of(lengths, grown.astype(lengths.dtype)), *padded
