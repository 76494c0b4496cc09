"""Static windows on the features of a `Bags`, so that like tables are handled as one."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxnet.ops.bags.layout import Bags, Read

IN_BOUNDS: dict[str, Any] = {"mode": "promise_in_bounds", "wrap_negative_indices": False}
DROP: dict[str, Any] = {"mode": "drop", "wrap_negative_indices": False}


class Window(NamedTuple):
    """The ids that a table is read with. For several tables, each array has an axis more."""

    rows: jax.Array  # as int32, with 0 for a bad id and past the count
    known: jax.Array  # where there is a good id
    weights: jax.Array | None
    lengths: jax.Array
    used: jax.Array  # how many ids there are

    def factors(self) -> jax.Array:
        return self.known.astype(jnp.float32) if self.weights is None else self.weights


def like_tables(tables: Sequence[jax.Array], bags: Bags, reads: Sequence[Read]) -> list[list[int]]:
    """The places of the tables, grouped by their width and the kind of their window."""
    groups: defaultdict[Hashable, list[int]] = defaultdict(list)
    for at, (table, read) in enumerate(zip(tables, reads)):
        groups[table.shape[1], read.feature in bags.single].append(at)
    return list(groups.values())


def windows(tables: Sequence[jax.Array], bags: Bags, reads: Sequence[Read]) -> Window:
    """Those of a group of like tables."""
    features = np.array([read.feature for read in reads])
    size, counts = bags.window(reads[0].feature), bags.counts[features]
    places = jnp.arange(size, dtype=jnp.int32)

    def cut(values: jax.Array) -> jax.Array:
        return values.at[bags.starts()[features, None] + places].get(mode="clip")

    ids, limits = cut(bags.ids), np.array([[len(table)] for table in tables], np.int32)
    known = (ids >= 0) & (ids < limits) & (places < counts[:, None])
    weights = None if bags.weights is None else jnp.where(known, cut(bags.weights), 0)
    rows = jnp.where(known, ids, 0).astype(jnp.int32)
    return Window(rows, known, weights, bags.lengths[features], counts)


def part(stacked: Any, at: int) -> Any:
    """One table's part of arrays that have an axis over the tables."""
    return jax.tree.map(lambda array: array[at], stacked)


def scaled_rows(matrix: jax.Array, rows: jax.Array, factors: jax.Array) -> jax.Array:
    """Worth using with factors of 1: XLA's CPU backend vectorizes this, but not a bare gather."""
    return matrix.at[rows].get(**IN_BOUNDS) * factors[:, None]
