"""Loops that move rows a chunk at a time, which suits a CPU when a table is read with many ids.

They stop at the true count and keep their temporaries in the cache. Scratch memory matters as
much: XLA allocates it anew for each call, and faulting it in can cost more than the step.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from jaxnet.ops.bags.layout import list_of_each_id
from jaxnet.ops.bags.rules import State
from jaxnet.ops.bags.windows import DROP, Window, scaled_rows
from jaxnet.ops.repeats import representatives

CHUNK = 2048
_LANES = 16


def suits(size: int) -> bool:
    return size >= 2 * CHUNK and size % CHUNK == 0


def over(arrays: Any, count: jax.Array, body: Callable[..., Any], carry: Any) -> Any:
    """`carry = body(carry, *chunks)` for each chunk of `arrays` that begins below `count`."""

    def turn(at: jax.Array, carry: Any) -> Any:
        cut = lambda x: lax.dynamic_slice_in_dim(x, at * CHUNK, CHUNK)  # noqa: E731
        return body(carry, *jax.tree.map(cut, arrays))

    return lax.fori_loop(jnp.int32(0), (count + CHUNK - 1) // CHUNK, turn, carry)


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


def _round(
    state: State, x: Window, pooled: jax.Array, step: Callable[..., State], number: jax.Array
) -> tuple[State, jax.Array]:
    """The state after one round, and whether another is needed.

    An id that occurs once finds its gradient in that of its list. Only the others are summed, in
    spare rows after those, of which a usual batch needs fewer than one round has.
    """
    size, lists, past_the_table = len(x.rows), len(pooled), len(state[0])
    room = size // 8
    chosen = jnp.where(x.known, representatives(x.rows, x.known, past_the_table), size)
    uses = jnp.zeros(size, jnp.int32).at[chosen].add(1, **DROP)
    is_single = (uses == 1) & (number == 0)
    single, singles = _numbered(is_single)
    repeated, repeats = (n - number * room for n in _numbered(uses > 1))
    is_summed = (uses > 1) & (repeated >= 0) & (repeated < room)
    owners = jnp.minimum(list_of_each_id(x.lengths, size), lists - 1)
    spare = jnp.where(is_summed, lists + repeated, lists + room)

    def add(sums: jax.Array, row: jax.Array, owner: jax.Array, factor: jax.Array) -> jax.Array:
        return sums.at[row].add(scaled_rows(pooled, owner, factor), **DROP)

    spare_of_each = spare.at[chosen].get(mode="fill", fill_value=lists + room)
    gradients = jnp.concatenate([pooled, jnp.zeros((room, pooled.shape[1]), pooled.dtype)])
    gradients = over((spare_of_each, owners, x.factors()), x.used, add, gradients)
    turns = jnp.where(is_single, single, jnp.where(is_summed, singles + repeated, size))

    def in_turn(values: jax.Array, fill: int = 0) -> jax.Array:
        return jnp.full(size, fill, values.dtype).at[turns].set(values, **DROP)

    def apply(state: State, rows: jax.Array, source: jax.Array, uses: Any, weight: Any) -> State:
        factor = (rows < past_the_table).astype(pooled.dtype) if weight is None else weight
        return step(state, rows, scaled_rows(gradients, source, factor), uses)

    distinct = (
        in_turn(x.rows, past_the_table),
        in_turn(jnp.where(is_summed, spare, owners)),
        in_turn(uses),
        None if x.weights is None else in_turn(jnp.where(is_summed, 1, x.weights)),
    )
    return over(distinct, singles + jnp.minimum(repeats, room), apply, state), repeats > room


def update(
    state: State,
    inputs: Callable[[jax.Array], tuple[Window, jax.Array]],
    step: Callable[..., State],
) -> State:
    """Calls `step(state, rows, gradients, uses)` until each row that was read has had its step.

    `inputs` returns the table's window and its gradient by list. It must add the zero that it is
    given to what it reads. That keeps its work inside the loop, where all tables share one scratch.
    """

    def turn(carry: tuple[State, jax.Array, jax.Array]) -> tuple[State, jax.Array, jax.Array]:
        state, _, number = carry
        return *_round(state, *inputs(jnp.minimum(number, 0)), step, number), number + 1

    return lax.while_loop(lambda carry: carry[1], turn, (state, jnp.bool_(True), jnp.int32(0)))[0]
