"""Counts keys and samples numbers from a stream, in bounded memory."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jaxnet.schema.features.hashing import salted
from jaxnet.schema.features.options import FeatureOptions
from jaxnet.schema.features.vocabulary import Vocabulary

_SMALL_VOCABULARY = 10_000
_SMALLEST_MERGE = 50_000


class KeyCounts:
    """Exact for up to `capacity` distinct keys. Past that, the rarest so far are forgotten."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.total = 0
        self.exact = True
        self._keys = [pa.array([], pa.string())]
        self._counts = [np.zeros(0, np.int64)]

    def add(self, keys: pa.Array) -> None:
        distinct, counts = pc.value_counts(keys).flatten()
        self._keys.append(distinct)
        self._counts.append(counts.to_numpy())
        self.total += len(keys)
        # Waiting until the new keys match the old in number keeps the total time linear.
        if sum(map(len, self._keys[1:])) > max(len(self._keys[0]), _SMALLEST_MERGE):
            self.result()

    @classmethod
    def union(cls, parts: Sequence["KeyCounts"]) -> "KeyCounts":
        whole = cls(parts[0].capacity)
        whole._keys, whole._counts = map(list, zip(*(part.result() for part in parts)))
        whole.total = sum(part.total for part in parts)
        return whole

    def result(self) -> tuple[pa.Array, np.ndarray]:
        """The distinct keys, and how often each came."""
        if len(self._keys) > 1:
            coded = pa.chunked_array(self._keys).combine_chunks().dictionary_encode()
            counts = np.bincount(coded.indices.to_numpy(), np.concatenate(self._counts))
            keys = coded.dictionary
            if len(keys) > self.capacity:
                # Among equals the newer stay, or no key that starts late could ever get in.
                kept = np.sort(np.argsort(counts, kind="stable")[-self.capacity :])
                keys, counts, self.exact = keys.take(kept), counts[kept], False
            self._keys, self._counts = [keys], [counts.astype(np.int64)]
        return self._keys[0], self._counts[0]

    def vocabulary(self, options: FeatureOptions, old: Vocabulary | None = None) -> Vocabulary:
        """The keys of `old`, in their rows, then the new keys that are common enough."""
        keys, counts = self.result()
        old = old or Vocabulary(keys[:0], np.zeros(1, np.int64))
        least = options.min_count or (1 if len(keys) <= _SMALL_VOCABULARY else 2)
        rows = old.lookup(keys)
        new = np.flatnonzero((rows == 0) & (counts >= least))
        ranked = pc.sort_indices(
            pa.table({"count": counts[new], "key": keys.take(new)}),
            [("count", "descending"), ("key", "ascending")],
        )
        new = new[ranked.to_numpy()[: max(options.max_vocabulary - len(old.keys), 0)]]
        met = np.concatenate([np.bincount(rows, counts, len(old)).astype(np.int64), counts[new]])
        met[0] = self.total - met[1:].sum()
        met[: len(old)] += old.counts
        return Vocabulary(pa.concat_arrays([old.keys, keys.take(new)]), met)


class Sample:
    """An even random sample of rows, in order, which depends only on the rows' numbers."""

    def __init__(self, size: int = 1 << 15) -> None:
        self._size, self._seen, self._bar = size, 0, np.uint64(2**64 - 1)
        self._values: list[np.ndarray] = []
        self._tickets: list[np.ndarray] = []

    def add(self, values: np.ndarray) -> None:
        tickets = salted(np.arange(self._seen, self._seen + len(values)), 0)
        self._seen += len(values)
        drawn = tickets <= self._bar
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
            values, tickets = values[tickets <= self._bar], tickets[tickets <= self._bar]
        self._values, self._tickets = [values], [tickets]
        return values
