"""Operators that read records from a dataset: blobs that hold its columns."""

from __future__ import annotations

import threading
from typing import Any

import numpy as np

from jaxnet.core.tensors import array_of, tensor_proto
from jaxnet.engine import HostContext, host_operator
from jaxnet.errors import DataError
from jaxnet.host.blobs import holding
from jaxnet.host.flow.layout import layout_of
from jaxnet.host.flow.support import FLAGS, generator, on_host
from jaxnet.host.serialization import saved_as
from jaxnet.ops.checks import expect, expect_integers, expect_rank


@saved_as("std::unique_ptr<TreeCursor>")
class TreeCursor:
    """A position in a dataset, which threads may share."""

    def __init__(self, fields: tuple[str, ...]) -> None:
        self.layout = layout_of(fields)
        self.offsets = self.layout.origin()
        self.lock = threading.Lock()

    def to_proto(self, proto: Any) -> None:
        proto.tensor.CopyFrom(tensor_proto(np.array(self.offsets, np.int64)))
        proto.content = "".join(
            name.replace(" ", "\0") + " " for name in self.layout.fields
        ).encode()

    @classmethod
    def from_proto(cls, proto: Any) -> TreeCursor:
        names = proto.content.decode(errors="replace").split(" ")[:-1]
        cursor = cls(tuple(name.replace("\0", " ") for name in names))
        offsets = array_of(proto.tensor) if proto.HasField("tensor") else np.zeros(0)
        if offsets.size:
            fits = offsets.shape == (len(cursor.offsets),) and offsets.dtype.kind == "i"
            if not fits or offsets.min() < 0:
                raise DataError("a cursor's position does not fit its fields", got=str(offsets))
            cursor.offsets = [int(offset) for offset in offsets]
        return cursor


def _cursor(value: Any) -> TreeCursor:
    return holding(value, TreeCursor, "CreateTreeCursor")


def _check_batch_size(batch_size: int) -> None:
    if batch_size <= 0:
        expect(False, "batch_size must be positive", got=str(batch_size))


@host_operator("CreateTreeCursor")
def create_tree_cursor(*, fields: tuple[str, ...] = ()) -> TreeCursor:
    """A cursor at the start of a dataset whose columns are named `fields`."""
    return TreeCursor(fields)


@host_operator("ResetCursor")
def reset_cursor(cursor: Any) -> None:
    """Goes back to the first record."""
    with _cursor(cursor).lock:
        cursor.offsets = cursor.layout.origin()


@host_operator("GetCursorOffset")
def get_cursor_offset(cursor: Any) -> np.ndarray:
    """How many records have been read, then how many items of each list."""
    offsets = _cursor(cursor).offsets
    return np.array(offsets, np.int32 if max(offsets) < 2**31 else np.int64)


@host_operator("ReadNextBatch", raw=True)
def read_next_batch(
    cursor: Any, *blobs: Any, batch_size: int = 1, enforce_batch_size: bool = False
) -> tuple[np.ndarray, ...]:
    """The next records, without a copy. One more output may say that there were none.

    With `enforce_batch_size`, a last batch that is too small is dropped.
    """
    _check_batch_size(batch_size)
    layout, columns = _cursor(cursor).layout, on_host(blobs)
    with cursor.lock:
        starts = cursor.offsets
        ends = cursor.offsets = layout.advance(columns, starts, batch_size)
    if enforce_batch_size and ends[0] - starts[0] < batch_size:
        ends = starts
    return *layout.between(columns, starts, ends), FLAGS[ends[0] == starts[0]]


@host_operator("ComputeOffset")
def compute_offset(cursor: Any, *columns: np.ndarray) -> np.ndarray:
    """The table of where each record starts, for ReadRandomBatch. It resets the cursor."""
    reset_cursor(cursor)
    return cursor.layout.offsets(columns)


@host_operator("ReadRandomBatch")
def read_random_batch(
    cursor: Any,
    order: np.ndarray,
    offsets: np.ndarray,
    *columns: np.ndarray,
    batch_size: int = 1,
    enforce_batch_size: bool = False,
    loop_over: bool = False,
) -> tuple[np.ndarray, ...]:
    """As ReadNextBatch, in the given order of records. With `loop_over` it starts again."""
    _check_batch_size(batch_size)
    layout = _cursor(cursor).layout
    sizes = layout.rows(columns)
    expect_integers(order, "the order")
    expect_rank(order, "the order", 1)
    expect(
        offsets.shape == (sizes[0] + 1, len(sizes)),
        "the offsets are not those of this dataset",
        fix="run ComputeOffset again after changing it",
    )
    least = batch_size if enforce_batch_size else 1
    with cursor.lock:
        start = cursor.offsets[0]
        if len(order) - start < least:
            start = 0 if loop_over and len(order) >= least else len(order)
        records = order[start : start + batch_size].astype(np.int64)
        cursor.offsets = [start + len(records), *cursor.offsets[1:]]
    outside = records[(records < 0) | (records >= sizes[0])]
    expect(not len(outside), f"the dataset has {sizes[0]} records", got=f"index {outside[:1]}")
    return *layout.take(columns, offsets, records), FLAGS[len(records) == 0]


@host_operator("SortAndShuffle")
def sort_and_shuffle(
    cursor: Any,
    *columns: np.ndarray,
    sort_by_field_idx: int = -1,
    batch_size: int = 1,
    shuffle_size: int = 1,
    context: HostContext,
) -> np.ndarray:
    """An order for ReadRandomBatch in which the records of a batch are alike in one field.

    Records are sorted by that field, shuffled within windows of `shuffle_size` batches, and then
    the full batches are shuffled. Without a `random_seed`, each created net repeats one sequence.
    """
    _check_batch_size(min(batch_size, shuffle_size))
    reset_cursor(cursor)
    layout, random = cursor.layout, generator(context, default_seed=0)
    order = np.arange(layout.check(columns), dtype=np.int64)
    if sort_by_field_idx != -1:
        at = sort_by_field_idx
        expect(
            0 <= at < len(columns) and layout.domains[at] == 0 and columns[at].ndim == 1,
            "the field to sort by must have one value for each record",
            got=f"field {at} of {list(layout.fields)}",
        )
        order = np.argsort(columns[at], kind="stable")
    windows = np.arange(len(order)) // (batch_size * shuffle_size)
    order = order[np.lexsort((random.random(len(order)), windows))]
    full = len(order) - len(order) % batch_size
    order[:full] = random.permutation(order[:full].reshape(-1, batch_size)).ravel()
    return order


@host_operator("CheckDatasetConsistency")
def check_dataset_consistency(*columns: np.ndarray, fields: tuple[str, ...]) -> None:
    """Raises unless the columns hold whole records."""
    layout_of(fields).check(columns)


@host_operator("TrimDataset")
def trim_dataset(
    *columns: np.ndarray, fields: tuple[str, ...], multiple_of: int = 1
) -> tuple[np.ndarray, ...]:
    """Drops records from the end until their number is a multiple of `multiple_of`."""
    expect(multiple_of > 0, "multiple_of must be positive", got=str(multiple_of))
    layout = layout_of(fields)
    count = layout.check(columns) // multiple_of * multiple_of
    ends = layout.advance(columns, layout.origin(), count)
    return tuple(layout.between(columns, layout.origin(), ends))
