"""Pooling and the fused sparse update in `jax.numpy`: their definition, and what accelerators run.

With `in_chunks`, rows are moved in loops that stop at the true count and keep their temporaries
in a CPU's cache. An accelerator does better with one pass over a feature's whole window.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxnet.ops.bags.layout import ADAGRAD, SGD, Bags, Read, averaged, list_of_each_id
from jaxnet.ops.repeats import find_repeats

_CHUNK = 2048
_GROUP = 8  # ids of a list that are added as they are gathered, before any row is written
_UNSAFE: dict[str, Any] = {"mode": "promise_in_bounds", "wrap_negative_indices": False}
_DROP: dict[str, Any] = {"mode": "drop", "wrap_negative_indices": False}


class _Feature(NamedTuple):
    """One feature's window on the shared buffer."""

    rows: jax.Array  # its ids as int32, with 0 for a bad one and past the count
    known: jax.Array  # where there is a good id
    weights: jax.Array | None
    lengths: jax.Array
    used: jax.Array  # how many ids it has
    single: bool


def _feature(bags: Bags, feature: int, table: jax.Array) -> _Feature:
    size, count = bags.window(feature), bags.counts[feature]
    start = bags.starts()[feature]

    def window(values: jax.Array) -> jax.Array:
        return values.at[start + jnp.arange(size, dtype=jnp.int32)].get(mode="clip")

    ids = window(bags.ids)
    known = (ids >= 0) & (ids < len(table)) & (jnp.arange(size, dtype=jnp.int32) < count)
    weights = None if bags.weights is None else jnp.where(known, window(bags.weights), 0)
    rows = jnp.where(known, ids, 0).astype(jnp.int32)
    return _Feature(rows, known, weights, bags.lengths[feature], count, feature in bags.single)


def _is_chunked(size: int, in_chunks: bool) -> bool:
    return in_chunks and size >= 2 * _CHUNK and size % _CHUNK == 0


