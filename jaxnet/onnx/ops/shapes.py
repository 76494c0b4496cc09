"""Operators that make tensors, measure them or rearrange them by static sizes."""

from __future__ import annotations

import itertools
import math
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxnet.engine import host_operator
from jaxnet.onnx.ops.axes import axes_in, axis_in, integer, integers
from jaxnet.onnx.tensors import to_array, usable_dtype
from jaxnet.ops.checks import expect
from jaxnet.ops.dtypes import usable
from jaxnet.ops.registry import operator


@operator("onnx::Constant")
def constant(*, value: bytes) -> np.ndarray:
    """`value` is a serialised ONNX tensor, since ONNX has types that Caffe2's messages lack."""
    return to_array(value)


host_operator("onnx::ConstantText")(constant)


@operator("onnx::ConstantOfShape", static=("shape",))
def constant_of_shape(shape: np.ndarray, *, value: bytes | None = None) -> jax.Array:
    fill = np.float32(0) if value is None else to_array(value).reshape(())
    return jnp.full(integers(shape), fill, usable(fill.dtype))


@operator("onnx::Range", static=("start", "limit", "delta"), ignore=("stash_type",))
def range_(start: np.ndarray, limit: np.ndarray, delta: np.ndarray) -> jax.Array:
    first, last, step = start.item(), limit.item(), delta.item()
    expect(step != 0, "delta must not be 0")
    whole = start.dtype.kind in "iu"
    working = usable(start.dtype if whole or start.dtype.itemsize > 2 else np.float32)
    span = working.type(last) - working.type(first)
    count = len(range(first, last, step)) if whole else max(math.ceil(span / working.type(step)), 0)
    return (first + jnp.arange(count, dtype=working) * step).astype(usable(start.dtype))


@operator("onnx::EyeLike", shape_only=("x",))
def eye_like(x: jax.Array, *, dtype: int = 0, k: int = 0) -> jax.Array:
    expect(x.ndim == 2, "the input must be a matrix", got=f"shape {x.shape}")
    return jnp.eye(x.shape[0], x.shape[1], k, usable_dtype(dtype) if dtype else x.dtype)


@operator("onnx::Identity", strings=True)
def identity(x: Any) -> Any:
    return x


@operator("onnx::Shape", shape_only=("x",), strings=True)
def shape_of(x: jax.Array, *, start: int = 0, end: int | None = None) -> np.ndarray:
    return np.array(x.shape[start:end], usable(np.int64))


@operator("onnx::Size", shape_only=("x",), strings=True)
def size_of(x: jax.Array) -> np.ndarray:
    return np.array(math.prod(x.shape), usable(np.int64))


@operator("onnx::Reshape", static=("shape",), strings=True)
def reshape(x: jax.Array, shape: np.ndarray, *, allowzero: bool = False) -> jax.Array:
    sizes = integers(shape)
    got = f"shape {x.shape}, and {sizes} for the new one"
    if not allowzero:
        expect(0 not in sizes[x.ndim :], "a size of 0 copies an axis that is not there", got=got)
        sizes = [size or x.shape[at] for at, size in enumerate(sizes)]
    known = math.prod(size for size in sizes if size != -1)
    if sizes.count(-1) == 1 and known:
        sizes[sizes.index(-1)] = x.size // known
    fits = min(sizes, default=0) >= 0 and math.prod(sizes) == x.size
    expect(fits, "the new shape does not hold the same number of elements", got=got)
    return x.reshape(sizes)


@operator("onnx::Flatten", strings=True)
def flatten(x: jax.Array, *, axis: int = 1) -> jax.Array:
    axis = axis if axis == x.ndim else axis_in(axis, x.ndim)
    return x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))


@operator("onnx::Squeeze", static=("axes",), strings=True)
def squeeze(x: jax.Array, axes: np.ndarray | None = None) -> jax.Array:
    return x.squeeze(None if axes is None else axes_in(axes, x.ndim))


@operator("onnx::Unsqueeze", static=("axes",), strings=True)
def unsqueeze(x: jax.Array, axes: np.ndarray) -> jax.Array:
    sizes = list(x.shape)
    for axis in sorted(axes_in(axes, x.ndim + axes.size)):
        sizes.insert(axis, 1)
    return x.reshape(sizes)


@operator("onnx::Transpose", strings=True)
def transpose(x: jax.Array, *, perm: tuple[int, ...] | None = None) -> jax.Array:
    return x.transpose(perm)


@operator("onnx::Expand", static=("shape",), strings=True)
def expand(x: jax.Array, shape: np.ndarray) -> jax.Array:
    return jnp.broadcast_to(x, np.broadcast_shapes(x.shape, tuple(integers(shape))))


@operator("onnx::Tile", static=("repeats",), strings=True)
def tile(x: jax.Array, repeats: np.ndarray) -> jax.Array:
    expect(repeats.size == x.ndim, "each axis needs a count", got=f"{repeats} for {x.shape}")
    return jnp.tile(x, integers(repeats))


@operator("onnx::Concat", strings=True)
def concat(first: jax.Array, *others: jax.Array, axis: int = 1) -> jax.Array:
    return jnp.concatenate([first, *others], axis_in(axis, first.ndim))


