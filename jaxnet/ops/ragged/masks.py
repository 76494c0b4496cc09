"""Keeps, drops or overwrites what a mask marks."""

from __future__ import annotations

import math
from typing import Literal

import jax
import jax.numpy as jnp

from jaxnet.ops.checks import expect, expect_integers, expect_rank, require
from jaxnet.ops.padding import (
    Padded,
    Rows,
    buffer_of,
    count_of,
    counted,
    live,
    rowwise,
    with_rows_of,
)
from jaxnet.ops.ragged import reductions
from jaxnet.ops.ragged.lists import Lists
from jaxnet.ops.ragged.rows import (
    aligned,
    as_int64,
    expect_mask,
    iota,
    picked,
    selection,
    valid_ids,
)
from jaxnet.ops.ragged.scatters import DROP
from jaxnet.ops.ragged.sharding import rejoined
from jaxnet.ops.registry import operator

__all__ = [
    "boolean_mask",
    "boolean_mask_lengths",
    "boolean_unmask",
    "remove_data_blocks",
    "sequence_mask",
]


@operator("BooleanMask", wrt=("data",), padding=counted(), ragged=("data", "mask"), strings=True)
def boolean_mask(data: Rows, mask: Rows) -> tuple[Padded, Padded]:
    """The rows where `mask` is true, and their positions: [N, ...], [N] -> [M, ...], [M]."""
    expect_mask(mask, "mask")
    expect_rank(mask, "mask", 1)
    positions = selection(aligned({"data": data, "mask": mask})[1])
    return picked(data, positions), as_int64(positions)


@operator("BooleanMaskLengths", wrt=(), padding=counted(), ragged=("mask",))
def boolean_mask_lengths(lengths: Rows, mask: Rows) -> Rows:
    """The lengths of lists once `BooleanMask` has been applied to their values: [B], [N] -> [B]."""
    expect_mask(mask, "mask")
    expect_rank(mask, "mask", 1)
    lists = Lists.over(lengths, mask, "mask")
    kept = buffer_of(mask).astype(lengths.dtype)
    return lists.per_list(reductions.total(kept, lists.owners, lists.size))


@operator("BooleanUnmask", padding=counted(), ragged=("masks_and_values",), strings=True)
def boolean_unmask(*masks_and_values: Rows) -> Rows:
    """Undoes several `BooleanMask`s, given mask, values, mask, values, ...

    Each row of the result takes the next value of the first mask that is true there.
    """
    masks, values = masks_and_values[::2], masks_and_values[1::2]
    expect(masks and len(masks) == len(values), "each mask needs its values after it")
    for mask in masks:
        expect_mask(mask, "a mask")
        expect_rank(mask, "a mask", 1)
    marked = jnp.stack(aligned({f"mask {at}": mask for at, mask in enumerate(masks)}))
    require(jnp.any(marked, axis=0) | ~live(masks[0]), "no mask is true", got="at row {at}")
    first = marked & (jnp.cumsum(marked, axis=0, dtype=jnp.int32) == 1)
    return with_rows_of(masks[0], rejoined(first, values))


@operator(
    "RemoveDataBlocks", wrt=("data",), padding=counted(), ragged=("data", "indices"), strings=True
)
def remove_data_blocks(data: Rows, indices: Rows) -> Padded:
    """The rows of `data` that `indices` does not name: [N, ...], [K] -> [M, ...]."""
    expect(data.ndim > 0, "data must have rows", got="a scalar")
    gone = valid_ids(indices, count_of(data))
    return picked(data, selection(live(data).at[gone].set(False, **DROP)))


def _is_row_wise(mode: str, axis: int, batch: int | None) -> bool:
    return mode in ("sequence", "window") and axis == 1 and batch is None


@operator("SequenceMask", wrt=("data",), padding=rowwise(when=_is_row_wise))
def sequence_mask(
    data: jax.Array,
    limits: jax.Array | None = None,
    *,
    mode: Literal["sequence", "window", "upper", "lower", "upperdiag", "lowerdiag"],
    axis: int = 1,
    batch: int | None = None,
    repeat_from_axis: int | None = None,
    radius: int = 10,
    fill_val: float = -math.inf,
    grad: bool = False,
) -> jax.Array:
    """Writes `fill_val` (0 with `grad`) into part of `data`, seen as a matrix split at `axis`.

    Entry (i, j) is overwritten in mode "sequence" if j >= limits[i], in "window" if it is more than
    `radius` from limits[i], and in the others if it lies in that triangle. Axes up to `batch`, and
    from `repeat_from_axis` on, all get the same mask.
    """
    edges = [0 if batch is None else batch + 1 + data.ndim * (batch < 0), axis]
    edges += [data.ndim if repeat_from_axis is None else repeat_from_axis]
    first, middle, last = (edge + data.ndim if edge < 0 else edge for edge in edges)
    got = f"batch={batch}, axis={axis}, repeat_from_axis={repeat_from_axis} for shape {data.shape}"
    expect(0 <= first <= middle <= last <= data.ndim, "the axes are out of order", got=got)
    i = iota(math.prod(data.shape[first:middle]))[:, None]
    j = iota(math.prod(data.shape[middle:last]))
    if mode in ("sequence", "window"):
        expect(limits is not None, f"mode '{mode}' needs a second input")
        limits = jnp.asarray(limits)
        expect_integers(limits, "limits")
        expect(limits.size == len(i), f"limits must have {len(i)} entries", got=str(limits.shape))
        offset = j - limits.reshape(i.shape)
        hidden = offset >= 0 if mode == "sequence" else jnp.abs(offset) > radius
    else:
        hidden = {"upper": j > i, "lower": j < i, "upperdiag": j >= i, "lowerdiag": j <= i}[mode]
    hidden = hidden.reshape(*data.shape[first:last], *[1] * (data.ndim - last))
    return jnp.where(hidden, jnp.asarray(0 if grad else fill_val, data.dtype), data)
