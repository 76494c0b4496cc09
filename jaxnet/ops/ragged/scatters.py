"""Writes rows into a table, or into zeros. Under a bare `jit`, a bad id writes nothing."""

from __future__ import annotations

import math

import jax
import jax.numpy as jnp
import numpy as np

from jaxnet.ops.checks import expect, expect_rank
from jaxnet.ops.padding import Padded, Rows, buffer_of, count_of, counted, with_rows_of
from jaxnet.ops.ragged import reductions
from jaxnet.ops.ragged.rows import flattened, nan_unless, scalar, slices_for, valid_ids
from jaxnet.ops.registry import Scatter, operator

__all__ = [
    "copy_rows_to_tensor",
    "scatter",
    "scatter_assign",
    "scatter_weighted_sum",
    "sparse_to_dense",
]

DROP: dict = {"mode": "drop", "wrap_negative_indices": False}


def table_slices(
    table: jax.Array, indices: Rows, values: Rows, name: str
) -> tuple[Rows, jax.Array]:
    """Flat ids, and the `values` for each in the shape of a row of `table`."""
    expect(table.ndim > 0, "the table must have rows", got="a scalar")
    if values.shape[1 : indices.ndim] != indices.shape[1:] or values.ndim < indices.ndim:
        indices = flattened(indices, indices.ndim)
        values = buffer_of(values)[None] if values.ndim == 0 else values
    ids, slices = slices_for(indices, values, name)
    expect(
        math.prod(slices.shape[1:]) == math.prod(table.shape[1:]),
        f"{name} must have a row of the table's width for each id",
        got=f"shape {values.shape}, for a table of {table.shape} and ids of {indices.shape}",
    )
    return ids, buffer_of(slices).reshape(ids.shape[0], *table.shape[1:])


@operator(
    "ScatterWeightedSum",
    wrt=(),
    padding=counted(when=lambda inputs: [2, *range(3, len(inputs), 2)]),
    scatter=Scatter(("data",), "indices"),
)
def scatter_weighted_sum(
    data: jax.Array, weight: jax.Array, indices: Rows, *slices_and_weights: Rows
) -> jax.Array:
    """data[indices] = weight * data[indices] + w1 * x1 + w2 * x2 + ..., given x1, w1, x2, w2, ...

    A row is scaled once for each time that it is named. With weight 1 this is a sparse SGD step.
    """
    pairs = slices_and_weights
    expect(pairs and len(pairs) % 2 == 0, "each array of slices needs a weight after it")
    terms = [
        table_slices(data, indices, x, "slices_and_weights")[1] * scalar(buffer_of(w), "a weight")
        for x, w in zip(pairs[::2], pairs[1::2])
    ]
    at = valid_ids(indices, len(data)).ravel()
    data = jnp.asarray(data).at[at].multiply(scalar(weight, "weight").astype(data.dtype), **DROP)
    return data.at[at].add(sum(terms[1:], terms[0]).astype(data.dtype), **DROP)


@operator(
    "ScatterAssign",
    wrt=(),
    padding=counted("indices", "slices"),
    scatter=Scatter(("data",), "indices"),
    strings=True,
)
def scatter_assign(data: jax.Array, indices: Rows, slices: Rows) -> jax.Array:
    """data[indices] = slices: [R, ...], [N], [N, ...] -> [R, ...].

    Of several slices for one row, a CPU keeps the last, and an accelerator any one.
    """
    got = f"{data.dtype} and {slices.dtype}"
    expect(data.dtype == slices.dtype, "data and slices must have one type", got=got)
    ids, rows = table_slices(data, indices, slices, "slices")
    return jnp.asarray(data).at[valid_ids(ids, len(data))].set(rows, **DROP)


@operator(
    "CopyRowsToTensor",
    wrt=("data",),
    padding=counted("indices"),
    scatter=Scatter(("data",), "indices"),
)
def copy_rows_to_tensor(data: jax.Array, indices: Rows, row: jax.Array) -> jax.Array:
    """data[indices] = row: [R, D], [N], [D] -> [R, D]."""
    expect_rank(data, "data", 2)
    expect(
        row.shape == data.shape[1:],
        "width of input tensor should match lengths of row",  # callers match this wording
        got=f"shapes {data.shape} and {row.shape}",
    )
    at = valid_ids(indices, len(data))
    return jnp.asarray(data).at[at].set(row.astype(data.dtype), **DROP)


@operator("Scatter", wrt=("data", "updates"))
def scatter(data: jax.Array, indices: jax.Array, updates: jax.Array, *, axis: int = 1) -> jax.Array:
    """Writes each element of `updates` where it stands, but at `indices` along `axis`."""
    shapes = f"shapes {data.shape}, {indices.shape} and {updates.shape}"
    expect(-data.ndim <= axis < data.ndim, f"there is no axis {axis}", got=shapes)
    expect(indices.ndim == data.ndim, "data and indices must have one rank", got=shapes)
    expect(indices.shape == updates.shape, "indices and updates must have one shape", got=shapes)
    fits = np.delete(np.less_equal(indices.shape, data.shape), axis).all()
    expect(fits, "indices must be no larger than data, except along the axis", got=shapes)
    at = list(jnp.indices(indices.shape, jnp.int32, sparse=True))
    at[axis] = valid_ids(indices, data.shape[axis])
    return jnp.asarray(data).at[tuple(at)].set(updates.astype(data.dtype), **DROP)


def _rows_needed(indices: np.ndarray, like: object) -> int | None:
    return int(indices.max(initial=-1)) + 1 if like is None else None


@operator(
    "SparseToDense",
    wrt=("values",),
    padding=counted(),
    shape_only=("like",),
    sizes={"output_first_dim": _rows_needed},
)
def sparse_to_dense(
    indices: Rows, values: Rows, like: Rows | None = None, *, output_first_dim: int | None = None
) -> Rows:
    """Adds values[i] into row indices[i] of zeros: [N], [N, ...] -> [R, ...].

    R is the number of rows of `like`, or else `output_first_dim`, which a net takes from the
    largest id.
    """
    expect(like is not None or output_first_dim is not None, "give `like` or `output_first_dim`")
    size = (output_first_dim or 0) if like is None else like.shape[0]
    expect(
        isinstance(like, Padded) or not output_first_dim or output_first_dim == size,
        "`like` and `output_first_dim` disagree",
        got=f"{size} and {output_first_dim}",
    )
    ids, slices = slices_for(indices, values, "values")
    at = valid_ids(ids, size if like is None else count_of(like))
    sums = reductions.total(buffer_of(slices), at, size).astype(values.dtype)
    dense = nan_unless(jnp.sum(at >= 0) == count_of(ids), sums)
    return dense if like is None else with_rows_of(like, dense)
