"""Operators that read or change a shape and leave the elements as they are."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxnet.ops.checks import expect, require
from jaxnet.ops.dense.common import (
    as_matrix,
    axes_in,
    axis_in,
    integers_of,
    sizes_array,
    true_shape,
)
from jaxnet.ops.dtypes import usable
from jaxnet.ops.padding import Padded, Rows, buffer_of, counted, resized, rowwise
from jaxnet.ops.registry import operator

__all__ = [
    "expand_dims", "flatten", "flatten_to_vec", "has_elements", "is_empty", "merge_dim",
    "nchw2nhwc", "nhwc2nchw", "prepend_dim", "reshape", "resize_like", "shape", "size", "squeeze",
    "transpose",
]  # fmt: skip


@operator("Shape", shape_only=("x",), padding=counted(), strings=True)
def shape(x: Rows, *, axes: Sequence[int] = ()) -> Any:
    """The sizes of all axes, or of `axes`, as an int64 vector."""
    sizes = true_shape(x)
    return sizes_array([sizes[axis_in(axis, x.ndim, "axes")] for axis in axes] or sizes)


@operator("Size", shape_only=("x",), padding=counted(), strings=True)
def size(x: Rows) -> Any:
    """The number of elements, as an int64 scalar."""
    if isinstance(x, Padded):
        return jnp.asarray(x.count, usable(np.int64)) * math.prod(x.shape[1:])
    return np.array(math.prod(x.shape), usable(np.int64))


@operator("IsEmpty", shape_only=("x",), padding=counted(), strings=True)
def is_empty(x: Rows) -> jax.Array:
    """Whether `x` has no elements, as a bool scalar."""
    return jnp.asarray(size(x) == 0)


@operator("HasElements", shape_only=("inputs",), padding=counted(), strings=True)
def has_elements(*inputs: Rows) -> jax.Array:
    """Whether any input has an element, as a bool scalar."""
    return jnp.any(jnp.array([size(x) > 0 for x in inputs], bool))


def _regrouped(x: Rows, row_shape: Sequence[int]) -> Rows:
    """The elements of `x` in as many rows of `row_shape` as they fill."""
    old, new = math.prod(x.shape[1:]), math.prod(row_shape)
    what = f"the elements do not fill rows of shape {tuple(row_shape)}"
    if not isinstance(x, Padded):
        expect(new and x.size % new == 0, what, got=f"shape {x.shape}")
        return jnp.reshape(x, (x.size // new, *row_shape))
    expect(new, what)
    # `before` old rows make `after` new ones.
    before, after = new // math.gcd(old, new), old // math.gcd(old, new)
    if before > 1:
        require(x.count % before == 0, what, got=f"{{rows}} rows of {old}", rows=x.count)
    groups = -(-x.shape[0] // before)
    buffer = resized(buffer_of(x), groups * before).reshape(groups * after, *row_shape)
    count = x.count if before == after else x.count // before * after
    return Padded(resized(buffer, max(1, len(buffer))), count)


def _resolved(wanted: Sequence[int], old: Sequence[int]) -> tuple[int, ...]:
    """`wanted` with its zeros and its -1 filled in."""
    got = f"shape {tuple(old)} into {tuple(wanted)}"
    total = math.prod(old)
    is_valid = list(wanted).count(-1) < 2 and all(size >= -1 for size in wanted)
    expect(is_valid, "at most one size may be negative, and it must be -1", got=got)
    # A 0 is a size like any other in an empty tensor, unless it is only a batch without rows.
    row = math.prod(old[1:]) if len(old) > 1 else 0
    sizes = [
        old[at] if n == 0 and at < len(old) and (total or row) else n for at, n in enumerate(wanted)
    ]
    has_no_rows = total == 0 and sizes[:1] == [0]
    known = math.prod(size for size in sizes[has_no_rows:] if size != -1)
    sizes = [(row if has_no_rows else total) // max(known, 1) if n == -1 else n for n in sizes]
    expect(math.prod(sizes) == total, "the new shape must hold as many elements", got=got)
    return tuple(sizes)


def _keeps_padding(x: Rows, new_shape: Any, shape: Sequence[int] | None) -> bool:
    wanted = np.ravel((shape or ()) if new_shape is None else new_shape)
    return math.prod(x.shape) > 0 and wanted.size > 0 and wanted[0] in (0, -1)


@operator("Reshape", static=("new_shape",), padding=counted("x", when=_keeps_padding), strings=True)
def reshape(
    x: Rows, new_shape: np.ndarray | None = None, *, shape: Sequence[int] | None = None
) -> tuple[Rows, Any]:
    """`x` in the shape `shape` or `new_shape`, and its old shape as int64.

    A size of 0 keeps the size that the axis had, and one size of -1 takes what is left.
    """
    expect((new_shape is None) != (shape is None), "give either 'shape' or a second input")
    wanted = integers_of(shape if new_shape is None else new_shape, "the shape")
    old_shape = sizes_array(true_shape(x))
    if not isinstance(x, Padded):
        return jnp.reshape(x, _resolved(wanted, x.shape)), old_shape
    expect(wanted and wanted[0] in (0, -1), "the shape of padded rows must start with 0 or -1")
    if wanted[0] == 0:
        return Padded(buffer_of(x).reshape(_resolved(wanted, x.shape)), x.count), old_shape
    row_shape = [n or (x.shape[at] if at < x.ndim else 0) for at, n in enumerate(wanted) if at]
    expect(all(n > 0 for n in row_shape), "only one size may be unknown", got=str(wanted))
    return _regrouped(x, row_shape), old_shape


@operator("ResizeLike", shape_only=("like",), strings=True)
def resize_like(x: jax.Array, like: jax.Array) -> jax.Array:
    """`x` in the shape of `like`, which has as many elements."""
    got = f"shapes {x.shape} and {like.shape}"
    expect(x.size == math.prod(like.shape), "the inputs must have as many elements", got=got)
    return jnp.reshape(x, like.shape)


@operator(
    "Flatten",
    padding=counted(when=lambda x, axis: axis not in (0, -x.ndim) and 0 not in x.shape),
    strings=True,
)
def flatten(x: Rows, *, axis: int = 1) -> Rows:
    """A matrix: the axes before `axis` merge into its rows, and the others into its columns."""
    matrix = as_matrix(buffer_of(x), axis)
    return _regrouped(x, matrix.shape[1:]) if isinstance(x, Padded) else matrix


@operator("FlattenToVec", padding=counted(), strings=True)
def flatten_to_vec(x: Rows) -> Rows:
    """All elements as a vector."""
    return _regrouped(x, ())


@operator("MergeDim", padding=counted(when=lambda x: 0 not in x.shape), strings=True)
def merge_dim(x: Rows) -> Rows:
    """Merges the first two axes: [A, B, ...] -> [A * B, ...]."""
    expect(x.ndim > 1, "x must have at least two axes", got=f"shape {x.shape}")
    if isinstance(x, Padded):
        return _regrouped(x, x.shape[2:])
    return jnp.reshape(x, (x.shape[0] * x.shape[1], *x.shape[2:]))


@operator("PrependDim", strings=True)
def prepend_dim(x: jax.Array, *, dim_size: int) -> jax.Array:
    """Splits the first axis: [N, ...] -> [dim_size, N / dim_size, ...]."""
    fits = x.ndim > 0 and dim_size > 0 and x.shape[0] % dim_size == 0
    expect(fits, "'dim_size' must divide the rows", got=f"{dim_size}, for shape {x.shape}")
    return jnp.reshape(x, (dim_size, x.shape[0] // dim_size, *x.shape[1:]))


@operator(
    "ExpandDims",
    padding=rowwise(when=lambda x, dims: not {0, -x.ndim - len(set(dims))} & set(dims)),
    strings=True,
)
def expand_dims(x: jax.Array, *, dims: Sequence[int]) -> jax.Array:
    """Inserts axes of size 1, which stand at the positions `dims` of the result."""
    return jnp.expand_dims(x, axes_in(dims, x.ndim + len(set(dims)), "dims"))


@operator(
    "Squeeze", padding=rowwise(when=lambda x, dims: not {0, -x.ndim} & set(dims)), strings=True
)
def squeeze(x: jax.Array, *, dims: Sequence[int]) -> jax.Array:
    """Removes the axes `dims`, which have size 1."""
    axes = axes_in(dims, x.ndim, "dims")
    got = f"dims {axes} of shape {x.shape}"
    expect(all(x.shape[axis] == 1 for axis in axes), "only axes of size 1 can go", got=got)
    return jnp.squeeze(x, axes)


@operator(
    "Transpose",
    padding=rowwise(when=lambda x, axes: axes[0] == 0 if axes else x.ndim == 1),
    strings=True,
)
def transpose(x: jax.Array, *, axes: Sequence[int] = ()) -> jax.Array:
    """Axis i of the result is axis `axes[i]` of `x`. By default the axes are reversed."""
    is_permutation = not axes or sorted(axes) == list(range(x.ndim))
    expect(is_permutation, "'axes' must name each axis once", got=f"{axes}, for rank {x.ndim}")
    return jnp.transpose(x, axes or None)


@operator("NCHW2NHWC", padding=rowwise())
def nchw2nhwc(x: jax.Array) -> jax.Array:
    """Moves the channels last: [N, C, ...] -> [N, ..., C]."""
    expect(x.ndim > 2, "x must have at least three axes", got=f"shape {x.shape}")
    return jnp.moveaxis(x, 1, -1)


@operator("NHWC2NCHW", padding=rowwise())
def nhwc2nchw(x: jax.Array) -> jax.Array:
    """Moves the channels to the front: [N, ..., C] -> [N, C, ...]."""
    expect(x.ndim > 2, "x must have at least three axes", got=f"shape {x.shape}")
    return jnp.moveaxis(x, -1, 1)
