"""Scores requests of any size with a few compiled programs, which can all be made in advance."""

from __future__ import annotations

import math
from typing import Any

import jax
import numpy as np

from jaxnet.functional import Batch
from jaxnet.layers.ranking.programs import Programs
from jaxnet.layers.ranking.tensors import Arrays
from jaxnet.schema.features import Encoded, Encoder, Ragged

_MOST_ROWS = 4096
_Sizes = tuple[int, ...]


class Server:
    """A request is padded to 1, 4, 16, ... rows, and its ids to a capacity that is compiled.

    Nothing here changes during a request, so threads need no lock.
    """

    def __init__(self, programs: Programs, encoder: Encoder) -> None:
        self._programs, self._encoder = programs, encoder
        self._most_rows = _MOST_ROWS
        # For each number of rows, the lengths of the arrays of each warm batch, smallest first.
        self._warm: dict[int, list[_Sizes]] = {}

    def scores(self, params: Arrays, rows: Encoded) -> np.ndarray:
        """[rows, labels]."""
        count = len(rows)
        if not count:
            return np.zeros((0, len(self._encoder.target.labels)), np.float32)
        step = self._most_rows
        if count <= step:
            size = _rung(count)
            batch = self._programs.batch_to_score(rows, size)
            warm = _widened(batch, self._warm[size]) if size in self._warm else batch
            if warm is not None or count == 1:
                return np.array(self._programs.scores(params, warm or batch))[:count]
            step = (count + 1) // 2
        pieces = (rows[start : start + step] for start in range(0, count, step))
        return np.concatenate([self.scores(params, piece) for piece in pieces])

    def warm_up(self, params: Arrays, most_rows: int, longest_list: int) -> None:
        """Each number of rows gets room for the usual lists. Fuller requests are cut in halves,
        so only single rows need room for the longest."""
        most_rows = _rung(min(most_rows, _MOST_ROWS))
        usual = [math.ceil(1.1 * feature.mean_length) for feature in self._encoder.lists]
        longer = [4**power for power in range(3, 16) if 4**power < longest_list] + [longest_list]
        plan = [(4**power, usual) for power in range(int(math.log(most_rows, 4) + 1.5))]
        plan += [(1, [length] * len(usual)) for length in longer]
        warm: dict[int, set[_Sizes]] = {size: set(sizes) for size, sizes in self._warm.items()}
        for size, lengths in plan:
            batch = self._programs.batch_to_score(self._blank_rows(size, lengths), size)
            self._programs.scores(params, batch).block_until_ready()
            warm.setdefault(size, set()).add(_sizes(jax.tree.leaves(batch)))
        self._warm = {size: sorted(sizes, key=sum) for size, sizes in warm.items()}
        self._most_rows = max(warm)

    def _blank_rows(self, count: int, lengths: list[int]) -> Encoded:
        encoder = self._encoder
        lists = tuple(
            Ragged(
                np.full(count, length, np.int32),
                np.zeros(count * length, np.int32),
                np.zeros(count * length, np.float32) if feature.weighted else None,
            )
            for feature, length in zip(encoder.lists, lengths)
        )
        numbers = np.zeros((count, encoder.width), np.float32)
        return Encoded(numbers, np.zeros((count, len(encoder.categories)), np.int32), lists)


def _rung(count: int) -> int:
    """The least power of four that is `count` or more."""
    return 1 << (((count - 1).bit_length() + 1) & ~1)


def _sizes(arrays: list[Any]) -> _Sizes:
    return tuple([len(array) if array.ndim else 0 for array in arrays])


def _widened(batch: Batch, warm: list[_Sizes]) -> Batch | None:
    """`batch` in the smallest warm shape that holds it. Only buffers of ids differ in length."""
    arrays, structure = jax.tree.flatten(batch)
    sizes = _sizes(arrays)
    if sizes in warm:
        return batch
    roomy = next((room for room in warm if all(map(int.__le__, sizes, room))), None)
    if roomy is None:
        return None
    for at, (size, room) in enumerate(zip(sizes, roomy)):
        if size < room:
            wider = np.zeros((room, *arrays[at].shape[1:]), arrays[at].dtype)
            wider[:size] = arrays[at]
            arrays[at] = wider
    return structure.unflatten(arrays)
