"""Scores requests of any size with a few compiled programs, which can all be made in advance."""

from __future__ import annotations

import math
import operator
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxnet.data.features import Encoded, Encoder, Ragged
from jaxnet.functional import Batch
from jaxnet.models.heads import heads_of
from jaxnet.runtime.model import Model
from jaxnet.runtime.scoring import finished

_MOST_ROWS = 4096


class _Shape(NamedTuple):
    """A batch for which a program has been compiled, with the size of each of its arrays."""

    example: Batch
    structure: Any
    sizes: tuple[int, ...]


class RequestScorer:
    """A request is padded to 1, 4, 16, ... rows, and its ids to a capacity that is compiled.

    Nothing here changes during a request, so threads need no lock.
    """

    def __init__(self, model: Model[Any], encoder: Encoder) -> None:
        self._model, self._encoder = model, encoder
        self._most_rows = _MOST_ROWS
        self._warm: dict[int, list[_Shape]] = {}  # by number of rows, smallest first

    def scores(self, rows: Encoded) -> np.ndarray:
        """[rows, labels]."""
        count = len(rows)
        if not count:
            return np.zeros((0, heads_of(self._encoder)[-1].place.stop), np.float32)
        step = self._most_rows
        if count <= step:
            size = _rung(count)
            batch = self._batch(rows, size)
            warm = _widened(batch, self._warm[size]) if size in self._warm else batch
            if warm is not None or count == 1:
                return finished(self._started(warm or batch), count)
            step = (count + 1) // 2
        pieces = (rows[start : start + step] for start in range(0, count, step))
        return np.concatenate([self.scores(piece) for piece in pieces])

    def warm_up(self, most_rows: int, longest_list: int) -> None:
        """Compiles each number of rows with room for the usual lists.

        Fuller requests are cut in halves, so only single rows need room for the longest.
        """
        most_rows = _rung(min(most_rows, _MOST_ROWS))
        usual = [math.ceil(1.1 * feature.mean_length) for feature in self._encoder.lists]
        longer = [4**power for power in range(3, 16) if 4**power < longest_list] + [longest_list]
        plan = [(4**power, usual) for power in range(int(math.log(most_rows, 4) + 1.5))]
        plan += [(1, [length] * len(usual)) for length in longer]
        warm = {size: list(shapes) for size, shapes in self._warm.items()}
        for size, lengths in plan:
            batch = self._batch(self._blank_rows(size, lengths), size)
            self._started(batch).block_until_ready()
            arrays, structure = jax.tree.flatten(batch)
            shapes = warm.setdefault(size, [])
            shapes.append(_Shape(batch, structure, tuple(array.size for array in arrays)))
            shapes.sort(key=lambda shape: sum(shape.sizes))
        self._warm = warm
        self._most_rows = max(warm)

    def _started(self, batch: Batch) -> jax.Array:
        return self._model.programs.request_scores(self._model.request_params, batch)

    def _batch(self, rows: Encoded, size: int) -> Batch:
        return self._model.programs.batch(rows, size if size > 1 else None, train=False)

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


def _widened(batch: Batch, warm: list[_Shape]) -> Batch | None:
    """`batch` in the smallest warm shape that holds it. Only buffers of ids differ in length."""
    arrays, structure = jax.tree.flatten(batch)
    sizes = tuple([array.size for array in arrays])
    for shape in warm:
        if shape.sizes == sizes and shape.structure == structure:
            return batch
        if all(map(operator.le, sizes, shape.sizes)) and _has_bounds_for(shape.example, batch):
            for at, (array, room) in enumerate(zip(arrays, shape.sizes)):
                if array.size < room:
                    arrays[at] = np.zeros(room, array.dtype)
                    arrays[at][: array.size] = array
            return shape.structure.unflatten(arrays)
    return None


def _has_bounds_for(example: Batch, batch: Batch) -> bool:
    """Whether what the example's program takes for granted also holds for `batch`."""
    if example.sizes != batch.sizes:
        return False
    if example.bags is None or batch.bags is None or example.bags.widest is None:
        return True
    counts = enumerate(batch.bags.counts.tolist())
    has_room = all(count <= example.bags.window(feature) for feature, count in counts)
    return has_room and set(example.bags.single) <= set(batch.bags.single)
