"""Joining, cutting and repeating tensors."""

from __future__ import annotations

import builtins
import itertools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxnet.ops.checks import expect, require
from jaxnet.ops.dense.common import (
    Order,
    aligned,
    axis_in,
    expect_alike,
    integers_of,
    sizes_array,
    spares_rows,
)
from jaxnet.ops.padding import (
    Padded,
    Rows,
    buffer_of,
    count_of,
    counted,
    masked,
    rowwise,
    with_rows_of,
)
from jaxnet.ops.registry import operator

__all__ = ["concat", "expand", "numpy_tile", "slice", "split", "tile"]


def _chosen_axis(axis: int | None, order: Order) -> int:
    return (1 if order == "NCHW" else 3) if axis is None else axis


def _one_after_another(inputs: Sequence[Rows]) -> Padded:
    """The real rows of all inputs. Each overwrites the padding of the one before it."""
    dtype = jnp.result_type(*(x.dtype for x in inputs))
    buffer = jnp.zeros((sum(x.shape[0] for x in inputs), *inputs[0].shape[1:]), dtype)
    count = jnp.int32(0)
    for x in inputs:
        buffer = jax.lax.dynamic_update_slice_in_dim(buffer, buffer_of(x).astype(dtype), count, 0)
        count += count_of(x)
    return Padded(buffer, count)


def _joins_padded(inputs: Sequence[Rows], axis: int | None, add_axis: bool) -> bool:
    return not (add_axis and axis in (0, -1 - inputs[0].ndim))


@operator("Concat", "DepthConcat", padding=counted(when=_joins_padded), strings=True)
def concat(
    *inputs: Rows, axis: int | None = None, add_axis: bool = False, order: Order = "NCHW"
) -> tuple[Rows, Any]:
    """Joins tensors along `axis`, or with `add_axis` stacks them along a new one there.

    The default is the channel axis of `order`: 1 or 3. Also returns each one's size, as int32.
    """
    expect_alike(inputs, shapes=False)
    expect(axis is not None or not add_axis, "add_axis needs 'axis'")
    axis = axis_in(_chosen_axis(axis, order), inputs[0].ndim + add_axis)
    is_padded = any(isinstance(x, Padded) for x in inputs)
    free = ({0} if is_padded else set()) | (set() if add_axis else {axis})
    others = {tuple(-1 if at in free else n for at, n in enumerate(x.shape)) for x in inputs}
    got = ", ".join(str(x.shape) for x in inputs)
    expect(len(others) == 1, f"the shapes may differ only along axis {axis}", got=got)
    if is_padded and axis == 0:
        expect(not add_axis, "padded rows cannot be stacked along a new first axis")
        return _one_after_another(inputs), sizes_array([count_of(x) for x in inputs], np.int32)
    buffers, model = aligned(inputs)
    joined = (jnp.stack if add_axis else jnp.concatenate)(buffers, axis)
    sizes = [1 if add_axis else x.shape[axis] for x in inputs]
    return with_rows_of(model, joined), sizes_array(sizes, np.int32)


