"""Traces pooled lookups as one call over all tables, and keeps their gradients pooled."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxnet.engine import shards
from jaxnet.engine.calling import call
from jaxnet.engine.pullback import fitted
from jaxnet.engine.shards import ShardedTable
from jaxnet.engine.steps import GradientStep, Step
from jaxnet.engine.values import Lazy, is_concrete, resolved
from jaxnet.ops.bags import batched
from jaxnet.ops.bags.layout import (
    Bags,
    Read,
    averaged,
    list_of_each_id,
)
from jaxnet.ops.bags.operators import check_lookup
from jaxnet.ops.checks import ID_OUT_OF_RANGE, LENGTHS_DO_NOT_ADD_UP, Collector, require
from jaxnet.ops.padding import (
    Padded,
    Rows,
    buffer_of,
    capacity_for,
    count_of,
    live,
    masked,
    resized,
    with_rows_of,
)

PACKABLE = ("SparseLengthsSum", "SparseLengthsMean")
POOLED = (*PACKABLE, "SparseLengthsWeightedSum")
_CACHED_FLOATS = 1 << 16


@dataclasses.dataclass(frozen=True, eq=False)
class PackedIds(Lazy):
    """The ids of one feature, where they lie among those of the others."""

    bags: Bags
    feature: int

    def resolve(self) -> Padded:
        ids = jnp.roll(self.bags.ids, -self.bags.starts()[self.feature])
        return Padded(ids, self.bags.counts[self.feature])


@functools.partial(jax.jit, static_argnames=("mean", "capacity"))
def _per_id(pooled: Any, lengths: Any, weights: Any, mean: bool, capacity: int) -> jax.Array:
    rows = (averaged(pooled, lengths) if mean else pooled)[list_of_each_id(lengths, capacity)]
    return rows if weights is None else rows * resized(weights, capacity)[:, None]


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class PooledGradient(Lazy):
    """A table's gradient with a row per list. It stands for the one with a row per id."""

    pooled: jax.Array
    lengths: jax.Array
    weights: jax.Array | None
    count: Any  # None if the ids are exact
    mean: bool = dataclasses.field(metadata={"static": True})
    capacity: int = dataclasses.field(metadata={"static": True})

    def resolve(self) -> Any:
        capacity = self.capacity
        if self.count is not None and is_concrete(self.count):
            capacity = min(capacity, capacity_for(self.count))
        rows = _per_id(self.pooled, self.lengths, self.weights, self.mean, capacity)
        return rows if self.count is None else Padded(rows, self.count)


class PooledLookup(NamedTuple):
    table: Any
    ids: Any
    lengths: Any
    weights: Any
    bags: Bags
    read: Read


def is_table(x: Any) -> bool:
    is_array = isinstance(x, jax.Array | np.ndarray | ShardedTable)
    return is_array and x.ndim == 2 and x.dtype in (np.float32, np.float16) and x.size > 0


def backend_for(table: Any) -> Any:
    """The module whose `pool` and `update` take this table."""
    return shards if isinstance(table, ShardedTable) else batched


def is_vector(x: Any, kind: type) -> bool:
    is_rows = isinstance(x, jax.Array | np.ndarray | Padded)
    sized = is_rows and x.ndim == 1 and isinstance(x.shape[0], int) and x.shape[0] > 0
    return sized and jnp.issubdtype(x.dtype, kind)


def are_ids(x: Any) -> bool:
    """Whether the kernel can take them, in whatever shape."""
    is_rows = isinstance(x, jax.Array | np.ndarray | Padded) and x.ndim > 0
    sized = is_rows and all(isinstance(size, int) and size > 0 for size in x.shape)
    return sized and x.dtype in (np.int32, np.int64)


