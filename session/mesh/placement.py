"""Decides which arrays of a model are sharded, and moves arrays to and from that layout."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding

from jaxnet.engine.shards import AXIS, SPLIT, WHOLE, ShardedTable
from jaxnet.engine.steps import Step
from jaxnet.errors import BuildError

Shard = Literal["auto", "all", "none"]

_LARGE = 16 << 20  # bytes of a table and its optimizer state, from which "auto" shards it


def mesh_of(devices: Mesh | Sequence[Any] | int | None = None) -> Mesh:
    """A mesh with one axis over another mesh, some devices, the first few, or all."""
    if isinstance(devices, int):
        if not 1 <= devices <= jax.device_count():
            got = f"{devices}, and JAX sees {jax.device_count()}"
            raise BuildError("there are not that many devices", got=got)
        devices = jax.devices()[:devices]
    chosen = list(devices.devices.flat) if isinstance(devices, Mesh) else devices or jax.devices()
    # A process's rows of a batch must lie on neighbouring devices.
    return Mesh(np.array(sorted(chosen, key=lambda device: device.process_index)), (AXIS,))


def _tables(steps: Sequence[Step], shapes: Mapping[str, Any]) -> dict[str, list[str]]:
    """Each table that is only ever read and written by row, with the state that goes with it."""
    groups: dict[str, list[str]] = {}
    used_whole: set[str] = set()
    for step in steps:
        by_row = list(step.updated_in_place().values())
        if places := step.table():
            by_row.append(places[0])
            groups.setdefault(step.inputs[places[0]], [step.inputs[places[0]]])
        used_whole.update(name for at, name in enumerate(step.inputs) if at not in by_row)
    for step in steps:
        state = [step.inputs[at] for at in step.updated_in_place().values()]
        for table in groups.keys() & set(state):
            groups[table] += [name for name in state if name not in groups[table]]
    return {
        table: names
        for table, names in groups.items()
        if used_whole.isdisjoint(names)
        and all(
            name in shapes and shapes[name].shape[:1] == shapes[table].shape[:1] for name in names
        )
        and shapes[table].size
    }


def _bytes(x: Any) -> int:
    return int(x.size * x.dtype.itemsize)


def _size(count: float) -> str:
    unit = min(3, int(math.log(max(count, 1), 1024)))
    return f"{count / 1024**unit:,.{min(unit, 1)}f} {('B', 'KiB', 'MiB', 'GiB')[unit]}"


@dataclasses.dataclass(frozen=True)
class Placement:
    """Which of a model's arrays are sharded by row. All others are on every device."""

    mesh: Mesh
    shapes: Mapping[str, jax.ShapeDtypeStruct]
    tables: Mapping[str, Sequence[str]]  # each sharded table, and its blobs: itself and its state

    @classmethod
    def choose(
        cls, steps: Sequence[Step], shapes: Mapping[str, Any], mesh: Mesh, shard: Shard
    ) -> Placement:
        if shard not in ("auto", "all", "none"):
            raise BuildError("shard must be 'auto', 'all' or 'none'", got=repr(shard))
        least = {"all": 0, "auto": _LARGE if mesh.size > 1 else math.inf, "none": math.inf}[shard]
        tables = _tables(steps, shapes).items()
        large = {t: names for t, names in tables if sum(_bytes(shapes[n]) for n in names) >= least}
        return cls(mesh, shapes, large)

    @property
    def sharded(self) -> set[str]:
        return {name for names in self.tables.values() for name in names}

    def shard_shape(self, name: str) -> tuple[int, ...]:
        rows, *rest = self.shapes[name].shape
        return -(-rows // self.mesh.size), *rest

    def bytes_per_device(self) -> int:
        sharded = self.sharded
        return sum(
            math.prod(self.shard_shape(name)) * x.dtype.itemsize if name in sharded else _bytes(x)
            for name, x in self.shapes.items()
        )

    def __str__(self) -> str:
        lines = [f"{self.mesh.size} devices, {_size(self.bytes_per_device())} of state on each:"]
        for table, names in self.tables.items():
            total = sum(_bytes(self.shapes[name]) for name in names)
            lines.append(f"  {table}: {self.shapes[table].shape[0]:,} rows sharded, {_size(total)}")
        rest = sum(_bytes(self.shapes[name]) for name in self.shapes.keys() - self.sharded)
        return "\n".join([*lines, f"  everything else replicated, {_size(rest)}"])

    def replicated(self, tree: Any) -> Any:
        """Host arrays, which must be the same in every process, on every device."""
        sharding = NamedSharding(self.mesh, WHOLE)
        return jax.tree.map(
            lambda x: jax.make_array_from_process_local_data(sharding, np.array(x)), tree
        )

    def table_from(self, name: str, read: Callable[[slice], np.ndarray]) -> ShardedTable:
        """Builds a table shard by shard. `read` gives the rows of a slice of the whole table."""
        like, count = self.shapes[name], self.mesh.size

        block, *row = self.shard_shape(name)

        def shard(index: Any) -> np.ndarray:
            rows = read(slice((index[0].start or 0) // block, like.shape[0], count))
            return np.pad(rows, [(0, block - len(rows))] + [(0, 0)] * len(row))

        shape, sharding = (count * block, *row), NamedSharding(self.mesh, SPLIT)
        return ShardedTable(
            jax.make_array_from_callback(shape, sharding, shard), like.shape[0], self.mesh
        )

    def put(self, arrays: Mapping[str, Any]) -> dict[str, Any]:
        """Whole host arrays, by blob name, in this layout."""
        sharded = self.sharded
        return {
            name: self.table_from(name, np.asarray(x).__getitem__)
            if name in sharded
            else self.replicated(x)
            for name, x in arrays.items()
        }


def local_shards(table: ShardedTable) -> dict[int, np.ndarray]:
    """This process's shards by number. Shard s holds rows s, s + S, ..., with no padding."""
    block, parts = len(table.shards) // table.mesh.size, table.shards.addressable_shards
    found = {(part.index[0].start or 0) // block: np.asarray(part.data) for part in parts}
    return {at: rows[: len(range(at, table.rows, table.mesh.size))] for at, rows in found.items()}


def to_host(x: Any) -> np.ndarray:
    """A replicated array, or a whole table if all its shards are in this process."""
    if not isinstance(x, ShardedTable):
        return np.array(x)
    shards = local_shards(x)
    if len(shards) < x.mesh.size:
        raise BuildError("other processes hold part of this table", fix="save it, and load that")
    whole = np.empty(x.shape, x.dtype)
    for at, rows in shards.items():
        whole[at :: x.mesh.size] = rows
    return whole
