"""Finds whole records in flat columns, from the names of the columns alone.

Columns with the same number of rows form a domain. Domain 0 has a row for each record; each column
named `...:lengths` opens another, for the items of its lists.
"""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxnet import _native
from jaxnet.errors import OperatorError
from jaxnet.host.flow.support import with_rows
from jaxnet.ops.checks import expect

Columns = Sequence[np.ndarray]
_INT32 = np.dtype(np.int32)
_SHORT = 1 << 15  # lengths, for NumPy to take longer to start than to add them up


@functools.cache
def _native_sum() -> Any:
    """Of some int32 as bytes and their number: their sum, or -1 if one is negative."""
    if function := getattr(_native.library(), "jaxnet_total", None):
        function.restype = ctypes.c_int64
    return function


class Layout:
    def __init__(self, fields: tuple[str, ...]) -> None:
        self.fields, self._sum = fields, _native_sum()
        self.lengths = [at for at, name in enumerate(fields) if name.split(":")[-1] == "lengths"]
        self.domains = [self._domain_of(at) for at in range(len(fields))]

    def _domain_of(self, column: int) -> int:
        name = self.fields[column]
        owners = [
            (len(self.fields[at]), domain, at)
            for domain, at in enumerate(self.lengths, 1)
            if at != column and name.startswith(self.fields[at].removesuffix("lengths"))
        ]
        _, domain, at = max(owners, default=(0, 0, -1))
        expect(at < column, f"the field '{name}' must come after the lengths of its list")
        return domain

    def rows(self, columns: Sequence[Any]) -> list[int]:
        """The size of each domain, on which its columns must agree."""
        if len(columns) != len(self.fields):
            raise OperatorError(f"the fields are {list(self.fields)}", got=f"{len(columns)} blobs")
        sizes = [-1] * (len(self.lengths) + 1)
        for name, domain, column in zip(self.fields, self.domains, columns):
            if type(column) is not np.ndarray or not column.ndim:
                with_rows(column, f"the field '{name}'")
            if sizes[domain] < 0:
                sizes[domain] = len(column)
            elif sizes[domain] != len(column):
                other = self.fields[self.domains.index(domain)]
                raise OperatorError(
                    f"the fields '{other}' and '{name}' must have as many rows",
                    got=f"{sizes[domain]} and {len(column)}",
                )
        return sizes if columns else [0]

    def _total(self, lengths: np.ndarray, column: int) -> int:
        if not len(lengths):
            return 0
        if self._sum and lengths.dtype is _INT32 and lengths.ndim == 1 and len(lengths) < _SHORT:
            total: int = self._sum(lengths.tobytes(), len(lengths))
            if total >= 0:
                return total
        if lengths.dtype.kind not in "iu" or lengths.ndim != 1 or lengths.min() < 0:
            raise OperatorError(
                f"the field '{self.fields[column]}' must be a vector of counts",
                got=f"{lengths.dtype}{list(lengths.shape)}, the least being {lengths.min()}",
            )
        return int(lengths.sum())

    def advance(self, columns: Columns, starts: Sequence[int], count: int) -> list[int]:
        """Where each domain stands `count` records after `starts`, or at the end of the data."""
        sizes = self.rows(columns)
        end = starts[0] + count
        ends = [end if end <= sizes[0] else max(sizes[0], starts[0])]
        for domain, column in enumerate(self.lengths, 1):
            outer = self.domains[column]
            end = starts[domain] + self._total(columns[column][starts[outer] : ends[outer]], column)
            size = sizes[domain]
            is_last = ends[outer] == sizes[outer]
            if size >= 0 and (end > size or (is_last and end < size)):
                raise OperatorError(
                    f"the field '{self.fields[column]}' does not add up to the number of items",
                    got=f"{'' if is_last else 'at least '}{end}, for {size} items",
                )
            ends.append(end)
        return ends

    def origin(self) -> list[int]:
        return [0] * (len(self.lengths) + 1)

    def check(self, columns: Columns) -> int:
        """The number of records, having made sure that the columns hold whole ones."""
        return self.advance(columns, self.origin(), 2**62)[0]

    def between(self, columns: Columns, starts: Sequence[int], ends: Sequence[int]) -> list[Any]:
        return [column[starts[at] : ends[at]] for column, at in zip(columns, self.domains)]

    def offsets(self, columns: Columns) -> np.ndarray:
        """Where each record starts in each domain, and where the last one ends."""
        table = [np.arange(self.check(columns) + 1, dtype=np.int64)]
        for column in self.lengths:
            starts = np.concatenate([[0], np.cumsum(columns[column], dtype=np.int64)])
            table.append(starts[table[self.domains[column]]])
        return np.stack(table, axis=1)

    def take(self, columns: Columns, offsets: np.ndarray, records: np.ndarray) -> list[np.ndarray]:
        """The columns of the chosen records."""
        positions = []
        for starts, ends in zip(offsets[records].T, offsets[records + 1].T):
            sizes = ends - starts
            positions.append(np.arange(sizes.sum()) + np.repeat(ends - sizes.cumsum(), sizes))
        return [column[positions[at]] for column, at in zip(columns, self.domains)]


layout_of = functools.lru_cache(256)(Layout)
