"""Divides the reading of one table among several processes."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Protocol

from jaxnet.data.files.rows import Rows
from jaxnet.data.files.source import Source


class Readers(Protocol):
    """Process `index` of `size`, as `session.mesh.team.Team` describes it."""

    @property
    def index(self) -> int: ...

    @property
    def size(self) -> int: ...

    def each(self, work: Callable[[], Any]) -> list[Any]: ...

    def buffers(self, own: bytes) -> list[memoryview]: ...

    def check_same(self, facts: Mapping[str, Any]) -> None: ...


def extent_of(source: Source) -> dict[str, int]:
    """What shows, without reading them, that processes were given different files."""
    sizes = [part.size for part in source.parts]
    return {"number of files": len(sizes), "size of the data": sum(sizes)}


class Share:
    """One process's part of a source. All processes make theirs at the same time.

    Files and Parquet's row groups are dealt out in turn, and no process opens another's. Where
    there are fewer of them than processes, those that have the same one take turns by batch.
    """

    def __init__(self, source: Source, readers: Readers) -> None:
        self._source, self._readers = source, readers
        self._sections = [s for part in source.parts for s in part.sections()]
        readers.check_same(extent_of(source))
        count = len(self._sections)
        self._turn, self._turns = 0, 1
        self._own = range(readers.index, count, readers.size)
        if 0 < count < readers.size:
            self._turn, own = divmod(readers.index, count)
            self._turns, self._own = len(range(own, readers.size, count)), range(own, own + 1)
        # For each of the source's selectors, the rows that it is given before each section.
        self._before: list[list[int]] = []
        for _ in source.selectors:
            counts = sorted(pair for own in readers.each(self._count_rows) for pair in own)
            self._before.append([0, *itertools.accumulate(rows for _, rows in counts)])

    def _read(self, at: int, columns: Sequence[str]) -> Iterator[Rows]:
        seen = [before[at] for before in self._before]
        return self._source.selected(self._sections[at], columns, seen)

    def _count_rows(self) -> list[tuple[int, int]]:
        """Those of each own section that pass the selectors which have their counts so far."""

        def count(at: int) -> int:
            known = None if self._before else self._sections[at].rows
            return known or sum(map(len, self._read(at, self._source.parts[0].columns[:1])))

        return [] if self._turn else [(at, count(at)) for at in self._own]

    def batches(self, columns: Sequence[str]) -> Iterator[tuple[tuple[int, int], Rows]]:
        """Each with a key, by which the batches of all processes sort into the source's order."""
        for at in self._own:
            for number, rows in enumerate(self._read(at, columns)):
                if number % self._turns == self._turn:
                    yield (at, number), rows

    def pool_notices(self) -> None:
        """Makes the source's notices those of all processes, once they have read their rows."""
        parts = self._source.parts
        findings = [(part.notices, sorted(part.skipped), part.first_skipped) for part in parts]
        for theirs in self._readers.each(lambda: findings):
            for part, (notices, skipped, first_skipped) in zip(parts, theirs):
                part.notices.update(notices)
                part.skipped.update(skipped)
                part.first_skipped = part.first_skipped or first_skipped
