"""Loops that move rows a chunk at a time, which suits a CPU when a table is read with many ids.

They stop at the true count and keep their temporaries in the cache. Scratch memory matters as
much: XLA allocates it anew for each call, and faulting it in can cost more than the step.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxnet.ops.bags.layout import list_of_each_id
from jaxnet.ops.bags.rules import State
from jaxnet.ops.bags.windows import DROP, Window, scaled_rows
from jaxnet.ops.repeats import representatives

CHUNK = 1024
_LANES = 16
_TEAM = 2


def suits(size: int) -> bool:
    return size >= 4 * CHUNK and size % CHUNK == 0


def teams(tables: Sequence[int]) -> list[Sequence[int]]:
    """Loops that share scratch run one after another, so each takes two tables, for two threads."""
    return [tables[at : at + _TEAM] for at in range(0, len(tables), _TEAM)]


class Pass(NamedTuple):
    """`carry = body(carry, *chunks)` over `arrays`. Chunks past `used` must change nothing."""

    body: Callable[..., Any]
    arrays: Any
    used: jax.Array


def together(passes: Sequence[Pass], carries: Sequence[Any]) -> list[Any]:
    """Makes passes over arrays of one size in one loop, as far as the longest needs."""

    def turn(at: jax.Array, carries: list[Any]) -> list[Any]:
        cut = lambda x: lax.dynamic_slice_in_dim(x, at * CHUNK, CHUNK)  # noqa: E731
        return [p.body(carry, *jax.tree.map(cut, p.arrays)) for p, carry in zip(passes, carries)]

    count = functools.reduce(jnp.maximum, [p.used for p in passes])
    return list(lax.fori_loop(jnp.int32(0), (count + CHUNK - 1) // CHUNK, turn, list(carries)))


def _numbered(flags: jax.Array) -> tuple[jax.Array, jax.Array]:
    """A number of its own from 0 up for each flag that is set, and how many there are.

    The numbers follow no useful order, which makes this several times quicker than `cumsum`.
    """
    lanes = flags.astype(jnp.int32).reshape(_LANES, -1)
    totals = sum(lanes[1:], lanes[0])
    numbers = [jnp.cumsum(totals, dtype=jnp.int32) - totals]
    for lane in lanes:
        numbers.append(numbers[-1] + lane)
    return jnp.concatenate(numbers[:-1]), numbers[-1][-1]


class _Round(NamedTuple):
    gradients: jax.Array  # those of the lists, then spare rows
    summing: Pass  # over `gradients`
    stepping: Callable[[jax.Array], Pass]  # over the state, given the summed gradients
    is_last: jax.Array


def _round(
    x: Window, pooled: jax.Array, past_the_table: int, step: Callable[..., State], number: jax.Array
) -> _Round:
    """An id that occurs once finds its gradient in that of its list.

    Only the others are summed, in spare rows, of which a usual batch needs fewer than a round has.
    """
    size, lists = len(x.rows), len(pooled)
    room = size // 8
    chosen = jnp.where(x.known, representatives(x.rows, x.known, past_the_table), size)
    uses = jnp.zeros(size, jnp.int32).at[chosen].add(1, **DROP)
    is_single = (uses == 1) & (number == 0)
    single, singles = _numbered(is_single)
    repeated, repeats = (n - number * room for n in _numbered(uses > 1))
    is_summed = (uses > 1) & (repeated >= 0) & (repeated < room)
    owners = jnp.minimum(list_of_each_id(x.lengths, size), lists - 1)
    spare = jnp.where(is_summed, lists + repeated, lists + room)
    spare_of_each = spare.at[chosen].get(mode="fill", fill_value=lists + room)
    turns = jnp.where(is_single, single, jnp.where(is_summed, singles + repeated, size))

    def in_turn(values: jax.Array, fill: int = 0) -> jax.Array:
        return jnp.full(size, fill, values.dtype).at[turns].set(values, **DROP)

    distinct = (
        in_turn(x.rows, past_the_table),
        in_turn(jnp.where(is_summed, spare, owners)),
        in_turn(uses),
        None if x.weights is None else in_turn(jnp.where(is_summed, 1, x.weights)),
    )

    def add(sums: jax.Array, row: jax.Array, owner: jax.Array, factor: jax.Array) -> jax.Array:
        return sums.at[row].add(scaled_rows(pooled, owner, factor), **DROP)

    def stepping(gradients: jax.Array) -> Pass:
        def apply(state: State, rows: jax.Array, source: Any, uses: Any, weight: Any) -> State:
            factor = (rows < past_the_table).astype(pooled.dtype) if weight is None else weight
            # With two readers, XLA would write out the bare gather. The minimum keeps these apart.
            again = scaled_rows(gradients, jnp.minimum(source, lists + room), factor)
            return step(state, rows, scaled_rows(gradients, source, factor), uses, g_again=again)

        return Pass(apply, distinct, singles + jnp.minimum(repeats, room))

    gradients = jnp.concatenate([pooled, jnp.zeros((room, pooled.shape[1]), pooled.dtype)])
    summing = Pass(add, (spare_of_each, owners, x.factors()), x.used)
    return _Round(gradients, summing, stepping, repeats <= room)


def update(
    states: Sequence[State],
    inputs: Sequence[Callable[[jax.Array], tuple[Window, jax.Array]]],
    steps: Sequence[Callable[..., State]],
) -> list[State]:
    """For a team of like tables, calls `step(state, rows, gradients, uses)` on every row read.

    An input returns its table's window and gradient by list. It must add the zero that it is given
    to what it reads. That keeps its work inside the loop, where all teams share one scratch.
    """

    def turn(carry: tuple[list[State], Any, jax.Array]) -> tuple[list[State], Any, jax.Array]:
        states, _, number = carry
        rounds = [
            _round(*read(jnp.minimum(number, 0)), len(state[0]), step, number)
            for state, read, step in zip(states, inputs, steps)
        ]
        sums = together([r.summing for r in rounds], [r.gradients for r in rounds])
        states = together([r.stepping(summed) for r, summed in zip(rounds, sums)], states)
        return states, jnp.stack([r.is_last for r in rounds]).all(), number + 1

    start = list(states), jnp.bool_(False), jnp.int32(0)
    return lax.while_loop(lambda carry: ~carry[1], turn, start)[0]
