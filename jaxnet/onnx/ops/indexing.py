"""Gathers, scatters and selections."""

from __future__ import annotations

from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxnet.onnx.ops.axes import along, axis_in, integer, positions
from jaxnet.onnx.ops.elementwise import is_float
from jaxnet.ops.checks import expect, require
from jaxnet.ops.dtypes import usable
from jaxnet.ops.registry import operator

Reduction = Literal["none", "add", "mul", "max", "min", "mean"]
Index = tuple[jax.Array, ...]


def _grid(shape: tuple[int, ...]) -> list[jax.Array]:
    return list(jnp.indices(shape, jnp.int32, sparse=True))


def _element_index(data: jax.Array, indices: jax.Array, axis: int) -> Index:
    axis = axis_in(axis, data.ndim)
    got = f"indices {indices.shape} for data {data.shape}"
    expect(indices.ndim == data.ndim, "the indices must have the data's rank", got=got)
    fits = all(at == axis or size <= data.shape[at] for at, size in enumerate(indices.shape))
    expect(fits, "the indices are larger than the data", got=got)
    index = _grid(indices.shape)
    index[axis] = positions(indices, data.shape[axis])
    return tuple(index)


def _tuple_index(data: jax.Array, indices: jax.Array, batch_dims: int = 0) -> Index:
    width = indices.shape[-1]
    fits = width <= data.ndim - batch_dims and indices.shape[:batch_dims] == data.shape[:batch_dims]
    expect(fits, "the indices do not fit the data", got=f"{indices.shape} for {data.shape}")
    columns = [positions(indices[..., at], data.shape[batch_dims + at]) for at in range(width)]
    return (*_grid(indices.shape[:-1])[:batch_dims], *columns)


def _scatter(data: jax.Array, index: Index, updates: jax.Array, reduction: Reduction) -> jax.Array:
    target = jnp.asarray(data).at[index]
    if reduction != "mean":
        return getattr(target, {"none": "set"}.get(reduction, reduction))(updates)
    # Wide enough that the sum cannot overflow.
    wide = usable(np.float64 if is_float(data) else data.dtype.kind + "8")
    total = jnp.asarray(data, wide).at[index].add(updates.astype(wide))
    count = jnp.ones(data.shape, wide).at[index].add(1)
    return (total / count if is_float(data) else total // count).astype(data.dtype)


@operator("onnx::Gather", strings=True)
def gather(data: jax.Array, indices: jax.Array, *, axis: int = 0) -> jax.Array:
    axis = axis_in(axis, data.ndim)
    return jnp.take(data, positions(indices, data.shape[axis]), axis)


@operator("onnx::GatherElements", strings=True)
def gather_elements(data: jax.Array, indices: jax.Array, *, axis: int = 0) -> jax.Array:
    return jnp.asarray(data).at[_element_index(data, indices, axis)].get(mode="fill")


@operator("onnx::GatherND", strings=True)
def gather_nd(data: jax.Array, indices: jax.Array, *, batch_dims: int = 0) -> jax.Array:
    return jnp.asarray(data).at[_tuple_index(data, indices, batch_dims)].get(mode="fill")


@operator("onnx::ScatterElements", "onnx::Scatter")
def scatter_elements(
    data: jax.Array,
    indices: jax.Array,
    updates: jax.Array,
    *,
    axis: int = 0,
    reduction: Reduction = "none",
) -> jax.Array:
    return _scatter(data, _element_index(data, indices, axis), updates, reduction)


@operator("onnx::ScatterND")
def scatter_nd(
    data: jax.Array, indices: jax.Array, updates: jax.Array, *, reduction: Reduction = "none"
) -> jax.Array:
    if indices.shape[-1] == 0:  # each update addresses the whole tensor
        index = (jnp.zeros(indices.shape[:-1], jnp.int32),)
        return _scatter(data[None], index, updates, reduction)[0]
    return _scatter(data, _tuple_index(data, indices), updates, reduction)


@operator("onnx::TensorScatter")
def tensor_scatter(
    cache: jax.Array,
    update: jax.Array,
    indices: jax.Array | None = None,
    *,
    axis: int = -2,
    mode: Literal["linear", "circular"] = "linear",
) -> jax.Array:
    axis = axis_in(axis, cache.ndim)
    index = _grid(update.shape[: axis + 1])
    if indices is not None:
        index[axis] = index[axis] + along(indices, 0, axis + 1)
    size = cache.shape[axis]
    index[axis] = index[axis] % size if mode == "circular" else positions(index[axis], size)
    return _scatter(cache, tuple(index), update, "none")


@operator("onnx::ReverseSequence", strings=True)
def reverse_sequence(
    x: jax.Array, lengths: jax.Array, *, batch_axis: int = 1, time_axis: int = 0
) -> jax.Array:
    fits = (lengths >= 0) & (lengths <= x.shape[time_axis])
    require(fits, "a length is out of range", got="'{blob[lengths]}'[{at}] is {n}", n=lengths)
    steps = along(jnp.arange(x.shape[time_axis], dtype=jnp.int32), time_axis, x.ndim)
    ends = along(lengths.astype(jnp.int32), batch_axis, x.ndim)
    return jnp.take_along_axis(x, jnp.where(steps < ends, ends - 1 - steps, steps), time_axis)


@operator("onnx::TopK", static=("k",), ignore=("sorted",))
def top_k(
    x: jax.Array, k: np.ndarray, *, axis: int = -1, largest: bool = True
) -> tuple[jax.Array, jax.Array]:
    axis, count = axis_in(axis, x.ndim), integer(k)
    expect(0 <= count <= x.shape[axis], "k is out of range", got=f"{count} for shape {x.shape}")
    keys = x if largest else -x if is_float(x) else ~x
    _, found = lax.top_k(keys, count, axis=axis)
    return jnp.take_along_axis(x, found, axis), found.astype(usable(np.int64))


@operator("onnx::NonZero", sizes={"count": lambda x: int(np.count_nonzero(x))})
def non_zero(x: jax.Array, *, count: int) -> jax.Array:
    if x.ndim == 0:
        return jnp.zeros((0, count), usable(np.int64))
    return jnp.stack(jnp.nonzero(x, size=count)).astype(usable(np.int64))


@operator(
    "onnx::Compress",
    sizes={"count": lambda condition: int(np.count_nonzero(condition))},
    strings=True,
)
def compress(
    x: jax.Array, condition: jax.Array, *, axis: int | None = None, count: int
) -> jax.Array:
    x, axis = (x.ravel(), 0) if axis is None else (x, axis_in(axis, x.ndim))
    return gather(x, jnp.nonzero(condition, size=count)[0], axis=axis)
