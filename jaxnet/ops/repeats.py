"""Finds the ids that occur more than once in a batch."""

from __future__ import annotations

import jax
import jax.numpy as jnp

from jaxnet.ops.padding import Padded, Rows, buffer_of, live, resized


def sum_repeats(ids: Rows, values: Rows) -> tuple[Padded, jax.Array]:
    """The distinct ids, and the sum of `values` for each: [N], [N, ...] -> [U], [N, ...].

    The ids must not be negative. Past the count, ids are the largest of their type, so that a
    scatter in "drop" mode passes over them, and sums are zero.
    """
    size, nowhere = ids.shape[0], jnp.iinfo(ids.dtype).max
    keys = jnp.where(live(ids), buffer_of(ids), nowhere)
    distinct, slots = jnp.unique(keys, return_inverse=True, size=size, fill_value=nowhere)
    slots = jnp.where(live(ids), slots, size)
    sums = jax.ops.segment_sum(resized(buffer_of(values), size), slots, size)
    return Padded(distinct, jnp.sum(distinct != nowhere, dtype=jnp.int32)), sums
