"""Writers for the operators that rearrange tensors."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxnet.onnx.ops.axes import axis_in
from jaxnet.onnx.writing.graph import Graph, Value
from jaxnet.onnx.writing.nets import WRITERS, writer
from jaxnet.ops.checks import expect

_END = np.iinfo(np.int64).max


def as_matrix(g: Graph, x: Value, axis: int) -> Value:
    axis = axis + x.ndim if axis < 0 else axis
    return x if (x.ndim, axis) == (2, 1) else g.Flatten(x, axis=axis)


def with_leading_axes(g: Graph, matrix: Value, x: Value, axis: int) -> Value:
    """A matrix whose rows were the axes of `x` before `axis`, with those axes again."""
    axis = axis_in(axis, x.ndim)
    if axis == 1:
        return matrix
    shape = g.Concat(g.Shape(x, end=axis), g.Shape(matrix, start=1), axis=0)
    return g.Reshape(matrix, shape, allowzero=1, result_shape=(*x.shape[:axis], matrix.shape[1]))


def shaped_like(g: Graph, y: Value, x: Value) -> Value:
    if x.ndim == y.ndim == 2 and x.shape == y.shape:
        return y
    return g.Reshape(y, g.Shape(x), allowzero=1, result_shape=x.shape)


def _channel_axis(axis: int | None, order: str) -> int:
    return (1 if order == "NCHW" else 3) if axis is None else axis


def _listed(value: Value) -> list[int]:
    expect(value.array is not None, "sizes must be constants", got=f"'{value.name}'")
    return [int(size) for size in np.ravel(value.array)]  # type: ignore[arg-type]


WRITERS.update(
    ExpandDims=lambda g, x, *, dims: g.Unsqueeze(x, sorted(set(dims))),
    Flatten=lambda g, x, *, axis: as_matrix(g, x, axis),
    FlattenToVec=lambda g, x: g.Reshape(x, [-1]),
    NCHW2NHWC=lambda g, x: g.Transpose(x, perm=[0, *range(2, x.ndim), 1]),
    NHWC2NCHW=lambda g, x: g.Transpose(x, perm=[0, x.ndim - 1, *range(1, x.ndim - 1)]),
    ResizeLike=shaped_like,
    Shape=lambda g, x: g.Shape(x),
    Squeeze=lambda g, x, *, dims: g.Squeeze(x, sorted(set(dims))),
    Transpose=lambda g, x, *, axes: g.Transpose(x, perm=list(axes or reversed(range(x.ndim)))),
)


@writer("Reshape")
def reshape(
    g: Graph, x: Value, new_shape: Value | None = None, *, shape: Sequence[int] | None
) -> tuple[Value, Value]:
    sizes = list(shape or ()) if new_shape is None else _listed(new_shape)
    return g.Reshape(x, sizes), g.Shape(x)


@writer("Concat", "DepthConcat")
def concat(g: Graph, *inputs: Value, axis: int | None, add_axis: bool, order: str) -> Value:
    axis = axis_in(_channel_axis(axis, order), inputs[0].ndim + add_axis)
    return g.Concat(*(g.Unsqueeze(x, [axis]) if add_axis else x for x in inputs), axis=axis)


@writer("Split", "DepthSplit")
def split_(
    g: Graph,
    x: Value,
    sizes: Value | None = None,
    *,
    split: Sequence[int],
    axis: int | None,
    add_axis: bool,
    order: str,
    num_outputs: int,
) -> list[Value]:
    axis = axis_in(_channel_axis(axis, order), x.ndim)
    parts = list(split) if sizes is None else _listed(sizes)
    parts = parts or [x.sizes(slice(axis, axis + 1))[0] // num_outputs] * num_outputs
    edges = itertools.pairwise(itertools.accumulate(parts, initial=0))
    pieces = [g.Slice(x, [start], [end], [axis]) for start, end in edges]
    return [g.Squeeze(piece, [axis]) for piece in pieces] if add_axis else pieces


@writer("Slice")
def slice_(g: Graph, x: Value, *bounds: Value, starts: Sequence[int], ends: Sequence[int]) -> Value:
    def position(index: int) -> int:
        return _END if index == -1 else index + 1 if index < 0 else index

    starts, ends = map(_listed, bounds) if bounds else (starts, ends)
    cuts = [(position(a), position(b), at) for at, (a, b) in enumerate(zip(starts, ends))]
    cuts = [cut for cut in cuts if cut[:2] != (0, _END)]
    return g.Slice(x, *map(list, zip(*cuts))) if cuts else x


@writer("Tile")
def tile(g: Graph, x: Value, *, tiles: int, axis: int) -> Value:
    return g.Tile(x, [tiles if at == axis_in(axis, x.ndim) else 1 for at in range(x.ndim)])


@writer("BatchGather")
def batch_gather(g: Graph, data: Value, indices: Value) -> Value:
    return g.Gather(data, indices, axis=1)


@writer("Gather")
def gather(g: Graph, data: Value, indices: Value, *, axis: int, dense_gradient: bool) -> Value:
    return g.Gather(data, indices, axis=axis)


@writer("ConstantFill")
def constant_fill(g: Graph, like: Value, *, value: Any, extra_shape: Sequence[int]) -> Value:
    expect(isinstance(value, float) and not math.isnan(value), "the value must be a float")
    shape = g.Concat(g.Shape(like), list(extra_shape), axis=0) if extra_shape else g.Shape(like)
    return g.filled(shape, np.float32(value), (*like.shape, *extra_shape))