def pieces(x: jax.Array, sizes: list[int], axis: int) -> list[jax.Array]:
    fits = sum(sizes) == x.shape[axis] and min(sizes, default=0) >= 0
    expect(fits, "the sizes do not add up to the axis", got=f"{sizes} for axis {axis} of {x.shape}")
    edges = itertools.pairwise(itertools.accumulate(sizes, initial=0))
    return [lax.slice_in_dim(x, start, stop, axis=axis) for start, stop in edges]


@operator("onnx::Split", static=("split",), strings=True)
def split_(
    x: jax.Array, split: np.ndarray | None = None, *, axis: int = 0, num_outputs: int
) -> tuple[jax.Array, ...]:
    axis = axis_in(axis, x.ndim)
    if split is not None and split.size:
        return tuple(pieces(x, integers(split), axis))
    size = -(-x.shape[axis] // num_outputs)
    sizes = [min(size, max(x.shape[axis] - at * size, 0)) for at in range(num_outputs)]
    return tuple(pieces(x, sizes, axis))


@operator("onnx::Slice", static=("starts", "ends", "axes", "steps"), strings=True)
def slice_(
    x: jax.Array,
    starts: np.ndarray,
    ends: np.ndarray,
    axes: np.ndarray | None = None,
    steps: np.ndarray | None = None,
) -> jax.Array:
    index = [slice(None)] * x.ndim
    chosen = axes_in(range(starts.size) if axes is None else axes, x.ndim)
    strides = [1] * starts.size if steps is None else integers(steps)
    expect(starts.size == ends.size == len(chosen) == len(strides), "the bounds differ in number")
    expect(0 not in strides, "a step must not be 0")
    for axis, start, end, step in zip(chosen, integers(starts), integers(ends), strides):
        size = x.shape[axis]
        # Unlike Python, ONNX moves a start that lies before the axis onto its first element.
        start, end = max(min(start, size), -size), max(min(end, size), -size - 1)
        index[axis] = slice(start, end, max(min(step, size + 1), -size - 1))
    return x[tuple(index)]


@operator("onnx::Pad", static=("pads", "axes"), strings=True)
def pad(
    x: jax.Array,
    pads: np.ndarray,
    value: jax.Array | None = None,
    axes: np.ndarray | None = None,
    *,
    mode: Literal["constant", "reflect", "edge", "wrap"] = "constant",
) -> jax.Array:
    chosen = axes_in(range(x.ndim) if axes is None else axes, x.ndim)
    expect(pads.size == 2 * len(chosen), "each axis needs two pads", got=f"{pads} for {x.shape}")
    widths = np.zeros((x.ndim, 2), int)
    widths[list(chosen)] = pads.reshape(2, -1).T
    zero = jnp.zeros((), x.dtype)
    if mode == "constant":
        fill = zero if value is None or not value.size else value.reshape(()).astype(x.dtype)
        return lax.pad(x, fill, [(low, high, 0) for low, high in widths.tolist()])
    cropped = lax.pad(x, zero, [(low, high, 0) for low, high in np.minimum(widths, 0).tolist()])
    return jnp.pad(cropped, np.maximum(widths, 0), mode)


@operator("onnx::Trilu", strings=True)
def trilu(x: jax.Array, k: jax.Array | None = None, *, upper: bool = True) -> jax.Array:
    offsets = jnp.arange(x.shape[-1]) - jnp.arange(x.shape[-2])[:, None]
    diagonal = 0 if k is None else k.reshape(())
    kept = offsets >= diagonal if upper else offsets <= diagonal
    return jnp.where(kept, x, jnp.zeros((), x.dtype))


@operator("onnx::DepthToSpace", strings=True)
def depth_to_space(
    x: jax.Array, *, blocksize: int, mode: Literal["DCR", "CRD"] = "DCR"
) -> jax.Array:
    batch, channels, height, width = x.shape
    depth = channels // blocksize**2
    if mode == "DCR":
        x = x.reshape(batch, blocksize, blocksize, depth, height, width).transpose(0, 3, 4, 1, 5, 2)
    else:
        x = x.reshape(batch, depth, blocksize, blocksize, height, width).transpose(0, 1, 4, 2, 5, 3)
    return x.reshape(batch, depth, height * blocksize, width * blocksize)


@operator("onnx::SpaceToDepth", strings=True)
def space_to_depth(
    x: jax.Array, *, blocksize: int, mode: Literal["DCR", "CRD"] = "DCR"
) -> jax.Array:
    batch, depth, height, width = x.shape
    rows, columns = height // blocksize, width // blocksize
    x = x.reshape(batch, depth, rows, blocksize, columns, blocksize)
    x = x.transpose((0, 3, 5, 1, 2, 4) if mode == "DCR" else (0, 1, 3, 5, 2, 4))
    return x.reshape(batch, depth * blocksize**2, rows, columns)


@operator("onnx::OneHot", static=("depth",), strings=True)
def one_hot(
    indices: jax.Array, depth: np.ndarray, values: jax.Array, *, axis: int = -1
) -> jax.Array:
    size, indices = integer(depth), indices.astype(usable(np.int64))
    axis = axis_in(axis, indices.ndim + 1)
    hot = jax.nn.one_hot(
        jnp.where(indices < 0, indices + size, indices), size, dtype=bool, axis=axis
    )
    return jnp.where(hot, values[1], values[0])
