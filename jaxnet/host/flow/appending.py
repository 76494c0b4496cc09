"""Operators that add rows to the end of a blob, in time proportional to the new rows."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxnet.engine import HostContext, host_operator
from jaxnet.host.flow.layout import layout_of
from jaxnet.host.flow.support import check_same_rows, update_in_place, with_rows
from jaxnet.ops.checks import expect


class _Reserve(np.ndarray):
    """Memory with spare rows. Blobs hold views of its first `used` rows, which never change."""

    used = 0


def _reserve_after(rows: np.ndarray) -> _Reserve | None:
    """The reserve whose free part starts right after `rows`, if there is one."""
    owner: Any = rows.base
    while type(owner) is np.ndarray:
        owner = owner.base
    if not isinstance(owner, _Reserve) or owner.used != len(rows):
        return None
    same = (owner.dtype, owner.shape[1:], owner.strides) == (
        rows.dtype,
        rows.shape[1:],
        rows.strides,
    )
    return owner if same else None


def _appended(rows: np.ndarray | None, more: np.ndarray) -> np.ndarray:
    if rows is None or not len(rows):
        return more if rows is None or len(more) else rows
    if not len(more):
        return rows
    total = len(rows) + len(more)
    reserve = _reserve_after(rows)
    if reserve is None or len(reserve) < total:
        reserve = _Reserve((2 * total, *rows.shape[1:]), rows.dtype)
        reserve[: len(rows)] = rows
    plain = reserve.view(np.ndarray)
    plain[len(rows) : total] = more
    reserve.used = total
    return plain[:total]


def _append_all(context: HostContext, batch: Sequence[np.ndarray]) -> tuple[Any, ...]:
    def change(*columns: Any) -> list[np.ndarray]:
        expect(len(columns) == len(batch), "each blob needs an output, and one input to append")
        for column, more in zip(columns, batch):  # all checks first, so that a failure adds nothing
            with_rows(more, "what is appended")
            if column is not None and len(with_rows(column, "what is appended to")) and len(more):
                check_same_rows(column, more)
        return list(map(_appended, columns, batch))

    return update_in_place(context, change)


@host_operator("Append")
def append(rows: Any, more: np.ndarray, *, context: HostContext) -> tuple[Any, ...]:
    """Adds `more` to `rows`, in place. A blob without rows takes on the type of `more`."""
    return _append_all(context, [more])


@host_operator("AtomicAppend")
def atomic_append(mutex: Any, *blobs: Any, context: HostContext) -> tuple[Any, ...]:
    """Adds the second half of `blobs` to the first, in one step among threads."""
    return _append_all(context, blobs[len(blobs) // 2 :])


@host_operator("AppendRecords")
def append_records(*blobs: Any, fields: tuple[str, ...], context: HostContext) -> tuple[Any, ...]:
    """As AtomicAppend, for the columns of a dataset. It refuses anything but whole records."""
    batch = blobs[len(blobs) // 2 :]
    layout_of(fields).check(batch)
    return _append_all(context, batch)
