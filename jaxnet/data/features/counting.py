"""Counts keys and samples numbers from a stream, in bounded memory."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jaxnet.data.features import loops
from jaxnet.data.features.growing import grown
from jaxnet.data.features.hashing import hash_keys, salted
from jaxnet.data.features.key_index import KeyIndex, distinct_cells, with_room
from jaxnet.data.features.options import FeatureOptions
from jaxnet.data.features.vocabulary import Vocabulary
from jaxnet.data.files.notation import Notation

_SMALL_VOCABULARY = 10_000


class Sighting(NamedTuple):
    """A batch's keys, checked but not yet counted. See `KeyIndex.find_cells`."""

    rows: np.ndarray
    others: np.ndarray
    keys: pa.Array
    decoded: Callable[[np.ndarray], np.ndarray] = lambda rows: rows


class KeyCounts:
    """Exact for up to `capacity` distinct keys. Past that, the rarest so far are forgotten."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.total = self.empty = 0
        self.exact, self.is_renumbered = True, False
        self._latest = np.zeros(0, np.int32)
        self._keys = [pa.nulls(0, pa.string())]
        self._counts = np.zeros(1, np.int64)  # by row, so the first is no key's
        self._index: KeyIndex | None = None  # None while the counts are as `result` left them

    def _indexed(self) -> KeyIndex:
        if self._index is None:
            self._index = KeyIndex(self._keys[0])
        return self._index

    def sight(self, array: pa.Array, notation: Notation) -> Sighting:
        """Reads a column of cells, for the next `add`."""
        values, decoded = distinct_cells(array)
        return Sighting(*self._indexed().find_cells(values, notation), decoded)

    def add(self, keys: pa.Array | Sighting, times: np.ndarray | None = None) -> int:
        """Counts each key once, or so many `times`. Returns how many they are."""
        index = self._indexed()
        if not isinstance(keys, Sighting):
            rows = index.find(hash_keys(keys))
            keys = Sighting(rows, others := np.flatnonzero(rows == 0), keys.take(others))
        if len(keys.others):
            keys.rows[keys.others] = self._admit(keys.keys)
        rows, empty = keys.decoded(keys.rows), self._counts[index.empty_row]
        if times is None and loops.available():
            loops.run("tally", self._counts, rows, len(rows))
        else:
            np.add.at(self._counts, rows, 1 if times is None else times)
        self.total += len(rows) if times is None else int(times.sum())
        self._latest = rows
        self.empty += int(self._counts[index.empty_row] - empty)
        # Waiting for new keys in proportion to the old keeps the total time linear.
        if index.rows > 1.5 * self.capacity:
            self.result()
        return len(rows)

    def latest(self) -> np.ndarray:
        """The places in `numbered_keys` of the keys last added, unless `is_renumbered`."""
        return (self._latest - 1).astype(np.min_scalar_type(self._indexed().rows))

    def numbered_keys(self) -> pa.Array:
        if len(self._keys) > 1:
            self._keys = [pa.concat_arrays(self._keys)]
        return self._keys[0]

    def _admit(self, keys: pa.Array) -> np.ndarray:
        """The row of each key, after those without one have been given one."""
        index, coded = self._indexed(), keys.dictionary_encode()
        hashes = hash_keys(coded.dictionary)
        rows = index.find(hashes)
        new = np.flatnonzero(rows == 0)
        rows[new] = np.arange(index.rows, index.rows + len(new))
        index.extend(hashes[new])
        self._keys.append(coded.dictionary.take(new))
        self._counts = with_room(self._counts, index.rows)
        return rows.take(coded.indices.to_numpy())

    @classmethod
    def union(cls, parts: Sequence["KeyCounts"]) -> "KeyCounts":
        if len(parts) == 1:
            return parts[0]
        whole = cls(parts[0].capacity)
        keys, counts = zip(*(part.result() for part in parts))
        whole.add(pa.concat_arrays(keys), np.concatenate(counts))
        whole.total = sum(part.total for part in parts)
        return whole

    def totals(self) -> tuple[int, int, int, bool]:
        return self.capacity, self.total, self.empty, self.exact

    @classmethod
    def of(cls, keys: pa.Array, counts: np.ndarray, *totals: Any) -> "KeyCounts":
        """From another's `result` and `totals`."""
        self = cls(0)
        self.capacity, self.total, self.empty, self.exact = totals
        self._keys, self._counts = [keys], np.concatenate([[0], counts])
        return self

    def result(self) -> tuple[pa.Array, np.ndarray]:
        """The distinct keys, and how often each came."""
        if self._index is not None:
            counts, self._index = self._counts[1 : self._index.rows], None
            kept = np.flatnonzero(counts)  # a dictionary may hold values that no row has
            if len(kept) > self.capacity:
                # Among equals the newer stay, or no key that starts late could ever get in.
                kept = np.sort(np.argsort(counts, kind="stable")[-self.capacity :])
                self.exact = False
            keys, self.is_renumbered = self.numbered_keys(), True
            self._keys = [keys if len(kept) == len(keys) else keys.take(kept)]
            self._counts = np.concatenate([[0], counts[kept]])
        return self._keys[0], self._counts[1:]

    def vocabulary(self, options: FeatureOptions, old: Vocabulary | None = None) -> Vocabulary:
        """`old`, grown by the new keys that are common enough."""
        keys, counts = self.result()
        old = old or Vocabulary(keys[:0], np.zeros(1, np.int64))
        least = options.min_count or (1 if len(keys) <= _SMALL_VOCABULARY else 2)
        rows = old.lookup(keys)
        new = np.flatnonzero((rows == 0) & (counts >= least))
        ranked = pc.sort_indices(
            pa.table({"count": counts[new], "key": keys.take(new)}),
            [("count", "descending"), ("key", "ascending")],
        )
        new = new[ranked.to_numpy()]
        met = np.bincount(rows, counts, len(old)).astype(np.int64)
        met[0] = self.total - met[1:].sum()
        return grown(old, met, keys.take(new), counts[new], options.max_vocabulary)


class Sample:
    """An even random sample of rows, in order, which depends only on the rows' numbers."""

    def __init__(self, size: int = 1 << 15) -> None:
        self._size, self._seen, self._bar = size, 0, np.uint64(2**64 - 1)
        self._values: list[np.ndarray] = []
        self._tickets: list[np.ndarray] = []

    def add(self, values: np.ndarray) -> None:
        tickets = salted(np.arange(self._seen, self._seen + len(values)), 0)
        self._seen += len(values)
        drawn = np.flatnonzero(tickets <= self._bar)
        self._values.append(values[drawn])
        self._tickets.append(tickets[drawn])
        if sum(map(len, self._tickets)) > 2 * self._size or len(self._tickets) > 64:
            self.values()

    def values(self) -> np.ndarray:
        if not self._values:
            return np.zeros(0)
        values, tickets = np.concatenate(self._values), np.concatenate(self._tickets)
        if len(tickets) > self._size:
            self._bar = np.partition(tickets, self._size - 1)[self._size - 1]
            kept = np.flatnonzero(tickets <= self._bar)
            values, tickets = values[kept], tickets[kept]
        self._values, self._tickets = [values], [tickets]
        return values
