"""Turns lists of ids, with or without values, into dense rows, and back."""

from __future__ import annotations

import jax
import jax.numpy as jnp
import numpy as np

from jaxnet.ops.checks import expect, expect_integers, expect_rank, require
from jaxnet.ops.dtypes import usable
from jaxnet.ops.padding import (
    Padded,
    Rows,
    count_of,
    counted,
    masked,
    rowwise,
    with_rows_of,
)
from jaxnet.ops.ragged import reductions
from jaxnet.ops.ragged.id_sets import last_positions
from jaxnet.ops.ragged.lists import Lists
from jaxnet.ops.ragged.rows import (
    aligned,
    iota,
    is_float,
    nan_unless,
    per_row,
    selection,
    take,
    valid_ids,
)
from jaxnet.ops.ragged.scatters import DROP
from jaxnet.ops.registry import operator

__all__ = [
    "batch_dense_to_sparse",
    "batch_sparse_to_dense",
    "dense_vector_to_id_list",
    "one_hot",
    "segment_one_hot",
    "sparse_to_dense_mask",
]


def _width(size: np.ndarray | int) -> int:
    expect(np.size(size) == 1 and np.all(np.asarray(size) >= 0), "size must be one whole number")
    return int(np.ravel(size)[0])


def _last_in_cell(lists: Lists, columns: jax.Array, width: int) -> jax.Array:
    """The last value of each list to name each column, or -1: [B, width]."""
    cells = jnp.full((lists.size, width), -1, jnp.int32)
    return (
        cells.at[lists.owners, columns].max(iota(lists.capacity), **DROP) if cells.size else cells
    )


def _by_column(lengths: Rows, indices: Rows, width: int) -> tuple[Lists, jax.Array, jax.Array]:
    """The lists of `indices`, their `_last_in_cell`, and whether each has only valid ids."""
    expect_rank(indices, "indices", 1)
    lists, columns = Lists.over(lengths, indices, "indices"), valid_ids(indices, width)
    strays = reductions.total((columns < 0).astype(jnp.int32), lists.owners, lists.size)
    return lists, _last_in_cell(lists, columns, width), strays == 0


@operator("OneHot", wrt=(), padding=rowwise("indices"), static=("size",))
def one_hot(indices: jax.Array, size: np.ndarray | int) -> jax.Array:
    """A row for each id, with 1 in its column: [N] -> [N, size] float32."""
    expect_rank(indices, "indices", 1)
    columns = valid_ids(indices, _width(size))
    return nan_unless(columns >= 0, (columns[:, None] == iota(_width(size))).astype(jnp.float32))


@operator(
    "SegmentOneHot",
    wrt=(),
    padding=counted("lengths", "indices"),
    ragged=("indices",),
    static=("size",),
)
def segment_one_hot(lengths: Rows, indices: Rows, size: np.ndarray | int) -> Rows:
    """A row for each list, with 1 in the columns of its ids: [B], [N] -> [B, size] float32."""
    lists, last, valid = _by_column(lengths, indices, _width(size))
    return lists.per_list(nan_unless(valid, (last >= 0).astype(jnp.float32)))


@operator(
    "BatchSparseToDense",
    wrt=("values",),
    padding=counted(),
    ragged=("indices", "values"),
    shape_only=("like",),
)
def batch_sparse_to_dense(
    lengths: Rows,
    indices: Rows,
    values: Rows,
    like: Rows | None = None,
    *,
    dense_last_dim: int = -1,
    default_value: float = 0.0,
) -> Rows:
    """A row for each list, with its values in the columns `indices`: [B], [N], [N] -> [B, D].

    D is `dense_last_dim`, or the width of `like`. Of two values for a column, the later counts.
    """
    expect_rank(values, "values", 1)
    expect(like is None or like.ndim == 2, "`like` must have rank 2")
    width = dense_last_dim if like is None else like.shape[1]
    expect(width > 0, "give `like` or a positive `dense_last_dim`")
    expect(dense_last_dim in (-1, width), "`like` and `dense_last_dim` disagree")
    lists, last, valid = _by_column(lengths, indices, width)
    dense = take(aligned({"indices": indices, "values": values})[1], last, default_value)
    return lists.per_list(nan_unless(valid, dense))


