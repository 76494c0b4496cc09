"""Operators that wrap each record in one element, so that others can move records as rows."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from jaxnet.engine import host_operator
from jaxnet.host.flow.layout import layout_of
from jaxnet.host.flow.support import joined, with_rows
from jaxnet.ops.checks import expect


class PackedRecord(bytes):
    """The columns of one record. To other operators, and in a file, it is an empty string."""

    columns: list[np.ndarray]
    __hash__ = object.__hash__

    def __eq__(self, other: object) -> bool:
        return self is other


def is_packed(rows: np.ndarray) -> bool:
    return rows.dtype.hasobject and all(isinstance(item, PackedRecord) for item in rows.flat)


@host_operator("PackRecords")
def pack_records(
    *columns: np.ndarray, fields: tuple[str, ...], pack_to_single_shared_ptr: bool = False
) -> np.ndarray:
    """A vector with an element for each record, or with a single one for them all."""
    layout = layout_of(fields)
    offsets = layout.offsets(columns).tolist()
    if pack_to_single_shared_ptr:
        offsets = [offsets[0], offsets[-1]]
    packed = np.empty(len(offsets) - 1, object)
    for at, (starts, ends) in enumerate(itertools.pairwise(offsets)):
        packed[at] = record = PackedRecord()
        # Copies, since a view would keep the whole batch alive in a reservoir.
        record.columns = [column.copy() for column in layout.between(columns, starts, ends)]
    return packed


@host_operator("UnPackRecords")
def unpack_records(
    packed: Any, *prototypes: np.ndarray, fields: tuple[str, ...]
) -> tuple[np.ndarray, ...]:
    """The columns of packed records. If there are none, `prototypes` give the columns' types."""
    if not with_rows(packed, "the packed records").size:
        expect(
            len(prototypes) == len(fields),
            "there are no records, so the types of their columns are unknown",
            fix="pass a blob of each column's type after the packed records",
        )
        return tuple(prototype[:0] for prototype in prototypes)
    expect(
        is_packed(packed),
        "the input must come from PackRecords",
        fix="packed records do not survive saving: save their columns instead",
    )
    widths = {len(record.columns) for record in packed.flat}
    expect(widths == {len(fields)}, f"the fields are {list(fields)}", got=f"{widths} columns")
    return tuple(map(joined, zip(*[record.columns for record in packed.flat])))