def one_by_one(ids: Rows) -> Bags:
    """Ids of any shape, each as a list of its own."""
    flat = buffer_of(ids).ravel()
    count = jnp.asarray(count_of(ids) * (len(flat) // ids.shape[0]), jnp.int32)
    return Bags(flat, live(Padded(flat, count)).astype(jnp.int32)[None], count[None], single=(0,))


def _lookup_of(step: Step, inputs: Sequence[Any]) -> PooledLookup | None:
    """None where the operator's own definition has to do the work, or to give the error."""
    if step.definition.name not in POOLED or not is_table(inputs[0]):
        return None
    table, *weighted, ids, lengths = inputs[: step.arity]
    weights, mean = next(iter(weighted), None), step.definition.name == "SparseLengthsMean"
    if isinstance(ids, PackedIds):
        return PooledLookup(table, ids, lengths, None, ids.bags, Read(ids.feature, mean))
    if not (is_vector(ids, np.signedinteger) and is_vector(lengths, np.integer)):
        return None
    if ids.dtype.itemsize < 4 or (weighted and not is_vector(weights, np.float32)):
        return None
    bags = Bags(
        buffer_of(ids),
        masked(lengths).astype(jnp.int32)[None],
        jnp.asarray(count_of(ids), jnp.int32)[None],
        None if weights is None else resized(buffer_of(weights), ids.shape[0]),
    )
    return PooledLookup(table, ids, lengths, weights, bags, Read(0, mean))


def _check_packed(lookups: Sequence[PooledLookup], findings: jax.Array) -> None:
    """One condition for all features: a check apiece would cost more than a small lookup."""
    shortest, totals, counts, first_bad, bad_id = findings
    got = "'{blob[lengths]}' holds {length}"
    require(shortest >= 0, "a length is negative", got=got, length=shortest)
    what, got, fix = LENGTHS_DO_NOT_ADD_UP
    got = got % {"lengths": "lengths", "values": "indices"}
    require(totals == counts, what, got=got, fix=fix, total=totals, count=counts)
    what, got, fix = ID_OUT_OF_RANGE
    require(
        first_bad >= counts,
        what,
        got=got % {"ids": "indices", "at": "index"},
        fix=fix,
        index=first_bad,
        id=bad_id,
        lowest=0,
        rows=np.array([len(lookup.table) for lookup in lookups], np.int32),
    )


class Lookups:
    """The pooled lookups of one trace. Each method gives None for a step that is not for it."""

    def __init__(self, steps: Sequence[Step], blobs: Mapping[str, Any], checks: Collector) -> None:
        self._checks = checks
        self._pooled: dict[Step, Any] = {}
        self.sources: dict[PooledGradient, PooledLookup] = {}
        self.signs_of_reading: dict[Step, jax.Array] = {}  # to wait for, in place of its rows
        self._packed: dict[Step, PooledLookup] = {}
        self._packed_checks = 0
        written: set[str] = set()
        for step in steps:
            if type(step) is Step and step.definition.name in PACKABLE:
                inputs = [None if name in written else blobs.get(name) for name in step.inputs]
                if isinstance(inputs[1], PackedIds) and (lookup := _lookup_of(step, inputs)):
                    self._packed[step] = lookup
            written.update(step.outputs)

    def _pool_packed(self, backend: Any) -> None:
        group = {step: x for step, x in self._packed.items() if backend_for(x.table) is backend}
        lookups = list(group.values())
        tables, reads = [x.table for x in lookups], tuple(x.read for x in lookups)
        pooled, findings = backend.pool(tables, lookups[0].bags, reads)
        self._checks.sites = tuple(step.site for step in group)
        before = self._checks.recorded
        _check_packed(lookups, findings)
        self._packed_checks += self._checks.recorded - before
        edges = np.cumsum([0] + [table.shape[1] for table in tables])
        for (step, lookup), left, right in zip(group.items(), edges, edges[1:]):
            rows = jax.lax.slice_in_dim(pooled, left, right, axis=1)
            self._pooled[step] = with_rows_of(lookup.lengths, rows)

    def only_limits(self) -> np.ndarray | None:
        """The rows that each packed feature may address, if the trace has checked nothing else."""
        if not self._packed or self._checks.recorded != self._packed_checks:
            return None
        lookups = list(self._packed.values())
        rows = np.full(len(lookups[0].bags.counts), 1 << 31, np.uint64)
        for lookup in lookups:
            rows[lookup.read.feature] = min(rows[lookup.read.feature], len(lookup.table))
        return rows

    def is_checked_by_kernel(self, step: Step) -> bool:
        """The kernel's findings come with its rows, so its reads precede every update."""
        return step in self._packed and self._packed[step].bags.widest is None

    def pool(self, step: Step, inputs: Sequence[Any]) -> list[Any] | None:
        if step in self._packed:
            if step not in self._pooled:
                self._pool_packed(backend_for(inputs[0]))
            return [self._pooled[step]]
        lookup = _lookup_of(step, inputs)
        if lookup is None or isinstance(lookup.ids, PackedIds):
            return None
        check_lookup(lookup.table, lookup.ids, lookup.lengths, lookup.weights)
        pooled, _ = backend_for(lookup.table).pool([lookup.table], lookup.bags, (lookup.read,))
        return [with_rows_of(lookup.lengths, pooled)]

    def take(self, step: Step, inputs: Sequence[Any]) -> list[Any] | None:
        """An unpooled lookup. XLA's own is better for a table that stays in the cache."""
        if step.definition.name != "Gather" or step.arguments.get("axis", 0) != 0:
            return None
        table, ids = inputs[0], resolved(inputs[1])
        if not (is_table(table) and are_ids(ids)) or backend_for(table) is shards:
            return None
        if table.size < _CACHED_FLOATS or step.arguments.get("wrap_indices") is not None:
            return None
        if table.dtype != np.float32 and not step.arguments.get("widen"):
            return None
        call(step, [table, ids], {})  # for its checks
        places = buffer_of(ids)
        places = jnp.where(places < 0, places + len(table), places)
        rows, self.signs_of_reading[step] = batched.take(table, places)
        return [with_rows_of(ids, rows)]

    def table_gradient(self, step: GradientStep, inputs: Sequence[Any]) -> PooledGradient | None:
        lookup = _lookup_of(step, inputs) if step.wrt[0] == 0 else None
        if lookup is None:
            return None
        bags, feature = lookup.bags, lookup.read.feature
        shape = (bags.lengths.shape[1], lookup.table.shape[1])
        output: Any = jax.ShapeDtypeStruct(shape, jnp.float32)
        cotangent = inputs[-1].resolve() if isinstance(inputs[-1], Lazy) else inputs[-1]
        gradient = PooledGradient(
            fitted(cotangent, with_rows_of(lookup.lengths, output)),
            bags.lengths[feature],
            bags.weights,
            bags.counts[feature] if isinstance(lookup.ids, PackedIds) else
            getattr(lookup.ids, "count", None),
            lookup.read.mean,
            bags.ids.shape[0],
        )  # fmt: skip
        self.sources[gradient] = lookup
        return gradient
