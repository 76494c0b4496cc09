"""Shares keys out among shards, and brings the results back. Key k goes to shard k mod S."""

from __future__ import annotations

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

from jaxnet.ops.checks import expect, expect_integers, expect_rank, require
from jaxnet.ops.padding import Padded, Rows, buffer_of, count_of, counted, live, with_rows_of
from jaxnet.ops.ragged.lists import Lists
from jaxnet.ops.ragged.rows import (
    flattened,
    iota,
    nan_unless,
    running_total,
    selection,
    slices_for,
    take,
    valid_ids,
)
from jaxnet.ops.registry import operator

__all__ = ["gather_by_key", "key_split", "lengths_partition", "partition"]


def _membership(keys: Rows, shards: int) -> jax.Array:
    """Whether each shard has each key: [S, N]."""
    expect_integers(keys, "keys")
    return (buffer_of(keys) % shards == iota(shards)[:, None]) & live(keys)


def _shard_count(shards: int | None, num_outputs: int, inputs: int) -> int:
    count = num_outputs // inputs if shards is None else shards
    expect(
        count > 0 and num_outputs in (0, count * inputs),
        "there must be an output for each input on each shard",
        got=f"{inputs} inputs and {num_outputs} outputs",
        fix="outside a net, pass `shards`",
    )
    return count


def _split(
    keys: Rows, extras: tuple[Rows, ...], shards: int, pack: bool, real: jax.Array | bool
) -> tuple[jax.Array, list[list[Padded]]]:
    flat = flattened(keys, keys.ndim)
    member = _membership(flat, shards) & real
    first = buffer_of(flat) // shards if pack else buffer_of(flat)
    columns = [first, *(buffer_of(slices_for(keys, x, "extras", "keys")[1]) for x in extras)]
    chosen = jax.vmap(selection)(member)
    stacks = [take(column, chosen.buffer) for column in columns]
    counts = list(chosen.count)
    return member, [[Padded(stack[s], counts[s]) for stack in stacks] for s in range(shards)]


@operator("Partition", wrt=("extras",), padding=counted(), ragged=("keys", "extras"), strings=True)
def partition(
    keys: Rows,
    *extras: Rows,
    pack_first_input: bool = False,
    shards: int | None = None,
    num_outputs: int = 0,
) -> tuple[Padded, ...]:
    """Splits keys [N...], and each of `extras` [N..., ...] with them, keeping their order.

    Returns the keys and extras of shard 0, then those of shard 1, and so on. `pack_first_input`
    gives k // S for each key, its row within the shard. A net takes S from its outputs.
    """
    count = _shard_count(shards, num_outputs, 1 + len(extras))
    _, parts = _split(keys, extras, count, pack_first_input, True)
    return tuple(x for shard in parts for x in shard)


@operator(
    "LengthsPartition", wrt=("extras",), padding=counted(), ragged=("keys", "extras"), strings=True
)
def lengths_partition(
    lengths: Rows,
    keys: Rows,
    *extras: Rows,
    pack_first_input: bool = False,
    shards: int | None = None,
    num_outputs: int = 0,
) -> tuple[Rows, ...]:
    """`Partition` for lists of keys. Each shard's outputs begin with its lengths, [B] int32."""
    expect_rank(keys, "keys", 1)
    count = _shard_count(shards, num_outputs, 2 + len(extras))
    lists = Lists.over(lengths, keys, "keys")
    member, parts = _split(keys, extras, count, pack_first_input, lists.filled)
    sizes = jax.ops.segment_sum(member.T.astype(jnp.int32), lists.owners, lists.size).T
    return tuple(x for s in range(count) for x in (with_rows_of(lengths, sizes[s]), *parts[s]))


def rejoined(member: jax.Array, parts: Sequence[Rows]) -> jax.Array:
    """Row i is the next row of the part s for which `member[s, i]` is true: -> [N, ...]."""
    kinds = sorted({(part.shape[1:], str(part.dtype)) for part in parts})
    expect(len(kinds) == 1, "the parts must have rows of one shape and type", got=str(kinds))
    wanted = jnp.sum(member, axis=1, dtype=jnp.int32)
    held = jnp.stack([jnp.asarray(count_of(part), jnp.int32) for part in parts])
    require(
        wanted == held,
        "a part does not have a row for each of its places",
        got="part {at} has {held} rows for {wanted} places",
        held=held,
        wanted=wanted,
    )
    firsts = np.cumsum([0, *(part.shape[0] for part in parts[:-1])], dtype=np.int32)
    places = jnp.max(jnp.where(member, running_total(member) - 1 + firsts[:, None], -1), axis=0)
    rows = take(jnp.concatenate([buffer_of(part) for part in parts]), places)
    return nan_unless(jnp.all(wanted == held), rows)


@operator("GatherByKey", wrt=("parts",), padding=counted(), ragged=("keys", "parts"), strings=True)
def gather_by_key(keys: Rows, *parts: Rows) -> Rows:
    """Undoes `Partition`: from each shard's rows [N_s, ...], a row for each key, [N..., ...]."""
    expect(parts, "there must be a shard")
    rows = rejoined(_membership(flattened(keys, keys.ndim), len(parts)), parts)
    return with_rows_of(keys, rows.reshape(*keys.shape, *rows.shape[1:]))


@operator("KeySplit", wrt=(), padding=counted(), ragged=("keys",))
def key_split(keys: Rows, *, categorical_limit: int) -> tuple[Padded, ...]:
    """For each k below `categorical_limit`, the positions at which the key is k, as int32."""
    expect(categorical_limit > 0, "categorical_limit must be positive")
    member = valid_ids(keys, categorical_limit, "keys").ravel() == iota(categorical_limit)[:, None]
    chosen = jax.vmap(selection)(member)
    return tuple(map(Padded, chosen.buffer, chosen.count))
