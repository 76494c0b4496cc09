"""Finds, merges and hashes ids."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxnet.ops.checks import expect, expect_integers, expect_rank
from jaxnet.ops.padding import (
    Padded,
    Rows,
    buffer_of,
    count_of,
    counted,
    live,
    masked,
    rowwise,
    with_rows_of,
)
from jaxnet.ops.ragged import reductions
from jaxnet.ops.ragged.lists import Lists
from jaxnet.ops.ragged.rows import (
    aligned,
    as_int64,
    picked,
    running_total,
    selection,
    sorted_runs,
    take,
)
from jaxnet.ops.registry import operator

__all__ = ["find", "find_duplicate_elements", "index_hash", "merge_id_lists", "unique"]


def _runs(x: Rows, name: str) -> tuple[jax.Array, jax.Array]:
    """`sorted_runs` of a vector. Its padding stays at the end, and begins no run."""
    expect_rank(x, name, 1)
    keys = (~live(x), masked(x)) if isinstance(x, Padded) else (buffer_of(x),)
    order, begins = sorted_runs(*keys)
    return order, begins & live(x)


def _unsorted(x: jax.Array, order: jax.Array) -> jax.Array:
    return jnp.zeros_like(x).at[order].set(x, unique_indices=True)


@operator("Unique", wrt=(), padding=counted(), ragged=("ids",))
def unique(ids: Rows) -> tuple[Padded, Rows]:
    """The distinct ids in ascending order, and where each id is among them: [N] -> [U], [N]."""
    order, begins = _runs(ids, "ids")
    distinct = picked(take(buffer_of(ids), order), selection(begins))
    return distinct, with_rows_of(ids, _unsorted(running_total(begins) - 1, order))


@operator("FindDuplicateElements", wrt=(), padding=counted(), ragged=("data",), strings=True)
def find_duplicate_elements(data: Rows) -> Padded:
    """The positions of the elements that have occurred before: [N] -> [M] int64."""
    order, begins = _runs(data, "data")
    return as_int64(selection(~_unsorted(begins, order) & live(data)))


def last_positions(keys: Rows, queries: jax.Array) -> jax.Array:
    """Where each query last occurs in the integers `keys`, or -1."""
    if keys.shape[0] == 0:
        return jnp.full(queries.shape, -1, jnp.int32)
    filled = masked(keys, jnp.iinfo(keys.dtype).max)
    order, _ = sorted_runs(filled)
    ranked = take(filled, order)
    after = jnp.searchsorted(ranked, queries, side="right").astype(jnp.int32)
    at = jnp.minimum(after, count_of(keys)) - 1
    return jnp.where(take(ranked, at) == queries, take(order, at, -1), -1)


@operator("Find", wrt=(), padding=counted(), ragged=("index", "query"))
def find(index: Rows, query: Rows, *, missing_value: int = -1) -> Rows:
    """Where each element of `query` last occurs in the vector `index`, or `missing_value`."""
    expect_integers(index, "index")
    expect_rank(index, "index", 1)
    at = last_positions(index, buffer_of(query))
    return with_rows_of(query, jnp.where(at < 0, missing_value, at).astype(index.dtype))


# The positions of the ids, for up to 128 features. Further ones would keep exact shapes.
_EVERY_SECOND: Any = tuple(range(1, 256, 2))


@operator("MergeIdLists", wrt=(), padding=counted(), ragged=_EVERY_SECOND)
def merge_id_lists(*lengths_and_ids: Rows) -> tuple[Rows, Padded]:
    """The sorted union of each example's lists, given lengths, ids, lengths, ids, ...

    Returns the lengths [B] and the ids.
    """
    lengths, ids = lengths_and_ids[::2], lengths_and_ids[1::2]
    expect(ids and len(lengths) == len(ids), "each array of lengths needs its ids after it")
    sizes = aligned({f"lengths {at}": x for at, x in enumerate(lengths)})
    for x in ids:
        expect_rank(x, "the ids", 1)
    owners = jnp.concatenate(
        [
            Lists.over(*pair, f"ids {at}", f"lengths {at}").owners
            for at, pair in enumerate(zip(sizes, ids))
        ]
    )
    values = jnp.concatenate([masked(x) for x in ids])
    order, begins = sorted_runs(owners, values)
    keep = begins & (take(owners, order) < len(sizes[0]))
    merged = reductions.total(keep.astype(jnp.int32), take(owners, order), len(sizes[0]))
    return with_rows_of(lengths[0], merged), picked(take(values, order), selection(keep))


@operator("IndexHash", wrt=(), padding=rowwise())
def index_hash(indices: jax.Array, *, seed: int = 0, modulo: int = 2**31 - 1) -> jax.Array:
    """Scatters ids over [0, modulo), to the same places as Caffe2 does.

    From h = 0xDEADBEEF * seed, each signed byte b of the id gives h = 65537 * h + b, wrapping in
    the id's own type. So an int32 and an int64 id of one value go to different places.
    """
    ids = buffer_of(indices)
    expect(ids.dtype in (np.int32, np.int64), "indices must be int32 or int64", got=str(ids.dtype))
    expect(
        ids.dtype == indices.dtype,
        "int64 ids would be hashed as int32, which sends them to other places",
        fix="call under jax.enable_x64(True), or pass int32 ids if those are meant",
    )
    limit, bits = int(np.iinfo(ids.dtype).max), 8 * ids.dtype.itemsize
    expect(0 < modulo <= limit, f"modulo must be from 1 to {limit}", got=str(modulo))
    hashed = jnp.asarray(np.uint64(0xDEADBEEF * seed % 2**64).astype(ids.dtype))
    for shift in range(bits - 8, -8, -8):
        hashed = hashed * 65537 + ((ids << shift) >> (bits - 8))
    return hashed % modulo
