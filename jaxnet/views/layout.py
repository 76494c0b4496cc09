"""Places the nodes of a graph without cycles in rows, so that edges run down and seldom cross."""

from __future__ import annotations

import statistics
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

_GAP = 14
_SWEEPS = 4


class Spot(NamedTuple):
    """A node in its own row, or in a later one the lane through which its edges pass."""

    node: int
    row: int


class Layout(NamedTuple):
    """Each node's row, the centre of each spot, and the links between neighbouring rows."""

    rows: list[int]
    centres: dict[Spot, float]
    links: list[tuple[Spot, Spot]]
    width: float


def lay_out(sources: Sequence[Sequence[int]], widths: Sequence[float]) -> Layout:
    """`sources[n]` are the nodes that feed node `n`, all of which come before it."""
    rows = _rows(sources)
    links: dict[tuple[Spot, Spot], None] = {}
    for node, feeders in enumerate(sources):
        for source in feeders:
            path = [Spot(source, row) for row in range(rows[source], rows[node])]
            links |= dict.fromkeys(zip(path, [*path[1:], Spot(node, rows[node])]))
    sizes = {upper: 0.0 for upper, _ in links}
    sizes |= {Spot(node, row): widths[node] for node, row in enumerate(rows)}
    above, below = defaultdict(list), defaultdict(list)
    for upper, lower in links:
        above[lower].append(upper)
        below[upper].append(lower)

    lines: list[list[Spot]] = [[] for _ in range(max(rows) + 1)]
    for spot in sorted(sizes):
        lines[spot.row].append(spot)
    centres: dict[Spot, float] = {}
    for line in lines:
        centres |= _spread(dict.fromkeys(line, 0.0), sizes)
    for neighbours, ordered in [(below, lines[::-1]), (above, lines)] * _SWEEPS:
        for line in ordered:
            line.sort(key=centres.__getitem__)
            wishes = {s: statistics.fmean(centres[n] for n in neighbours[s] or [s]) for s in line}
            centres |= _spread(wishes, sizes)
    left = min(centres[spot] - size / 2 for spot, size in sizes.items())
    right = max(centres[spot] + size / 2 for spot, size in sizes.items())
    return Layout(rows, {s: x - left for s, x in centres.items()}, list(links), right - left)


def _rows(sources: Sequence[Sequence[int]]) -> list[int]:
    """Each node goes right below its last source, and an input right above its first reader."""
    rows: list[int] = []
    first_read: dict[int, int] = {}
    for feeders in sources:
        rows.append(1 + max((rows[source] for source in feeders), default=-1))
        first_read |= {s: min(rows[-1], first_read.get(s, rows[-1])) for s in feeders}
    return [row if sources[n] else first_read.get(n, 1) - 1 for n, row in enumerate(rows)]


def _spread(wishes: dict[Spot, float], sizes: dict[Spot, float]) -> dict[Spot, float]:
    """The centres nearest to the wishes at which nothing overlaps (pool adjacent violators)."""
    packed, end = {}, 0.0
    pools: list[list[float]] = []
    for spot in sorted(wishes, key=wishes.__getitem__):
        packed[spot] = end + sizes[spot] / 2
        end += sizes[spot] + _GAP
        pools.append([wishes[spot] - packed[spot]])
        while len(pools) > 1 and statistics.fmean(pools[-2]) > statistics.fmean(pools[-1]):
            pools[-2:] = [pools[-2] + pools[-1]]
    shifts = [shift for pool in pools for shift in [statistics.fmean(pool)] * len(pool)]
    return {spot: x + shift for (spot, x), shift in zip(packed.items(), shifts)}
