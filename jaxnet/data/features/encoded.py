"""Rows as a model takes them: a few NumPy arrays that are quick to slice, gather and join."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from jaxnet.data.features import loops
from jaxnet.errors import printable

_MANY_ROWS = 4096


def _taken(array: np.ndarray, rows: np.ndarray) -> np.ndarray:
    is_large = isinstance(rows, np.ndarray) and rows.size >= _MANY_ROWS and array.size > len(array)
    is_plain = is_large and array.flags.c_contiguous and rows.dtype == np.int64 and rows.ndim == 1
    if not (is_plain and loops.available() and 0 <= rows.min() <= rows.max() < len(array)):
        return array.take(rows, axis=0)
    taken = np.empty((len(rows), *array.shape[1:]), array.dtype)
    loops.run("take_bytes", array, array[0].nbytes, np.ascontiguousarray(rows), len(rows), taken)
    return taken


@dataclass(eq=False)
class Ragged:
    """The int32 ids of some lists end to end, each list's int32 length, and float32 weights."""

    lengths: np.ndarray
    values: np.ndarray
    weights: np.ndarray | None = None

    @cached_property
    def offsets(self) -> np.ndarray:
        offsets = np.zeros(len(self.lengths) + 1, np.int64)
        np.cumsum(self.lengths, out=offsets[1:])
        return offsets

    def slice(self, start: int, stop: int) -> Ragged:
        items = slice(self.offsets[start], self.offsets[stop])
        weights = None if self.weights is None else self.weights[items]
        return Ragged(self.lengths[start:stop], self.values[items], weights)

    def take(self, rows: np.ndarray) -> Ragged:
        lengths = self.lengths.take(rows)
        items = np.repeat(self.offsets[1:].take(rows) - np.cumsum(lengths), lengths)
        items += np.arange(len(items))
        weights = None if self.weights is None else self.weights.take(items)
        return Ragged(lengths, self.values.take(items), weights)


@dataclass(eq=False)
class Encoded:
    """Encoded rows.

    Attributes:
        numbers: float32 [rows, encoder.width], the values of `encoder.dense` side by side.
        ids: int32 [rows, categories], in the order of `encoder.categories`.
        lists: One for each of `encoder.lists`.
        labels: float32 [rows, labels], if they were asked for. NaN is missing. A class is its
            place among the target's, or -1 if it is not there.
        weights: float32 [rows], if labels were asked for and the target has a weight column.
        groups: int64 [rows], a hash of the target's group column, likewise.
    """

    numbers: np.ndarray
    ids: np.ndarray
    lists: tuple[Ragged, ...] = ()
    labels: np.ndarray | None = None
    weights: np.ndarray | None = None
    groups: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.numbers)

    def __repr__(self) -> str:
        parts = f"{self.numbers.shape[1]} numbers, {self.ids.shape[1]} ids, {len(self.lists)} lists"
        return f"Encoded({len(self)} rows of {parts})"

    def __getitem__(self, rows: slice) -> Encoded:
        start, stop, step = rows.indices(len(self))
        if step != 1:
            return self.take(np.arange(start, stop, step))
        stop = max(start, stop)
        return self._map(lambda array: array[start:stop], lambda r: r.slice(start, stop))

    def take(self, rows: np.ndarray) -> Encoded:
        return self._map(lambda array: _taken(array, rows), lambda r: r.take(rows))

    def _map(
        self, of_array: Callable[[np.ndarray], np.ndarray], of_list: Callable[[Ragged], Ragged]
    ) -> Encoded:
        target = (self.labels, self.weights, self.groups)
        return Encoded(
            of_array(self.numbers),
            of_array(self.ids),
            tuple(map(of_list, self.lists)),
            *(None if array is None else of_array(array) for array in target),
        )

    def arrays(self) -> list[np.ndarray]:
        """All of its arrays, in a fixed order."""
        found = [self.numbers, self.ids, self.labels, self.weights, self.groups]
        for ragged in self.lists:
            found += [ragged.lengths, ragged.values, ragged.weights]
        return [array for array in found if array is not None]

    def with_arrays(self, arrays: Sequence[np.ndarray]) -> Encoded:
        """The inverse of `arrays`, for rows of the same features."""
        rest = iter(arrays)
        numbers, ids = next(rest), next(rest)
        target = [a if a is None else next(rest) for a in (self.labels, self.weights, self.groups)]
        lists = tuple(
            Ragged(next(rest), next(rest), None if ragged.weights is None else next(rest))
            for ragged in self.lists
        )
        return Encoded(numbers, ids, lists, *target)

    def to_bytes(self) -> bytes:
        arrays = self.arrays()
        sizes = np.array([len(array) for array in arrays], np.int64)
        # Padding keeps every array aligned when they are read back as one buffer.
        return b"".join(array.tobytes() + bytes(-array.nbytes % 8) for array in (sizes, *arrays))

    def with_bytes(self, data: bytes | memoryview) -> Encoded:
        """The inverse of `to_bytes`, for rows of the same features. It does not copy `data`."""
        models = self.arrays()
        start, arrays = 8 * len(models), []
        for model, size in zip(models, np.frombuffer(data, np.int64, len(models))):
            array = np.ndarray((size, *model.shape[1:]), model.dtype, data, start)
            start += array.nbytes + -array.nbytes % 8
            arrays.append(array)
        return self.with_arrays(arrays)

    @staticmethod
    def concatenate(parts: Sequence[Encoded]) -> Encoded:
        if len(parts) == 1:
            return parts[0]
        pieces = zip(*(part.arrays() for part in parts))
        return parts[0].with_arrays([np.concatenate(piece) for piece in pieces])


class Unseen:
    """Counts, for each feature, the keys that are not in its vocabulary. Threads may share one."""

    def __init__(self) -> None:
        self._unknown: Counter[str] = Counter()
        self._total: Counter[str] = Counter()
        self._lock = threading.Lock()

    def add(self, name: str, rows: np.ndarray) -> None:
        with self._lock:
            self._unknown[name] += int(np.count_nonzero(rows == 0))
            self._total[name] += int(np.count_nonzero(rows >= 0))

    def counts(self) -> dict[str, tuple[int, int]]:
        """For each feature, how many keys were unknown, and how many there were."""
        with self._lock:
            return {name: (self._unknown[name], n) for name, n in self._total.items()}

    def rates(self) -> dict[str, float]:
        """The share of each feature's keys that took the unknown row. Missing cells don't count."""
        return {name: unknown / n for name, (unknown, n) in self.counts().items() if n}

    def notices(self) -> list[str]:
        rates = sorted(self.rates().items(), key=lambda item: -item[1])
        shown = [f"{printable(name)} {percent(rate)}" for name, rate in rates if rate]
        if len(shown) > 12:
            shown[12:] = [f"and {len(shown) - 12} more"]
        return [f"Values unseen or rare in training: {', '.join(shown)}."] if shown else []


def percent(share: float) -> str:
    return "<0.1%" if 0 < share < 0.001 else f"{share:.1%}"
