"""Pools and updates many tables in one call, by the kernel where it can run."""

from __future__ import annotations

from functools import partial

import jax
import jax.numpy as jnp

from jaxnet.ops.bags import native, portable
from jaxnet.ops.bags.layout import FINDINGS, Bags, Read
from jaxnet.ops.twins import Twins


def _twins(name: str, everywhere: bool) -> Twins:
    definition, on_cpu = (partial(getattr(portable, name), in_chunks=x) for x in (False, True))
    return Twins(definition, getattr(native, name), on_cpu, everywhere)


_POOL, _TAKE, _UPDATE = _twins("pool", True), _twins("take", False), _twins("update", True)


def pool(tables: list[jax.Array], bags: Bags, reads: tuple[Read, ...]) -> tuple[jax.Array, ...]:
    """See `portable.pool`."""
    shape = bags.lengths.shape[1], sum(table.shape[1] for table in tables)
    results = (shape, jnp.float32), ((FINDINGS, len(tables)), bags.ids.dtype)
    return tuple(_POOL((tables, bags), results, reads=reads))


def take(table: jax.Array, ids: jax.Array) -> list[jax.Array]:
    """See `portable.take`."""
    shapes = (*ids.shape, table.shape[1]), ()
    return _TAKE((table, ids), [(shape, jnp.float32) for shape in shapes])


def update(
    tables: list[jax.Array],
    moments: list[jax.Array],
    bags: Bags,
    gradient: jax.Array,
    rates: jax.Array,
    ok: jax.Array,
    *,
    reads: tuple[Read, ...],
    rule: int,
    decays: bool,
) -> tuple[list[jax.Array], list[jax.Array]]:
    """See `portable.update`."""
    inputs = tables, moments, bags, gradient, rates, ok
    results = [(x.shape, x.dtype) for x in (*tables, *moments)]
    new = _UPDATE(inputs, results, reads=reads, rule=rule, decays=decays)
    return new[: len(tables)], new[len(tables) :]
