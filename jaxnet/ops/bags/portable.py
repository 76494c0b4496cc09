"""Pooling and the fused sparse update in `jax.numpy`: their definition, and what accelerators run.

Tables of one width share all the work on their ids. `in_chunks` is for a CPU; see `chunked`.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxnet.ops.bags import chunked
from jaxnet.ops.bags.layout import SGD, Bags, Read, averaged, list_of_each_id
from jaxnet.ops.bags.rules import State, stepped
from jaxnet.ops.bags.windows import DROP, IN_BOUNDS, Window, like_tables, part, scaled_rows, windows
from jaxnet.ops.repeats import find_repeats

_RUN = 8  # ids of a list that are added as they are gathered, before any row is written


def _run_sums(table: jax.Array, x: Window, first: jax.Array, end: jax.Array, run: int) -> jax.Array:
    """For each `first`, the sum of the rows of up to `run` ids from there, short of `end`."""
    total = jnp.zeros((len(first), table.shape[1]), jnp.float32)
    for member in range(run):
        at = jnp.clip(first + member, 0, len(x.rows) - 1)
        row = table.at[x.rows[at]].get(**IN_BOUNDS).astype(jnp.float32)
        row = row if x.weights is None else row * x.weights[at][:, None]
        inside = first + member < end
        instead = jnp.where(inside, jnp.float32(jnp.nan), 0)  # a bad id spoils its list
        total += jnp.where((inside & x.known[at])[:, None], row, instead[:, None])
    return total


def _runs(lengths: jax.Array, run: int, most: int) -> tuple[tuple[jax.Array, ...], jax.Array]:
    """Cuts lists into runs: the list, first place and end of each, and how many there are."""
    ends, runs = jnp.cumsum(lengths, dtype=jnp.int32), (lengths + run - 1) // run
    owners = list_of_each_id(runs, most)
    before = (jnp.cumsum(runs, dtype=jnp.int32) - runs)[owners]
    firsts = (ends - lengths)[owners] + (jnp.arange(most, dtype=jnp.int32) - before) * run
    return (owners, firsts, ends[owners]), jnp.sum(runs, dtype=jnp.int32)


def _sum_lists(
    tables: Sequence[jax.Array], xs: Window, single: bool, in_chunks: bool
) -> list[jax.Array]:
    lists, size = xs.lengths.shape[1], xs.rows.shape[1]
    if single:
        ends = jnp.cumsum(xs.lengths, 1, jnp.int32)
        starts = ends - xs.lengths
        return [_run_sums(x, part(xs, at), starts[at], ends[at], 1) for at, x in enumerate(tables)]
    run = _RUN if size >= _RUN * lists else 2
    most = -(-size // run) + lists
    most += -most % chunked.CHUNK if most > chunked.CHUNK else 0
    runs, counts = jax.vmap(lambda lengths: _runs(lengths, run, most))(xs.lengths)

    def adding(at: int) -> chunked.Pass:
        def add(pooled: jax.Array, owner: jax.Array, first: jax.Array, end: jax.Array) -> Any:
            sums = _run_sums(tables[at], x, first, end, run)
            return pooled.at[owner].add(sums, indices_are_sorted=True, **DROP)

        x = part(xs, at)
        return chunked.Pass(add, part(runs, at), counts[at])

    empty = jnp.zeros((lists, tables[0].shape[1]), jnp.float32)
    if not (in_chunks and chunked.suits(most)):
        return [p.body(empty, *p.arrays) for p in map(adding, range(len(tables)))]
    teams = [list(map(adding, team)) for team in chunked.teams(range(len(tables)))]
    return [sums for team in teams for sums in chunked.together(team, [empty] * len(team))]


def findings(bags: Bags, reads: Sequence[Read], first_bad: jax.Array) -> jax.Array:
    """Five numbers for each table, [5, T], from the place of its first bad id (or its count).

    They are its feature's shortest length, the sum of its lengths, its count, that place, and
    the id there (or 0).
    """
    features = np.array([read.feature for read in reads])
    lengths, counts = bags.lengths[features], bags.counts[features]
    bad_ids = jnp.where(first_bad < counts, bags.ids[bags.starts()[features] + first_bad], 0)
    totals = jnp.sum(lengths, 1, dtype=bags.ids.dtype)
    return jnp.stack([lengths.min(1), totals, counts, first_bad, bad_ids])


def pool(
    tables: Sequence[jax.Array], bags: Bags, *, reads: Sequence[Read], in_chunks: bool
) -> tuple[jax.Array, jax.Array]:
    """The pooled rows of all tables side by side, [B, sum of widths], and `findings` to check."""
    pooled, first_bad = {}, jnp.zeros(len(tables), jnp.int32)
    for group in like_tables(tables, bags, reads):
        like = [tables[at] for at in group]
        xs = windows(like, bags, [reads[at] for at in group])
        single = reads[group[0]].feature in bags.single
        for at, sums, lengths in zip(group, _sum_lists(like, xs, single, in_chunks), xs.lengths):
            pooled[at] = averaged(sums, lengths) if reads[at].mean else sums
        places = jnp.where(
            xs.known, xs.used[:, None], jnp.arange(xs.rows.shape[1], dtype=jnp.int32)
        )
        first_bad = first_bad.at[np.array(group)].set(jnp.minimum(places.min(1), xs.used))
    in_order = [pooled[at] for at in range(len(tables))]
    return jnp.concatenate(in_order, 1), findings(bags, reads, first_bad)


def take(table: jax.Array, ids: jax.Array, *, in_chunks: bool) -> tuple[jax.Array, jax.Array]:
    """The float32 row of each id, or NaN for one that is out of range; and their first number.

    What uses that number waits until the table has been read, and leaves the rows free to reuse.
    """
    known = (ids >= 0) & (ids < len(table))
    rows = table.at[jnp.where(known, ids, 0)].get(**IN_BOUNDS).astype(jnp.float32)
    rows = jnp.where(known[..., None], rows, jnp.nan)
    return rows, jax.lax.optimization_barrier(rows).ravel()[0]


def _summed(x: Window, pooled: jax.Array, bound: int) -> tuple[jax.Array, ...]:
    """The distinct rows, the gradient of each, and how often it was used."""
    size = len(x.rows)
    distinct, slots = find_repeats(x.rows, x.known, bound)
    owners = jnp.minimum(list_of_each_id(x.lengths, size), len(pooled) - 1)
    rows = scaled_rows(pooled, owners, x.factors())
    sums = jnp.zeros_like(rows).at[slots].add(rows, **DROP)
    return distinct.buffer, sums, jnp.zeros(size, jnp.int32).at[slots].add(1, **DROP)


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
    states: list[State] = [(x, None if rule == SGD else moments[at]) for at, x in enumerate(tables)]
    edges = np.cumsum([0] + [table.shape[1] for table in tables])

    def pooled(at: int, zero: Any = 0) -> jax.Array:
        columns = lax.dynamic_slice_in_dim(gradient, int(edges[at]) + zero, tables[at].shape[1], 1)
        return averaged(columns, bags.lengths[reads[at].feature]) if reads[at].mean else columns

    def wanted(group: Sequence[int], zero: Any = 0) -> Window:
        tied = dataclasses.replace(bags, counts=bags.counts + zero, lengths=bags.lengths + zero)
        xs = windows([tables[at] for at in group], tied, [reads[at] for at in group])
        return xs._replace(known=xs.known & ok)

    def alone(at: int, zero: jax.Array) -> tuple[Window, jax.Array]:
        return part(wanted([at], zero), 0), pooled(at, zero)

    def step(at: int) -> Any:
        return functools.partial(stepped, rates=rates[at], rule=rule, decays=decays)

    for group in like_tables(tables, bags, reads):
        if in_chunks and chunked.suits(bags.window(reads[group[0]].feature)):
            for team in chunked.teams(group):
                inputs = [functools.partial(alone, at) for at in team]
                new = chunked.update([states[at] for at in team], inputs, list(map(step, team)))
                for at, state in zip(team, new):
                    states[at] = state
            continue
        summed = functools.partial(_summed, bound=max(len(tables[at]) for at in group))
        stacked = jax.vmap(summed)(wanted(group), jnp.stack([pooled(at) for at in group]))
        for place, at in enumerate(group):
            states[at] = step(at)(states[at], *part(stacked, place))
    return [table for table, _ in states], [h for _, h in states if h is not None]
