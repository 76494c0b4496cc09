"""Operators that keep some of what passes: the latest rows, or a uniform sample."""

from __future__ import annotations

from typing import Any

import jax
import numpy as np

from jaxnet.engine import HostContext, host_operator, to_host
from jaxnet.host.blobs import holding
from jaxnet.host.flow.packing import is_packed
from jaxnet.host.flow.support import (
    check_same_rows,
    generator,
    joined,
    update_in_place,
    with_rows,
)
from jaxnet.ops.checks import expect


def _check_size(num_to_collect: int) -> None:
    expect(num_to_collect > 0, "num_to_collect must be positive", got=str(num_to_collect))


def _kept_rows(kept: Any, data: np.ndarray, most: int) -> np.ndarray:
    """What was collected so far; before the first batch that may be an empty blob of any type."""
    _check_size(most)
    with_rows(data, "the data")
    if kept is None or not kept.size:
        return data[:0]
    check_same_rows(with_rows(kept, "the buffer"), data)
    expect(len(kept) <= most, "the buffer is larger than num_to_collect", got=f"{len(kept)} rows")
    return kept


def _grown(kept: np.ndarray, rows: int) -> np.ndarray:
    return np.concatenate([kept, np.zeros((rows - len(kept), *kept.shape[1:]), kept.dtype)])


def _window_shapes(
    kept: Any,
    position: Any,
    data: Any,
    mutex: Any = None,
    visited: Any = None,
    *,
    num_to_collect: int,
) -> tuple[Any, ...]:
    return jax.ShapeDtypeStruct((num_to_collect, *data.shape[1:]), data.dtype), position, visited


@host_operator("LastNWindowCollector", shapes=_window_shapes)
def last_n_window_collector(
    kept: Any,
    position: np.ndarray,
    data: np.ndarray,
    mutex: Any = None,
    visited: Any = None,
    *,
    num_to_collect: int,
    context: HostContext,
) -> None:
    """Keeps the latest rows in a ring; `position` is where the next goes. It works in place."""

    def change(kept: Any, position: np.ndarray, *visited: np.ndarray) -> list[np.ndarray]:
        kept = _kept_rows(kept, data, num_to_collect)
        start = position.item() if len(kept) else 0
        expect(0 <= start <= len(kept), "the position is outside the buffer", got=str(start))
        if len(data) > num_to_collect:
            ring, end = data[-num_to_collect:].copy(), 0
        else:
            ring = _grown(kept, min(num_to_collect, len(kept) + len(data)))
            ring[(start + np.arange(len(data))) % num_to_collect] = data
            end = (start + len(data)) % num_to_collect
        counts = [np.full_like(count, count + len(data)) for count in visited]
        return [ring, np.full_like(position, end), *counts]

    update_in_place(context, change)


@host_operator("ReservoirSampling")
def reservoir_sampling(
    kept: Any,
    visited: np.ndarray,
    data: np.ndarray,
    mutex: Any = None,
    ids: np.ndarray | None = None,
    slot_of_id: Any = None,
    id_of_slot: Any = None,
    *,
    num_to_collect: int,
    context: HostContext,
) -> None:
    """Keeps a uniform sample of all rows seen. It works in place.

    With `ids`, a row is skipped if its id is in the sample or came earlier in the batch.
    """
    random = generator(context)

    def change(kept: Any, visited: np.ndarray, slots: Any = None, owners: Any = None) -> list[Any]:
        if kept is not None and data.size and is_packed(data) and not is_packed(kept):
            kept = None  # packed records do not survive saving, so the sample starts again
        kept = _kept_rows(kept, data, num_to_collect)
        seen = visited.item() if len(kept) else 0
        rows = np.arange(len(data))
        if ids is not None:
            expect(slots is not None, "with ids, the map and the ids of the slots are outputs too")
            expect(ids.shape == rows.shape, "each row needs one id", got=f"shape {ids.shape}")
            owners = owners[: len(kept)].astype(np.int64) if len(kept) else np.zeros(0, np.int64)
            rows = np.sort(np.unique(ids, return_index=True)[1])
            rows = rows[~np.isin(ids[rows], owners)]
        turns = seen + np.arange(len(rows))
        targets = np.where(turns < num_to_collect, turns, random.integers(turns + 1))
        chosen = targets < num_to_collect
        seen += len(rows)
        sample = _grown(kept, min(num_to_collect, seen))
        sample[targets[chosen]] = data[rows[chosen]]
        if ids is not None:
            owners = _grown(owners, len(sample))
            owners[targets[chosen]] = ids[rows[chosen]]
            slots.clear()
            slots.update(zip(owners.tolist(), range(len(owners))))
        return [sample, np.full_like(visited, seen), slots, owners]

    update_in_place(context, change)


class TensorVector:
    def __init__(self) -> None:
        self.tensors: list[np.ndarray] = []
        self.visited = 0


def _vector(value: Any) -> TensorVector:
    return holding(value, TensorVector, "CreateTensorVector")


@host_operator("CreateTensorVector")
def create_tensor_vector() -> TensorVector:
    """An empty list of tensors, for CollectTensor."""
    return TensorVector()


@host_operator("CollectTensor", raw=True)
def collect_tensor(*blobs: Any, num_to_collect: int, context: HostContext) -> tuple[Any, ...]:
    """Keeps a uniform sample of the runs: each vector in the first half gets its tensor."""
    _check_size(num_to_collect)
    expect(blobs and len(blobs) % 2 == 0, "the inputs must be vectors, then as many tensors")
    vectors = tuple(map(_vector, blobs[: len(blobs) // 2]))
    seen = vectors[0].visited
    slot = seen if seen < num_to_collect else int(generator(context).integers(seen + 1))
    for vector, tensor in zip(vectors, blobs[len(vectors) :]):
        vector.visited = seen + 1
        if slot < num_to_collect:
            vector.tensors[slot : slot + 1] = [np.array(to_host(tensor))]
    return vectors


@host_operator("ConcatTensorVector")
def concat_tensor_vector(vector: Any) -> np.ndarray:
    """The rows of all of the vector's tensors."""
    expect(_vector(vector).tensors, "the vector holds no tensors")
    return joined(vector.tensors)


@host_operator("TensorVectorSize")
def tensor_vector_size(vector: Any) -> np.ndarray:
    """How many tensors the vector holds."""
    return np.array(len(_vector(vector).tensors), np.int32)
