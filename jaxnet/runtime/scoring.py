"""Scores encoded rows: whole files in blocks of one size, and requests with little delay."""

from __future__ import annotations

import collections
import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import numpy as np

from jaxnet.data.features import Encoded
from jaxnet.data.features.blocks import regroup
from jaxnet.errors import RunError
from jaxnet.runtime.programs import Programs
from jaxnet.store.tensors import Arrays

T = TypeVar("T")
BLOCK_ROWS = 4096


def score_stream(
    programs: Programs,
    params: Arrays,
    pieces: Iterable[tuple[Encoded, T]],
    output: Callable[..., Any] | None = None,
) -> Iterator[tuple[Encoded, T, np.ndarray]]:
    """Adds its scores, [rows, labels], to each piece, or else another of `programs.output`.

    Rounding depends on a program's shapes, so the rows are regrouped into blocks of one size:
    the scores are then the same to the last bit however a file was cut into pieces.
    """
    waiting: collections.deque[tuple[Encoded, T]] = collections.deque()

    def rows_of_pieces() -> Iterator[Encoded]:
        for piece in pieces:
            if len(piece[0]):
                waiting.append(piece)
                yield piece[0]

    ready: list[np.ndarray] = []
    compute = functools.partial(output or programs.scores, params)
    for scores in _scores_of_blocks(programs, compute, regroup(rows_of_pieces(), BLOCK_ROWS)):
        ready.append(scores)
        while waiting and len(waiting[0][0]) <= sum(map(len, ready)):
            rows, attached = waiting.popleft()
            joined = np.concatenate(ready)
            ready = [joined[len(rows) :]]
            yield rows, attached, joined[: len(rows)]


def _scores_of_blocks(
    programs: Programs, compute: Callable[..., Any], blocks: Iterable[Encoded]
) -> Iterator[np.ndarray]:
    """Each block is prepared while the device works on the one before."""
    running: tuple[Any, int] | None = None
    for block in blocks:
        started = (
            compute(programs.full_batch(block, BLOCK_ROWS, train=False)),
            len(block),
        )
        if running is not None:
            yield finished(*running)
        running = started
    if running is not None:
        yield finished(*running)


def finished(scores: Any, rows: int) -> np.ndarray:
    """Waits for a program's scores, and returns a copy of the first `rows`."""
    found = np.asarray(scores)[:rows].copy()
    if np.count_nonzero(np.isfinite(found)) < found.size:
        raise RunError(
            "a score is not finite",
            fix="look for huge weights in the data, or train with a lower learning rate",
        )
    return found
