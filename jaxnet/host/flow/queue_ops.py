"""Operators on queues of blobs, and on queues of single rows that are read in batches."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any, Literal

import numpy as np

from jaxnet.engine import KEEP, HostContext, host_operator
from jaxnet.host.blobs import holding
from jaxnet.host.flow import cancellation
from jaxnet.host.flow.queues import BlobsQueue, Item
from jaxnet.host.flow.support import FLAGS, generator, joined, with_rows
from jaxnet.ops.checks import expect

_CLOSED = "the queue is closed"
Side = Literal["reader", "writer"]


class RebatchingQueue(BlobsQueue):
    """Each entry is one row of each blob."""


def blobs_queue(value: Any) -> BlobsQueue:
    return holding(value, BlobsQueue, "CreateBlobsQueue")


def _rebatching_queue(value: Any) -> RebatchingQueue:
    return holding(value, RebatchingQueue, "CreateRebatchingQueue")


@host_operator("CreateBlobsQueue", ignore=("enforce_unique_name", "field_names"))
def create_blobs_queue(
    *, capacity: int = 1, num_blobs: int = 1, unread: bool = False
) -> BlobsQueue:
    """A queue of `capacity` entries. If it is `unread`, filling it is an error and not a wait."""
    return BlobsQueue(capacity, num_blobs, unread)


@host_operator("CloseBlobsQueue", "CloseRebatchingQueue")
def close_queue(queue: Any) -> None:
    """Refuses further entries. Those in the queue can still be read."""
    blobs_queue(queue).close()


@host_operator("AttachToQueue")
def attach_to_queue(queue: Any, *, side: Side) -> None:
    """Counts a stage among the queue's readers or writers."""
    blobs_queue(queue).attach(side)


@host_operator("DetachFromQueue")
def detach_from_queue(queue: Any, *, side: Side) -> None:
    """Closes the queue, unless another stage is still attached on that side."""
    blobs_queue(queue).detach(side)


@host_operator("EnqueueBlobs", raw=True)
def enqueue_blobs(queue: Any, *blobs: Any) -> tuple[Any, ...]:
    """Adds the blobs as one entry, waiting for room. A closed queue is an error."""
    expect(blobs_queue(queue).put(blobs), _CLOSED)
    return (KEEP,) * len(blobs)


@host_operator("SafeEnqueueBlobs", raw=True)
def safe_enqueue_blobs(queue: Any, *blobs: Any, num_outputs: int) -> tuple[Any, ...]:
    """As EnqueueBlobs, but the last output says whether the queue was closed."""
    status = (FLAGS[not (queue if type(queue) is BlobsQueue else blobs_queue(queue)).put(blobs)],)
    return (KEEP,) * (num_outputs - 1) + status


@host_operator("DequeueBlobs", raw=True)
def dequeue_blobs(queue: Any, *, timeout_secs: float = 0.0, num_outputs: int) -> Item | None:
    """Takes the oldest entry, waiting for one. A closed and empty queue is an error."""
    blobs_queue(queue).check_width(num_outputs)
    item = queue.get(timeout_secs)
    expect(item is not None, _CLOSED)
    return item


def _take(queue: BlobsQueue, count: int) -> list[Item]:
    expect(count > 0, "the number of entries to take must be positive", got=str(count))
    items: Iterator[Any] = iter(queue.get, None)
    return list(itertools.islice(items, count))


@host_operator("SafeDequeueBlobs", raw=True)
def safe_dequeue_blobs(queue: Any, *, num_records: int = 1, num_outputs: int) -> Item:
    """Takes up to `num_records` entries and joins their rows.

    The last output says that the queue is closed and empty; the others then stay as they were.
    """
    if type(queue) is not BlobsQueue or queue.width != num_outputs - 1:
        blobs_queue(queue).check_width(num_outputs - 1)
    if num_records == 1:
        item = queue.get()
    else:
        items = _take(queue, num_records)
        item = tuple(map(joined, zip(*items))) if items else None
    return (*(KEEP,) * queue.width, FLAGS[True]) if item is None else (*item, FLAGS[False])


@host_operator("WeightedSampleDequeueBlobs", raw=True)
def weighted_sample_dequeue_blobs(
    *queues: Any,
    weights: tuple[float, ...] = (),
    table_idx_blob: int = -1,
    num_outputs: int,
    context: HostContext,
) -> Item:
    """As SafeDequeueBlobs, from a queue drawn by weight. Output `table_idx_blob` says which."""
    shares = np.array(weights or [1.0] * len(queues))
    expect(
        len(shares) == len(queues) and (shares >= 0).all() and shares.sum() > 0,
        f"each of the {len(queues)} queues needs a weight, none negative and not all zero",
        got=str(weights),
    )
    expect(table_idx_blob < num_outputs - 1, "table_idx_blob must be the position of an output")
    chosen = generator(context).choice(len(queues), p=shares / shares.sum())
    outputs = list(safe_dequeue_blobs(queues[chosen], num_outputs=num_outputs))
    if table_idx_blob >= 0:
        outputs[table_idx_blob] = np.array([chosen], np.int32)
    return tuple(outputs)


@host_operator("CreateRebatchingQueue")
def create_rebatching_queue(*, capacity: int = 1, num_blobs: int = 1) -> RebatchingQueue:
    """A queue of `capacity` rows."""
    return RebatchingQueue(capacity, num_blobs)


@host_operator("EnqueueRebatchingQueue")
def enqueue_rebatching_queue(queue: Any, *blobs: Any, enqueue_batch: bool = False) -> None:
    """Adds the blobs as one row, or with `enqueue_batch` each of their rows."""
    _rebatching_queue(queue)
    batches = [with_rows(b, "a batch") if enqueue_batch else np.asarray(b)[None] for b in blobs]
    sizes = [len(batch) for batch in batches]
    expect(len(set(sizes)) == 1, "the blobs must have as many rows", got=str(sizes))
    for row in range(sizes[0]):
        expect(queue.put(tuple(batch[row : row + 1] for batch in batches)), _CLOSED)


@host_operator("DequeueRebatchingQueue")
def dequeue_rebatching_queue(queue: Any, *, num_elements: int = 1) -> Item:
    """Takes `num_elements` rows, or those that are left in a closed queue."""
    rows = _take(_rebatching_queue(queue), num_elements)
    expect(rows, _CLOSED)
    return tuple(map(joined, zip(*rows)))


@host_operator("Delay")
def delay(*, seconds: float) -> None:
    """Waits, unless the run is cancelled."""
    cancellation.sleep(seconds)
