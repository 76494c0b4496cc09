"""Many id-list features in one buffer."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxnet.ops.padding import capacity_for

SGD, ADAGRAD, ROW_WISE_ADAGRAD = range(3)  # the kernel has the same numbers
_QUICKLY_COPIED = 1024
FINDINGS = 5  # see portable.findings


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class Bags:
    """A list of ids for each of F features in each of B rows.

    The ids of all features lie end to end, so one capacity serves them all and their lengths
    can vary without multiplying into many programs.
    """

    ids: jax.Array  # [capacity]
    lengths: jax.Array  # [F, B], int32
    counts: jax.Array  # [F], int32: the ids of each feature
    weights: jax.Array | None = None  # [capacity]
    # Bounds for code that needs a static window on each feature, which the kernel does not.
    widest: int | None = dataclasses.field(default=None, metadata={"static": True})
    single: tuple[int, ...] = dataclasses.field(default=(), metadata={"static": True})

    @classmethod
    def pack(cls, ids: Sequence[np.ndarray], lengths: np.ndarray, dtype: Any) -> Bags:
        """On the host. The ids must fit `dtype`."""
        sizes = list(map(len, ids))
        counts: Any = np.array(sizes, np.int32)
        total = sum(sizes)
        buffer: Any = aligned(capacity_for(total), np.dtype(dtype))
        np.concatenate(ids, out=buffer[:total], casting="unsafe")
        buffer[total:] = 0
        return cls(buffer, lengths, counts)  # type: ignore[arg-type]

    def with_windows(self) -> Bags:
        """On the host: bounds the longest feature, and notes those with one id in each row."""
        counts, lengths = np.asarray(self.counts), np.asarray(self.lengths)
        # In a tiny batch any feature may have short lists by chance, each time in a new program.
        single = (lengths.max(1) <= 1) & (counts == lengths.shape[1]) & (lengths.shape[1] >= 64)
        widest = capacity_for(counts[~single].max(initial=0))
        return dataclasses.replace(
            self, widest=widest, single=tuple(np.flatnonzero(single).tolist())
        )

    def fits(self, rows: np.ndarray) -> bool:
        """On the host: whether the lengths add up, and each feature's ids are below its `rows`."""
        ids, lengths, counts = (np.asarray(x) for x in (self.ids, self.lengths, self.counts))
        if lengths.min() < 0 or (lengths.sum(1) != counts).any():
            return False
        used = counts > 0
        unsigned = ids.view(f"u{ids.itemsize}")[: counts.sum()]  # negative ids come out huge
        largest = np.maximum.reduceat(unsigned, (counts.cumsum() - counts)[used])
        return bool((largest < rows[used]).all())

    def window(self, feature: int) -> int:
        return self.lengths.shape[1] if feature in self.single else self.widest or len(self.ids)

    def with_rows(self, rows: int) -> Bags:
        """On the host: adds empty lists, up to `rows` for each feature."""
        lengths: Any = np.zeros((len(self.lengths), rows), np.int32)
        lengths[:, : self.lengths.shape[1]] = self.lengths
        ids: Any = np.zeros(capacity_for(max(len(self.ids), lengths.size)), self.ids.dtype)
        ids[: len(self.ids)] = self.ids
        return dataclasses.replace(self, ids=ids, lengths=lengths)

    def starts(self) -> jax.Array:
        return jnp.cumsum(self.counts, dtype=jnp.int32) - self.counts


def aligned(size: int, dtype: np.dtype) -> np.ndarray:
    """An empty array that XLA can read on a CPU without copying it, unless it is tiny."""
    if size <= _QUICKLY_COPIED:
        return np.empty(size, dtype)
    raw = np.empty(size * dtype.itemsize + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start + size * dtype.itemsize].view(dtype)


class Read(NamedTuple):
    """Which feature of a `Bags` a table is read with, and whether lists are averaged."""

    feature: int
    mean: bool = False


def list_of_each_id(lengths: jax.Array, capacity: int) -> jax.Array:
    """[B] -> [capacity]: the list that each position falls in, and B past the last list."""
    ends = jnp.cumsum(lengths, dtype=jnp.int32)
    marks = jnp.zeros(capacity, jnp.int32).at[ends].add(1, mode="drop", wrap_negative_indices=False)
    return jnp.cumsum(marks, dtype=jnp.int32)


def averaged(sums: jax.Array, lengths: jax.Array) -> jax.Array:
    """Divides each row by its length. An empty list stays zero."""
    divisor = jnp.maximum(lengths, 1).astype(sums.dtype)
    return sums / jnp.expand_dims(divisor, range(1, sums.ndim))
