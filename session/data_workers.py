"""Feeds a net's inputs from Python functions that run in other threads."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from jaxnet import core, workspace
from jaxnet.engine import Store
from jaxnet.errors import BuildError, DataError
from jaxnet.host.flow.queues import BlobsQueue
from jaxnet.session.parallel_workers import (
    GlobalWorkerCoordinator,
    Metrics,
    State,
    WorkerCoordinator,
)

__all__ = ["global_coordinator", "init_data_input_workers"]

_READY_BATCHES = 4

global_coordinator = GlobalWorkerCoordinator()


class _BatchFeeder(State):
    """Takes chunks of any size from the fetchers, and gives the net batches of one size."""

    def __init__(
        self, names: Sequence[str], axes: Sequence[int], batch_size: int | None, buffered: int
    ) -> None:
        self._names, self._axes, self._batch_size = names, axes, batch_size
        self._chunks = BlobsQueue(buffered, len(names))
        self.batches = BlobsQueue(_READY_BATCHES, len(names))
        self._left_over: list[tuple[np.ndarray, ...]] = []
        self._inputs = 0

    def stop(self, error: BaseException | None = None) -> None:
        self.batches.close(error)

    def put(self, chunk: Sequence[Any] | None) -> None:
        if chunk is None:
            return
        if len(chunk) != len(self._names):
            what = f"fetch_fun must return an array for each of {list(self._names)}"
            raise DataError(what, got=f"{len(chunk)} arrays")
        copies = Store()  # the fetcher may reuse its arrays
        for name, array in zip(self._names, chunk):
            copies.feed(name, array)
        arrays = tuple(map(copies.get, self._names))
        if self._batch_size is not None:
            rows = [array.shape[axis] for array, axis in zip(arrays, self._axes)]
            if len(set(rows)) > 1:
                raise DataError("the arrays of fetch_fun must have as many rows", got=str(rows))
        self._chunks.put(arrays)
        self._inputs += 1

    def feed_batch(self) -> None:
        size, chunks = self._batch_size, self._left_over
        rows = sum(chunk[0].shape[self._axes[0]] for chunk in chunks)
        while size is None or rows < size:
            if (chunk := self._chunks.get()) is None:
                return
            if size is None:
                self.batches.put(chunk)
                return
            chunks.append(chunk)
            rows += chunk[0].shape[self._axes[0]]
        halves = [
            np.split(parts[0] if len(parts) == 1 else np.concatenate(parts, axis), [size], axis)
            for parts, axis in zip(zip(*chunks), self._axes)
        ]
        batch, rest = zip(*halves)
        self._left_over = [rest] if rows > size else []
        self.batches.put(batch)


def init_data_input_workers(
    net: Any,
    input_blob_names: Sequence[Any],
    fetch_fun: Callable[[int, int], Sequence[Any] | None],
    batch_size: int,
    num_worker_threads: int = 2,
    input_source_name: str = "train",
    max_buffered_batches: int = 800,
    init_fun: Callable[..., Any] | None = None,
    external_loggers: Sequence[Any] | None = None,
    dont_rebatch: bool = False,
    batch_columns: Sequence[int] | None = None,
    timeout: float = 600,
) -> GlobalWorkerCoordinator:
    """Adds to a net or model an operator that takes the next batch. Call `start()` on the result.

    `fetch_fun(worker_id, batch_size)` returns an array for each blob, with any number of rows along
    its axis in `batch_columns`; unless `dont_rebatch`, they are regrouped into `batch_size`. If it
    raises, or gives nothing for `timeout` seconds, the net raises.
    """
    names = [str(name) for name in input_blob_names]
    axes = batch_columns or [0] * len(names)
    if len(axes) != len(names) or (batch_size <= 0 and not dont_rebatch):
        raise BuildError(
            "batch_size must be positive, and batch_columns must have an axis for each blob",
            got=f"{batch_size}, and {list(axes)} for {names}",
        )
    feeder = _BatchFeeder(names, axes, None if dont_rebatch else batch_size, max_buffered_batches)
    net = net if isinstance(net, core.Net) else net.net
    queue = net.NextScopedBlob(net.NextName(f"{input_source_name}_queue"))
    workspace.C.Workspace.current.store.put(str(queue), feeder.batches)
    net.DequeueBlobs([queue], list(input_blob_names), timeout_secs=float(timeout))

    ids = [global_coordinator.get_new_worker_id() for _ in range(num_worker_threads)]
    metrics = Metrics(external_loggers)
    coordinator = WorkerCoordinator(input_source_name, ids, init_fun, feeder, None, metrics)
    for worker_id in ids:
        coordinator.repeat(lambda number: feeder.put(fetch_fun(number, batch_size)), worker_id)
    coordinator.repeat(feeder.feed_batch)
    global_coordinator.add(coordinator)
    return global_coordinator
