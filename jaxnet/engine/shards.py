"""Tables whose rows are spread over the devices of a mesh, and the lookups and updates on them.

Every device sees a step's ids, keeps those of its own rows, and pools or updates them as it would
a table of its own. No buffer depends on how the ids fall, so skew can drop none.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, PartitionSpec

from jaxnet.ops.bags import batched, portable
from jaxnet.ops.bags.layout import Bags, Read, averaged, list_of_each_id

AXIS = "shards"
SPLIT, WHOLE = PartitionSpec(AXIS), PartitionSpec()
_DROP: dict[str, Any] = {"mode": "drop", "wrap_negative_indices": False}


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class ShardedTable:
    """`shards` is S equal blocks of rows, and row `id` is at `id // S` in block `id % S`.

    `shape` is the whole table's.
    """

    shards: jax.Array
    rows: int = dataclasses.field(metadata={"static": True})
    mesh: Mesh = dataclasses.field(metadata={"static": True})

    @property
    def shape(self) -> tuple[int, ...]:
        return self.rows, *self.shards.shape[1:]

    @property
    def ndim(self) -> int:
        return self.shards.ndim

    @property
    def size(self) -> int:
        return int(np.prod(self.shape))

    @property
    def dtype(self) -> np.dtype:
        return self.shards.dtype

    def __len__(self) -> int:
        return self.rows

    def _places(self, ids: jax.Array) -> jax.Array:
        """On one device: each id's row in its shard, or past the shard if it is not there."""
        mine = (ids % self.mesh.size == jax.lax.axis_index(AXIS)) & (ids >= 0) & (ids < self.rows)
        return jnp.where(mine, ids // self.mesh.size, len(self.shards)).astype(jnp.int32)

    def take(self, ids: jax.Array) -> jax.Array:
        """`table[ids]` on every device, with zeros for ids out of range."""

        def local(shard: jax.Array, ids: jax.Array) -> jax.Array:
            return jax.lax.psum(shard.at[self._places(ids)].get(mode="fill", fill_value=0), AXIS)

        rows: jax.Array = _on_each(self.mesh, local, (SPLIT, WHOLE), WHOLE)(self.shards, ids)
        return rows

    def put(self, ids: jax.Array, rows: jax.Array) -> ShardedTable:
        """The table with `rows` at the distinct `ids`. Those out of range are passed over."""

        def local(shard: jax.Array, ids: jax.Array, rows: jax.Array) -> jax.Array:
            return shard.at[self._places(ids)].set(rows, **_DROP)

        shards = _on_each(self.mesh, local, (SPLIT, WHOLE, WHOLE), SPLIT)(self.shards, ids, rows)
        return dataclasses.replace(self, shards=shards)


def _on_each(mesh: Mesh, function: Callable[..., Any], inputs: Any, outputs: Any) -> Any:
    return jax.shard_map(function, mesh=mesh, in_specs=inputs, out_specs=outputs, check_vma=False)


def _own_ids(bags: Bags, shards: int) -> Bags:
    """On one device: the same lists with only the ids of its shard, as rows of that shard."""
    size = len(bags.ids)
    live = jnp.arange(size, dtype=jnp.int32) < jnp.sum(bags.counts)
    mine = live & (bags.ids % shards == jax.lax.axis_index(AXIS))
    kept_before = jnp.pad(jnp.cumsum(mine, dtype=jnp.int32), (1, 0))
    edges = bags.starts()[:, None] + jnp.pad(
        jnp.cumsum(bags.lengths, 1, jnp.int32), ((0, 0), (1, 0))
    )
    lengths = jnp.diff(kept_before.at[edges].get(mode="clip"), axis=1)

    def compacted(values: jax.Array) -> jax.Array:
        return (
            jnp.zeros_like(values).at[jnp.where(mine, kept_before[:-1], size)].set(values, **_DROP)
        )

    return dataclasses.replace(
        bags,
        ids=compacted(bags.ids // shards),
        lengths=lengths,
        counts=jnp.sum(lengths, 1, dtype=jnp.int32),
        weights=None if bags.weights is None else compacted(bags.weights),
    )


def _findings(tables: Sequence[ShardedTable], bags: Bags, reads: Sequence[Read]) -> jax.Array:
    """As `portable.findings` gives them. A bad id is laid to the smallest table that reads it."""
    features, rows = np.array([r.feature for r in reads]), np.array([t.rows for t in tables])
    limits = np.full(len(bags.counts) + 1, np.iinfo(np.int32).max, np.int32)
    np.minimum.at(limits, features, rows)
    owners, starts = list_of_each_id(bags.counts, len(bags.ids)), bags.starts()
    bad = (bags.ids < 0) | (bags.ids >= jnp.asarray(limits)[owners])
    places = jnp.arange(len(bags.ids), dtype=jnp.int32) - starts[owners]
    first = bags.counts.at[jnp.where(bad, owners, len(limits))].min(places, **_DROP)
    first_bad = jnp.where(limits[features] == rows, first[features], bags.counts[features])
    return portable.findings(bags, reads, first_bad)


def _shares(
    matrix: jax.Array, tables: Sequence[Any], bags: Bags, reads: Sequence[Read]
) -> jax.Array:
    """Divides the columns of averaged lists by their lengths, which no one shard knows."""
    edges = np.cumsum([table.shape[1] for table in tables])[:-1]
    parts = zip(jnp.split(matrix, edges, axis=1), reads)
    return jnp.concatenate(
        [averaged(x, bags.lengths[r.feature]) if r.mean else x for x, r in parts], 1
    )


def _sums(reads: Sequence[Read]) -> tuple[Read, ...]:
    return tuple(Read(read.feature) for read in reads)


def pool(tables: list[ShardedTable], bags: Bags, reads: tuple[Read, ...]) -> tuple[jax.Array, ...]:
    """`batched.pool`, with the result split by batch row where the devices divide it."""
    mesh = tables[0].mesh
    divides = bags.lengths.shape[1] % mesh.size == 0

    def local(shards: list[jax.Array], bags: Bags) -> jax.Array:
        partial, _ = batched.pool(shards, _own_ids(bags, mesh.size), _sums(reads))
        if divides:
            return jax.lax.psum_scatter(partial, AXIS, tiled=True)
        total: jax.Array = jax.lax.psum(partial, AXIS)
        return total

    each = _on_each(mesh, local, (SPLIT, WHOLE), SPLIT if divides else WHOLE)
    sums = each([table.shards for table in tables], bags)
    return _shares(sums, tables, bags, reads), _findings(tables, bags, reads)


def update(
    tables: list[ShardedTable],
    moments: list[ShardedTable],
    bags: Bags,
    gradient: jax.Array,
    rates: jax.Array,
    ok: jax.Array,
    *,
    reads: tuple[Read, ...],
    **options: Any,
) -> Any:
    """`batched.update`, on each shard for its own rows."""
    mesh = tables[0].mesh

    def local(state: Any, bags: Bags, *given: jax.Array) -> Any:
        own, own_moments = ([table.shards for table in part] for part in state)
        mine = _own_ids(bags, mesh.size)
        new = batched.update(own, own_moments, mine, *given, reads=_sums(reads), **options)
        return jax.tree.unflatten(jax.tree.structure(state), jax.tree.leaves(new))

    each = _on_each(mesh, local, (SPLIT, WHOLE, WHOLE, WHOLE, WHOLE), SPLIT)
    return each((tables, moments), bags, _shares(gradient, tables, bags, reads), rates, ok)
