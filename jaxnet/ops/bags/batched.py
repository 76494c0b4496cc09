"""Pools and updates many tables at once."""

from __future__ import annotations

from collections.abc import Sequence

import jax
import jax.numpy as jnp

from jaxnet.ops.bags.layout import Bags, Read, averaged, list_of_each_id
from jaxnet.ops.bags.operators import pooled_rows
from jaxnet.ops.padding import Padded
from jaxnet.ops.repeats import sum_repeats

SGD, ADAGRAD, ROW_WISE_ADAGRAD = range(3)


def pool(
    tables: Sequence[jax.Array], bags: Bags, reads: Sequence[Read]
) -> tuple[jax.Array, jax.Array]:
    outs, bad = [], []
    at = jnp.arange(len(bags.ids), dtype=jnp.int32)
    for table, read in zip(tables, reads):
        ids = jnp.roll(bags.ids, -bags.starts()[read.feature])
        outs.append(pooled_rows(table, ids, bags.lengths[read.feature], bags.weights, read.mean))
        wrong = ((ids < 0) | (ids >= len(table))) & (at < bags.counts[read.feature])
        bad.append(jnp.min(jnp.where(wrong, at, len(at))))
    return jnp.concatenate(outs, 1), jnp.stack(bad)


def update(
    rule: int,
    tables: Sequence[jax.Array],
    moments: Sequence[jax.Array],
    bags: Bags,
    reads: Sequence[Read],
    gradient: jax.Array,
    rates: jax.Array,
    ok: jax.Array,
) -> tuple[list[jax.Array], list[jax.Array]]:
    new, new_moments, column = [], [], 0
    for at, (table, read) in enumerate(zip(tables, reads)):
        lengths = bags.lengths[read.feature]
        g = gradient[:, column : column + table.shape[1]]
        column += table.shape[1]
        g = (averaged(g, lengths) if read.mean else g)[list_of_each_id(lengths, len(bags.ids))]
        g = g if bags.weights is None else g * bags.weights[:, None]
        ids = jnp.roll(bags.ids, -bags.starts()[read.feature])
        unique, g = sum_repeats(Padded(ids, jnp.where(ok, bags.counts[read.feature], 0)), g)
        rows, (rate, epsilon, decay) = unique.buffer, rates[at]
        if rule != SGD:
            g = g + decay * table[rows]
            h = moments[at][rows] + (g * g if rule == ADAGRAD else jnp.mean(g * g, 1))
            new_moments.append(moments[at].at[rows].set(h, mode="drop"))
            g = g / (jnp.sqrt(h).reshape(len(g), -1) + epsilon)
        new.append(
            table.at[rows].set(table[rows] * (decay if rule == SGD else 1) + rate * g, mode="drop")
        )
    return new, new_moments
