"""Operators that add rows to the end of a blob, in time proportional to the new rows."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxnet.engine import HostContext, host_operator
from jaxnet.errors import OperatorError
from jaxnet.host.flow.layout import layout_of
from jaxnet.host.flow.support import check_same_rows, on_host, update_in_place, with_rows

_CHEAP_BYTES = 128 << 20
_lock = threading.Lock()  # blobs of different workspaces may share a reserve


class _Reserve(np.ndarray):
    """Memory with spare rows. Blobs hold views of its first rows, which never change."""

    used: weakref.ref[np.ndarray]  # the view of all rows so far: only that one may grow in place


def _room_for(count: int, rows: np.ndarray) -> int:
    """Moving rows costs page faults, while spare pages that are never touched cost nothing."""
    cheap = 0 if rows.dtype.hasobject else _CHEAP_BYTES // max(rows[:1].nbytes, 1)
    return max(2 * count, min(64 * count, cheap))


def _appended(rows: np.ndarray | None, more: np.ndarray) -> np.ndarray:
    if rows is None:
        return more
    start = len(rows)
    end = start + len(more)
    if not 0 < start < end:
        return more if start < end else rows
    memory: Any = rows.base
    reserve = getattr(memory, "base", None)
    if type(reserve) is not _Reserve or reserve.used() is not rows or len(reserve) < end:
        reserve = _Reserve((_room_for(end, rows), *rows.shape[1:]), rows.dtype)
        memory = reserve.view(np.ndarray)
        memory[:start] = rows
    memory[start:end] = more
    grown = memory[:end]
    reserve.used = weakref.ref(grown)
    return grown


def _append_all(context: HostContext, batch: Sequence[Any], fields: Any = None) -> None:
    batch = on_host(batch)
    if fields is not None:
        layout_of(fields).check(batch)

    def change(*columns: Any) -> list[np.ndarray]:
        if len(columns) != len(batch):
            raise OperatorError("each blob needs an output, and one input to append")
        for column, more in zip(columns, batch):  # all checks first, so that a failure adds nothing
            are_vectors = type(column) is type(more) is np.ndarray and column.ndim == more.ndim == 1
            if are_vectors and column.dtype is more.dtype:  # as in most batches of a pipeline
                continue
            with_rows(more, "what is appended")
            if column is not None and len(with_rows(column, "what is appended to")) and len(more):
                check_same_rows(column, more)
        with _lock:
            return list(map(_appended, columns, batch))

    update_in_place(context, change)


@host_operator("Append", raw=True)
def append(rows: Any, more: Any, *, context: HostContext) -> None:
    """Adds `more` to `rows`, in place. A blob without rows takes on the type of `more`."""
    _append_all(context, [more])


@host_operator("AtomicAppend", raw=True)
def atomic_append(mutex: Any, *blobs: Any, context: HostContext) -> None:
    """Adds the second half of `blobs` to the first, in one step among threads."""
    _append_all(context, blobs[len(blobs) // 2 :])


@host_operator("AppendRecords", raw=True)
def append_records(*blobs: Any, fields: tuple[str, ...], context: HostContext) -> None:
    """As AtomicAppend, for the columns of a dataset. It refuses anything but whole records."""
    _append_all(context, blobs[len(blobs) // 2 :], fields)
