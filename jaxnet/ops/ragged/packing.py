"""Lays lists out as a rectangle with a row or column for each, and back."""

from __future__ import annotations

import jax
import jax.numpy as jnp
import numpy as np

from jaxnet.ops.checks import expect
from jaxnet.ops.padding import Padded, Rows, buffer_of, counted, with_rows_of
from jaxnet.ops.ragged.lists import Lists
from jaxnet.ops.ragged.rows import aligned, flattened, iota, is_float, nan_unless, per_row, take
from jaxnet.ops.registry import operator

__all__ = [
    "lengths_pad",
    "pack_rnn_sequence",
    "pack_segments",
    "reverse_packed_segs",
    "unpack_rnn_sequence",
    "unpack_segments",
    "variable_length_sequence_padding",
]


def _longest(lengths: np.ndarray) -> int:
    return int(lengths.max(initial=0))


def _longest_unless_cut(lengths: np.ndarray, max_length: int) -> int | None:
    return _longest(lengths) if max_length < 0 else None


def _packed_whole(lists: Lists, data: Rows, width: int, name: str, fill: float) -> Rows:
    lists.require_at_most(width, name)
    packed = take(buffer_of(data), lists.cells(width), fill)
    return lists.per_list(nan_unless(lists.lengths <= width, packed))


@operator(
    "PackSegments",
    wrt=("data",),
    padding=counted(),
    ragged=("data",),
    sizes={"capacity": _longest_unless_cut},
    strings=True,
)
def pack_segments(
    lengths: Rows,
    data: Rows,
    *,
    max_length: int = -1,
    capacity: int | None = None,
    pad_minf: bool = False,
    return_presence_mask: bool = False,
) -> Rows | tuple[Rows, Rows]:
    """Gives each list a row, filled up with zeros: [B], [N, ...] -> [B, T, ...].

    T is `max_length`, which cuts longer lists short, or else `capacity`, which must hold the
    longest. `pad_minf` fills floats up with minus infinity. `return_presence_mask` adds a second
    result, [B, T], that is true where there is a value.
    """
    lists = Lists.over(lengths, data, "data")
    fill = -np.inf if pad_minf and is_float(data) else 0
    if max_length >= 0:
        packed = lists.per_list(take(buffer_of(data), lists.cells(max_length), fill))
    else:
        expect(capacity is not None, "give `max_length` or `capacity`")
        packed = _packed_whole(lists, data, capacity or 0, "the capacity", fill)
    present = with_rows_of(lengths, lists.cells(packed.shape[1]) >= 0)
    return (packed, present) if return_presence_mask else packed


@operator("UnpackSegments", wrt=("packed",), padding=counted(), strings=True)
def unpack_segments(lengths: Rows, packed: Rows, *, max_length: int = -1) -> Padded:
    """Undoes `PackSegments`: [B], [B, T, ...] -> [N, ...]. `max_length` cuts the lengths."""
    expect(packed.ndim >= 2, "packed must have rank 2 or more", got=f"shape {packed.shape}")
    width, given = packed.shape[1], Lists.alone(lengths)
    expect(max_length < 0 or max_length == width, "max_length must be the packed array's width")
    if max_length < 0:
        given.require_at_most(width, "the packed array's width")
    rows = buffer_of(flattened(aligned({"lengths": lengths, "packed": packed})[1], 2))
    lists = Lists(jnp.minimum(given.lengths, width), max(1, len(rows)))
    return Padded(take(rows, lists.reading(iota(lists.size) * width)), lists.total)


@operator("LengthsPad", wrt=("data",), padding=counted(), ragged=("data",))
def lengths_pad(
    data: Rows, lengths: Rows, *, target_length: int, padding_value: float = -1.0
) -> Rows:
    """Fills every list up to `target_length` rows: [N, ...], [B] -> [B * target_length, ...]."""
    expect(target_length > 0, "target_length must be positive", got=str(target_length))
    lists = Lists.over(lengths, data, "data")
    return flattened(_packed_whole(lists, data, target_length, "target_length", padding_value), 2)


@operator(
    "PackRNNSequence",
    wrt=("values",),
    padding=counted("values"),
    ragged=("values",),
    sizes={"capacity": _longest},
)
def pack_rnn_sequence(values: Rows, lengths: jax.Array, *, capacity: int) -> jax.Array:
    """`PackSegments` with time first: [N, ...], [B] -> [capacity, B, ...]."""
    lists = Lists.over(lengths, values, "values")
    return jnp.swapaxes(buffer_of(_packed_whole(lists, values, capacity, "the capacity", 0)), 0, 1)


def _steps_inside(packed: jax.Array, lengths: jax.Array) -> jax.Array:
    """Checks a time-first array against its lengths; true where there is a value: [T, B]."""
    expect(
        packed.ndim >= 2 and lengths.shape == packed.shape[1:2],
        "there must be a length for each column of the packed array",
        got=f"shapes {packed.shape} and {lengths.shape}",
    )
    lists = Lists.alone(lengths)
    lists.require_at_most(len(packed), "the number of steps")
    return iota(len(packed))[:, None] < lists.lengths


@operator("UnpackRNNSequence", wrt=("packed",))
def unpack_rnn_sequence(packed: jax.Array, lengths: jax.Array) -> Padded:
    """Undoes `PackRNNSequence`: [T, B, ...], [B] -> [N, ...]."""
    expect(packed.ndim >= 2, "packed must have rank 2 or more", got=f"shape {packed.shape}")
    return unpack_segments(lengths, jnp.swapaxes(packed, 0, 1))


@operator("ReversePackedSegs", wrt=("packed",))
def reverse_packed_segs(packed: jax.Array, lengths: jax.Array) -> jax.Array:
    """Reverses the first lengths[b] steps of column b: [T, B, ...], [B] -> [T, B, ...]."""
    steps = iota(len(packed))[:, None]
    source = jnp.where(_steps_inside(packed, lengths), lengths - 1 - steps, steps)
    return jnp.take_along_axis(packed, per_row(source, packed.ndim), axis=0)


@operator("VariableLengthSequencePadding", wrt=("packed",))
def variable_length_sequence_padding(packed: jax.Array, lengths: jax.Array) -> jax.Array:
    """Zeroes column b after its first lengths[b] steps: [T, B, ...], [B] -> [T, B, ...]."""
    return jnp.where(per_row(_steps_inside(packed, lengths), packed.ndim), packed, 0)