@operator(
    "Split",
    "DepthSplit",
    static=("sizes",),
    padding=rowwise("x", when=lambda x, axis, order: spares_rows(x, _chosen_axis(axis, order))),
    strings=True,
)
def split(
    x: jax.Array,
    sizes: np.ndarray | None = None,
    *,
    num_outputs: int | None = None,
    split: Sequence[int] = (),
    axis: int | None = None,
    add_axis: bool = False,
    order: Order = "NCHW",
) -> tuple[jax.Array, ...]:
    """Cuts `x` along `axis` into parts of the sizes `split` or `sizes`, or into equal ones.

    The reverse of `concat`: with `add_axis` each part has size 1 there, and loses that axis.
    """
    expect(axis is not None or not add_axis, "add_axis needs 'axis'")
    axis = axis_in(_chosen_axis(axis, order), x.ndim)
    expect(sizes is None or not split, "give either 'split' or a second input")
    parts = tuple(split) if sizes is None else integers_of(sizes, "sizes")
    total = x.shape[axis]
    if not parts:
        count = num_outputs or (total if add_axis else 0)
        got = f"size {total} and {count} outputs"
        expect(count and total % count == 0, f"axis {axis} must divide into equal parts", got=got)
        parts = (total // count,) * count
    got = f"sizes {parts}, for shape {x.shape}"
    expect(num_outputs in (None, len(parts)), f"there must be {num_outputs} sizes", got=got)
    expect(min(parts) >= 0 and sum(parts) == total, f"the sizes must add up to {total}", got=got)
    expect(not add_axis or set(parts) == {1}, "with add_axis each size must be 1", got=got)
    pieces = jax.lax.split(jnp.asarray(x), parts, axis)
    return tuple(jnp.squeeze(piece, axis) if add_axis else piece for piece in pieces)


def _position(index: int, size: Any) -> Any:
    """Where a slice starts or ends: -1 is the end, and so is anything past it."""
    if index < 0:
        return size + 1 + index
    return min(index, size) if isinstance(size, int) else jnp.minimum(min(index, 2**31 - 1), size)


def _sliced_rows(x: Padded, start: int, end: int) -> Padded:
    if (start, end) == (0, -1):
        return x
    first, last = _position(start, x.count), _position(end, x.count)
    got = f"start {start} and end {end}, for {{rows}} rows"
    require((first >= 0) & (first <= last), "the slice is out of range", got=got, rows=x.count)
    return Padded(jnp.roll(x.buffer, -first, 0), jnp.maximum(last - first, 0).astype(jnp.int32))


@operator("Slice", static=("starts_input", "ends_input"), padding=counted("x"), strings=True)
def slice(
    x: Rows,
    starts_input: np.ndarray | None = None,
    ends_input: np.ndarray | None = None,
    *,
    starts: Sequence[int] = (),
    ends: Sequence[int] = (),
) -> Rows:
    """`x[starts[0]:ends[0], starts[1]:ends[1], ...]`, with the bounds as arguments or inputs.

    Unlike in Python, -1 stands for the end of an axis, and -2 for one before it.
    """
    starts = integers_of(starts if starts_input is None else starts_input, "starts")
    ends = integers_of(ends if ends_input is None else ends_input, "ends")
    got = f"starts {starts} and ends {ends}, for shape {x.shape}"
    expect(len(starts) == len(ends) <= x.ndim, "give a start and an end for each axis", got=got)
    cuts = []
    for axis, start, end in zip(itertools.count(), starts, ends):
        if axis == 0 and isinstance(x, Padded):
            x, start, end = _sliced_rows(x, start, end), 0, -1
        first, last = _position(start, x.shape[axis]), _position(end, x.shape[axis])
        expect(0 <= first <= last, "the slice is out of range", got=got)
        cuts.append(builtins.slice(first, last))
    return with_rows_of(x, buffer_of(x)[tuple(cuts)])


@operator(
    "Tile",
    static=("tiles_input", "axis_input"),
    padding=counted("x", when=lambda x: x.ndim > 0),
    ignore=("dynamic",),
    strings=True,
)
def tile(
    x: Rows,
    tiles_input: np.ndarray | None = None,
    axis_input: np.ndarray | None = None,
    *,
    tiles: int = 1,
    axis: int = 0,
) -> Rows:
    """Joins `tiles` copies of `x` along `axis`. Both may be given as inputs instead."""
    counts = integers_of(tiles if tiles_input is None else tiles_input, "tiles")
    axes = integers_of(axis if axis_input is None else axis_input, "axis")
    expect(len(counts) == len(axes) == 1, "tiles and axis must have one element each")
    tiles, axis = counts[0], axis_in(axes[0], x.ndim)
    expect(tiles >= 0, "tiles must not be negative", got=str(tiles))
    if axis == 0 and isinstance(x, Padded):
        rows = jnp.arange(max(tiles, 1) * x.shape[0], dtype=jnp.int32) % jnp.maximum(x.count, 1)
        copies = Padded(buffer_of(x)[rows], x.count * tiles)
        return with_rows_of(copies, masked(copies))  # spare copies must take no gradient
    return with_rows_of(x, jnp.tile(buffer_of(x), (tiles,) + (1,) * (x.ndim - 1 - axis)))


@operator("NumpyTile", static=("repeats",), strings=True)
def numpy_tile(x: jax.Array, repeats: np.ndarray) -> jax.Array:
    """Joins `repeats[i]` copies of `x` along each axis i."""
    counts = integers_of(repeats, "repeats")
    is_valid = len(counts) == x.ndim and all(count >= 0 for count in counts)
    expect(is_valid, "repeats must have a count for each axis", got=f"{counts}, rank {x.ndim}")
    return jnp.tile(x, counts)


@operator("Expand", static=("shape",), strings=True)
def expand(x: jax.Array, shape: np.ndarray) -> jax.Array:
    """Broadcasts `x` against `shape`, in which -1 keeps a size."""
    sizes = tuple(1 if size == -1 else size for size in integers_of(shape, "shape"))
    fits = all(m == n or 1 in (m, n) for m, n in zip(x.shape[::-1], sizes[::-1]))
    got = f"{x.shape} and {sizes}"
    expect(fits and all(size >= 0 for size in sizes), "the shapes do not broadcast", got=got)
    return jnp.broadcast_to(x, jnp.broadcast_shapes(x.shape, sizes))