def _over(
    arrays: Sequence[Any], count: jax.Array, in_chunks: bool, body: Callable[..., Any], carry: Any
) -> Any:
    """`carry = body(carry, *arrays)`, on the whole arrays or on chunks of them up to `count`."""
    if not _is_chunked(len(arrays[0]), in_chunks):
        return body(carry, *arrays)

    def turn(at: jax.Array, carry: Any) -> Any:
        cut = lambda x: lax.dynamic_slice_in_dim(x, at * _CHUNK, _CHUNK)  # noqa: E731
        return body(carry, *jax.tree.map(cut, arrays))

    return lax.fori_loop(jnp.int32(0), (count + _CHUNK - 1) // _CHUNK, turn, carry)


def _sum_lists(table: jax.Array, x: _Feature, in_chunks: bool) -> jax.Array:
    lists, size = len(x.lengths), len(x.rows)
    ends = jnp.cumsum(x.lengths, dtype=jnp.int32)

    def group_sums(first: jax.Array, end: jax.Array, members: int) -> jax.Array:
        total = jnp.zeros((len(first), table.shape[1]), table.dtype)
        for member in range(members):
            at = jnp.clip(first + member, 0, size - 1)
            row = table.at[x.rows[at]].get(**_UNSAFE)
            row = row if x.weights is None else row * x.weights[at][:, None]
            inside = first + member < end
            instead = jnp.where(inside, jnp.float32(jnp.nan), 0)  # a bad id spoils its list
            total += jnp.where((inside & x.known[at])[:, None], row, instead[:, None])
        return total

    if x.single:
        return group_sums(ends - x.lengths, ends, 1)
    members = _GROUP if size >= _GROUP * lists else 2
    groups = (x.lengths + members - 1) // members
    most = -(-size // members) + lists
    most += -most % _CHUNK if most > _CHUNK else 0
    owners = list_of_each_id(groups, most)
    before = (jnp.cumsum(groups, dtype=jnp.int32) - groups)[owners]
    firsts = (ends - x.lengths)[owners] + (jnp.arange(most, dtype=jnp.int32) - before) * members

    def add(pooled: jax.Array, owner: jax.Array, first: jax.Array, end: jax.Array) -> jax.Array:
        sums = group_sums(first, end, members)
        return pooled.at[owner].add(sums, indices_are_sorted=True, **_DROP)

    empty = jnp.zeros((lists, table.shape[1]), table.dtype)
    count = jnp.sum(groups, dtype=jnp.int32)
    pooled: jax.Array = _over((owners, firsts, ends[owners]), count, in_chunks, add, empty)
    return pooled


def pool(
    tables: Sequence[jax.Array], bags: Bags, *, reads: Sequence[Read], in_chunks: bool
) -> tuple[jax.Array, jax.Array]:
    """The pooled rows of all tables side by side, [B, sum of widths], and findings to check.

    These are five numbers for each table, [5, T]: its feature's shortest length, the sum of its
    lengths, its count, the place of its first id out of range (or the count), and that id (or 0).
    """
    pooled, findings = [], []
    for table, read in zip(tables, reads):
        x = _feature(bags, read.feature, table)
        sums = _sum_lists(table, x, in_chunks)
        pooled.append(averaged(sums, x.lengths) if read.mean else sums)
        places = jnp.arange(len(x.rows), dtype=jnp.int32)
        findings.append(jnp.min(jnp.where(x.known, x.used, places), initial=x.used))
    features, first_bad = np.array([read.feature for read in reads]), jnp.stack(findings)
    lengths, counts = bags.lengths[features], bags.counts[features]
    bad_ids = jnp.where(first_bad < counts, bags.ids[bags.starts()[features] + first_bad], 0)
    totals = jnp.sum(lengths, 1, dtype=bags.ids.dtype)
    return jnp.concatenate(pooled, 1), jnp.stack(
        [lengths.min(1), totals, counts, first_bad, bad_ids]
    )


def _summed(
    x: _Feature, slots: jax.Array, pooled: jax.Array, zeros: jax.Array, in_chunks: bool
) -> jax.Array:
    """The gradient of each distinct id, added into `zeros`."""

    def add(sums: jax.Array, slot: jax.Array, owner: jax.Array, weight: Any) -> jax.Array:
        rows = pooled.at[jnp.minimum(owner, len(pooled) - 1)].get(**_UNSAFE)
        return sums.at[slot].add(rows if weight is None else rows * weight[:, None], **_DROP)

    uses = slots, list_of_each_id(x.lengths, len(x.rows)), x.weights
    sums: jax.Array = _over(uses, x.used, in_chunks, add, zeros)
    return sums


def _stepped(
    state: tuple[Any, Any],
    rows: jax.Array,
    g: jax.Array,
    uses: Any,
    *,
    rates: jax.Array,
    rule: int,
    decays: bool,
) -> tuple[Any, Any]:
    """The table and its moments after a step on distinct `rows`."""
    (table, moments), (rate, epsilon, decay) = state, rates
    inside = jnp.minimum(rows, len(table) - 1)
    old = table.at[inside].get(**_UNSAFE)
    if rule == SGD:
        change = rate * g + (decay**uses - 1)[:, None] * old
    else:
        g = g + decay * old if decays else g
        squares = g * g if rule == ADAGRAD else jnp.mean(g * g, 1)
        moments = moments.at[rows].add(squares, unique_indices=True, **_DROP)
        moment = moments.at[inside].get(**_UNSAFE)
        change = g * (rate / (jnp.sqrt(moment) + epsilon)).reshape(len(g), -1)
    return table.at[rows].add(change, unique_indices=True, **_DROP), moments


def update(
    tables: Sequence[jax.Array],
    moments: Sequence[jax.Array],
    bags: Bags,
    gradient: jax.Array,
    rates: jax.Array,
    ok: jax.Array,
    *,
    reads: Sequence[Read],
    rule: int,
    decays: bool,
    in_chunks: bool,
) -> tuple[list[jax.Array], list[jax.Array]]:
    """One step of `rule` on each row that was read, with the gradients of its uses summed.

    `gradient` is that of `pool`'s result. `rates` has three numbers for each table: the rate,
    epsilon, and the weight decay or, for SGD, a factor on the row for each use. Without
    `decays`, the weight decays must be 0. Unless `ok`, nothing changes.
    """
    states: list[tuple[Any, Any]] = []
    # On a CPU, fresh memory costs more than the sums. So tables take turns with two buffers, and
    # each clears the rows that it has used.
    spare: dict[Any, jax.Array] = {}
    edges = np.cumsum([0] + [table.shape[1] for table in tables])
    for at, (table, read) in enumerate(zip(tables, reads)):
        x = _feature(bags, read.feature, table)
        pooled = gradient[:, edges[at] : edges[at + 1]]
        pooled = averaged(pooled, x.lengths) if read.mean else pooled
        distinct, slots = find_repeats(x.rows, x.known & ok, len(table))
        shape = len(x.rows), table.shape[1]
        zeros = (
            spare.pop((at % 2, shape))
            if (at % 2, shape) in spare
            else jnp.zeros(shape, jnp.float32)
        )
        sums = _summed(x, slots, pooled, zeros, in_chunks)
        uses = jnp.zeros(len(sums), jnp.float32).at[slots].add(1, **_DROP) if rule == SGD else None
        step = functools.partial(_stepped, rates=rates[at], rule=rule, decays=decays)
        state = table, None if rule == SGD else moments[at]
        states.append(_over((distinct.buffer, sums, uses), distinct.count, in_chunks, step, state))
        if _is_chunked(len(sums), in_chunks):
            spare[at % 2, shape] = _cleared(sums, distinct.count, after=states[-1][0])
    return [table for table, _ in states], [h for _, h in states if h is not None]


def _cleared(sums: jax.Array, count: jax.Array, after: jax.Array) -> jax.Array:
    """Zeroes the first `count` rows in place, once `after`, which reads them, is there."""
    # XLA copies a buffer unless it can see that its readers finish first.
    count = jnp.where(jnp.isnan(after[0, 0]), len(sums), count)
    blank = jnp.zeros((_CHUNK, sums.shape[1]), sums.dtype)
    clear = lambda at, sums: lax.dynamic_update_slice_in_dim(sums, blank, at * _CHUNK, 0)  # noqa: E731
    cleared: jax.Array = lax.fori_loop(jnp.int32(0), (count + _CHUNK - 1) // _CHUNK, clear, sums)
    return cleared
