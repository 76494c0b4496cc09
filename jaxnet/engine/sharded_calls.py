"""Lets any lookup or sparse update work on a sharded table, through a copy of the rows it names."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp

from jaxnet.engine.calling import call
from jaxnet.engine.pullback import with_rows_gathered
from jaxnet.engine.shards import ShardedTable
from jaxnet.engine.steps import Step
from jaxnet.errors import OperatorError
from jaxnet.ops.checks import require_ids
from jaxnet.ops.padding import buffer_of, live, with_rows_of
from jaxnet.ops.repeats import find_repeats


def call_on_shards(step: Step, inputs: Sequence[Any], supplied: dict[str, Any]) -> list[Any]:
    places, scatter = step.table(), step.definition.scatter
    if places is not None:
        table, ids = (inputs[at] for at in places)
        require_ids(ids, table.rows, lowest=step.lowest_id(table.rows))
        return call(step, with_rows_gathered(inputs, *places), supplied)
    state = step.updated_in_place()
    if not (scatter and state):
        raise OperatorError("it needs a whole table, and this one is sharded")
    (at,) = step.positions((scatter.indices,))
    ids = inputs[at]
    tables = {place: inputs[place] for place in state.values()}
    require_ids(ids, min(len(table) for table in tables.values()))
    wanted = jnp.broadcast_to(live(ids, ids.ndim), ids.shape)
    distinct, rows = find_repeats(buffer_of(ids).ravel(), wanted.ravel())
    small = [x.take(distinct.buffer) if isinstance(x, ShardedTable) else x for x in inputs]
    small[at] = with_rows_of(ids, rows.reshape(ids.shape))
    results = call(step, small, supplied)
    for out, place in state.items():
        results[out] = tables[place].put(distinct.buffer, results[out])
    return results