@operator("BatchDenseToSparse", wrt=("dense",), padding=counted(), ragged=("indices",))
def batch_dense_to_sparse(lengths: Rows, indices: Rows, dense: Rows) -> Rows:
    """For each id of list b, dense[b, id]: [B], [N], [B, D] -> [N]."""
    expect_rank(indices, "indices", 1)
    expect_rank(dense, "dense", 2)
    lists, columns = Lists.over(lengths, indices, "indices"), valid_ids(indices, dense.shape[1])
    cells = aligned({"lengths": lengths, "dense": dense})[1].ravel()
    at = jnp.where(columns < 0, -1, lists.owners * dense.shape[1] + columns)
    return with_rows_of(indices, take(cells, at, np.nan if is_float(dense) else 0))


@operator("DenseVectorToIdList", wrt=(), padding=counted())
def dense_vector_to_id_list(dense: Rows) -> tuple[Rows, Padded]:
    """The columns in which each row is not zero: [B, D] -> lengths [B] and ids [N], int32."""
    expect_rank(dense, "dense", 2)
    present = masked(dense) != 0
    cells = selection(present.ravel())
    ids = Padded(cells.buffer % max(1, dense.shape[1]), cells.count)
    return with_rows_of(dense, jnp.sum(present, axis=1, dtype=jnp.int32)), ids


def id_constants(ids: tuple[int, ...], name: str) -> jax.Array:
    """An argument's ids as int64, or as int32 where they fit and JAX has no wider type."""
    narrowed = np.array(ids, np.int64).astype(usable(np.int64))
    fix = "run this under jax.enable_x64(True)"
    expect(narrowed.tolist() == list(ids), f"{name} has an id that needs 64 bits", fix=fix)
    return jnp.asarray(narrowed)


@operator(
    "SparseToDenseMask",
    wrt=("values",),
    padding=counted("indices", "values", "lengths"),
    ragged=("indices", "values"),
    strings=True,
)
def sparse_to_dense_mask(
    indices: Rows,
    values: Rows,
    default: jax.Array,
    lengths: Rows | None = None,
    *,
    mask: tuple[int, ...],
    return_presence_mask: bool = False,
    max_skipped_indices: int | None = None,
) -> Rows | tuple[Rows, Rows]:
    """Looks the ids `mask` up in each map of ids to values: [N], [N, ...], [B] -> [B, K, ...].

    An absent id gives `default`, and a repeated one its last value. Without lengths there is one
    map and no axis B. `return_presence_mask` adds [B, K], true where an id was found. A batch may
    hold at most `max_skipped_indices` negative ids.
    """
    expect_integers(indices, "indices")
    expect_rank(indices, "indices", 1)
    expect(len(set(mask)) == len(mask), "mask names an id twice")
    ids, rows = aligned({"indices": indices, "values": values})
    got = f"{default.dtype}{default.shape}, for values of {rows.dtype}{rows.shape}"
    expect(default.size == np.prod(rows.shape[1:]), "default must be as large as a value", got=got)
    if max_skipped_indices is not None:
        negative = jnp.sum(ids < 0)
        require(negative <= max_skipped_indices, "too many ids are negative", got="{n}", n=negative)
    whole = jnp.full(1, count_of(indices), jnp.int32)
    lists = Lists.over(whole if lengths is None else lengths, indices, "indices")
    last = _last_in_cell(lists, last_positions(id_constants(mask, "mask"), ids), len(mask))
    filler = jnp.reshape(default, rows.shape[1:]).astype(rows.dtype)
    dense = jnp.where(per_row(last >= 0, rows.ndim + 1), take(rows, last), filler)
    result, found = (x[0] if lengths is None else lists.per_list(x) for x in (dense, last >= 0))
    return (result, found) if return_presence_mask else result
