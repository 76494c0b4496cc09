"""The largest values of each list or row. Of equal values, the earlier comes first."""

from __future__ import annotations

import jax
import jax.numpy as jnp

from jaxnet.ops.checks import expect, expect_floats, expect_rank
from jaxnet.ops.padding import Padded, Rows, buffer_of, counted, with_rows_of
from jaxnet.ops.ragged.lists import Lists
from jaxnet.ops.ragged.packing import unpack_segments
from jaxnet.ops.ragged.rows import as_int64, flattened, sorted_runs, take
from jaxnet.ops.registry import operator

__all__ = ["flexible_top_k", "lengths_top_k"]


@operator("LengthsTopK", wrt=("data",), padding=counted(), ragged=("data",))
def lengths_top_k(data: Rows, lengths: Rows, *, k: int) -> tuple[Rows, Rows]:
    """The `k` largest values of each list, and their places in it: [N], [B] -> [B, k], [B, k].

    A shorter list is filled up with the value 0 and the place -1.
    """
    expect(k > 0, "k must be positive", got=str(k))
    expect_floats(data, "data")
    expect_rank(data, "data", 1)
    lists, values = Lists.over(lengths, data, "data"), buffer_of(data)
    order, _ = sorted_runs(lists.owners, -jax.lax.stop_gradient(values))
    best = take(order, lists.cells(k), -1)
    places = jnp.where(best < 0, -1, best - lists.starts[:, None])
    return lists.per_list(take(values, best)), with_rows_of(lengths, places)


@operator("FlexibleTopK", wrt=("data",), padding=counted())
def flexible_top_k(data: Rows, lengths: Rows) -> tuple[Padded, Padded]:
    """The lengths[i] largest values of row i, end to end, and their columns as int64.

    [B..., D], [B] -> [N], [N].
    """
    expect(data.ndim > 0, "data must have rank 1 or more", got="a scalar")
    rows = flattened(data, data.ndim - 1)
    best = jax.lax.top_k(buffer_of(rows), data.shape[-1])
    values, columns = (unpack_segments(lengths, with_rows_of(rows, x)) for x in best)
    return values, as_int64(columns)
